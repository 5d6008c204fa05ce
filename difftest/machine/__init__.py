"""What the references and the interpreters of every back end share."""

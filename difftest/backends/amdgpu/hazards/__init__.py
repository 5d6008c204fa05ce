"""The dependencies that the hardware does not check, and that need wait states between them."""

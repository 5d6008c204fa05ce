"""The oracles that read PTX."""

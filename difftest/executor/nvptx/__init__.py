"""Semantics of NVPTX's instructions. A module here registers them just by being there."""

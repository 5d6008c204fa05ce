"""The PTX interpreter. It sees only the emitted text."""

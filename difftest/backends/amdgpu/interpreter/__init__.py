"""The AMDGCN interpreter. It sees only the emitted text."""

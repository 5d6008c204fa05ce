"""The oracles that ask their question in another way for AMDGPU."""

"""AMDGPU's families. `x.py` has the rules and spellings, and `x_semantics.py` what they compute."""

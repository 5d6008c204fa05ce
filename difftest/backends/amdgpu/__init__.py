"""AMDGPU: AMD's GCN, CDNA and RDNA, as their ISA manuals describe them."""

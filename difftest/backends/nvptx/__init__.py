"""NVPTX: NVIDIA's PTX, as the PTX ISA describes it."""

"""The families of the nvgpu dialect, and of the gpu dialect as it is lowered to NVVM."""

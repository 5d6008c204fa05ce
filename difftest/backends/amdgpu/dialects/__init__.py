"""The families of the amdgpu dialect, and of the gpu dialect as it is lowered to ROCDL."""

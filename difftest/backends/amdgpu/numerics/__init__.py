"""The arithmetic and the layouts that AMDGPU's references and its interpreter share."""

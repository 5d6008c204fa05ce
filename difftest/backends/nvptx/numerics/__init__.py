"""The arithmetic and the layouts that NVPTX's references and its interpreter share."""

"""The dependencies that the hardware does not check, and that need a wait or wait states."""

"""Where functions and kernels find their arguments, and leave their results."""

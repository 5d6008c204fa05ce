from kernels.conftest import examples  # noqa: F401

"""Reading a patch to LLVM, clang or MLIR: what it changes, what that names, and its new tests."""

"""Kernels around the ops of MLIR's higher dialects, each with what it must compute."""

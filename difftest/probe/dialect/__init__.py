"""Probing the ops of MLIR's NVVM and ROCDL dialects: from their definitions, and for effects."""

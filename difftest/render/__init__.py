"""Cases as text: LLVM IR, MLIR, the model's own PTX, and lit tests around them."""

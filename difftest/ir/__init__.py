"""LLVM IR as data, and its reference: what LangRef says that a function may do."""

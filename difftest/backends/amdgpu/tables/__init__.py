"""clang's tables of builtins, as input: they say what to test, and never what is right."""

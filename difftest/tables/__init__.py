"""clang's tables of builtins: reading one or a diff of one, and calling what it lists."""

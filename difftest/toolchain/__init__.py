"""Finding and running compilers. Nothing here knows of families."""

"""NVPTX's families, after the PTX ISA 9.4. Sections are cited by title: their numbers change."""

"""Translation validation: does a compiler's output do only what its input allows?"""

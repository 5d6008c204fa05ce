"""What ops compute, in NumPy. A file here mirrors the family's file in `model/`.

Each op is computed twice. The reference works from the case, on whole matrices. The interpreter
sees only the emitted text, and works on lanes. They share `layout.py` and nothing of the wiring.
"""

from importlib import import_module
from pkgutil import iter_modules

from difftest.executor import nvptx

for _module in iter_modules(nvptx.__path__, f"{nvptx.__name__}."):
    import_module(_module.name)

"""The intrinsics of a static build, from its llvm-tblgen and its .td files."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any, NamedTuple

from difftest.errors import DifftestError
from difftest.model.target import backends
from difftest.probe.intrinsics.declaration import DERIVED, Declaration, Parameter, Sort
from difftest.probe.typenames import ir_type
from difftest.toolchain import process
from difftest.toolchain.build import source_of

Record = dict[str, Any]

_MAIN = "llvm/IR/Intrinsics.td"
_SORTS = {
    "iAny": {Sort.INTEGER, Sort.INTEGERS},
    "fAny": {Sort.FLOAT, Sort.FLOATS},
    "vAny": {Sort.INTEGERS, Sort.FLOATS},
    "pAny": {Sort.POINTER},
    "iPTRAny": {Sort.POINTER},
}
_SPECIAL = {
    "llvm_vararg_ty": "...",
    "llvm_metadata_ty": "metadata",
    "llvm_token_ty": "token",
    "llvm_void_ty": "void",
}


class Tablegen(NamedTuple):
    program: str
    include: Path
    main: str

    @classmethod
    def beside(cls, tool: str, main: str = _MAIN) -> Tablegen | None:
        """Those of an install prefix, or of a build and the source tree that it was made from."""
        home, source = Path(tool).resolve().parent, source_of(tool)
        program = shutil.which("llvm-tblgen", path=home)
        roots = (source, source and source.with_name("mlir"), home.parent)
        includes = (root / "include" for root in roots if root)
        include = next((x for x in includes if (x / main).is_file()), None)
        return cls(program, include, main) if program and include else None

    def records(self, timeout: float) -> Record:
        argv = [self.program, "--dump-json", f"-I{self.include}", str(self.include / self.main)]
        run = process.run(argv, timeout=timeout)
        try:
            records: Record = json.loads(run.stdout)
        except ValueError as error:
            reason = run.stderr.strip().partition("\n")[0] or "no answer"
            raise DifftestError(
                f"{self.program} cannot read {self.include / self.main} ({reason}); rebuild it"
            ) from error
        return records

    def read(self, timeout: float) -> list[Declaration]:
        records = self.records(timeout)
        intrinsics = (records[name] for name in records["!instanceof"]["Intrinsic"])
        prefixes = tuple(backend.intrinsic_prefix for backend in backends())
        wanted = (x for x in intrinsics if _name(x).startswith(prefixes))
        return [_declaration(intrinsic, records) for intrinsic in wanted]


def _name(intrinsic: Record) -> str:
    return str(intrinsic["LLVMName"] or "llvm" + intrinsic["!name"][3:].replace("_", "."))


def _declaration(intrinsic: Record, records: dict[str, Record]) -> Declaration:
    overloads: list[frozenset[Sort]] = []

    def listed(field: str) -> list[Record]:
        return [records[reference["def"]] for reference in intrinsic[field]]

    def about_arguments(kind: str) -> dict[int, Record]:
        """Number 0 is the result."""
        return {x["ArgNo"] - 1: x for x in listed("IntrProperties") if kind in x["!superclasses"]}

    def spell(type: Record) -> str:
        classes, value_type = type["!superclasses"], type["VT"]["def"]
        if type["!name"] in _SPECIAL:
            return _SPECIAL[type["!name"]]
        if "LLVMAnyType" in classes:
            overloads.append(frozenset(_SORTS.get(value_type, Sort)))
            return f"${len(overloads) - 1}"
        if classes[-1:] == ["LLVMMatchType"]:
            return f"${type.get('OverloadIndex', type.get('Number'))}"
        if "LLVMQualPointerType" in classes:
            return ir_type(f"p{sum(type['Sig'][1:2])}")
        return DERIVED if value_type == "OtherVT" else ir_type(value_type)

    results, types = ([*map(spell, listed(field))] for field in ("RetTypes", "ParamTypes"))
    bounds = {i: (x["Lower"], x["Upper"]) for i, x in about_arguments("Range").items()}
    immediates = about_arguments("ImmArg")
    return Declaration(
        _name(intrinsic),
        f"{{ {', '.join(results)} }}" if results[1:] else "".join(results) or "void",
        tuple(
            Parameter.immediate(type, bounds.get(i)) if i in immediates else Parameter(type)
            for i, type in enumerate(types)
        ),
        tuple(overloads),
        is_convergent=any(x["!name"] == "IntrConvergent" for x in listed("IntrProperties")),
    )

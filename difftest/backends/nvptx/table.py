"""clang's table of NVPTX builtins, and those in it that have no model.

A gate there is a list of every architecture and every PTX version that has the builtin. The table
builds those from short names such as SM_80, so gates are compared in that short form.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from difftest.backends.nvptx.backend import NVPTX
from difftest.backends.nvptx.families.cuda import SCALARS
from difftest.backends.nvptx.families.generations import ANYWHERE
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import Arch, PtxTarget
from difftest.model.availability import Requirement
from difftest.model.operands import Scalar
from difftest.tables.listed import Listed, ListedFamily
from difftest.tables.prototypes import Type
from difftest.tables.records import Record
from difftest.tables.table import Table

_FEATURE = re.compile(r'SM_(\d+[af]?)|SM<"?(\d+[af]?)|SMa<\[([\d,]+)\]|PTX_?(\d+)')


@dataclass(frozen=True, kw_only=True)
class PtxListed(Listed, PtxOp):
    prefix = "__"
    has_instruction = False

    @staticmethod
    def scalar(type: Type) -> Scalar | None:
        element = SCALARS.get(type.element)
        return type.space.pointer if type.space else element and element.times(type.length)

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.name, ANYWHERE)

    def mnemonic(self, target: PtxTarget) -> str:
        return "no instruction"


LISTED = PtxListed.family = ListedFamily(PtxListed, "cuda-builtin", "name=nvvm_fns,type=UiUiUii")


class PtxTable(Table):
    backend = NVPTX
    unmodelled = PtxListed
    shared_gates = r"\b(def[a-z]*|(multi)?class) +(SM|PTX)"

    @staticmethod
    def gate_of(record: Record) -> str | None:
        features = []
        for argument in record.arguments[1:]:
            if not (found := _FEATURE.findall(argument)):
                return None
            for named, own, specific, ptx in found:
                features += [f"sm_{x}" for x in (named, own) if x] + [f"ptx{ptx}"] * bool(ptx)
                features += [f"sm_{x}a" for x in specific.split(",") if x]
        return PtxTable.in_short(" ".join(features)) or record.entry.features or ""

    @staticmethod
    def in_short(gate: str) -> str:
        """The architectures that no other among them stands for, and the oldest PTX version."""
        named = {*filter(None, map(Arch.spelled, re.findall(r"sm_\w+", gate)))}
        archs = [str(x) for x in sorted(named) if not any(map(x.includes, named - {x}))]
        versions = sorted(int(x) for x in re.findall(r"ptx(\d{1,4})", gate))
        choice = f"({'|'.join(archs)})" if archs[1:] else "".join(archs)
        return ",".join(filter(None, [choice, *(f"ptx{x}" for x in versions[:1])]))

    @staticmethod
    def telling(targets: Sequence[PtxTarget]) -> list[PtxTarget]:
        """The newest version on each architecture."""
        return [max(group) for _, group in groupby(targets, lambda target: target.arch)]

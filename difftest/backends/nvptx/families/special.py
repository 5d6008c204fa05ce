"""Reading a special register. PTX ISA, "Special Registers"."""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from difftest.backends.nvptx.availability import Availability, since
from difftest.backends.nvptx.families.consistency import CLUSTERS
from difftest.backends.nvptx.families.generations import ANYWHERE
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Requirement
from difftest.model.op import axis, family
from difftest.model.operands import I32, I64, Operand, Predicate, Register, Symbol
from difftest.model.spelling import OLDEST_LLVM, Intrinsic


class _Row(NamedTuple):
    type: str = "u32"
    availability: Availability = ANYWHERE
    llvm: int = OLDEST_LLVM


def _vectors(*names: str) -> list[str]:
    return [f"{name}.{element}" for name in names for element in "xyzw"]


_REGISTERS = {
    **dict.fromkeys(_vectors("tid", "ntid", "ctaid", "nctaid"), _Row()),
    **dict.fromkeys(["laneid", "warpid", "nwarpid", "smid", "nsmid", "gridid", "WARP_SZ"], _Row()),
    **{f"lanemask_{relation}": _Row() for relation in ("eq", "le", "lt", "ge", "gt")},
    **dict.fromkeys(
        _vectors("clusterid", "nclusterid", "cluster_ctaid", "cluster_nctaid"),
        _Row("u32", CLUSTERS),
    ),
    **dict.fromkeys(["cluster_ctarank", "cluster_nctarank"], _Row("u32", CLUSTERS)),
    "is_explicit_cluster": _Row("pred", CLUSTERS),
    **dict.fromkeys(["clock", "pm0", "pm1", "pm2", "pm3"], _Row()),
    "pm4": _Row(llvm=23),
    **dict.fromkeys(["clock64", "globaltimer"], _Row("u64")),
    **dict.fromkeys(["globaltimer_lo", "total_smem_size", "dynamic_smem_size"], _Row(llvm=22)),
    "aggr_smem_size": _Row("u32", since("sm_90", ptx=81), 22),
    **{
        f"reserved_smem_offset_{part}": _Row("b32", since("sm_80", ptx=76), 23)
        for part in ("begin", "end", "cap", 0, 1)
    },
    **{f"envreg{number}": _Row("b32") for number in range(32)},
}


@family("sreg", section="Special Registers")
class ReadSpecial(PtxOp):
    """Read where a thread lies in its launch, or a counter."""

    builtins: ClassVar = {19: "*id* *rank *lanemask* *clock* *pm[0-3] *timer is_*", 20: "*warpsize"}
    shares_targets: ClassVar = True
    synonyms: ClassVar = (("u32", "b32"), ("u64", "b64"))

    name: str = axis(*_REGISTERS)

    @property
    def symbol(self) -> str:
        return self.name if self.name == "WARP_SZ" else f"%{self.name}"

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.symbol, _REGISTERS[self.name].availability)

    def mnemonic(self, target: PtxTarget) -> str:
        return f"mov.{_REGISTERS[self.name].type}"

    def operands(self) -> list[Operand]:
        type = _REGISTERS[self.name].type
        if type == "pred":
            return [Predicate("d", is_result=True), Symbol(self.symbol)]
        return [Register("d", I64 if type == "u64" else I32, is_result=True), Symbol(self.symbol)]

    def intrinsic(self, llvm: int) -> Intrinsic:
        if self.name == "is_explicit_cluster":
            return self.nvvm(self.name)
        name = self.name if "smem" in self.name else self.name.replace("_", ".")
        name = "warpsize" if self.name == "WARP_SZ" else name
        return self.nvvm(f"read.ptx.sreg.{name}", _REGISTERS[self.name].llvm)

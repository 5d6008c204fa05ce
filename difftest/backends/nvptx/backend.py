"""NVPTX as a back end."""

import re
from collections.abc import Collection, Sequence

from difftest.backends.nvptx import assembly
from difftest.backends.nvptx.availability import frontier, since
from difftest.backends.nvptx.targets import (
    FIRST_PTX,
    PTX_TARGETS,
    Arch,
    PtxTarget,
    Suffix,
    parse_ptx,
    select_ptx_targets,
)
from difftest.errors import DifftestError
from difftest.model.availability import Need
from difftest.model.route import Language, Route
from difftest.model.target import Backend, TargetFilter, TargetFlags

_LAST_TO_RAISE_PTX = 21
_KEYWORDS = ("global", "device", "host", "shared", "constant")
_ANY_PTX = range(60, 200)
_OLDEST = {str(target.arch): target for target in reversed(PTX_TARGETS)}
_BY_FEATURE = {(str(target.arch), f"ptx{target.ptx}"): target for target in PTX_TARGETS}


class Nvptx(Backend):
    name = "NVPTX"
    manual = "the PTX ISA"
    triple = "nvptx64-nvidia-cuda"
    triple_prefixes = ("nvptx",)
    intrinsic_prefix = "llvm.nvvm."
    dialect = "nvvm"
    arch_prefix = "sm"
    targets = PTX_TARGETS
    target_type = PtxTarget
    target_flags = ("ptx", "aa")
    default_arch = "70"
    default_family = "matrix"
    languages = (Language.LLVM, Language.MLIR, Language.CLANG, Language.PTX)
    c_suffix = ".cu"
    c_options = ("-fcuda-is-device", "-fnative-half-type", "-fnative-half-arguments-and-returns")
    builtin_prefixes = ("__nvvm_", "__syncthreads", *(f"__{x}mma_" for x in ("", *"bdhi")))
    dialects = ("nvvm", "nvgpu")
    options = ("short", "via")
    assembler = "ptxas"
    has_vendor_assembler = True
    # NVPTX declares that it is not clean for the verifier. PTX takes a name where a register goes.
    harmless_machine_code = ("Expected a register operand.",)

    def filter(self, arch: str | None, flags: TargetFlags) -> TargetFilter:
        own = None if arch is None else Arch.parse(arch)
        if flags.get("wave"):
            raise DifftestError(f"--wave is AMDGPU's, and {own} is not; try --gpu-arch gfx1100")
        if own and flags["aa"]:
            if own.suffix is Suffix.FAMILY:
                raise DifftestError(f"--aa contradicts {own}; leave it out, or use sm_{own.sm}")
            own = Arch.parse(f"{own.sm}a")
        return TargetFilter(
            own, None if flags["ptx"] is None else parse_ptx(flags["ptx"]), flags["aa"]
        )

    def select(self, filter: TargetFilter) -> list[PtxTarget]:
        targets = select_ptx_targets(filter.arch, filter.version)
        if found := [
            x for x in targets if x.arch.suffix is Suffix.ARCH or not filter.only_specific
        ]:
            return found
        raise DifftestError("--aa needs PTX 8.0 or later; the nearest target is sm_90a+ptx80")

    def without_model(self, arch: str, version: str | None = None) -> list[PtxTarget]:
        """A new architecture comes with a new version of PTX."""
        if not (own := Arch.spelled(arch)) or own in FIRST_PTX:
            return []
        digits = version and version.lower().removeprefix("ptx").replace(".", "")
        return [PtxTarget(own, ptx) for ptx in _ANY_PTX if digits in (None, str(ptx))]

    def stand_ins(self, target: PtxTarget) -> list[PtxTarget]:
        """An instruction of PTX means the same on every architecture that has it."""
        return [min(PTX_TARGETS, key=target.distance)]

    def is_new(self, target: PtxTarget) -> bool:
        return target.arch.sm > PTX_TARGETS[0].arch.sm

    def matches(self, pattern: str, target: PtxTarget) -> bool:
        if bound := re.fullmatch(r"(>=|<)(\w+)\+ptx(\d+)", pattern):
            return (target in since(bound[2], ptx=int(bound[3]))) == (bound[1] == ">=")
        return super().matches(pattern, target)

    def driver_options(self, target: PtxTarget) -> list[str]:
        """CUDA's headers would define its keywords, and include that of threadIdx and its like."""
        keywords = (f"-D__{name}__=__attribute__(({name}))" for name in _KEYWORDS)
        return [
            *("-x", "cuda", "--cuda-device-only", "-nocudainc", "-nocudalib", *keywords),
            *("-include", "__clang_cuda_builtin_vars.h", f"--cuda-gpu-arch={target.arch}"),
            f"--cuda-feature={target.features}",
        ]

    def mlir_passes(self, target: PtxTarget) -> list[str]:
        gpu = "convert-gpu-to-nvvm" + "=has-redux" * (target in since("sm_80", ptx=70))
        return ["convert-nvgpu-to-nvvm", gpu, "convert-nvvm-to-llvm"]

    def is_known_to_clang(self, target: PtxTarget, llvm: int) -> bool:
        sm, suffix = target.arch
        return llvm >= (23 if suffix is Suffix.FAMILY else 22 if sm in (103, 121) else 0)

    def frontier(self, needs: Sequence[Need]) -> set[PtxTarget]:
        return frontier(needs)

    def flags_for(self, target: PtxTarget) -> list[str]:
        return ["--ptx", str(target.ptx), "--gpu-arch", f"{target.arch.sm}{target.arch.suffix}"]

    def target_for(self, cpu: str, features: str) -> PtxTarget | None:
        """The oldest that is modelled runs the code of those before it."""
        if re.fullmatch(r"(sm_[2-5]\d)?", cpu):
            return self.targets[0]
        version = "".join(re.findall(r"ptx\d+", features))
        found = _BY_FEATURE.get((cpu, version)) or _OLDEST.get(cpu)
        return found or next(iter(self.without_model(cpu, version or None)), None)

    def llc_options(self, route: Route, llvm: int) -> list[str]:
        return ["-target-abi=shortptr" if llvm >= 24 else "-nvptx-short-ptr"] * route.short

    def is_listed(self, target: PtxTarget, names: Collection[str], llvm: int) -> bool:
        """An llc that lists nothing is taken to have everything."""
        return not names or (str(target.arch) in names and f"ptx{target.ptx}" in names)

    def split_module(self, text: str) -> tuple[str, dict[str, str]]:
        return assembly.split_module(text)

    def other_target(self, text: str, target: PtxTarget) -> str | None:
        named = assembly.target_named_in(text) or "no target"
        return None if named == str(target) else named

    def may_retarget(self, asked: PtxTarget, written: str, llvm: int) -> bool:
        arch, _, version = written.partition("+ptx")
        return arch == str(asked.arch) and int(version) > asked.ptx and llvm <= _LAST_TO_RAISE_PTX

    def first_unreachable(self, function: str) -> str | None:
        return assembly.first_unreachable(function)


NVPTX = Nvptx()

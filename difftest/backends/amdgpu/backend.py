"""AMDGPU as a back end."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase

from difftest.backends.amdgpu import assembly
from difftest.backends.amdgpu.targets import (
    GFX_TARGETS,
    PROCESSORS,
    GfxTarget,
    Isa,
    Processor,
    select_gfx_targets,
)
from difftest.errors import DifftestError
from difftest.model.route import Language, Route
from difftest.model.target import Backend, TargetFilter, TargetFlags

_PROCESSOR = re.compile(r'\.amdgcn_target "[^"]*-(gfx[\w-]+)')
_GENERIC = {
    f"gfx{family}-generic": f"gfx{first}"
    for family, first in (
        ("9", 900),
        ("9-4", 942),
        ("10-1", 1010),
        ("10-3", 1030),
        ("11", 1100),
        ("12", 1200),
        ("12-5", 1250),
    )
}


class Amdgpu(Backend):
    name = "AMDGPU"
    manual = "AMD's ISA manuals"
    triple = "amdgcn-amd-amdhsa"
    triple_prefixes = ("amdgcn", "amdgpu")
    intrinsic_prefix = "llvm.amdgcn."
    dialect = "rocdl"
    arch_prefix = "gfx"
    targets = GFX_TARGETS
    target_type = GfxTarget
    target_flags = ("wave",)
    default_arch = "gfx1200"
    default_family = "amdgpu"
    languages = (Language.LLVM, Language.MLIR, Language.CLANG, Language.AMDGCN)
    c_suffix = ".cl"
    c_options = ("-cl-std=CL2.0",)
    builtin_prefixes = ("__builtin_amdgcn_", "__builtin_r600_")
    dialects = ("rocdl", "amdgpu")
    options = ("gisel", "object")
    assembler = "llvm-mc"
    has_vendor_assembler = False

    def filter(self, arch: str | None, flags: TargetFlags) -> TargetFilter:
        if flags["ptx"] is not None or flags["aa"]:
            raise DifftestError("--ptx and --aa are NVPTX's; leave them out for AMDGPU")
        wave = int(flags.get("wave") or 0) or None
        return TargetFilter(None if arch is None else Processor.parse(arch), wave)

    def select(self, filter: TargetFilter) -> list[GfxTarget]:
        return select_gfx_targets(filter.arch, filter.version)

    def without_model(self, arch: str, version: str | None = None) -> list[GfxTarget]:
        """Its name does not tell whether it has a second wave size, so that must be asked for."""
        if not (processor := Processor.without_model(arch)):
            return []
        waves = (32, 64) if 32 in processor.isa.waves else (64,)
        return [GfxTarget(processor, x) for x in waves if str(x) == (version or str(waves[0]))]

    def stand_ins(self, target: GfxTarget) -> list[GfxTarget]:
        relatives = target.arch.relatives
        return [GfxTarget(x, target.wave) for x in relatives if target.wave in x.isa.waves]

    def is_new(self, target: GfxTarget) -> bool:
        return bool(target.arch.relatives) and not target.arch.name.endswith("generic")

    def matches(self, pattern: str, target: GfxTarget) -> bool:
        generation, plus, wave = pattern.partition("+")
        if generation in list(Isa):
            has_wave = not plus or fnmatchcase(f"wave{target.wave}", wave)
            return target.is_modelled and generation == target.isa and has_wave
        return super().matches(pattern, target)

    def flags_for(self, target: GfxTarget) -> list[str]:
        return ["--gpu-arch", str(target.arch), "--wave", str(target.wave)]

    def target_for(self, cpu: str, features: str) -> GfxTarget | None:
        waves = [int(size) for size in re.findall(r"\+wavefrontsize(32|64)", features)]
        if not (arch := PROCESSORS.get(_GENERIC.get(cpu, cpu))):
            return next(iter(self.without_model(cpu, *map(str, waves[-1:]))), None)
        return GfxTarget.of(arch, next((x for x in reversed(waves) if x in arch.isa.waves), None))

    def llc_options(self, route: Route, llvm: int) -> list[str]:
        return ["-global-isel"] * route.gisel

    def driver_options(self, target: GfxTarget) -> list[str]:
        features = ["-Xclang", "-target-feature", "-Xclang", target.features] * bool(
            target.features
        )
        machine = f"--target={self.triple}", f"-mcpu={target.arch}", *features
        return ["-x", "cl", *self.c_options, "-nogpulib", *machine]

    def mlir_passes(self, target: GfxTarget) -> list[str]:
        return [f"convert-{name}-to-rocdl=chipset={target.arch}" for name in ("gpu", "amdgpu")]

    def is_listed(self, target: GfxTarget, names: Collection[str], llvm: int) -> bool:
        return target.arch.name in names and target.exists_in(llvm)

    def split_module(self, text: str) -> tuple[str, dict[str, str]]:
        return "", assembly.split_functions(text)

    def other_target(self, text: str, target: GfxTarget) -> str | None:
        named = _PROCESSOR.search(text)
        return named[1] if named and named[1] != target.arch.name else None

    def first_unreachable(self, function: str) -> str | None:
        return assembly.first_unreachable(function)

    def first_hazard(self, function: str, target: GfxTarget) -> str | None:
        from difftest.backends.amdgpu.hazards.search import first_hazard  # `gen` has no use for it.

        return first_hazard(function, target.isa) if target.is_modelled else None


AMDGPU = Amdgpu()


def gfx_flags(target: GfxTarget, triple: str = "-mtriple") -> list[str]:
    """Those of llc and opt. llvm-mc has another name for the first."""
    features = [f"-mattr={target.features}"] if target.features else []
    return [f"{triple}={AMDGPU.triple}", f"-mcpu={target.arch}", *features]

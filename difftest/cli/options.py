"""The groups of options that commands share: TARGET, TOOLS and RUN."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, TypeVar

import click

from difftest.errors import DifftestError
from difftest.model.gfx import GFX_TARGETS, GfxTarget, Processor, select_gfx_targets
from difftest.model.spelling import DEFAULT_LLVM, require_supported
from difftest.model.target import AnyTarget, Arch, Suffix, Target, parse_ptx, select_targets

if TYPE_CHECKING:
    from difftest.model.tables.selection import Selection
    from difftest.toolchain.discovery import Toolchain

F = TypeVar("F", bound=Callable[..., Any])
DEFAULT_OUT = Path("difftest-out")


def _group(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


class Command(click.Command):
    """Lets `--oracle text,execute` and `--oracle text execute` stand for the repeated option."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        choices = {
            parameter.opts[0]: {*parameter.type.choices}
            for parameter in self.params
            if parameter.multiple and isinstance(parameter.type, click.Choice)
        }
        expanded: list[str] = []
        flag = ""
        for word in args:
            name, _, value = word.partition("=") if word.startswith("--") else (flag, "", word)
            values = value.split(",")
            if {*values} <= choices.get(name, set()):
                if expanded[-1:] == [name]:
                    expanded.pop()
                expanded += [f"{name}={value}" for value in values]
                flag = name
            else:
                expanded.append(word)
                flag = word
        return super().parse_args(ctx, expanded)


target_options = _group(
    click.option("--ptx", metavar="VERSION", help="PTX version: 86 is 8.6."),
    click.option(
        "--gpu-arch", metavar="ARCH", help="Architecture: 100, 100a, 100f, sm_100a or gfx942."
    ),
    click.option("--wave", type=click.Choice(["32", "64"]), help="AMDGPU's wave size."),
    click.option("--aa", is_flag=True, help="Add the suffix a to the architecture."),
)
family_option = click.option(
    "--family",
    "families",
    multiple=True,
    metavar="NAME",
    help="A family, a glob or a group; see `difftest list`. May be repeated.",
)
builtins_option = click.option(
    "--builtins",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Only what this BuiltinsAMDGPU.td or .def lists, or this diff of one adds or changes.",
)
llvm_version_option = click.option(
    "--llvm-version",
    type=int,
    default=DEFAULT_LLVM,
    show_default=True,
    metavar="N",
    callback=lambda context, parameter, value: require_supported(value),
    help="The release of LLVM whose spellings to use.",
)


def _require_number(context: click.Context, parameter: click.Parameter, value: float) -> float:
    if math.isnan(value):  # It is outside no range.
        raise click.BadParameter("nan is not a number of seconds")
    return value


timeout_option = click.option(
    "--timeout",
    type=click.FloatRange(0.01, 86400),
    default=10,
    show_default=True,
    metavar="SECONDS",
    callback=_require_number,
    help="How long a tool may take over one case.",
)
tool_options = _group(
    click.option(
        "--llvm",
        multiple=True,
        metavar="DIR|N|embedded",
        help="A build, an install prefix or its bin; or an installed release. May be repeated.",
    ),
    click.option("--llc", metavar="PATH", help="An llc to run as a program, such as a wrapper."),
    click.option("--mlir-translate", metavar="PATH", help="By default, the one beside llc."),
    click.option("--clang", metavar="PATH", help="By default, the one beside llc."),
    click.option("--ptxas", metavar="PATH", help="By default, the newest that is installed."),
    click.option(
        "--device",
        type=click.Choice(["cuda"]),
        help="Also run the code on the first NVIDIA GPU, and keep to the targets that it has.",
    ),
    timeout_option,
)
oracle_option = click.option(
    "--oracle",
    "oracles",
    multiple=True,
    type=click.Choice(["verdict", "text", "assemble", "execute", "convergence", "device"]),
    help="Ask only these oracles.",
)
out_option = click.option(
    "--out",
    type=click.Path(path_type=Path),
    default=DEFAULT_OUT,
    show_default=True,
    metavar="DIR",
    help="Where reproducers and result.json are kept.",
)
run_options = _group(
    click.option(
        "--from",
        "languages",
        multiple=True,
        type=click.Choice(["llvm", "mlir", "clang", "ptx", "amdgcn"]),
        help="Enter only in these languages; ptx and amdgcn are the model's own.",
    ),
    oracle_option,
    out_option,
    click.option(
        "--json",
        type=click.Path(path_type=Path, allow_dash=True),
        metavar="FILE",
        help="Also write the result here; - is stdout.",
    ),
    click.option(
        "-j", "--jobs", type=click.IntRange(1), metavar="N", help="Workers; by default, one a core."
    ),
)


class TargetFlags(TypedDict):
    ptx: str | None
    gpu_arch: str | None
    aa: bool
    wave: str | None


class ToolFlags(TypedDict):
    llvm: tuple[str, ...]
    llc: str | None
    mlir_translate: str | None
    clang: str | None
    ptxas: str | None
    device: str | None
    timeout: float


class RunFlags(TargetFlags, ToolFlags):
    families: tuple[str, ...]
    languages: tuple[str, ...]
    oracles: tuple[str, ...]
    out: Path
    json: Path | None
    jobs: int | None


class GfxFilter(NamedTuple):
    """An AMDGPU TARGET, or half of one."""

    arch: Processor | None
    wave: int | None

    def target(self) -> GfxTarget:
        assert self.arch is not None
        return GfxTarget.of(self.arch, self.wave)

    def targets(self) -> list[AnyTarget]:
        return [*select_gfx_targets(*self)]


class TargetFilter(NamedTuple):
    """An NVPTX TARGET, or half of one, or none. Users' copies of scripts/wmma.py unpack it."""

    arch: Arch | None
    ptx: int | None
    only_specific: bool

    @classmethod
    def of(cls, flags: TargetFlags, default_arch: str | None = None) -> TargetFilter | GfxFilter:
        name = default_arch if flags["gpu_arch"] is None else flags["gpu_arch"]
        wave = int(flags.get("wave") or 0) or None
        is_gfx = name.lower().startswith("gfx") if name is not None else bool(wave)
        if is_gfx and (flags["ptx"] is not None or flags["aa"]):
            raise DifftestError("--ptx and --aa are NVPTX's; leave them out for AMDGPU")
        if is_gfx:
            return GfxFilter(None if name is None else Processor.parse(name), wave)
        arch = None if name is None else Arch.parse(name)
        if wave:
            raise DifftestError(f"--wave is AMDGPU's, and {arch} is not; try --gpu-arch gfx1100")
        if arch and flags["aa"]:
            if arch.suffix is Suffix.FAMILY:
                raise DifftestError(f"--aa contradicts {arch}; leave it out, or use sm_{arch.sm}")
            arch = Arch.parse(f"{arch.sm}a")
        return cls(arch, None if flags["ptx"] is None else parse_ptx(flags["ptx"]), flags["aa"])

    def target(self) -> Target:
        """The one with this architecture. The other half has its default."""
        assert self.arch is not None
        return Target.of(self.arch, self.ptx)

    def targets(self) -> list[AnyTarget]:
        """With no filter at all, AMDGPU's too."""
        targets = select_targets(self.arch, self.ptx)
        if found := [t for t in targets if t.arch.suffix is Suffix.ARCH or not self.only_specific]:
            return [*found, *([] if any(self) else GFX_TARGETS)]
        raise DifftestError("--aa needs PTX 8.0 or later; the nearest target is sm_90a+ptx80")


def read_table(path: Path | None) -> Selection | None:
    if path is None:
        return None
    from difftest.files import read_text
    from difftest.model.tables.reading import MAX_BYTES, parse_table

    return parse_table(read_text(path, MAX_BYTES), str(path))


def named_tools(flags: ToolFlags) -> list[str | None]:
    return [flags["llc"], flags["mlir_translate"], flags["clang"], flags["ptxas"]]


def toolchain_of(flags: ToolFlags) -> Toolchain:
    from difftest.toolchain.discovery import find_toolchain

    return find_toolchain(
        flags["llvm"][-1] if flags["llvm"] else None,
        flags["llc"],
        flags["mlir_translate"],
        flags["ptxas"],
        flags["timeout"],
        flags["clang"],
        on_gpu=bool(flags["device"]),
    )

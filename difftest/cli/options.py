"""The groups of options that commands share: TARGET, TOOLS and RUN."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from difftest.model.spelling import DEFAULT_LLVM, require_supported
from difftest.model.target import TargetFilter as TargetFilter  # scripts/wmma.py takes it here.

F = TypeVar("F", bound=Callable[..., Any])
FILE = click.Path(path_type=Path)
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
    type=FILE,
    metavar="FILE",
    help="Only what this BuiltinsNVPTX.td, BuiltinsAMDGPU.td or .def lists, or a diff changes.",
)
focus_options = _group(
    click.option(
        "--intrinsic",
        "globs",
        multiple=True,
        metavar="GLOB",
        help="Only these intrinsics or builtins. Any with no model is probed. May be repeated.",
    ),
    click.option(
        "--patch",
        type=click.Path(path_type=Path, allow_dash=True),
        metavar="FILE",
        help="Only what this diff of LLVM, clang or MLIR touches, and its new tests; - is stdin.",
    ),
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
ptxas_option = click.option(
    "--ptxas", metavar="PATH", help="By default, the newest that is installed."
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
    ptxas_option,
    timeout_option,
)
route_options = _group(
    click.option("--passes", metavar="PIPELINE", help="Run these passes of opt before llc."),
    click.option(
        "--llc-arg",
        "llc_arguments",
        multiple=True,
        metavar="ARG",
        help="An option for llc, such as -O0 or -global-isel. May be repeated.",
    ),
)
launch_options = _group(
    click.option("--grid", metavar="X[,Y[,Z]]", help="The blocks of a launch; by default, 1."),
    click.option(
        "--block", metavar="X[,Y[,Z]]", help="Their threads; by default, as the kernel states."
    ),
    click.option(
        "--shared", type=int, metavar="BYTES", help="Dynamic shared memory; by default, the most."
    ),
    click.option(
        "--arg",
        "arguments",
        multiple=True,
        metavar="VALUE",
        help="The next argument: a number, FILE.npy, or FILE.npy:box=64x32:swizzle=64 for TMA.",
    ),
    click.option("--seed", type=int, default=0, metavar="N", help="For the order of the warps."),
)
oracle_option = click.option(
    "--oracle",
    "oracles",
    multiple=True,
    type=click.Choice(["verdict", "text", "assemble", "execute", "convergence"]),
    help="Ask only these oracles.",
)
out_option = click.option(
    "--out",
    type=FILE,
    default=DEFAULT_OUT,
    show_default=True,
    metavar="DIR",
    help="Where reproducers and result.json are kept.",
)
json_option = click.option(
    "--json",
    type=click.Path(path_type=Path, allow_dash=True),
    metavar="FILE",
    help="Also write the result here; - is stdout.",
)
junit_option = click.option("--junit", type=FILE, metavar="FILE", help="Also write JUnit XML here.")
result_options = _group(
    junit_option,
    click.option("--baseline", type=FILE, metavar="FILE", help="Findings that are known."),
    click.option(
        "--update-baseline", is_flag=True, help="Add the new findings to it, and mark the fixed."
    ),
    click.option(
        "-v",
        "--verbose",
        is_flag=True,
        help="Also show each known fault, and all that is unchecked.",
    ),
)
jobs_option = click.option(
    "-j", "--jobs", type=click.IntRange(1), metavar="N", help="Workers; by default, one a core."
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
    json_option,
    jobs_option,
    click.option("--shard", default="1/1", metavar="I/N", help="Do part I of N of the work."),
    result_options,
)

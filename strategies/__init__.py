"""Hypothesis strategies for targets, ops, cases, functions of IR and tensor maps.

Import them as `difftest.strategies`:

    from hypothesis import given
    from difftest import strategies as gpu

    @given(gpu.cases(family="mma", breaking="ptx-version"))
    def test_old_ptx_is_refused(case): ...

All shrink towards the oldest target, the first value of each axis, and no options.

A strategy draws from one back end. That is AMDGPU if `arch` names one of its processors, or if
`family` names only its families; otherwise it is NVPTX.
"""

from collections.abc import Iterable, Sequence

from hypothesis import strategies as st

from difftest.backends.amdgpu.strategies import gfx_targets
from difftest.backends.nvptx.strategies import targets, tensor_maps
from difftest.errors import DifftestError, unknown
from difftest.model.case import Case
from difftest.model.catalog import select_families, select_with_programs
from difftest.model.function import FAMILIES, GROUP
from difftest.model.op import Family, Op
from difftest.model.route import Language
from difftest.model.spelling import DEFAULT_LLVM, require_supported
from difftest.model.target import Backend, Target, TargetFlags
from difftest.strategies.building import Contexts, among, build_cases, check_rule, op_among

__all__ = ["cases", "functions", "gfx_targets", "ops", "programs", "targets", "tensor_maps"]


def ops(
    *, family: str | Iterable[str] = "all", legal: bool | None = None, breaking: str | None = None
) -> st.SearchStrategy[Op]:
    """Ops of the families that `family` names, by name, glob or group.

    With `legal=True`, an op is legal on some target. With `legal=False`, it breaks exactly one
    rule on every target, and `breaking` says which. By default there are both.
    """
    families = _families(family)
    legal = _legality(families, legal, breaking, with_targets=False)
    sides = [] if legal is False else [[op for family in families for op in family.ops]]
    if not legal:
        misses = (op for family in families for op in family.near_misses)
        sides.append([op for op in misses if breaking in (None, op.violations()[0].rule)])
    return among([op_among(side) for side in sides])


def cases(
    *,
    family: str | Iterable[str] = "all",
    legal: bool | None = None,
    breaking: str | None = None,
    arch: str | int | None = None,
    ptx: str | int | None = None,
    language: str = "llvm",
    llvm_version: int = DEFAULT_LLVM,
) -> st.SearchStrategy[Case]:
    """Cases: an op with an address offset and a seed for its data, a target, and an -O level.

    `family`, `legal` and `breaking` are as for `ops`, but a case can also break the rules "arch",
    "ptx-version" and "wave-size". `arch` and `ptx` are as for `targets`. Release `llvm_version`
    knows the target, and can spell the op in `language`; with assembly there is neither limit.
    """
    families = _families(family, arch)
    legal = _legality(families, legal, breaking, with_targets=True)
    if language not in list(Language):
        raise unknown("language", language, Language)
    releases = {Language(language): require_supported(llvm_version)}
    known = _targets(families, arch, ptx)
    known = [t for t in known if Language(language).is_assembly or t.exists_in(llvm_version)]
    if not known:
        raise DifftestError(f"LLVM {llvm_version} has no such target; raise llvm_version")
    return build_cases(families, known, releases, legal=legal, breaking=breaking)


def programs(
    *,
    family: str | Iterable[str] = "all",
    arch: str | int | None = None,
    ptx: str | int | None = None,
    llvm_version: int = DEFAULT_LLVM,
) -> st.SearchStrategy[Case]:
    """Legal cases with a context: other sources of operands, control flow, or a chain of ops.

    They have no undefined behaviour. The arguments are as for `cases`.
    """
    releases = {Language.LLVM: require_supported(llvm_version)}
    families = _families(family, arch)
    known = [target for target in _targets(families, arch, ptx) if target.exists_in(llvm_version)]
    return build_cases(families, known, releases, legal=True, with_contexts=Contexts.ALWAYS)


def functions(
    *,
    family: str | Iterable[str] = GROUP,
    arch: str | int = "sm_90",
    ptx: str | int | None = None,
    llvm_version: int = DEFAULT_LLVM,
) -> st.SearchStrategy[str]:
    """Modules of LLVM IR that define a function `@f`, as `fuzz --family ir` draws them.

    Each names its target in a RUN line, so `difftest.verify` takes it as it is. It may have
    undefined behaviour on some inputs. It shrinks towards one operation on i32.
    """
    from difftest.programs.conventions import Setting  # Only this strategy needs the generators.
    from difftest.strategies.ordinary import build_functions

    patterns = [family] if isinstance(family, str) else [*family]
    for pattern in (x for x in patterns or [""] if not x or not select_with_programs([x])[1]):
        raise unknown("family of functions", pattern, [GROUP, *FAMILIES])
    backend = Backend.for_arch(str(arch))
    if ptx is not None and "ptx" not in backend.target_flags:
        raise DifftestError(f"{backend} has no PTX version; leave it out")
    flags = TargetFlags(
        gpu_arch=str(arch), ptx=None if ptx is None else str(ptx), aa=False, wave=None
    )
    target = backend.filter(str(arch), flags).target()
    if not target.exists_in(require_supported(llvm_version)):
        raise DifftestError(f"LLVM {llvm_version} has no {target}; raise llvm_version")
    return build_functions(select_with_programs(patterns)[1], Setting(target, llvm_version))


def _targets(
    families: list[Family], arch: str | int | None, ptx: str | int | None
) -> Sequence[Target]:
    backend = families[0].backend
    if ptx is not None and "ptx" not in backend.target_flags:
        raise DifftestError(f"{backend} has no PTX version; leave it out")
    name, version = (None if x is None else str(x) for x in (arch, ptx))
    flags = TargetFlags(gpu_arch=name, ptx=version, aa=False, wave=None)
    return backend.select(backend.filter(name, flags))


def _families(family: str | Iterable[str], arch: str | int | None = None) -> list[Family]:
    families = select_families([family] if isinstance(family, str) else family)
    if not families:
        raise DifftestError('family is empty; pass "all" for every family')
    backend = Backend.for_arch(str(arch))
    return [family for family in families if family.backend is backend] or families


def _legality(
    families: list[Family], legal: bool | None, breaking: str | None, *, with_targets: bool
) -> bool | None:
    if breaking is None:
        return legal
    if legal:
        raise DifftestError(f"nothing legal breaks {breaking}; leave out legal=True")
    check_rule(families, breaking, with_targets=with_targets)
    return False

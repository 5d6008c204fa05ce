"""Which functions can be called on the GPU with the start that the reference had."""

import re
from collections.abc import Sequence

from difftest.backends.nvptx.declarations import File, Function
from difftest.backends.nvptx.device import Gpu
from difftest.backends.nvptx.targets import Arch
from difftest.machine.launch import Shape
from difftest.toolchain.device import UnfitError

_UNFIT = {
    r"\bwmma\.": "the layout of wmma's fragments is unpublished",
    r"\btensormap\.(replace|cp_fenceproxy)": "the layout of a tensor map is unpublished",
    r"\b(cvta(\.to)?|isspacep)\.(const|param)|\b(cvta\.to|isspacep)\.local": (
        "only global and shared memory have the reference's addresses"
    ),
    r"\.callprototype": "it calls through a pointer",
}
_SPECIAL = re.compile(r"%([a-z_]+)[\w.]*")
_ANYWHERE = re.compile(r"laneid|lanemask_\w+")
_IN_OWN_BLOCK = re.compile("n?tid")


def with_callees(function: Function, file: File) -> list[Function]:
    """Raises `UnfitError` if one of them takes the address of a variable or a function."""
    found = [function]
    for own in found:
        shared = {x.name for x in own.variables.values() if x.space == "shared"}
        for statement in own.statements:
            words = {*re.findall(r"[\w$%]+", str(statement).partition(statement.mnemonic)[2])}
            functions = words & file.functions.keys()
            if words & (file.variables.keys() | shared) or (
                functions and statement.opcode != "call"
            ):
                raise UnfitError("the driver chooses where its variables and functions lie")
            if any(file.functions[x].name != x for x in functions):
                raise UnfitError("it calls an alias")
            found += (
                file.functions[x] for x in sorted(functions) if file.functions[x] not in found
            )
    return found


def tells_spaces_apart(functions: Sequence[Function]) -> bool:
    """Whether it matters to them that a generic pointer is one into shared memory."""
    pattern = r"shared|isspacep|mapa|getctarank|mbarrier|async|matrix"
    return any(re.search(pattern, x.body) for x in functions)


def require_same_generation(gpu: Gpu, text: str, arch: Arch) -> None:
    if arch.sm != gpu.sm and re.search(r"\bw?mma\.", text):
        raise UnfitError(f"its products are rounded otherwise than those of {arch}")


def require_callable(gpu: Gpu, functions: Sequence[Function], shape: Shape, arch: Arch) -> None:
    text = "\n".join(x.text for x in functions)
    require_same_generation(gpu, text, arch)
    for pattern, reason in _UNFIT.items():
        if re.search(pattern, text):
            raise UnfitError(reason)
    if "mbarrier" in text and gpu.sm != 90:
        raise UnfitError("the layout of an mbarrier is known only for sm_90")
    is_own_block = shape.size == (shape.lanes, 1, 1)
    for function in functions:
        for match in _SPECIAL.finditer(function.body):
            name = match[0].rstrip("0123456789")
            is_declared = name in function.widths or match[0] in function.widths
            is_real = _ANYWHERE.fullmatch(name) and (is_own_block or shape.lanes == 32)
            if not (is_declared or is_real or (is_own_block and _IN_OWN_BLOCK.fullmatch(match[1]))):
                raise UnfitError("it reads a special register that the reference has made up")

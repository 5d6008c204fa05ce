"""The operations of ordinary IR whose selection or folding a patch changes."""

import re
from collections.abc import Iterator

from difftest.patch.changes import ChangedFile

_NODE = re.compile(r"\b(?:ISD::(?:STRICT_)?|G_|Intrinsic::|Instruction::)(\w+)")
_PATTERN = re.compile(r"\((?:any_)?([a-z_]+)[ :]")
_IN_IR = {
    "sra": "ashr",
    "srl": "lshr",
    "rotl": "fshl",
    "rotr": "fshr",
    "setcc": "icmp fcmp",
    "select_cc": "select",
    "sign_extend": "sext",
    "sign_extend_inreg": "sext",
    "zero_extend": "zext",
    "truncate": "trunc",
    "sint_to_fp": "sitofp",
    "uint_to_fp": "uitofp",
    "fp_to_sint": "fptosi",
    "fp_to_uint": "fptoui",
    "fp_round": "fptrunc",
    "fp_extend": "fpext",
    "mulhs": "mul",
    "mulhu": "mul",
    "extract_vector_elt": "extractelement",
    "insert_vector_elt": "insertelement",
    "build_vector": "insertelement",
    "vector_shuffle": "shufflevector",
}
"""SelectionDAG's names that do not follow from the IR's."""


def operations(file: ChangedFile) -> Iterator[str]:
    """Words that may be the names of opcodes or intrinsics. Most nodes of floats add an f."""
    for excerpt in file.excerpts:
        for edit in excerpt.edits:
            changed = [*excerpt.added(edit), *edit.removed]
            nodes = _nodes(changed, file) or _nodes(excerpt.around(edit, in_test=False), file)
            for node in nodes:
                usual = re.sub(r"_?(sat|o)$", "", node.removesuffix("_ieee"))
                yield from _IN_IR.get(node, f"{node} {usual} {usual.removeprefix('f')}").split()


def _nodes(lines: list[str], file: ChangedFile) -> list[str]:
    pattern = _PATTERN if file.suffix == ".td" else _NODE
    return [node.lower() for node in pattern.findall("\n".join(lines))]

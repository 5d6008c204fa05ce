"""Diffs of clang's tables of builtins."""

import difflib


def diff(old, new, name="BuiltinsAMDGPU.def", context=3):
    lines = (text.splitlines(keepends=True) for text in (old, new))
    return "".join(difflib.unified_diff(*lines, f"a/{name}", f"b/{name}", n=context))


def td_diff(old, new, context=3):
    return diff(old, new, "BuiltinsAMDGPU.td", context)

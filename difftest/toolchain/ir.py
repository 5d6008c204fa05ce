"""Taking functions out of a module of LLVM IR, so that llc can be given any set of them."""

import re

_FUNCTION = re.compile(r"^define [^@]*@(\w+)\(.*\n(?:.*\n)*?}", re.M)
_DEFINITION = re.compile(r"^(?:attributes (#\d+) = \{ (.*) \}|(!\d+) = (?:distinct )?(.*))$", re.M)
_REFERENCE = re.compile(r"(?<=[ {])[#!]\d+\b")


def standalone_functions(module: str) -> dict[str, str]:
    """By name, with attributes and metadata written in place. Intrinsics need no declaration."""
    definitions = {m[1] or m[3]: m[2] or m[4] for m in _DEFINITION.finditer(module)}

    def expand(text: str, depth: int = 0) -> str:
        if depth > 8:  # The metadata of a loop names itself.
            return "!{}"
        return _REFERENCE.sub(lambda m: expand(definitions.get(m[0], m[0]), depth + 1), text)

    return {match[1]: expand(match[0]) for match in _FUNCTION.finditer(module)}


def definition(module: str, name: str) -> str | None:
    """The function, if it needs no more of its module than declarations of intrinsics."""
    text = next((match[0] for match in _FUNCTION.finditer(module) if match[1] == name), None)
    return text if text and not _REFERENCE.search(text) else None


def each_alone(module: str) -> dict[str, str]:
    """By name, the module with no definition but that one."""
    functions = [*_FUNCTION.finditer(module)]
    head, rest = module[: functions[0].start()] if functions else "", _FUNCTION.sub("", module)
    return {match[1]: head + match[0] + rest[len(head) :] for match in functions}

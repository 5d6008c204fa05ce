"""A `.td` file's prototypes as type strings: `float(_Constant int)` is `fIi`."""

import re

from difftest.tables.prototypes import MAX_TYPE_LENGTH, MalformedError

_MAX_LENGTH = 20 * MAX_TYPE_LENGTH
_TOKEN = re.compile(r"\.\.\.|\w+|\S", re.A)
_PREFIXES = {"_Constant": "I", "unsigned": "U", "signed": "S", "long": "L", "_Complex": "X"}
_SUFFIXES = {"const": "C", "volatile": "D", "restrict": "R", "*": "*", "&": "&"}
_VECTORS = {"_Vector": "V", "_ExtVector": "E"}
_BASES = {
    "void": "v",
    "bool": "b",
    "char": "c",
    "short": "s",
    "int": "i",
    "int8_t": "Sc",
    "uint8_t": "Uc",
    "int16_t": "s",
    "uint16_t": "Us",
    "int32_t": "Zi",
    "uint32_t": "ZUi",
    "int64_t": "Wi",
    "uint64_t": "WUi",
    "size_t": "z",
    "ptrdiff_t": "Y",
    "__fp16": "h",
    "_Float16": "x",
    "__bf16": "y",
    "float": "f",
    "double": "d",
    "__amdgpu_buffer_rsrc_t": "Qb",
    "__amdgpu_texture_t": "Qt",
}
_OTHER_OPAQUE = re.compile(r"__amdgpu_\w+_t")
_UNSPOKEN = "v."
"""That of a builtin which leaves its arguments to clang's own checks."""


def type_string(prototype: str) -> str:
    """Raises `MalformedError`, with a position in the prototype."""
    if len(prototype) > _MAX_LENGTH:
        raise MalformedError(0, f"at most {_MAX_LENGTH:,} characters")
    text = _Parser(prototype).function() if prototype.strip() else _UNSPOKEN
    if len(text) > MAX_TYPE_LENGTH:
        raise MalformedError(0, "fewer parameters")
    return text


class _Parser:
    def __init__(self, text: str) -> None:
        tokens = [(match[0], match.start()) for match in _TOKEN.finditer(text)]
        self.rest = [("", len(text)), *reversed(tokens)]

    @property
    def next(self) -> str:
        return self.rest[-1][0]

    def take(self, pattern: str = ".+", expected: str = "") -> str:
        if not re.fullmatch(pattern, self.next):
            raise MalformedError(self.rest[-1][1], expected or pattern)
        return self.rest.pop()[0]

    def function(self) -> str:
        types = [self.type()]
        self.take(r"\(", "( after the result's type")
        while self.next != ")" and types[-1] != ".":
            if len(types) > 1:
                self.take(",", "a comma or )")
            at = self.rest[-1][1]
            types.append(self.take()[0] if self.next == "..." else self.type())
            if re.fullmatch("[A-Z]*v[CDR]*", types[-1]):
                raise MalformedError(at, "a parameter that is not void")
        self.take(r"\)", ") after ...")
        self.take("", "nothing after )")
        return "".join(types)

    def type(self) -> str:
        text = "I" * bool(self.next == "_Constant" and self.take())
        if self.next in _VECTORS:
            text += _VECTORS[self.take()]
            self.take("<")
            text += self.take("[0-9]{1,4}", "a number of elements")
            self.take(",", "a comma")
            # TableGen reads a pointer among the elements as a pointer to the vector.
            text += self.scalar().replace("I", "") + self.suffixes()
            self.take(">")
        else:
            text += self.scalar()
        return text + self.suffixes()

    def suffixes(self) -> str:
        text = ""
        while self.next in (*_SUFFIXES, "address_space"):
            text += _SUFFIXES[self.take()] if self.next in _SUFFIXES else self.pointer()
        return text

    def scalar(self) -> str:
        prefixes = ""
        while self.next in _PREFIXES:
            prefixes += _PREFIXES[self.take()]
        if self.next not in _BASES and not _OTHER_OPAQUE.fullmatch(self.next):
            raise MalformedError(self.rest[-1][1], "a type")
        # Any other opaque type is one that a test cannot pass.
        base = _BASES.get(self.take(), "Qz")
        return prefixes.replace("X", "") + "X" * ("X" in prefixes and base in "hxfd") + base

    def pointer(self) -> str:
        self.take("address_space")
        self.take("<")
        number = self.take("[0-9]{1,4}", "the number of an address space")
        self.take(">")
        return self.take("[*&]", "* after an address space") + number

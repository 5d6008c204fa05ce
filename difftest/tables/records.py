"""Reading the records of a table in TableGen, or of the part of one that a hunk shows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from difftest.tables.declarators import type_string
from difftest.tables.entries import NAME, Entry, Mistake, parse_gate
from difftest.tables.prototypes import MalformedError
from difftest.tables.tablegen import KEYWORDS, MAX_DEPTH, Kind, Token, Tokens, Value

_FIELDS = ("Prototype", "Attributes", "Features")
_UNKNOWN = Value(Kind.COMPUTED, "", 0)
_MORE_CONTEXT = "; if the hunk starts or ends inside a def, make the diff with more context"


class _Parameter(NamedTuple):
    position: int
    name: str
    default: Value | None = None


Fields = dict[str, Value | _Parameter]
_BASE: Fields = {
    "Prototype": _Parameter(0, "prototype"),
    "Attributes": _Parameter(1, "Attr", Value(Kind.LIST, "[]", 0)),
    "Features": _Parameter(2, "Feat", Value(Kind.STRING, "", 0)),
}
"""AMDGPUBuiltin, whose definition a hunk seldom shows."""


class Record(NamedTuple):
    entry: Entry
    block: int
    """How many blocks, whose heads the hunk does not show, have ended before it."""
    arguments: tuple[str, ...] = ()
    """Those of its parent. If the hunk does not show that class, any of them may be the gate."""


class Setting(NamedTuple):
    """A class or a `let` that bears on builtins which the hunk may not show."""

    name: str
    values: tuple[str, ...]
    at: int


@dataclass
class Definitions:
    """What carries over from one hunk to the next."""

    classes: dict[str, Fields] = field(default_factory=lambda: {"AMDGPUBuiltin": _BASE})
    variables: Fields = field(default_factory=dict)


class _Block(NamedTuple):
    fields: Fields
    """With those of the blocks around it."""
    setting: Setting | None
    has_braces: bool


class Reader:
    """`is_part` says that the text may end anywhere, and start anywhere unless it `is_at_top`."""

    def __init__(
        self, text: str, start: int, known: Definitions, *, is_part: bool, is_at_top: bool = True
    ) -> None:
        self.tokens, self.known = Tokens(text, start), known
        self.is_part, self.is_at_top = is_part, is_at_top
        self.blocks: list[_Block] = []
        self.ended = 0
        self._arguments: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[Record | Setting | Mistake]:
        tokens, first = self.tokens, self.tokens.next.at
        while tokens.next.text:
            start = tokens.next.at
            try:
                if found := self._statement():
                    yield found
            except MalformedError as error:
                if not self.is_part:
                    yield Mistake(error.at, error.expected, range(start, error.at))
                    return
                is_cut = error.at == tokens.next.at and (start == first or not tokens.next.text)
                while tokens.next.text and (tokens.next.at == start or not self._at_statement):
                    tokens.pop()
                expected = error.expected + _MORE_CONTEXT * is_cut
                yield Mistake(error.at, expected, range(start, tokens.end))
        if self.blocks and not self.is_part:
            yield Mistake(tokens.end, "} to end the block", range(0))
        yield from (block.setting for block in self.blocks if block.setting)

    @property
    def _at_statement(self) -> bool:
        return self.tokens.next.text in KEYWORDS or self.tokens.next.text == "}"

    def _statement(self) -> Record | Setting | None:
        tokens, found = self.tokens, None
        keyword = tokens.next
        if tokens.skip("let"):
            return self._let(keyword.at)
        if tokens.skip("def"):
            found = self._def()
        elif tokens.skip("class"):
            return self._class()
        elif tokens.skip("include"):
            tokens.value()
        elif tokens.skip("defvar"):
            return self._variable()
        elif (self.blocks or self.is_part) and tokens.skip("}"):
            self.ended += not self.blocks
            del self.blocks[-1:]
        elif keyword.text in ("foreach", "multiclass", "defm"):
            self._skip_template()
        else:
            raise MalformedError(keyword.at, "def, class or let")
        while self.blocks and not self.blocks[-1].has_braces:
            self.blocks.pop()
        return found

    def _skip_template(self) -> None:
        """It does not matter unless it defines builtins. One may define the parts of gates."""
        keyword, depth = self.tokens.pop(), 0
        while text := self.tokens.next.text:
            if text.strip('"').startswith("__") or re.search("Builtin|^Prototype$", text):
                break
            depth += (self.tokens.pop().text == "{") - (text == "}")
            if text in (";", "}") and depth <= 0:
                return
        raise MalformedError(keyword.at, f"def, class or let; {keyword.text} is not expanded")

    def _let(self, at: int) -> Setting | None:
        fields = self._assignment({})
        while self.tokens.skip(","):
            fields |= self._assignment({})
        setting = Setting("let", _values(fields), at) if fields else None
        if self.is_part and self.tokens.skip(";"):  # The hunk starts in a body.
            return setting
        self.tokens.expect("in")
        if len(self.blocks) >= MAX_DEPTH:
            raise MalformedError(at, f"at most {MAX_DEPTH} levels of let")
        self.blocks.append(_Block(self._inherited | fields, setting, self.tokens.skip("{")))
        return None

    @property
    def _inherited(self) -> Fields:
        return self.blocks[-1].fields if self.blocks else {}

    def _assignment(self, scope: Fields) -> Fields:
        name = self.tokens.word("the name of a field").text
        self.tokens.expect("=")
        value = self._value(scope)
        if name == "Attributes" and isinstance(value, Value) and value.kind is Kind.COMPUTED:
            # A class adds its own to those that it is given, and only these tell builtins apart.
            value = next((scope[x] for x in re.findall(r"\w+", value.text) if x in scope), value)
        return {name: value} if name in _FIELDS else {}

    def _value(self, scope: Fields) -> Value | _Parameter:
        value = self.tokens.value()
        if value.kind is not Kind.NAME:
            return value
        return scope.get(value.text) or self.known.variables.get(value.text, value)

    def _variable(self) -> Setting:
        name = self.tokens.word("the name of a variable")
        self.tokens.expect("=")
        self.known.variables[name.text] = value = self._value({})
        self.tokens.expect(";")
        return Setting(f"defvar {name.text}", _values({"": value}), name.at)

    def _class(self) -> Setting | None:
        tokens, name = self.tokens, self.tokens.word("the name of a class")
        parameters: Fields = {}
        if tokens.skip("<"):
            while not parameters or tokens.skip(","):
                tokens.type()
                word = tokens.word("the name of a parameter").text
                default = tokens.value() if tokens.skip("=") else None
                parameters[word] = _Parameter(len(parameters), word, default)
            tokens.expect(">", "a comma or >")
        fields, is_whole = self._fields(parameters)
        if is_whole or name.text not in self.known.classes:
            self.known.classes[name.text] = fields
        return Setting(f"class {name.text}", _values(fields), name.at) if fields else None

    def _def(self) -> Record | None:
        name = self.tokens.word("the name of a builtin")
        if self.tokens.next.text != ":":
            raise MalformedError(self.tokens.next.at, f"a colon after {name.text[:200]}")
        self._arguments = ()
        fields, _ = self._fields({})
        if not NAME.fullmatch(name.text):
            if "Prototype" in fields:
                raise MalformedError(name.at, "a name that starts with __")
            return None
        values = {key: x for key, x in fields.items() if isinstance(x, Value)}
        return Record(self._entry(name, values), self.ended, self._arguments)

    def _fields(self, scope: Fields) -> tuple[Fields, bool]:
        """From the parents, the blocks around and the body, each overriding the last; and whether
        the text has all of the body.
        """
        tokens = self.tokens
        fields = self._parent(scope) if tokens.skip(":") else {}
        while tokens.skip(","):
            fields |= self._parent(scope)
        fields |= self._inherited
        if tokens.skip(";"):
            return fields, True
        tokens.expect("{", "; or {")
        while not tokens.skip("}"):
            try:
                fields |= self._item(scope)
            except MalformedError:
                if tokens.next.text or not self.is_part:
                    raise
                return fields, False
        return fields, True

    def _item(self, scope: Fields) -> Fields:
        tokens = self.tokens
        if tokens.skip("let"):
            fields = self._assignment(scope)
        elif tokens.next.text in ("string", "code", "int", "bit", "bits", "list", "dag"):
            tokens.type()
            name = tokens.word("the name of a field").text
            value = self._value(scope) if tokens.skip("=") else _UNKNOWN
            fields = {name: value} if name in _FIELDS else {}
        elif tokens.skip("defvar") or tokens.skip("assert"):
            fields = {}
            while tokens.value() and (tokens.skip("=") or tokens.skip(",")):
                pass
        else:
            raise MalformedError(tokens.next.at, "let or }")
        tokens.expect(";")
        return fields

    def _parent(self, scope: Fields) -> Fields:
        tokens, name = self.tokens, self.tokens.word("the name of a class")
        arguments: Fields = {}
        if tokens.skip("<") and not tokens.skip(">"):
            while not arguments or tokens.skip(","):
                key, value = tokens.next.text, self._value(scope)
                is_named = tokens.skip("=")
                arguments[key if is_named else str(len(arguments))] = (
                    self._value(scope) if is_named else value
                )
            tokens.expect(">", "a comma or >")
        self._arguments += _values(arguments)
        if name.text not in self.known.classes:
            return _guess([*arguments.values()])

        def bound(x: Value | _Parameter) -> Value | _Parameter:
            if isinstance(x, Value):
                return x
            given = arguments.get(str(x.position)) or arguments.get(x.name) or x.default
            if not given:
                raise MalformedError(name.at, f"an argument for {x.name} of {name.text}")
            return given

        return {key: bound(x) for key, x in self.known.classes[name.text].items()}

    def _entry(self, name: Token, fields: dict[str, Value]) -> Entry:
        prototype, gate = fields.get("Prototype"), fields.get("Features")
        if not prototype or prototype.kind is not Kind.STRING:
            raise MalformedError((prototype or name).at, "a prototype in double quotes")
        try:
            type = type_string(prototype.text)
        except MalformedError as error:
            expected = f"{error.expected} in the prototype"
            raise MalformedError(prototype.at + error.at, expected) from None
        attributes = fields.get("Attributes", _UNKNOWN)
        if attributes.kind is Kind.STRING:
            raise MalformedError(attributes.at - 1, "a list of attributes")
        if gate and gate.kind is Kind.LIST:
            raise MalformedError(gate.at, "feature names in double quotes")
        features: str | None = ""
        if gate:
            features = parse_gate(gate.text, gate.at) if gate.kind is Kind.STRING else None
        # A block whose head lies outside the hunk may gate it.
        if not (self.is_at_top or features) and "Features" not in self._inherited:
            features = None
        return Entry(name.text, type, attributes.text, features)


def _guess(arguments: Sequence[Value | _Parameter]) -> Fields:
    """The fields of a class that is defined elsewhere. Only a prototype tells what it is."""
    for x in arguments:
        if isinstance(x, _Parameter) or (x.kind is Kind.STRING and "(" in x.text):
            is_prototype = isinstance(x, Value) or "proto" in x.name.lower()
            return {"Prototype": x, "Features": _UNKNOWN} if is_prototype else {}
    return {}


def _values(fields: Fields) -> tuple[str, ...]:
    def show(x: Value | _Parameter) -> str:
        return x.text if isinstance(x, Value) else f"{x.position} {x.default and x.default.text}"

    return tuple(f"{key}={show(x)}" for key, x in sorted(fields.items()))

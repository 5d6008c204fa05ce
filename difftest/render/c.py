"""A program as a function in the dialect of C that a back end's builtins are called from."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from difftest.model.adapters import Adapter, Array, Bundle
from difftest.model.case import Program
from difftest.model.flaws import Mistake
from difftest.model.operands import Argument, Immediate, Register, Scalar
from difftest.model.route import Language
from difftest.model.spelling import Builtin
from difftest.model.subjects import arguments, builtin
from difftest.model.target import Backend, Part
from difftest.render.names import named_after_op
from difftest.render.printer import Printer

_TYPE = re.compile(r"\b([su]?(?:char|short|int|long|longlong)|half|b?float|double)(\d*)\b")


@dataclass(frozen=True)
class C(Part, ABC):
    """Writes calls as one release of clang spells them."""

    aliases: ClassVar[Mapping[str, str]]
    """The names of types that the dialect lacks, or has only in a header."""
    directives: ClassVar[Mapping[str, str]]
    """Lines for the top of a file, each by the word that calls for it."""
    global_memory: ClassVar[str]
    """The qualifier of that address space."""
    specifiers: ClassVar[str] = ""
    misfit: ClassVar[str]
    """A struct, since nothing converts to or from one."""

    llvm: int

    @abstractmethod
    def type_name(self, type: Scalar, pointee: str) -> str: ...

    def prelude(self, source: str) -> str:
        """What `source` needs before it, since the tests include no header."""
        used = sorted({(name, int(length or 1)) for name, length in _TYPE.findall(source)})
        names = dict.fromkeys(name for name, _ in used)
        words = {*names, *re.findall(r"\w+", source)}
        lines = [line for word, line in self.directives.items() if word in words]
        lines += [f"typedef {self.aliases[x]} {x};" for x in names if x in self.aliases]
        vectors = ((name, length) for name, length in used if length > 1)
        lines += [f"typedef {x} {x}{n} __attribute__((ext_vector_type({n})));" for x, n in vectors]
        return "\n".join(lines)

    def function(self, program: Program, checks: Sequence[str] = ()) -> str:
        """The call in the frame that `Program` describes. `checks` become comments before it."""
        op, called = program.op, builtin(program.op, self.llvm)
        signature, returned = op.signature(), self._returned(program)
        slots = {register.name: at for register, at in signature.slots.items()}

        def slot(value: Register | Immediate, type: str = "") -> str:
            pointer = f"{type or self._type(value, called)} volatile {self.global_memory} *"
            return f"*({pointer})(io + {slots.get(value.name, 0)})"

        def loaded(value: Register | Immediate) -> str:
            """An offset is added as a number, because C wants a pointer to stay in its object."""
            moved = f"({self._type(value, called)})((ulong){slot(value)} + {program.offset}L)"
            return moved if program.offset and value in signature.bases else slot(value)

        body, kept = [], []
        for x in self._variables(program):
            if not isinstance(x, Array):
                body.append(f"{self._declaration(x, called)} = {loaded(x)};")
                continue
            places = [slot(member, x.element) for member in x.members]
            start = "" if x.is_result else f" = {{{', '.join(places)}}}"
            body.append(f"{x.element} {x.name}[{len(places)}]{start};")
            kept += [f"{place} = {x.name}[{i}];" for i, place in enumerate(places) if x.is_result]
        own, value = [f"// {line}" for line in checks], self.call(program)
        if not op.is_ordinary_ir or program.flaw:
            body += own + _assign([*map(slot, returned)], value) + kept
        else:  # The store of a result would wait for it, so it follows the later accesses.
            own += _assign([self._declaration(x, called) for x in returned], value)
            body += Printer.of(op.backend).surround(op, Language.CLANG, own)
            body += [f"{slot(register)} = {register.name};" for register in returned]
        return self.block(named_after_op(program), [f"{self.global_memory} char *io"], body)

    def bare_function(self, program: Program, checks: Sequence[str] = ()) -> str:
        """The call on the function's arguments, as upstream's tests have it."""
        called, returned = builtin(program.op, self.llvm), self._returned(program)
        outs = ["*out", *(f"*{register.name}" for register in returned[1:])][: len(returned)]
        parameters = [
            f"{self._type(x, called)} {self.global_memory} {out}"
            if x.type.space
            else f"{self.global_memory} {self._type(x, called)} {out}"
            for x, out in zip(returned, outs, strict=True)
        ]
        body = [*(f"// {x}" for x in checks), *_assign(outs, self.call(program))]
        return self.block(named_after_op(program), parameters + self.declarations(program), body)

    def block(self, name: str, parameters: Sequence[str], lines: Sequence[str]) -> str:
        head = f"{self.specifiers}void {name}({', '.join(parameters) or 'void'})"
        return "\n".join([f"{head} {{", *(f"  {line}" for line in lines), "}"])

    def call(self, program: Program) -> str:
        flaw, called = program.flaw, builtin(program.op, self.llvm)

        def text(argument: Argument | Adapter) -> str:
            if flaw and flaw.part == argument.name:
                forms = {Mistake.VARIABLE: argument.name, Mistake.WIDER: f"(ulong){argument.name}"}
                return forms.get(flaw.mistake, self.misfit)
            if isinstance(argument, Bundle) and not isinstance(argument, Array):
                members = ", ".join(member.name for member in argument.members)
                return f"(({self._type(argument, called)}){{{members}}})"
            if not isinstance(argument, Immediate):
                return argument.name
            if argument.type.bits == 1 and argument.value in (0, 1):
                return str(bool(argument.value)).lower()
            return str(int(argument.value))

        passed = [*map(text, arguments(program.op, called)), *called.literals]
        return f"{called.name}({', '.join(passed)})"

    def statement(self, program: Program) -> str:
        """The call, with declarations of its results."""
        called = builtin(program.op, self.llvm)
        returned = (f"{self._declaration(x, called)} = " for x in self._returned(program))
        return "".join(returned) + self.call(program)

    def declarations(self, program: Program) -> list[str]:
        called = builtin(program.op, self.llvm)
        return [self._declaration(x, called) for x in self._variables(program)]

    def _variables(self, program: Program) -> list[Register | Immediate | Array]:
        """Those that the call reads or fills, with the immediate that a flaw makes one."""
        flaw = program.flaw
        variable = flaw.part if flaw and flaw.mistake is Mistake.VARIABLE else None
        found: list[Register | Immediate | Array] = []
        for x in arguments(program.op, builtin(program.op, self.llvm)):
            if isinstance(x, Immediate):
                found += [x] * (x.name == variable)
            else:
                found += [x] if isinstance(x, Register | Array) else x.members
        return found

    def _returned(self, program: Program) -> Sequence[Register]:
        own = builtin(program.op, self.llvm).results
        return program.op.signature().results if own is None else own

    def _type(self, value: Argument | Bundle, called: Builtin) -> str:
        if isinstance(value, Array):
            return f"{value.element} *"
        return self.type_name(value.type, called.pointees.get(value.name, "void"))

    def _declaration(self, value: Argument | Array, called: Builtin) -> str:
        return f"{self._type(value, called)} {value.name}".replace("* ", "*")


def c_for(backend: Backend, llvm: int) -> C:
    return C.of(backend)(llvm)


def _assign(places: Sequence[str], value: str) -> list[str]:
    """A builtin with several results returns them as a vector."""
    if len(places) <= 1:
        return [" = ".join([*places, f"{value};"])]
    return [
        f"__auto_type result = {value};",
        *(f"{x} = result[{i}];" for i, x in enumerate(places)),
    ]

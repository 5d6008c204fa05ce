"""Where control, and the pointer to a program's slots, flow in a function of PTX."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from difftest.backends.nvptx.assembly import LABEL, Location, Statement, Term
from difftest.model.code import UnreadableError


class Paths:
    """The control flow graph. A statement is named by its place in the function."""

    ENTRY, EXIT = -1, -2

    def __init__(self, statements: Sequence[Statement]) -> None:
        labels = {x.operands[0]: at for at, x in enumerate(statements) if x.opcode == LABEL}
        places = [*range(len(statements)), self.EXIT]
        self._after: dict[int, list[int]] = {self.ENTRY: places[:1], self.EXIT: []}
        for at, statement in enumerate(statements):
            match statement.opcode, statement.operands:
                case "bra", (label,) if label in labels:
                    jumps = [labels[label]]
                case "bra" | "brx", _:
                    raise UnreadableError(statement.mnemonic)
                case "ret" | "exit", _:
                    jumps = [self.EXIT]
                case _:
                    jumps = []
            self._after[at] = jumps + [places[at + 1]] * (not jumps or bool(statement.guard))
        self.reachable = {self.ENTRY} | self.walk(self.ENTRY, (), forward=True)
        self._before: dict[int, list[int]] = defaultdict(list)
        for at in self.reachable:
            for successor in self._after[at]:
                self._before[successor].append(at)

    def walk(self, start: int, stops: Collection[int], *, forward: bool) -> set[int]:
        """All that lies on the paths from `start`, each up to its first stop and with that."""
        edges = self._after if forward else self._before
        met: set[int] = set()
        pending = list(edges[start])
        while pending:
            if (at := pending.pop()) not in met:
                met.add(at)
                pending += [] if at in stops else edges[at]
        return met


def frame_pointers(statements: Sequence[Statement]) -> set[Term]:
    """The function's first parameter, and the registers that derive from it without a load."""
    found: set[Term] = set()
    for statement in statements:
        match statement:
            case Statement("ld", _, (to, Location(name))) if name.endswith("_param_0"):
                found |= {to, name}
            case Statement("mov" | "add", _, (to, source, *_)) if source in found:
                found.add(to)
    return found


def goes_through(statement: Statement, pointers: Collection[Term]) -> bool:
    return any(isinstance(x, Location) and x.base in pointers for x in statement.operands)

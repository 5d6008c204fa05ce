"""Whether clang has the builtins of a table, with its gates, and whether each was tested.

Where the two differ, either may be wrong: the table may be that of another clang. So a difference
is an error of the run, and no finding.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from difftest.engine.findings import Tally
from difftest.engine.judge import Batch, Judge
from difftest.engine.scope import Scope
from difftest.model.case import Case, Program
from difftest.model.op import Op
from difftest.model.route import Language, Route
from difftest.model.sampling import Shard
from difftest.model.subjects import is_expressible, knows_target, subject
from difftest.model.target import Backend, Target
from difftest.model.words import some
from difftest.oracles.judgement import Result
from difftest.render.c import c_for
from difftest.tables.entries import Entry, is_same_gate
from difftest.tables.prototypes import with_constant_integers
from difftest.tables.table import Table
from difftest.toolchain.clang import Clang
from difftest.toolchain.gates import Gates, UnansweredError
from difftest.toolchain.outcome import Unit

_ADVICE = "pass the clang that was built from this table"


def check_table(tally: Tally, scope: Scope, shard: Shard) -> None:
    """Add to the tally of a finished sweep what its table asks for, and it did not get."""
    if not (table := scope.table):
        return
    notes = _Notes(table.is_diff, [*table.unseen], Counter())
    ops = {
        x: [op for op in table.modelled(x) if op.family in scope.families] for x in table.entries
    }
    entries = [x for x in table.entries if ops[x] or not table.modelled(x)]
    clang = tally.setup.toolchain.clang
    if clang and Language.CLANG in scope.languages:
        try:
            entries = _Comparison(tally, scope, table, clang, notes).run(entries)
        except UnansweredError as error:
            notes.errors.append(f"clang does not say which builtins it has ({error})")
    else:
        if scope.named_languages:
            notes.gaps["the table's gates are checked only through clang"] = len(entries)
        else:
            notes.errors.append(
                "--builtins needs clang; pass --clang, or --from llvm to do without"
            )
        unmodelled = (x.name for x in entries if table.is_diff and not ops[x])
        notes.errors.extend(f"{name} has no model, so it needs clang" for name in unmodelled)
    for entry in entries if table.is_diff else ():
        # Another shard may have the ops that can be judged.
        if (
            ops[entry]
            and all(map(shard.holds, ops[entry]))
            and _is_missed(tally, scope, ops[entry])
        ):
            notes.errors.append(f"these tools and oracles gave no case of {entry.name} a verdict")
    tally.errors |= Counter(notes.errors)
    tally.gaps |= notes.gaps


def _is_missed(tally: Tally, scope: Scope, ops: Sequence[Op]) -> bool:
    releases = {x: tally.setup.release(x) for x in scope.languages if not x.is_assembly}
    subjects = (
        subject(op, language, release)
        for language, release in releases.items()
        for op in ops
        if is_expressible(op, language, release)
    )
    return bool(releases) and tally.covered.keys().isdisjoint(subjects)


class _Notes(NamedTuple):
    is_diff: bool
    errors: list[str]
    gaps: Counter[str]

    def unchecked(self, reason: str) -> None:
        """A diff names each of its builtins. Any whole table has some that cannot be checked."""
        if self.is_diff:
            self.errors.append(reason)
        else:
            self.gaps[reason] += 1


class _Answer(NamedTuple):
    """What clang demands for a builtin, and the call that made it say so."""

    gate: str
    call: Unit


class _Comparison:
    """Of a table with clang."""

    def __init__(
        self, tally: Tally, scope: Scope, table: Table, clang: Clang, notes: _Notes
    ) -> None:
        self.setup, self.table, self.notes = tally.setup, table, notes
        backend, self.clang = table.backend, f"clang {clang.version}"
        self.gates = Gates(clang, backend, self.setup.toolchain.timeout)
        self.release = self.setup.release(Language.CLANG)
        self.c, self.listed = c_for(backend, self.release), table.unmodelled.of
        own = (target for target in scope.targets if Backend.of(target) is backend)
        self.targets = table.telling(
            [x for x in own if knows_target(Language.CLANG, x, self.release)]
        )
        self.has_every_target = {*backend.targets} <= {*scope.targets}

    def run(self, entries: Sequence[Entry]) -> list[Entry]:
        """Returns those that clang has."""
        lacking = self.gates.lacking([x.name for x in entries])
        self.notes.errors.extend(f"{self.clang} has no {x}; {_ADVICE}" for x in sorted(lacking))
        present = [x for x in entries if x.name not in lacking]
        answers = self._ask_for_gates(present)
        for entry in present:
            self._compare(entry, answers.get(entry.name))
        offered = {target: self.gates.offered([*answers], target) for target in self.targets}
        self.notes.errors.extend(self._lapses(answers, offered))
        unmodelled = [x for x in present if x.name in answers and not self.table.modelled(x)]
        anywhere = {name for names in offered.values() for name in names}
        # Without a model, each refusal passes. So would a gate with a misspelled feature.
        for name in (
            x.name for x in unmodelled if self.has_every_target and x.name not in anywhere
        ):
            gate = answers[name].gate
            self.notes.unchecked(
                f"{name} needs {gate}, which {self.clang} gives no known processor"
            )
        if self.table.is_diff:
            self.notes.errors.extend(
                f"{entry.name} was never compiled: {reason}"
                for entry, reason in self._uncompiled(unmodelled, offered).items()
            )
        return present

    def _ask_for_gates(self, entries: Sequence[Entry]) -> dict[str, _Answer]:
        """clang looks at features only once it is content with the arguments."""
        answers, candidates = {}, {entry.name: self._calls(entry) for entry in entries}
        while ops := {name: op for name, x in candidates.items() if (op := next(x, None))}:
            calls = {x: Unit(x, self.c.function(Program(ops[x]))) for x in ops}
            for name, gate in self._demands([*calls.values()]).items():
                answers[name] = _Answer(gate, calls[name])
                del candidates[name]
        return answers

    def _demands(self, calls: Sequence[Unit], target: Target | None = None) -> dict[str, str]:
        prelude = self.c.prelude("".join(call.text for call in calls))
        found = self.gates.demands(prelude, calls, target)
        return {name: self.table.in_short(gate) for name, gate in found.items()}

    def _calls(self, entry: Entry) -> Iterator[Op]:
        """The ways to call it, the likeliest first. Some prototypes do not mark their constants."""
        for op in self.table.modelled(entry)[:1]:
            if subject(op, Language.CLANG, self.release) == entry.name:
                yield op
        yield from self.listed(entry)
        yield from self.listed(entry._replace(type=with_constant_integers(entry.type)))

    def _compare(self, entry: Entry, answer: _Answer | None) -> None:
        name, listed = entry.name, entry.features
        if answer is None:
            self.notes.unchecked(f"clang takes no call of {name}, so its gate is not checked")
        elif listed is None and answer.gate:
            advice = f"; {_ADVICE}, or a diff with more context" * self.table.is_diff
            self.notes.unchecked(
                f"{name} needs {answer.gate} in {self.clang}, but the table shows no gate{advice}"
            )
        elif listed is None:
            self.notes.gaps["whether a `let` outside the diff gates these builtins"] += 1
        elif not is_same_gate(listed, answer.gate):
            self.notes.errors.append(
                f"{name} needs {listed or 'no feature'} in the table, but "
                f"{answer.gate or 'no feature'} in {self.clang}; {_ADVICE}"
            )

    def _lapses(
        self, answers: dict[str, _Answer], offered: dict[Target, set[str]]
    ) -> Iterator[str]:
        """Whether clang takes each call just where, by its own word, the gate is passed."""
        calls = [answer.call for answer in answers.values()]
        wrong: defaultdict[tuple[str, str], list[Target]] = defaultdict(list)
        for target, names in offered.items():
            for name, demand in self._demands(calls, target).items():
                gate = answers[name].gate
                if demand and demand != gate:
                    elsewhere = f"and {gate or 'no feature'} elsewhere"
                    wrong[f"demands {demand} for {name}", elsewhere].append(target)
                elif demand and name in names:
                    wrong[f"refuses {name}", f"where it has {gate}"].append(target)
                elif gate and not demand and name not in names:
                    wrong[f"takes {name}", f"where it lacks {gate}"].append(target)
        for (what, why), (first, *others) in wrong.items():
            more = f" and {some(len(others), 'other target')}" * bool(others)
            yield f"{self.clang} {what} on {first}{more}, {why}"

    def _uncompiled(
        self, entries: Sequence[Entry], offered: dict[Target, set[str]]
    ) -> dict[Entry, str]:
        """Why each got no verdict on any target that has it. The sweep's count cannot tell, since
        the refusals on the other targets pass.
        """
        judge, compiled, reasons = Judge(self.setup), set[Entry](), {}
        for target, names in offered.items():
            cases = {
                Case(Program(op), target, Route(Language.CLANG)): entry
                for entry in entries
                if entry.name in names and entry not in compiled
                for op in self.listed(entry)
            }
            judgements = judge.judge(Batch([*cases], ())) if cases else []
            for entry, judgement in zip(cases.values(), judgements, strict=True):
                if judgement.result is Result.UNSUPPORTED:
                    reasons[entry] = judgement.error or judgement.gaps[0]
                else:
                    compiled.add(entry)
        return {entry: reason for entry, reason in reasons.items() if entry not in compiled}

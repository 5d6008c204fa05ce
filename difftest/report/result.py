"""The JSON result, as plain data. Every report is made from this, and never from the model.

Keys may be added within a schema, but never changed or removed. So each that the first release did
not write has a default.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from difftest.errors import DifftestError
from difftest.files import MIB, read_text

SCHEMA = 1
MAX_BYTES = 64 * MIB
COUNTED = ("passed", "failed", "unsupported", "disputed")
WORST_FIRST = (
    *("wrong-code", "divergence", "crash", "timeout"),
    *("bad-output", "rejects-legal", "accepts-illegal"),
)

T = TypeVar("T")
Count = Annotated[int, Meta(ge=0)]


class Tool(Struct, omit_defaults=True):
    path: str
    version: str
    revision: str = ""
    """The commit that it was built from, if its build says."""

    def __str__(self) -> str:
        return self.version + f" ({self.revision[:12]})" * bool(self.revision)


class Counts(Struct, omit_defaults=True):
    """The cases of one family on one target."""

    passed: Count = 0
    failed: Count = 0
    unsupported: Count = 0
    disputed: Count = 0

    @property
    def checked(self) -> int:
        return self.passed + self.failed + self.disputed

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*(getattr(self, name) + getattr(other, name) for name in COUNTED))


class Totals(Struct):
    cases: Count = 0
    passed: Count = 0
    failed: Count = 0
    unsupported: Count = 0
    disputed: Count = 0


class Finding(Struct, kw_only=True):
    id: str
    kind: str
    status: Literal["new", "known"]
    stage: str
    family: str
    summary: str
    subjects: list[str]
    targets: list[str]
    count: Count = 0
    case: str
    repro: str | None = None
    expected: str = ""
    output: str = ""
    """The function that the compiler wrote."""
    log: str = ""
    """What a tool printed as it failed, or as it refused that function."""
    detail: str = ""
    """The end of `summary`, which says what went wrong."""
    families: list[str] = []
    """Those of all its cases."""
    places: list[str] = []
    """The functions in a patch's tests that show it."""
    tools: dict[str, str] = {}
    """The version of each tool that `case` failed with."""
    versions: dict[str, bool | None] = {}
    """Whether each LLVM has it; None if that one cannot run the case."""
    link: str = ""
    reason: str = ""
    seen: str = ""
    """The traits of its cases, as an `Extent`. This and the next are empty for a known fault."""
    limit: str = ""
    """The traits that its cases can have, going by those that pass. Empty if none were tried."""
    spread: str = ""
    """How it goes beyond its entry in the baseline, if it does."""
    pass_: str | None = field(default=None, name="pass")
    """The first pass after which it shows, if one can be named."""
    input: list[str] = []
    """An input on which wrong code shows. `expected` and `actual` are for that."""
    actual: str = ""


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """New before known, and the worst kind first."""
    places = {kind: place for place, kind in enumerate(WORST_FIRST)}
    return sorted(findings, key=lambda x: (x.status != "new", places.get(x.kind, 0), x.id))


class Fix(Struct):
    """An earlier finding whose cases now pass."""

    id: str
    cases: list[str]
    link: str = ""
    reason: str = ""


class Run(Struct):
    """One command on one toolchain."""

    command: str
    toolchain: dict[str, Tool]
    shard: Annotated[str, Meta(pattern=r"^[1-9][0-9]{0,8}/[1-9][0-9]{0,8}$")] = "1/1"
    seed: int | None = None
    finished: bool = True
    date: str = ""
    """The day on which it began, as YYYY-MM-DD."""


class Result(Struct, kw_only=True):
    schema: int = SCHEMA
    toolchain: dict[str, Tool]
    oracles: list[str] = []
    seed: int | None = None
    counts: Totals
    executed: Count = 0
    covered: list[str]
    executed_subjects: list[str] = []
    """The intrinsics whose results were compared with the reference's."""
    gaps: dict[str, Count] = {}
    errors: dict[str, Count] = {}
    """What should have been checked and was not, by reason."""
    disputes: dict[str, Count] = {}
    findings: list[Finding]
    fixed: list[Fix] = []
    flaky: list[Finding] = []
    runs: list[Run] = []
    map: dict[str, dict[str, Counts]] = {}
    """By family and target."""
    broken: dict[str, dict[str, Count]] = {}
    """By family and rule, the cases that broke it and got a verdict."""
    reached: dict[str, dict[str, Count]] = {}
    """By architecture and instruction, the generated programs that had it and were executed."""
    unmodelled: list[str] = []
    """The processors that llc has, and that the run left out because they have no model."""

    @property
    def new(self) -> list[Finding]:
        """A failure need not recur to count, but for a timeout."""
        seen = (*self.findings, *(x for x in self.flaky if x.kind != "timeout"))
        return ranked(finding for finding in seen if finding.status == "new")

    @property
    def harmless(self) -> list[Finding]:
        """The flaky findings that are not new."""
        new = {finding.id for finding in self.new}
        return [finding for finding in self.flaky if finding.id not in new]

    @property
    def known(self) -> list[Finding]:
        return ranked(finding for finding in self.findings if finding.status == "known")

    @property
    def checked(self) -> int:
        return self.counts.cases - self.counts.unsupported

    @property
    def omissions(self) -> list[str]:
        """Why it is not the whole of what was asked for, if it is not."""
        notes = [
            f"{run.command}{f' --shard {run.shard}' * (run.shard != '1/1')} has not finished, "
            "so its findings are not confirmed"
            for run in self.runs
            if not run.finished
        ]
        splits: dict[tuple[str, int], set[int]] = {}
        for run in self.runs:
            number, of = map(int, run.shard.split("/"))
            splits.setdefault((run.command, of), set()).add(number)
        for (command, of), numbers in splits.items():
            if len(numbers) < of:
                present = ", ".join(map(str, sorted(numbers)))
                notes.append(
                    f"{command} was split into {of} shards, and only these are here: {present}"
                )
        return notes

    def problems(self, *, is_merged: bool) -> list[str]:
        """Why it cannot be green. One shard is not at fault for being without the others."""
        is_whole = not is_merged and all(run.finished for run in self.runs)
        return [*self.errors, *([] if is_whole else self.omissions)]


class NewerFormat(DifftestError):
    """A later release wrote the file, so it must be neither read nor replaced."""


def to_json(document: Struct) -> str:
    return json.dumps(msgspec.to_builtins(document), indent=2) + "\n"


def read_result(path: Path) -> Result:
    return read_document(path, Result, "schema", SCHEMA)


def read_document(path: Path, type: type[T], key: str, version: int) -> T:
    """A JSON file that states its version under `key`."""
    advice = "the reproducers beside it still work, and a new run replaces it"
    text = read_text(path, MAX_BYTES)
    try:
        data: Any = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DifftestError(f"{path} is cut short or damaged ({error}); {advice}") from error
    found = data.get(key) if isinstance(data, dict) else None
    if isinstance(found, int) and found > version:
        raise NewerFormat(f"{path} has {key} {found}, and this reads {version}; upgrade difftest")
    if found != version:
        raise DifftestError(f'{path} has no "{key}": {version}; name a file that difftest wrote')
    try:
        return msgspec.convert(data, type)
    except msgspec.ValidationError as error:
        raise DifftestError(f"{path} is damaged ({error}); {advice}") from error

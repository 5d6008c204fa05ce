"""An output folder: reading it, and claiming it for one run.

result.json, lit.cfg.py, ID.ll ...
checkpoint.json     until the run has finished
checkpoint-*.json   that of another command, which has yet to finish
llvm-VERSION/       the reproducers of each toolchain, if there are several
run-N/              the same again, of a run that found the folder in use
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from difftest.errors import DifftestError
from difftest.files import DRAFTS, lock, unwritable, write_atomically
from difftest.model.route import SUFFIXES
from difftest.render.directory import is_generated
from difftest.report.checkpoint import Checkpoint, read_checkpoint
from difftest.report.result import NewerFormat, Result, Run, read_result, to_json

RESULT = "result.json"
SUPERSEDED = "superseded.json"
CHECKPOINT = "checkpoint.json"

T = TypeVar("T")


def _with_annexes(out: Path) -> list[Path]:
    annexes = [path for path in out.glob("run-*") if re.fullmatch(r"run-\d+", path.name)]
    return [out, *sorted(annexes, key=lambda path: (len(path.name), path.name))]


def result_files(place: Path) -> list[Path]:
    if not place.is_dir():
        return [place]
    return [path for x in _with_annexes(place) if (path := x / RESULT).exists()]


def read_results(place: Path) -> list[Result]:
    """Those of a folder, or the one in a file. Each names its reproducers where they are now."""
    if not (paths := result_files(place)):
        below = sorted(path.parent for path in place.glob(f"*/{RESULT}"))
        advice = f"the nearest is {below[0]}" if below else "name the --out of a run"
        raise DifftestError(f"{place} holds no {RESULT}; {advice}")
    results = []
    for path in paths:
        results.append(result := read_result(path))
        for finding in (*result.findings, *result.flaky):
            finding.repro = finding.repro and _locate(Path(finding.repro), path.parent)
    return results


def _locate(recorded: Path, folder: Path) -> str | None:
    """Folders get moved. And a result may name any file, so take only one that difftest wrote."""
    for path in (folder / recorded.parent.name / recorded.name, folder / recorded.name, recorded):
        with suppress(OSError, ValueError):
            if path.is_file() and is_generated(path):
                return str(path.absolute())
    return None


def reproducers(out: Path) -> list[Path]:
    """The files that may be reproducers, of this run and of earlier ones."""
    folders = [x for folder in _with_annexes(out) for x in (folder, *sorted(folder.glob("llvm-*")))]
    patterns = [f"*{suffix}" for suffix in SUFFIXES]
    return [path for x in folders for pattern in patterns for path in sorted(x.glob(pattern))]


@contextmanager
def claim(out: Path, key: str) -> Iterator[Path]:
    """`out`, or an annex if another run is at work there. One with this run's checkpoint leads."""
    unfinished = [folder for folder in _with_annexes(out) if _key_in(folder) == key]
    for folder in chain(unfinished, [out], (out / f"run-{number}" for number in count(2))):
        with lock(folder / ".lock", wait=False) as is_held:
            if is_held:
                for draft in chain(folder.glob(DRAFTS), folder.glob(f"llvm-*/{DRAFTS}")):
                    if _is_abandoned(draft):
                        draft.unlink(missing_ok=True)
                if folder == out and not unfinished:
                    _supersede_annexes(out)
                yield folder
                return


def take_checkpoint(folder: Path, command: str, say: Callable[[str], None]) -> Checkpoint | None:
    """This command's. That of another is kept under its name, until that command runs again."""
    path = folder / CHECKPOINT
    found = read_or_set_aside(path, read_checkpoint, say)
    if found and found.command in ("", command):
        return found
    if found:
        path.replace(folder / f"checkpoint-{found.command}.json")
    with suppress(FileNotFoundError):
        (folder / f"checkpoint-{command}.json").replace(path)
    return read_or_set_aside(path, read_checkpoint, say)


def mark_unfinished(folder: Path, result: Result, runs: Iterable[Run]) -> None:
    """Say that these runs are under way. `result` stands in until they have news."""
    unfinished = [replace(run, finished=False) for run in runs]
    write_atomically(folder / RESULT, to_json(replace(result, runs=unfinished)))


def _supersede_annexes(out: Path) -> None:
    """A new run replaces the folder's result, and with it those of the runs that have ended."""
    for annex in _with_annexes(out)[1:]:
        with lock(annex / ".lock", wait=False) as is_idle, suppress(FileNotFoundError):
            if is_idle:
                (annex / RESULT).replace(annex / SUPERSEDED)


def _key_in(folder: Path) -> str | None:
    with suppress(DifftestError):
        return read_checkpoint(folder / CHECKPOINT).key
    return None


def _is_abandoned(draft: Path) -> bool:
    """Only the holder of the lock writes these. Others may be drafts of somebody's --json."""
    name = draft.name[1:].rsplit(".", 2)[0]
    return name in (RESULT, CHECKPOINT) or name.endswith(SUFFIXES)


def read_or_set_aside(
    path: Path, read: Callable[[Path], T], say: Callable[[str], None]
) -> T | None:
    """A file that this run is going to replace. If it cannot be read, it gets another name."""
    if not path.is_file():
        return None
    try:
        return read(path)
    except NewerFormat as error:
        raise DifftestError(f"{error}, or choose another --out") from error
    except DifftestError:
        names = (path.with_name(f"{path.name}.damaged-{number}") for number in count(1))
        aside = next(name for name in names if not name.exists())
        try:
            path.rename(aside)
        except OSError as error:
            raise unwritable(aside, error) from error
        say(f"{path} is damaged; it is now {aside.name}")
        return None

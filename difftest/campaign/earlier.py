"""The findings that a run looks at again before it looks for more."""

from contextlib import suppress
from pathlib import Path

from difftest.engine.retest import Earlier
from difftest.errors import DifftestError
from difftest.model.case import Case
from difftest.model.function import FUNCTION_SCHEME
from difftest.model.probe import parse_id
from difftest.model.sampling import Shard
from difftest.report.baseline import Baseline
from difftest.report.folder import reproducers
from difftest.report.reproducer import read_case
from difftest.report.result import Result


def in_baseline(baseline: Baseline, shard: Shard) -> list[Earlier]:
    """Its probed calls, and its modelled cases of this shard."""
    found = [
        Earlier(id, parse_id(entry.case), entry.kind, entry.stage, is_open=not entry.fixed)
        for id, entry in baseline.entries.items()
        if entry.case and not entry.case.startswith(FUNCTION_SCHEME)
    ]
    return [one for one in found if not isinstance(one.case, Case) or shard.holds(one.case.op)]


def in_folder(out: Path, last: Result | None) -> list[Earlier]:
    """One for each reproducer. Those that the last result has are open."""
    records = {finding.id: finding for finding in last.findings} if last else {}
    found = []
    for path in filter(Path.is_file, reproducers(out)):
        with suppress(DifftestError):  # People keep files of their own there.
            one = Earlier(path.stem, read_case(path), is_open=False)
            if record := records.get(one.id):
                one = one._replace(kind=record.kind, stage=record.stage, is_open=True)
            found.append(one)
    return found

from pathlib import Path
from typing import Unpack

import click

from difftest.campaign.flags import ResultFlags
from difftest.cli import options
from difftest.cli.options import FILE


@click.command("report")
@click.argument("places", metavar="DIR...", nargs=-1, required=True, type=FILE)
@click.option("--html", type=FILE, metavar="FILE", help="Write one self-contained page.")
@click.option("--markdown", type=FILE, metavar="DIR", help="Write a bug report for each finding.")
@click.option("--json", type=FILE, metavar="FILE", help="Write the merged result; - is stdout.")
@options.result_options
def command(
    places: tuple[Path, ...],
    html: Path | None,
    markdown: Path | None,
    **flags: Unpack[ResultFlags],
) -> int:
    """Merge the results of shards and nights, and report on them.

    DIR is the --out of a run, or its JSON result. Name the oldest first. No compiler is needed.
    """
    from difftest.campaign.commands import report

    return report(flags, places, html, markdown)

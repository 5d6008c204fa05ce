from pathlib import Path
from typing import Unpack

import click

from difftest.cli import reporting
from difftest.cli.reporting import FILE
from difftest.files import require_writable, write_atomically


@click.command("report")
@click.argument("places", metavar="DIR...", nargs=-1, required=True, type=FILE)
@click.option("--html", type=FILE, metavar="FILE", help="Write one self-contained page.")
@click.option("--markdown", type=FILE, metavar="DIR", help="Write a bug report for each finding.")
@click.option("--json", type=FILE, metavar="FILE", help="Write the merged result; - is stdout.")
@reporting.result_options
def command(
    places: tuple[Path, ...],
    html: Path | None,
    markdown: Path | None,
    **flags: Unpack[reporting.ResultFlags],
) -> int:
    """Merge the results of shards and nights, and report on them.

    DIR is the --out of a run, or its JSON result. Name the oldest first. No compiler is needed.
    """
    from difftest.report import issue, page
    from difftest.report.folder import read_results, result_files
    from difftest.report.merge import merge_history

    baseline = reporting.check_flags(
        flags, html, inputs=[x for y in places for x in result_files(y)]
    )
    if markdown:
        require_writable(markdown / "finding.md")
    result = baseline.mark(merge_history([x for place in places for x in read_results(place)]))
    reporting.show(result, flags, is_merged=True)
    if html:
        write_atomically(html, page.render(result))
    for path in issue.write_markdown(markdown, result) if markdown else ():
        click.echo(f"{path} is not difftest's to replace, and stays as it is", err=True)
    reporting.write_reports(result, flags, is_merged=True)
    return reporting.exit_status(result, is_merged=True)

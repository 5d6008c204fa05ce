from pathlib import Path

import click


@click.command("golden")
@click.option("--check", is_flag=True, help="Change nothing; print the drift, and exit 1 on any.")
@click.option(
    "--dir",
    "directory",
    type=click.Path(path_type=Path),
    default="golden",
    show_default=True,
    metavar="DIR",
    help="Where the suite is.",
)
def command(check: bool, directory: Path) -> int:
    """Regenerate the golden tests: a sample of every family, as a lit suite."""
    from difftest.campaign.golden import regenerate

    return regenerate(directory, check=check)

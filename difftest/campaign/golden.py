"""`golden`: bring a directory in line with the model, or say how it has drifted."""

from contextlib import suppress
from difflib import unified_diff
from pathlib import Path

import click

from difftest.errors import DifftestError
from difftest.files import write_atomically
from difftest.render.directory import existing_files, is_generated, write_files
from difftest.render.golden import INDEX, ORIGIN, golden_files
from difftest.render.testfile import CONFIG


def regenerate(directory: Path, *, check: bool) -> int:
    """Returns the exit status."""
    if check and not directory.is_dir():
        raise DifftestError(f"there is no directory {directory}; run `difftest golden` to make it")
    new = golden_files()
    for name in (CONFIG, INDEX):
        if (directory / name).is_file() and not is_generated(directory / name):
            del new[name]  # The directory is part of someone else's suite.
    old = existing_files(directory, new, ORIGIN)
    drifted = sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
    if check:
        for name in drifted:
            before, after = (files.get(name, "").split("\n") for files in (old, new))
            labels = f"{directory / name}", f"{directory / name} (regenerated)"
            click.echo("\n".join(unified_diff(before, after, *labels, lineterm="")))
        verdict = f"{len(drifted)} have drifted; run `difftest golden`" if drifted else "no drift"
        click.echo(f"{len(new)} files, {verdict}", err=True)
        return int(bool(drifted))

    changed = {name: new[name] for name in drifted if name in new}
    if any(is_generated(directory / name, ORIGIN) for name in old):
        for name, text in changed.items():  # In a golden suite, a test with any header is ours.
            write_atomically(directory / name, text)
    else:
        write_files(directory, changed)
    for name in (name for name in drifted if name not in new):
        (directory / name).unlink()
        for folder in Path(name).parents[:-1]:
            with suppress(OSError):  # It holds other files.
                (directory / folder).rmdir()
    click.echo(f"{len(new)} files in {directory}, {len(drifted)} changed", err=True)
    return 0

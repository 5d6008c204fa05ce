"""`difftest run FILE`, from end to end."""

import io
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from difftest.campaign.flags import LaunchFlags
from difftest.campaign.verify import verifiers_of, wishes_of
from difftest.errors import DifftestError
from difftest.files import require_writable, write_atomically
from difftest.validation.cases import read_source
from difftest.validation.running import launch_source


def launch(flags: LaunchFlags, path: Path, save: Path | None) -> None:
    if flags["llvm"][1:] or flags["functions"][1:]:
        raise DifftestError("run takes one --llvm and one --function")
    if save:
        require_writable(save / "arg0.npy")
    text, [verifier] = read_source(path), verifiers_of(flags)
    arrays, results = launch_source(str(path), text, wishes_of(flags, verifier), verifier)
    for number, array in arrays.items():
        click.echo(f"arg{number}: {array.dtype}{[*array.shape]}\n{_shown(array)}")
        if save:
            np.save(data := io.BytesIO(), array)
            write_atomically(save / f"arg{number}.npy", data.getvalue())
    for rows in results:
        click.echo(f"result: {_shown(rows if rows[1:].size else rows[0])}")


def _shown(array: NDArray[Any]) -> str:
    return np.array2string(np.asarray(array), 100, threshold=64, floatmode="unique")

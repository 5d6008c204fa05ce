"""Installing a release of LLVM from a conda channel. It needs neither conda nor root."""

from __future__ import annotations

import asyncio
import multiprocessing
import shutil
import signal
from collections.abc import Callable, Coroutine, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from difftest.errors import DifftestError
from difftest.files import lock
from difftest.model.words import some
from difftest.toolchain import installed
from difftest.toolchain.discovery import find_llvm
from difftest.toolchain.programs import INSTALL_HINT

if TYPE_CHECKING:
    from rattler import RepoDataRecord

REQUIRED = "llvm-tools {0}.*"
OPTIONAL = ("mlir {0}.*", "clang-{0} {0}.*")


def install(release: int, channel: str, *, minimal: bool, say: Callable[[str], None]) -> Path:
    """The work is done under another name, and the last step is to rename it."""
    prefix = installed.prefix(release)
    if not find_spec("rattler"):
        raise DifftestError(f"installing LLVM needs py-rattler; {INSTALL_HINT}")
    with lock(prefix.with_name(f".{prefix.name}.lock"), wait=True):
        if prefix.exists():
            say(f"LLVM {release} is already installed; to replace it, delete {prefix}")
            return prefix
        work = prefix.with_name(f".{prefix.name}.partial")
        shutil.rmtree(work, ignore_errors=True)
        try:
            specs = [spec.format(release) for spec in (REQUIRED, *(() if minimal else OPTIONAL))]
            _apart(lambda: _fetch(specs, channel, work, prefix, say), channel)
            _verify(work / "prefix", release)
            (work / "prefix").rename(prefix)
        finally:
            shutil.rmtree(work, ignore_errors=True)
    return prefix


def _apart(fetch: Callable[[], Coroutine[None, None, None]], channel: str) -> None:
    """In a child process: rattler's threads go on after an interrupt, and can crash Python's exit.

    The child is forked, so it shares the lock, and holds it even if this process is killed.
    """
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    advice = "nothing was installed, so check the network, the disk and --channel"

    def work() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            asyncio.run(fetch())
        except DifftestError as error:
            sender.send(str(error))
        except Exception as error:  # rattler's errors have no common base.
            sender.send(f"cannot install from {channel} ({error}); {advice}")
        else:
            sender.send("")

    child = context.Process(target=work)
    child.start()
    sender.close()
    try:
        problem = receiver.recv()
    except EOFError:
        problem = f"the installer died; {advice}"
    finally:
        child.kill()
        child.join()
    if problem:
        raise DifftestError(problem)


async def _fetch(
    specs: Sequence[str], channel: str, work: Path, prefix: Path, say: Callable[[str], None]
) -> None:
    import rattler

    say(f"looking for {specs[0]} in {channel} ...")
    records = await _solve(specs, channel, work, say)
    megabytes = sum(record.size or 0 for record in records) / 1e6
    say(f"fetching {some(len(records), 'package')}, {megabytes:,.0f} MB ...")
    await rattler.install(
        records,
        work / "prefix",
        cache_dir=work / "packages",
        alternative_target_prefix=prefix,
        execute_link_scripts=False,
        show_progress=False,
    )


async def _solve(
    specs: Sequence[str], channel: str, work: Path, say: Callable[[str], None]
) -> list[RepoDataRecord]:
    """The first package, with each of the others that the channel has for it."""
    import rattler
    from rattler.exceptions import SolverError

    source = Path(channel).absolute().as_uri() if Path(channel, "noarch").is_dir() else channel
    gateway, machine = rattler.Gateway(work / "index"), rattler.VirtualPackage.detect()
    chosen: list[str] = []
    for spec in specs:
        try:
            records = await rattler.solve(
                [source], [*chosen, spec], gateway, virtual_packages=machine
            )
            chosen.append(spec)
        except SolverError as error:
            if not chosen:
                problem = f"{channel} has no {spec} for this machine"
                raise DifftestError(f"{problem}; try another release") from error
            say(f"{channel} has no {spec} to go with it; leaving that out")
    return records


def _verify(prefix: Path, release: int) -> None:
    try:
        llc = find_llvm(str(prefix))
    except DifftestError as error:
        reason = str(error).rpartition(";")[0]
        raise DifftestError(f"that LLVM is of no use ({reason}); nothing was installed") from error
    if not llc or llc.major != release:
        raise DifftestError(f"that llc is not of LLVM {release}; nothing was installed")

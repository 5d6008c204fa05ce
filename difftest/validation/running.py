"""Compiling one function, and running the output on the user's arguments."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from difftest.errors import DifftestError, unknown
from difftest.ir.encoding import unpack
from difftest.ir.kernel import Kernel
from difftest.ir.module import Module
from difftest.ir.tokens import bare
from difftest.ir.types import Leaf, Real, element_of
from difftest.machine.errors import UndefinedError, UnsupportedError
from difftest.machine.memory import Memory
from difftest.machine.request import Request, request_in
from difftest.model.code import UnreadableError
from difftest.model.faults import Stage
from difftest.numerics.integers import signed
from difftest.numerics.layout import Bytes
from difftest.toolchain.process import Run
from difftest.validation.cases import Wishes, batches_of
from difftest.validation.execution import execute
from difftest.validation.faults import BAD_COMMAND, of_failure
from difftest.validation.front_ends import lowered
from difftest.validation.judge import Undecided
from difftest.validation.validator import Validator
from difftest.validation.verification import Verifier


class Launched(NamedTuple):
    """What a launch has left behind."""

    arrays: dict[int, NDArray[Any]]
    """A new array for each argument that is one, or is a `Tensor`, by its position."""
    results: list[NDArray[Any]]
    """If the function returns anything: each scalar or vector in that, with a row for each
    thread. Floats are widened to float64, and integers are signed."""


@np.errstate(all="ignore")
def launch_source(file: str, source: str, wishes: Wishes, verifier: Verifier) -> Launched:
    """If the file has several RUN lines, the first counts. Raises `DifftestError` if there is no
    result, as for a data race or a deadlock."""
    text, tools = lowered(source, file, wishes, verifier.toolchain), verifier.tools
    request = wishes.request or request_in(text, file) or Request()
    batch = next(batches_of(text, file, replace(wishes, request=request), tools), None)
    if not batch:
        raise unknown("function", wishes.functions[0], [*map(bare, Module(text).functions)])
    module, name, command = Module(batch.text), batch.names[0], batch.command
    if command.passes:
        module = Module(_output(tools.print(module.text, command), Stage.OPT))
    assembly = _output(tools.compile(module.text, command), Stage.LLC)
    validator = Validator(tools, None, command)
    try:
        subject = validator.subjects(module, name, Stage.LLC)[0]
        kernel, code = Kernel(subject, request), validator.code(assembly, subject.target)
        for fault in validator.hazard(
            module, name, code.listing(bare(name)), subject.target
        ).faults:
            raise UndefinedError(fault.message)
        memory = execute(kernel, code).memory
    except (UnsupportedError, UnreadableError) as error:
        raise DifftestError(f"{name} cannot be run: difftest lacks {error}") from error
    except UndefinedError as error:
        raise DifftestError(f"{name} has no defined result: {error}") from error
    arrays = {i: x.buffer.read(memory) for i, x in enumerate(kernel.arguments) if x.buffer}
    return Launched(arrays, _results(kernel, memory))


def _output(run: Run, stage: Stage) -> str:
    if bad := BAD_COMMAND.search(run.stderr):
        raise DifftestError(f"{stage} says: {bad[0]}; check the options")
    if run.status != 0:
        verdict, faults, *_ = of_failure(run, stage)
        reason = verdict.reason if isinstance(verdict, Undecided) else None
        raise DifftestError(reason or f"{stage} fails: {faults[0].message}")
    return run.stdout


def _results(kernel: Kernel, memory: Memory) -> list[NDArray[Any]]:
    subject, rows = kernel.subject, kernel.results.read(memory)
    leaves = subject.module.layout.leaves(subject.function.signature.result)
    return [_numbers(rows[:, offset:], leaf) for leaf, offset in leaves]


def _numbers(data: Bytes, type: Leaf) -> NDArray[Any]:
    element, bits = element_of(type), unpack(data, type).T
    if isinstance(element, Real):
        return element.format.decode(bits)
    return signed(bits, max(element.bits, 2))

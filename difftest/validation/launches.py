"""Does the output refine a function on the user's grid and arguments?

Most kernels give the very bytes of one plain run of the reference. Only if they do not is the
reference run again, to learn what LangRef leaves open. Where it loses track of a tolerance, as
through a shuffle, two more runs estimate that.
"""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from math import prod

import numpy as np

from difftest.errors import DifftestError
from difftest.ir.encoding import POISON
from difftest.ir.kernel import STEP_LIMIT, Kernel, Reading, block_of
from difftest.ir.module import Module
from difftest.ir.syntax import Parameter
from difftest.ir.trial import Subject
from difftest.ir.types import Integer, Pointer, Real
from difftest.machine.dispatch import Outcome
from difftest.machine.errors import OpenResultError, RaceError, UndefinedError, UnsupportedError
from difftest.machine.pages import Pages
from difftest.machine.request import Given, Request
from difftest.model.code import UnreadableError
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Ints
from difftest.validation.code import Code
from difftest.validation.estimation import excess_of
from difftest.validation.execution import execute
from difftest.validation.judge import Differs, Output, Passed, Undecided, Verdict
from difftest.validation.refinement import wrong_cells

_DRAWN_FLOATS = 2**16
_FAR = 100
"""An estimated tolerance makes a finding only if it is exceeded so many times."""
_ATOMIC_ACCESS = re.compile(r"\b(load|store) (atomic|volatile)\b")


class Launcher:
    """It keeps the reference's runs, since blaming a pass compares many outputs with each."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._kernels: dict[object, Kernel] = {}

    @np.errstate(all="ignore")
    def judge(self, subject: Subject, output: Output) -> Verdict:
        key = subject.module.text, subject.name, subject.target, subject.is_optimized
        try:
            if key not in self._kernels:
                self._kernels[key] = Kernel(subject, _with_arguments(self._request, subject))
            verdict = _compare(self._kernels[key], output)
        except (UnsupportedError, UnreadableError) as error:
            return Undecided(f"difftest lacks {error}")
        except UndefinedError as error:
            return Undecided(str(error))
        if isinstance(verdict, Differs):
            return replace(verdict, launch=tuple(self._request.words))
        return verdict


def _with_arguments(request: Request, subject: Subject) -> Request:
    """If the user gives none, pointers get small floats, and integers the number of threads."""
    if request.arguments:
        return request
    rng, threads = np.random.default_rng(0), prod(request.grid) * prod(block_of(subject, request))

    def drawn(parameter: Parameter) -> Given:
        type, attributes = parameter.type, parameter.attributes
        if isinstance(type, Pointer) and attributes.keys().isdisjoint(("byval", "byref")):
            return rng.uniform(-2, 2, _DRAWN_FLOATS).astype(np.float32)
        if isinstance(type, Integer | Real):
            return min(threads, 2 ** (type.bits - 1))
        raise DifftestError(f"{subject.name} needs a value for {parameter.name}; pass --arg")

    return replace(request, arguments=[*map(drawn, subject.function.signature.parameters)])


def _compare(kernel: Kernel, output: Output) -> Verdict:
    expected = kernel.expected()
    try:
        if isinstance(output, Module):
            actual = kernel.evaluate(output)
        else:
            actual = execute(kernel, output, 10 * STEP_LIMIT)
    except UndefinedError as error:
        is_doubtful = isinstance(error, RaceError) and _may_hide_atomics(kernel, output)
        if is_doubtful or isinstance(error, OpenResultError):
            return Undecided(f"in the output, {error}")
        return Differs(str(error))
    before, want, have = (x.memory.pages.data[kernel.cells] for x in (kernel, expected, actual))
    if (want != have).any():
        if objection := _objection(kernel, expected, actual, kernel.cells[want != have]):
            return objection
    elif (want == before).all() and not kernel.results.like.size:
        return Undecided("it changes no memory on these arguments")
    threads = prod(kernel.dispatch.grid) * prod(kernel.dispatch.block)
    return Passed(threads, frozenset(kernel.subjects))


def _may_hide_atomics(kernel: Kernel, output: Output) -> bool:
    """In AMDGCN, an atomic load or store may be the same instruction as a plain one."""
    is_gcn = isinstance(output, Code) and output.is_lockstep
    return is_gcn and bool(_ATOMIC_ACCESS.search(kernel.subject.module.text))


def _objection(
    kernel: Kernel, expected: Outcome, actual: Outcome, changed: Ints
) -> Differs | Undecided | None:
    """None, if the cells that differ hold numbers within their tolerances."""
    if not expected.have_atomics_met:
        with suppress(UndefinedError):
            allowed = kernel.expected(Reading.OPEN).memory.pages
            wrong = wrong_cells(allowed, actual.memory.pages, len(kernel.memory.pages))
            if len(wrong := np.intersect1d(wrong, changed)):
                return _difference(kernel, expected, actual, wrong)
            changed = changed[~_have_tolerances(allowed, changed)]
    if not len(changed):
        return None
    with suppress(UndefinedError):
        excess = excess_of(kernel, actual, changed)
        if (excess <= 1).all():
            return None
        if (is_far := excess > _FAR).any() and not expected.have_atomics_met:
            return _difference(kernel, expected, actual, changed[is_far])
        changed = changed[~(excess <= 1)]
    first = _difference(kernel, expected, actual, changed)
    cause = "the order of atomics" if expected.have_atomics_met else "what LangRef leaves open"
    return Undecided(
        f"{first.place} is {first.actual}, not {first.expected}, but that may depend on {cause}"
    )


def _have_tolerances(pages: Pages, cells: Ints) -> Flags:
    is_float = (pages.plane("part")[cells] != 0) & (pages.plane("state")[cells] & POISON == 0)
    flags: Flags = is_float & np.isfinite(pages.plane("slack", np.float64)[cells])
    return flags


def _difference(kernel: Kernel, expected: Outcome, actual: Outcome, cells: Ints) -> Differs:
    """In the first element that has one of the cells."""
    buffer = next(x for x in kernel.buffers if np.isin(x.cells, cells).any())
    offset = int(np.isin(buffer.cells, cells).argmax())
    want, have = (
        buffer.read(x.memory).flat[offset // buffer.like.itemsize] for x in (expected, actual)
    )
    return Differs(kernel.name(buffer.start + offset), _shown(want), _shown(have))


def _shown(element: np.generic) -> str:
    return f"{element} (0x{element.tobytes()[::-1].hex()})"

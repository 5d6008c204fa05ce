"""The reference against the host's own code for the same functions, where a result is defined."""

import ctypes
import multiprocessing
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

import functions
import numpy as np
import pytest
from support import need, thorough

from difftest import Target
from difftest.ir.encoding import pack, unpack
from difftest.ir.module import Module
from difftest.ir.trial import Plan, Subject, Trial
from difftest.ir.values import Value, allows
from difftest.machine.launch import Shape
from difftest.validation import notation

INPUTS = 64
SLOT = 1024
WITHOUT = {
    "bfloat",  # x86 moves one as a float, which changes a NaN.
    "<3 x double>",  # The third is returned on the x87 stack, which quiets a NaN.
    "<3 x float>",
    "canonicalize",  # It cannot legalize that of some vectors.
    *(f"{of} to half" for of in ("i128", "i70")),  # libgcc may lack these.
    *(f"half to {to}" for to in ("i128", "i70")),
}
HOST_IS_WRONG = {
    **dict.fromkeys(
        [3087, 11364, 14990, 24210, 40220, 46385, 91296],
        "a vector of half loses the elements beyond its first",
    ),
    **dict.fromkeys(
        [19954, 43007, 71317], "a constant is cast to a vector of odd integers at the wrong bits"
    ),
}
"""By seed. Each was worked out from LangRef, and the reference is right."""


@pytest.fixture(scope="module")
def llvm(embedded):
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    need(binding.get_process_triple().startswith("x86_64"), "an x86-64 host")
    for library in ("libgcc_s.so.1", "libm.so.6"):
        binding.load_library_permanently(library)
    return binding


def caller(signature):
    """It takes each argument from a slot of its own, and leaves the result in the first."""
    lines = [f"define void @call.{signature.name[1:]}(ptr %io) {{"]
    for i, parameter in enumerate(signature.parameters):
        lines.append(f"%at{i} = getelementptr i8, ptr %io, i64 {SLOT * (i + 1)}")
        lines.append(f"%x{i} = load {parameter.type}, ptr %at{i}, align 1")
    passed = ", ".join(f"{x.type} %x{i}" for i, x in enumerate(signature.parameters))
    lines.append(f"%result = call {signature.result} {signature.name}({passed})")
    return "\n".join(
        [*lines, f"store {signature.result} %result, ptr %io, align 1", "ret void", "}"]
    )


@np.errstate(all="ignore")
def disagreements(llvm, seeds):
    """The functions on which they differ, with both results; and the count of defined inputs."""
    machine = llvm.Target.from_default_triple().create_target_machine(opt=0)
    layout = f'target datalayout = "{machine.target_data}"\n'
    module = Module(str(llvm.parse_assembly(layout + functions.module(seeds, without=WITHOUT))))
    callers = [caller(module.signature(name)) for name in module.functions]
    engine = llvm.create_mcjit_compiler(
        llvm.parse_assembly("\n".join([module.text, *callers])), machine
    )
    engine.finalize_object()
    wrong, defined = {}, 0
    for name in module.functions:
        signature = module.signature(name)
        trial = Trial(
            Subject(module, name, Target.parse("sm_90"), 22, {}), Plan(Shape.of(INPUTS, 1), 10_000)
        )
        slots = np.zeros((INPUTS, 1 + len(signature.parameters), SLOT), np.uint8)
        for i, (parameter, value) in enumerate(
            zip(signature.parameters, trial.arguments, strict=True)
        ):
            data = pack(value.bits, parameter.type)
            slots[:, i + 1, : data.shape[1]] = data
        compiled = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(
            engine.get_function_address(f"call.{name[1:]}")
        )
        for row in np.flatnonzero(trial.alive):
            compiled(slots[row].ctypes.data)
        actual = Value(unpack(slots[:, 0], signature.result))
        fits = allows(trial.run.result, signature.result, actual)
        defined += trial.alive.sum()
        for row in np.flatnonzero(trial.alive & ~np.atleast_2d(fits).all(axis=0))[:1]:
            values = (
                notation.value(trial, signature.result, x, row) for x in (trial.run.result, actual)
            )
            wrong[name] = [module.entities[name], *notation.inputs(trial, row), *values]
    return wrong, defined


def test_it_agrees_with_the_host(llvm):
    wrong, defined = disagreements(llvm, range(400))
    assert wrong == {}
    assert defined > 400 * INPUTS * 0.7


def _wrong(seeds):
    from llvmlite import binding

    return disagreements(binding, seeds)[0]


def apart(seeds):
    """The disagreements, from another process, and the seeds on which the host's LLVM crashes."""
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            return pool.submit(_wrong, seeds).result(), []
    except BrokenProcessPool:
        if len(seeds) == 1:
            return {}, [*seeds]
    first, second = apart(seeds[: len(seeds) // 2]), apart(seeds[len(seeds) // 2 :])
    return first[0] | second[0], first[1] + second[1]


@thorough
@pytest.mark.parametrize("first", range(0, 100_000, 10_000))
def test_it_agrees_on_many_more(llvm, first):
    found = [apart(range(at, at + 100)) for at in range(first, first + 10_000, 100)]
    wrong = {name: x for own, _ in found for name, x in own.items()}
    assert {name: x for name, x in wrong.items() if int(name[2:]) not in HOST_IS_WRONG} == {}
    assert sum(len(crashes) for _, crashes in found) < 10

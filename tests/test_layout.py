"""What docs/architecture.md says of the package, and import-linter cannot check."""

import ast
from graphlib import TopologicalSorter

import pytest
from support import ROOT

from difftest.generate.planner import Planner
from difftest.machine.executor import Executor
from difftest.machine.inspection import perform
from difftest.machine.semantics import semantics
from difftest.model.case import Case, Program
from difftest.model.catalog import families
from difftest.model.target import backends
from difftest.probe.listing import Listing
from difftest.probe.prober import Prober
from difftest.programs.conventions import Conventions
from difftest.render.lit import Lit
from difftest.render.printer import Printer
from difftest.toolchain.assembler import Assembler

DIMENSIONS = {"NVPTX": 1, "AMDGPU": 2}
PACKAGE = ROOT / "difftest"


def test_no_files_import_each_other_in_a_cycle():
    files = {".".join(x.relative_to(ROOT).with_suffix("").parts): x for x in PACKAGE.rglob("*.py")}

    def imports(path):
        nodes = ast.walk(ast.parse(path.read_text()))
        for node in (x for x in nodes if isinstance(x, ast.ImportFrom)):
            yield from files.keys() & {
                node.module,
                *(f"{node.module}.{x.name}" for x in node.names),
            }

    graph = {name: {*imports(path)} for name, path in files.items()}
    assert {*TopologicalSorter(graph).static_order()} == {*files}


@pytest.mark.parametrize(
    "part", [Assembler, Conventions, Executor, Listing, Lit, Planner, Printer, Prober]
)
def test_each_back_end_has_each_part(part):
    assert [part.of(backend).backend for backend in backends()] == [*backends()]
    assert not any(part.of(backend).__abstractmethods__ for backend in backends())


def test_no_axis_is_named_like_a_member_of_its_op():
    """The search for legal ops would take the axis for chosen."""
    assert [(f, x) for f in families().values() for x in f.axes if hasattr(f.cls, x)] == []


@pytest.mark.parametrize("family", families().values(), ids=lambda family: family.name)
def test_a_family_is_described_and_its_semantics_fit_its_operands(family):
    assert not family.summary.startswith(f"{family.cls.__name__}("), "it needs a docstring"
    assert all(rule.summary for rule in family.rules), "each rule needs a docstring"
    op = family.example
    if meaning := semantics(op):
        assert meaning.free <= {register.name for register in op.signature().inputs}
        target = [x for x in op.backend.targets if not op.violations(x)][-1]
        [run] = perform(Case(Program(op), target))
        for name, value in (run.inputs | run.results).items():
            assert (name, len(value), value.ndim) == (
                name,
                target.lanes,
                DIMENSIONS[op.backend.name],
            )

"""What docs/architecture.md says of the package, and import-linter cannot check."""

import ast
from graphlib import TopologicalSorter

import pytest
from support import ROOT

from difftest.generate.planner import Planner
from difftest.machine.executor import Executor
from difftest.model.catalog import families
from difftest.model.target import backends
from difftest.probe.listing import Listing
from difftest.probe.prober import Prober
from difftest.render.lit import Lit
from difftest.render.printer import Printer
from difftest.toolchain.assembler import Assembler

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


@pytest.mark.parametrize("part", [Assembler, Executor, Listing, Lit, Planner, Printer, Prober])
def test_each_back_end_has_each_part(part):
    assert [part.of(backend).backend for backend in backends()] == [*backends()]
    assert not any(part.of(backend).__abstractmethods__ for backend in backends())


def test_no_axis_is_named_like_a_member_of_its_op():
    """The search for legal ops would take the axis for chosen."""
    assert [(f, x) for f in families().values() for x in f.axes if hasattr(f.cls, x)] == []

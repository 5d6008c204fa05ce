"""MLIR ops: their two syntaxes, and the flaws that can be put in them."""

import pytest
from support import FAMILIES, run

from difftest import Case, DifftestError, source
from difftest.model.flaws import Flaw, Mistake
from difftest.model.route import Language
from difftest.model.subjects import expressible_ops
from difftest.model.variants import mlir_programs, offered
from difftest.render.mlir import bare_function

LOAD = "tma-load:dim=3,mode=im2col,multicast=16@sm_90+ptx80/from=mlir"


def op_line(case, release):
    [line] = [x for x in source(Case.parse(case), llvm_version=release).split("\n") if "nvvm" in x]
    return line.strip()


def test_the_syntax_follows_the_release():
    head = "nvvm.cp.async.bulk.tensor.shared.cluster.global %dst, %map, %mbar, box[%x0, %x1, %x2]"
    head += " im2col[%offset0] multicast_mask = %mask"
    mode = "{mode = #nvvm.tma_load_mode<im2col>}"
    assert op_line(LOAD, 19) == f"{head} : !llvm.ptr<3>, !llvm.ptr"
    assert op_line(LOAD, 22) == f"{head} {mode} : !llvm.ptr<7>, !llvm.ptr"
    assert op_line(LOAD, 24) == f"{head} mode = im2col : !llvm.ptr<7>, !llvm.ptr"
    assert "operandSegmentSizes = array<i32: 1, 1, 3, 1, 1, 1, 0, 0>" in op_line(LOAD, 23)


@pytest.mark.parametrize("release", [19, 22])
def test_both_syntaxes_mean_the_same(release, request):
    """mlir-opt prints what it has parsed."""
    mlir_opt = f"{request.getfixturevalue(f'llvm{release}')}/mlir-opt"
    programs = [
        program
        for family in FAMILIES
        for op in family.ops[::23]
        if op.mlir(release) and not (op.family.name == "mma" and op.a == "bf16")
        for program, _ in offered(op, release)
        if not (op.family.name == "mma-sp" and op.a.startswith("e"))  # Known faults, as is bf16.
    ]
    generic = [program._replace(flaw=Flaw(Mistake.NONE, "x")) for program in programs]
    printed = [
        run(mlir_opt, input="\n".join(bare_function(program, release) for program in version))
        for version in (programs, generic)
    ]
    assert [process.stderr for process in printed] == ["", ""]
    assert printed[0].stdout == printed[1].stdout.replace("_none_x", "")
    assert printed[0].stdout.count("llvm.func") > 50


def test_a_flaw_that_makes_another_legal_op_is_none():
    fewer = "tma-load:dim=3,mode=im2col@sm_90+ptx80/from=mlir,flaw=fewer.offsets"
    assert "im2col>" in op_line(fewer, 22)
    with pytest.raises(DifftestError, match="cannot have the flaw"):
        op_line(fewer, 21)  # There, a load without offsets is in tile mode.


def test_every_kind_of_flaw_is_swept_and_has_an_id():
    flaws = set()
    for family in FAMILIES:
        for program, via in mlir_programs(expressible_ops(family, Language.MLIR, 22), 22):
            if program.flaw or program.predicated:
                case = Case.parse(f"{program.op}@{family.backend.targets[-1]}/from=mlir,via={via}")
                case = Case(program, case.target, case.route)
                assert Case.parse(str(case)) == case
                flaws.add(program.flaw and program.flaw.mistake)
    assert flaws == {None, *Mistake} - {Mistake.NONE, Mistake.WIDER}  # That one is of C.


@pytest.mark.parametrize("options", ["predicated", "from=mlir,flaw=odd.a", "from=mlir,via=x"])
def test_bad_options(options):
    with pytest.raises(DifftestError):
        Case.parse(f"tma-store:dim=1@sm_90/{options}")

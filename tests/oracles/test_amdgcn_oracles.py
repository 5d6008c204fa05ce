"""The oracles for AMDGCN pass llc's output, and complain of each fault planted in it."""

import re

import pytest
from support import campaign, difftest

import difftest as api
from difftest import Case
from difftest.backends.amdgpu.contexts import choices, fixed_contexts
from difftest.backends.amdgpu.targets import GFX_TARGETS
from difftest.engine.pipeline import Pipeline
from difftest.model.case import Program
from difftest.model.catalog import parse_op
from difftest.model.context import PLAIN, Flow, Source
from difftest.model.faults import Kind, Stage
from difftest.model.route import Route
from difftest.oracles import Oracle
from difftest.oracles.evidence import Complaint, Evidence, Gap
from difftest.toolchain.discovery import find_toolchain

TEXT, EXECUTE, CONVERGENCE = ORACLES = Oracle.TEXT, Oracle.EXECUTE, Oracle.CONVERGENCE
GENERATIONS = {(target.isa, target.wave): target for target in reversed(GFX_TARGETS)}
DOT = "dot:form=dot2_f32_f16@gfx906"
SIGNED_DOT = "dot:form=dot4_i32_iu8,a_signed@gfx1100"
HALF_DOT = "dot:form=dot2_f16_f16@gfx1100"
ATOMIC = "gfx-atomic:form=global_fadd_f32@gfx90a"
WMMA = "gfx11-wmma:form=f32_16x16x16_f16,wave=32@gfx1100"


@pytest.fixture(scope="module")
def stages(llvm22):
    return Pipeline(find_toolchain(llvm22))


def changed(evidence, pattern, replacement):
    outcome = evidence.outcomes[Stage.LLC]
    function = re.sub(pattern, replacement, outcome.code.function, count=1, flags=re.S)
    assert function != outcome.code.function, function
    ptx = outcome.code._replace(function=function)
    return Evidence(evidence.case, {Stage.LLC: outcome._replace(code=ptx)})


@pytest.fixture(scope="module")
def planted(stages):
    def judge(oracle, case, pattern, replacement):
        [evidence] = stages.compile([Case.parse(case)])
        assert oracle.judge(evidence) is True
        return oracle.judge(changed(evidence, pattern, replacement))

    return judge


def contexts_of(op, target):
    """But for the one in which LLVM 22 has a known fault."""
    return [x for x in (PLAIN, *fixed_contexts(op, target)) if x.flow is not Flow.ONE_ARM]


@pytest.mark.parametrize("target", GENERATIONS.values(), ids=str)
def test_llcs_own_output_passes(stages, target):
    texts = ["gfx-permute:form=ds_bpermute", "dot:form=dot8_u32_u4"]
    ops = [op for op in map(parse_op, texts) if not op.violations(target)]
    routes = [Route(opt=opt, gisel=gisel) for opt in range(4) for gisel in (False, True)]
    cases = [Case(Program(op), target, route) for op in ops for route in routes]
    cases += [
        Case(Program(op, seed=seed, context=context), target, route)
        for op in ops
        for seed, context in enumerate(contexts_of(op, target))
        for route in (
            Route(opt=0, gisel=seed % 2 == 0),
            Route(gisel=seed % 2 == 1, object=seed > 3),
        )
    ]
    for evidence in stages.compile(cases):
        case = evidence.case
        text, execute, convergence = (oracle.judge(evidence) for oracle in ORACLES)
        is_plain = case.program.context == PLAIN
        assert text is is_plain, case
        assert convergence is case.program.context.has_branches, case
        if case.op.family.name == "dot":
            assert execute is True, case
        else:
            assert execute is True or execute.is_known_limit, case


@pytest.mark.parametrize("route", ["from=clang", "from=clang,opt=0"])
@pytest.mark.parametrize("case", [DOT, HALF_DOT, WMMA, ATOMIC])
def test_clangs_output_passes(stages, case, route):
    [evidence] = stages.compile([Case.parse(f"{case}/{route}")])
    assert TEXT.judge(evidence) is True


LINE = r"(v_dot\d[^\n]*)"
WRONG_RESULTS = {
    "swap two operands": (DOT, r"(v_dot\w+ v\d+, v\d+), (v\d+), (v\d+)", r"\1, \3, \2"),
    "read an unwritten register": (DOT, r"(v_dot\w+ v\d+), v\d+", r"\1, v77"),
    "write another register": (DOT, r"(v_dot\w+) v\d+", r"\1 v77"),
    "negate an operand": (DOT, LINE, r"\1 neg_lo:[1,0,0]"),
    "add a clamp": (DOT, LINE, r"\1 clamp"),
    "drop a sign": (SIGNED_DOT, r" neg_lo:\S+", ""),
    "move a sign": (SIGNED_DOT, r"neg_lo:\S+", "neg_lo:[0,1,0]"),
    "read the other half": (HALF_DOT, r"v2\.l\n", r"v2.h\n"),
    "remove the op": (DOT, LINE, ""),
    "run it twice": (DOT, r"(v_dot\w+) (v\d+)([^\n]*)", r"\1 \2\3\n\1 \2\3"),
    "mask the op": (DOT, LINE, r"s_mov_b64 exec, 63\n\1\ns_mov_b64 exec, -1"),
    "store to another slot": (DOT, r"offset:24", "offset:16"),
}
WRONG_TEXTS = {
    "swap two fragments": (WMMA, r"(v_wmma\w+ \S+) (\S+) (\S+)", r"\1 \3 \2"),
    "change an immediate": ("gfx-priority:level=1@gfx900", "s_setprio 1", "s_setprio 2"),
    "move an address": (f"{ATOMIC}/from=clang", r"off glc\n(?!.*glc)", r"off offset:4 glc\n"),
    "drop a modifier": (f"{ATOMIC}/from=clang", r"(global_atomic[^\n]*) glc", r"\1"),
}
WRONG_CONTEXTS = {
    "drop a negation": (f"{DOT}/with=a.negated_f16", r" neg_hi:\S+", ""),
    "drop an exchange": (f"{DOT}/with=b.swapped", r" op_sel:\S+", ""),
    "read the first register": (
        f"{DOT}/with=c.upper",
        r"v\[(\d+):(\d+)\](, v\[0:1\], off offset:16.*v_dot[^\n]*)v\2\n",
        r"v[\1:\2]\3v\1\n",
    ),
    "read the low bits": (f"{HALF_DOT}/with=c.upper", r"(v_dot[^\n]*)\.h", r"\1.l"),
    "change a constant": (f"{DOT}/with=c.one", r"1\.0", "2.0"),
    "read another lane": (
        f"{DOT}/with=a.uniform",
        r"v_readfirstlane_b32([^\n]*)",
        r"v_readlane_b32\1, 5",
    ),
    "take the other arm": (f"{DOT}/flow=one_arm", "v_cmp_ne", "v_cmp_eq"),
    "swap an opaque op's operands": (
        "gfx-permute:form=ds_bpermute@gfx900/with=a.load",
        r"(ds_bpermute_b32 v\d+), (v\d+), (v\d+)",
        r"\1, \3, \2",
    ),
}


@pytest.mark.parametrize(
    ("oracle", "fault"),
    [
        pytest.param(oracle, fault, id=f"{oracle}: {name}")
        for oracle, others in ((TEXT, WRONG_TEXTS), (EXECUTE, WRONG_CONTEXTS))
        for name, fault in (WRONG_RESULTS | others).items()
    ],
)
def test_a_planted_fault_is_caught(planted, oracle, fault):
    opinion = planted(oracle, *fault)
    assert isinstance(opinion, Complaint)
    assert opinion.kind is Kind.WRONG_CODE


def test_a_complaint_names_the_element_and_tells_faults_apart(planted):
    negated = planted(EXECUTE, DOT, r"(v_dot2[^\n]*)", r"\1 neg_lo:[1,0,0]")
    elsewhere = planted(EXECUTE, f"{DOT}/seed=2", r"(v_dot2[^\n]*)", r"\1 neg_hi:[0,1,0]")
    selected = planted(EXECUTE, DOT, r"(v_dot2[^\n]*)", r"\1 op_sel:[1,0,0]")
    detail = r"d \(lane \d+, register 0\) is 0x\w+, not 0x\w+, after `v_dot2[^`]*`"
    assert re.fullmatch(detail, negated.detail)
    assert "neg_lo" in negated.code
    assert negated.cause == elsewhere.cause != selected.cause


@pytest.mark.parametrize("oracle", [TEXT, EXECUTE])
@pytest.mark.parametrize(
    "spelling",
    [
        "v9.h, v3, v4, v2.l",
        "v9.h, v3, v4, v2.l op_sel:[0,0,0,1]",
        "v9, v3, v4, v2 op_sel:[0,0,0,1]",
    ],
)
def test_a_half_may_be_spelled_either_way(planted, oracle, spelling):
    code = f"v_dot2_f16_f16 {spelling}\nv_lshrrev_b32 v2, 16, v9"
    assert planted(oracle, HALF_DOT, r"v_dot2_f16_f16 v2.l, v3, v4, v2.l", code) is True


@pytest.mark.parametrize("oracle", [TEXT, EXECUTE])
def test_an_unknown_instruction_is_a_gap(planted, oracle):
    opinion = planted(oracle, DOT, r"v_dot2", "v_mullit_f32 v8, 0, 0, 0\nv_dot2")
    assert opinion == Gap("the interpreter lacks v_mullit_f32")


@pytest.mark.parametrize("oracle", [EXECUTE, CONVERGENCE])
@pytest.mark.parametrize("flow", ["between", "loop"])
@pytest.mark.parametrize(("mask", "lanes"), [("0xff", 8), ("0", 0)])
def test_an_op_under_a_mask_diverges(planted, oracle, flow, mask, lanes):
    branch = f"s_and_saveexec_b32 s40, {mask}\ns_cbranch_execz .Lskip"
    masked = rf"{branch}\n\1\n.Lskip:\ns_mov_b32 exec_lo, s40"
    opinion = planted(oracle, f"{WMMA}/flow={flow}", r"(v_wmma[^\n]*)", masked)
    assert opinion.kind is Kind.DIVERGENCE
    assert f"runs in {lanes} of 32 lanes" in opinion.detail


@pytest.mark.parametrize(
    ("family", "arch", "oracle", "kind", "sign"),
    [
        ("dot", "gfx906", "execute", "wrong-code", "neg"),
        ("gfx11-wmma", "gfx1100", "convergence", "divergence", "lanes"),
    ],
)
def test_check_finds_the_faults_of_llvm_22(llvm22, tmp_path, family, arch, oracle, kind, sign):
    flags = [f"--family={family}", f"--gpu-arch={arch}", "--from=llvm", "--llvm", llvm22, "-j1"]
    _, result = campaign(tmp_path, "check", *flags, f"--oracle={oracle}")
    assert any(x["kind"] == kind and sign in str(x) for x in result["findings"])


def test_an_op_may_select_the_upper_half_itself(stages):
    [evidence] = stages.compile([Case.parse("gfx-math:form=sin_f16@gfx900/gisel,with=a.upper")])
    assert "src0_sel:WORD_1" in evidence.code.function
    assert EXECUTE.judge(evidence) is True


def test_opt_is_not_blamed_if_selectiondag_compiles_its_output(llvm22):
    """opt raises an alignment. Only then does llc merge the loads, and GlobalISel go wrong."""

    def verdict(route):
        op = "gfx1250-swmmac:form=f32_16x16x64_f16@gfx1250"
        return api.judge(Case.parse(f"{op}/{route},with=c.load+index.load"), llvm=llvm22)

    assert verdict("gisel").result == verdict("passes").result == "passed"
    assert verdict("passes,gisel").message.startswith("llc miscompiles")


def test_a_sweep_gives_an_op_every_kind_of_context():
    case = Case.parse(WMMA)
    contexts = list(fixed_contexts(case.op, case.target))
    met = {pair for context in contexts for pair in context.sources}
    assert len(contexts) <= 6
    assert {context.flow for context in contexts} == set(Flow)
    assert met >= {(x, s) for x in "abc" for s in (Source.NEGATED_F16, Source.NEGATED_F32)}
    assert met >= {(x, s) for x in "abc" for s in (Source.UNIFORM, Source.UPPER)}
    assert any(source.bits(case.op.signature().inputs[-1].type) is not None for _, source in met)
    assert not choices(Case.parse(DOT).op).flows


def test_run_prints_a_result_that_can_be_checked_by_hand():
    output = difftest("run", f"{DOT}/with=a.negated_f16").stdout
    a, b, [c], [d] = (
        map(float, re.search(rf"{name}: 64 x .*\n(.*)", output)[1].split()) for name in "abcd"
    )
    assert d == sum(x * y for x, y in zip(a, b, strict=True)) + c


IN_MEMORY_IDS_AND_MASKS = {
    "gfx-load-tr:form=ds_read_tr8_b64_v2i32@gfx950": ("tr_b8", "tr_b4"),
    "gfx-load-tr:form=global_load_tr_b128_v4f16@gfx1200+wave64/offset=128": (":128", ":144"),
    "gfx-load-lds:form=global_load_lds,size=2@gfx900": ("ushort", "ubyte"),
    "gfx-load-lds:form=load_to_lds,size=12,offset=16@gfx950": (" offset:16", ""),
    "gfx-async-copy:form=global_store,bits=64@gfx1250/offset=16": (
        "lds_b64",
        "lds_b32",
    ),
    "gfx-async-copy:form=cluster_load,bits=64@gfx1250/probed": ("lds_b64", "lds_b32"),
    "gfx-counter:form=append@gfx1030/flow=loop": ("ds_append", "ds_consume"),
    "gfx1250-load:form=flat_load_monitor,bits=32@gfx1250/offset=128": ("0x80", "0x84"),
    "gfx1250-access:form=cooperative_store,bits=32,segment=flat@gfx1250": (
        "t_store_b32",
        "t_store_b16",
    ),
    "gfx-atomic-num:segment=flat,operation=min@gfx1200/seed=1": ("min_num", "max_num"),
    "gfx-access:form=cmpxchg,segment=ds,order=monotonic,scope=agent@gfx900": ("cmpst", "cmpstore"),
    "gfx-aperture:query=is_shared@gfx942": ("shared_base", "private_base"),
    "gfx-aperture:query=is_private@gfx1250": ("0x4000000", "0x40000"),
    "gfx-cast:space=local,to_flat=yes@gfx1250": (", 20,", ", 21,"),
    "gfx-id:name=workitem_id_y@gfx900": ("v31, 10", "v31, 20"),
    "gfx-id:name=workgroup_id_z@gfx942": ("s14", "s13"),
    "gfx-id:name=workgroup_id_x@gfx1250": ("0x4000c", "0x40010"),
    "gfx-id:name=wave_id@gfx1200": ("0x50019", "0x40019"),
    "gfx-id:name=cluster_workgroup_flat_id@gfx1250": ("21, 4", "6, 4"),
    "gfx-quad:form=quadmask_b64@gfx900": ("quadmask", "wqm"),
    "gfx-quad:form=vote@gfx1100": ("s_wqm", "s_mov"),
    "gfx-shuffle@gfx1100+wave64": ("v_permlane64", "v_mov"),
    "gfx-whole-wave:form=set_inactive@gfx900": ("off glc", "off offset:8 glc"),
}


@pytest.mark.parametrize("case", IN_MEMORY_IDS_AND_MASKS)
def test_a_change_to_an_access_an_id_or_a_mask_is_caught(case, planted):
    assert isinstance(planted(EXECUTE, case, *IN_MEMORY_IDS_AND_MASKS[case]), Complaint)


def test_each_part_of_a_pair_of_registers_is_traced(planted):
    load = r"\tbuffer_load_dword v\d+, v\[(\d+):(\d+)\]"
    swapped = planted(
        TEXT, "gfx-buffer:verb=load,form=struct@gfx900", load, r"\tv_swap_b32 v\1, v\2\n\g<0>"
    )
    assert "lacks offset in register 1" in swapped.detail


def test_an_access_to_a_buffer_is_told_from_one_to_the_stack_even_if_it_is_wrong(planted):
    lost = planted(TEXT, "gfx-buffer:verb=store,form=raw,policy=2@gfx900", "offen slc", "offen")
    assert "should have offen slc" in lost.detail

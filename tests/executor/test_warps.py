"""The instructions for warps and memory: on values that CUDA documents, and with planted faults."""

import numpy as np
import pytest
from planting import edited

from difftest import Case
from difftest.backends.nvptx.assembly import parse_body
from difftest.backends.nvptx.interpreter.warp import DivergenceError, Warp
from difftest.backends.nvptx.targets import Arch
from difftest.engine.pipeline import Pipeline
from difftest.machine.errors import UndefinedError
from difftest.machine.launch import Launch, Shape
from difftest.machine.memory import Memory
from difftest.model.operands import Space
from difftest.oracles import Oracle
from difftest.oracles.evidence import Complaint
from difftest.toolchain.discovery import find_toolchain

ODD = 0xAAAA_AAAA
ONE, MINUS_TWO, NAN = 0x3F80_0000, 0xC000_0000, 0x7FC0_0001


def run(text, a=lambda lane: lane):
    """%s points to 16 bytes of shared memory for each lane, and %g to the bytes 1 to 16."""
    warp = Warp(Launch(Shape.of(1, 32), memory := Memory()), Arch(100))
    shared = memory.allocate(Space.SHARED, np.full(512, 0xFF, np.uint8))
    source = memory.allocate(Space.GLOBAL, np.arange(1, 17, dtype=np.uint8))
    registers = {"%a": a, "%s": lambda lane: shared + 16 * lane, "%g": lambda lane: source}
    warp.registers = {x: np.array([*map(f, range(32))], np.uint64) for x, f in registers.items()}
    warp.run(parse_body(f"{{ {text}; }}"))
    return warp.registers["%d"].tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        # These are CUDA's __shfl_up_sync and its kin, with a width of 8.
        ("shfl.sync.up.b32 %d, %a, 3, 0x1800, -1", lambda n: n - 3 if n % 8 >= 3 else n),
        ("shfl.sync.down.b32 %d, %a, 3, 0x181f, -1", lambda n: n + 3 if n % 8 < 5 else n),
        ("shfl.sync.bfly.b32 %d, %a, 8, 0x181f, -1", lambda n: n & ~8),
        ("shfl.sync.idx.b32 %d, %a, 11, 0x181f, -1", lambda n: n // 8 * 8 + 3),
        ("shfl.down.b32 _|%d, %a, 30, 31", lambda n: n < 2),
        ("setp.lt.u32 %p, %a, 4; vote.sync.ballot.b32 %d, !%p, -1", lambda n: 0xFFFF_FFF0),
        ("setp.lt.u32 %p, %a, 4; vote.sync.uni.pred %d, %p, -1", lambda n: 0),
        ("shr.u32 %b, %a, 3; match.any.sync.b32 %d, %b, -1", lambda n: 0xFF << n // 8 * 8),
        ("match.all.sync.b64 %d|%p, 5, -1", lambda n: 2**32 - 1),
        ("redux.sync.add.s32 %d, %a, -1", lambda n: 496),
        ("sub.s32 %b, %a, 5; redux.sync.max.s32 %d, %b, -1", lambda n: 26),
        ("sub.s32 %b, %a, 5; redux.sync.max.u32 %d, %b, -1", lambda n: 2**32 - 1),
        ("setp.lt.u32 %p, %a, 5; bar.red.popc.u32 %d, 0, %p", lambda n: 5),
        ("mov.u32 %d, %lanemask_gt", lambda n: sum(1 << x for x in range(n + 1, 32))),
        ("cp.async.ca.shared.global [%s], [%g], 4, 3; ld.shared.b32 %d, [%s]", lambda n: 0x30201),
    ],
)
def test_each_lane_gets_what_cuda_documents(text, expected):
    assert run(text) == [*map(expected, range(32))]


@pytest.mark.parametrize(
    ("form", "expected"),
    [("min", MINUS_TWO), ("min.abs", ONE), ("max.abs", 0x4000_0000), ("max.NaN", 0x7FFF_FFFF)],
)
def test_a_reduction_of_floats(form, expected):
    terms = ONE, MINUS_TWO, NAN
    assert {*run(f"redux.sync.{form}.f32 %d, %a, -1", lambda n: terms[n % 3])} == {expected}


def test_only_the_members_take_part():
    odd = "and.b32 %b, %a, 1; setp.ne.b32 %p, %b, 0; @%p "
    assert {*run(odd + "activemask.b32 %d")[1::2]} == {ODD}
    assert {*run(odd + f"redux.sync.add.s32 %d, %a, {ODD}")[1::2]} == {256}
    assert sum(run(odd + f"elect.sync _|%d, {ODD}")[1::2]) == 1
    with pytest.raises(DivergenceError):
        run(odd + "redux.sync.add.s32 %d, %a, -1")
    with pytest.raises(UndefinedError, match="its own member mask"):
        run(f"redux.sync.add.s32 %d, %a, {ODD}")


@pytest.mark.parametrize(
    ("steps", "is_complete"),
    [
        ("arrive _", False),
        ("arrive _; arrive _", True),
        ("arrive _ 2; arrive _ 2", False),
        ("arrive_drop _; arrive _; arrive _", False),
        ("arrive.expect_tx _ 64; arrive _; complete_tx 48", False),
        ("arrive.expect_tx _ 64; arrive _; complete_tx 48; complete_tx 16", True),
    ],
)
def test_the_phase_of_an_mbarrier_for_two(steps, is_complete):
    """It asks about the parity 0, so after two phases the answer is no again."""
    lines = ["mbarrier.init.shared.b64 [%s], 2"]
    for name, *rest in map(str.split, steps.split("; ")):
        operands = ["_"] * ("_" in rest) + ["[%s]", *filter(str.isdigit, rest)]
        lines.append(f"mbarrier.{name}.shared.b64 {', '.join(operands)}")
    lines.append("mbarrier.test_wait.parity.shared.b64 %d, [%s], 0")
    assert {*run("; ".join(lines))} == {is_complete}


SWAP = r"(%\w+), (%\w+)(, %\w+;)", r"\2, \1\3"
FAULTS = [
    ("shfl:mode=down", *SWAP),
    ("shfl:mode=up,predicate", r"\.up", ".down"),
    ("vote:mode=all", r"\.all", ".uni"),
    ("vote:mode=ballot", r"(ballot.*), %r\d+;", r"\1, -1;"),
    ("match:mode=any,bits=64", r"sync\.b64", "sync.b32"),
    ("redux:op=max,type=s32", r"max\.s32", "max.u32"),
    ("redux:op=min,type=f32,abs", r"\.abs", ""),
    ("elect", r"(elect.*), %r\d+;", r"\1, -1;"),
    ("activemask", r"activemask\.b32\s+(%r\d+)", r"mov.b32 \1, %lanemask_le"),
    ("sreg:name=tid.y", r"%tid\.y", "%tid.z"),
    ("sreg:name=clusterid.z", "%clusterid", "%ctaid"),
    ("sreg:name=clock64", "%clock64", "%globaltimer"),
    ("isspacep:space=cluster", "::cluster", ""),
    ("mapa", r"(mapa.*), %r\d+;", r"\1, 0;"),
    ("getctarank", r"getctarank\.u64", "cvt.u32.u64"),
    ("atom-scoped:op=max,type=s32,scope=cta", r"max\.s32", "max.u32"),
    ("atom-scoped:op=cas,type=b64,scope=sys", r"(%rd\d+), (%rd\d+);", r"\2, \1;"),
    ("ld-readonly:form=ldu,type=i64,length=2", r"\{(%rd\d+), (%rd\d+)\}", r"{\2, \1}"),
    ("membar:form=fence.proxy.async.global", r"async\.global", "async.shared::cta"),
    ("barrier:action=popc", r"(popc.*), (%p\d+);", r"\1, !\2;"),
    ("barrier:action=sync,counted", r"(%r\d+), (%r\d+);", r"\2, \1;"),
    ("wait:form=cp.async.wait.group,pending=1", r"(wait_group\s+)1", r"\g<1>2"),
    ("mbarrier:action=expect_tx", r"mbarrier\.expect_tx", "mbarrier.complete_tx"),
    ("mbarrier-arrive:form=count,drop", r"arrive_drop\.", "arrive."),
    ("mbarrier-wait:form=try,parity", r"(try_wait\..*), %r\d+;", r"\1, 0;"),
    ("mbarrier-pending", r"mbarrier\.pending_count\.b64", "cvt.u32.u64"),
    ("cp-async:cache=ca,size=8,padded", r"8, %r\d+;", "8;"),
]


@pytest.fixture(scope="module")
def compiled(any_llvm):
    cases = [Case.parse(f"{op}@sm_100a+ptx88") for op, *_ in FAULTS]
    return Pipeline(find_toolchain(any_llvm)).compile(cases)


@pytest.mark.parametrize("oracle", [Oracle.TEXT, Oracle.EXECUTE])
@pytest.mark.parametrize("number", range(len(FAULTS)), ids=[op for op, *_ in FAULTS])
def test_a_planted_fault_is_caught(number, oracle, compiled):
    (_, old, new), sound = FAULTS[number], compiled[number]
    assert oracle.judge(sound) is True
    assert isinstance(oracle.judge(edited(sound, old, new)), Complaint)

"""The resident LLVM answers as llc does, whatever happens to its process."""

import os
import signal

import pytest
from support import INTRINSIC, can_run, is_alive, wait_for

from difftest import Case, Target
from difftest.engine.pipeline import Pipeline
from difftest.model.case import Program
from difftest.model.catalog import select_families
from difftest.model.faults import Stage
from difftest.model.route import Language, Route
from difftest.model.subjects import expressible_ops, is_released
from difftest.toolchain import resident
from difftest.toolchain.discovery import find_toolchain
from difftest.toolchain.outcome import Status
from difftest.toolchain.server import Job

LEGAL = Case.parse("ldmatrix:shape=m8n8,num=1,type=b16@sm_75+ptx65")
ILLEGAL = Case.parse("ldmatrix:shape=m8n8,num=1,type=b16@sm_75+ptx63")


def outcomes(toolchain, cases):
    return [evidence.outcomes[Stage.LLC] for evidence in Pipeline(toolchain).compile(cases)]


def sample(target, opt):
    cases = []
    for family in select_families(["access"]) + INTRINSIC:
        ops = expressible_ops(family, Language.LLVM, 22)
        released = [op for op in ops if is_released(op, Language.LLVM, 22)]
        picks = released[:: len(released) // 3 + 1] + list(ops[-1:])
        cases += [Case(Program(op), Target.parse(target), Route(opt=opt)) for op in picks]
    return cases


@pytest.mark.parametrize(("target", "opt"), [("sm_80+ptx71", 2), ("sm_120a+ptx87", 0)])
@pytest.mark.parametrize("library", ["llvm22", "embedded"])
def test_the_library_and_the_program_agree(library, target, opt, llvm22, request):
    cases = sample(target, opt)
    toolchain = find_toolchain(request.getfixturevalue(library))
    assert toolchain.llc.library
    fast = outcomes(toolchain, cases)
    slow = outcomes(find_toolchain(llc=f"{llvm22}/llc"), cases)
    assert [(o.status, o.code) for o in fast] == [(o.status, o.code) for o in slow]
    assert {o.status for o in fast} == {Status.ACCEPTED, Status.REFUSED, Status.UNKNOWN_NAME}


@pytest.fixture
def server(any_llvm):
    toolchain = find_toolchain(any_llvm, timeout=2)
    client = resident.resident(toolchain.llc.library)
    client.close()

    def ask(case):
        [outcome] = outcomes(toolchain, [case])
        return outcome.status, client.server and client.server.pid

    return ask


def test_one_process_survives_refusals(server):
    answers = [server(case) for case in (LEGAL, ILLEGAL, ILLEGAL, LEGAL)]
    statuses, pids = zip(*answers, strict=True)
    assert statuses == (Status.ACCEPTED, Status.REFUSED, Status.REFUSED, Status.ACCEPTED)
    assert len(set(pids)) == 1


def test_with_globalisel_each_processor_gets_a_new_server(llvm22):
    toolchain = find_toolchain(llvm22)
    client = resident.resident(toolchain.llc.library, resident.GLOBAL_ISEL)
    pids = []
    for processor in ("gfx906", "gfx906", "gfx942"):
        case = Case.parse(f"dot:form=dot4_u32_u8@{processor}+wave64/gisel")
        assert [x.status for x in outcomes(toolchain, [case])] == [Status.ACCEPTED]
        pids.append(client.server.pid)
    assert pids[0] == pids[1] != pids[2]


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSEGV, signal.SIGSTOP])
def test_a_server_that_dies_or_hangs_is_replaced_and_no_case_is_blamed(blow, server):
    _, old = server(LEGAL)
    os.kill(old, blow)
    wait_for(lambda: not can_run(old))  # Until one thread takes the signal, the others serve.
    status, new = server(LEGAL)
    assert status is Status.ACCEPTED
    assert new != old
    assert not is_alive(old)


@pytest.mark.parametrize(("limit", "value"), [("MAX_PARKED_THREADS", 1), ("MAX_KILOBYTES", 1)])
def test_a_server_that_has_grown_is_replaced(limit, value, server, monkeypatch):
    _, old = server(LEGAL)
    monkeypatch.setattr(resident, limit, value)
    assert server(ILLEGAL) == (Status.REFUSED, None)
    assert not is_alive(old)


def test_a_loader_that_dies_is_replaced_too(server, any_llvm):
    _, old = server(LEGAL)
    loader = resident.resident(find_toolchain(any_llvm).llc.library).loader
    os.killpg(loader.process.pid, signal.SIGKILL)
    status, new = server(LEGAL)
    assert status is Status.ACCEPTED
    assert new != old


def test_a_pipeline_that_cannot_run_is_no_success(llvm22):
    client = resident.resident(find_toolchain(llvm22).llc.library)
    run = client.compile(Job(";", "nvptx64", "sm_90", "", opt=9, passes="default<O9>"), 60)
    assert (run.status, "O9" in run.stderr) == (1, True)

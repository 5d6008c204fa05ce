"""A reproducer must fail because of its fault, so on a sound compiler it has to pass."""

import pytest
from hypothesis import given, settings
from support import lit

from difftest import strategies
from difftest.known import known_fault
from difftest.model.disputes import recorded_dispute
from difftest.model.faults import Stage
from difftest.model.route import Language, Via
from difftest.model.sampling import covering
from difftest.render.lit import lit_for
from difftest.render.testfile import Header, config

FAMILIES = ["matrix", "tma", "tensormap", "prefetch", "cache-hint", "access", "wgmma"]


@pytest.mark.parametrize("release", [19, 22])
@pytest.mark.parametrize("language", ["llvm", "mlir"])
def test_for_whatever_fuzz_can_draw(language, release, request, tmp_path):
    llvm = request.getfixturevalue(f"llvm{release}")
    cases = []

    @settings(max_examples=600)
    @given(strategies.cases(family=FAMILIES, language=language, llvm_version=release))
    def collect(case):
        if case.route.via is Via.VERIFY and not case.is_legal:
            return  # MLIR need not have a target rule for every op.
        stages = (stage for stage in Stage if stage is not Stage.OPT or case.route.passes)
        if not (recorded_dispute(case) or any(known_fault(case, x, release) for x in stages)):
            cases.append(case)

    def traits(case):
        is_far = abs(case.program.offset) > 2**31
        return (case.op.family, case.is_legal), case.route.opt, ("far", is_far, case.is_legal)

    collect()
    cases = list(covering(cases, traits))
    assert {case.route.opt for case in cases} == {0, 1, 2, 3}
    assert any(abs(case.program.offset) > 2**31 and case.is_legal for case in cases)
    (tmp_path / "lit.cfg.py").write_text(config(release))
    tests = {f"{i}{Language(language).suffix}": case for i, case in enumerate(cases)}
    for name, case in tests.items():
        (tmp_path / name).write_text(lit_for(case.op.backend, release).reproduces(Header(""), case))
    results = lit(tmp_path, f"--param=llvm={llvm}")
    assert {name: str(case) for name, case in tests.items() if results[name] != "PASS"} == {}

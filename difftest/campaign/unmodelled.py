"""What `explain` says of intrinsics that have no model: all that an LLVM can tell of them."""

import shlex
from collections.abc import Sequence

from difftest.engine.scope import usable_targets
from difftest.engine.setup import Setup
from difftest.model.route import Language
from difftest.model.target import Target
from difftest.model.words import column, listing, some
from difftest.probe.judge import ProbeJudge
from difftest.probe.plan import ProbePlan


def describe_intrinsics(
    what: str, names: Sequence[str], setup: Setup, targets: Sequence[Target]
) -> str:
    """The first is probed, after a list of them if there are several."""
    catalog, llc = setup.catalog, setup.toolchain.llc
    assert catalog is not None
    assert llc is not None
    declaration, lines = catalog[names[0]], []
    if names[1:]:
        lines = [f"{what} stands for {some(len(names), 'intrinsic')}:", *column(names), ""]
    result, _, parameters = declaration.signature.replace("$", "T").rpartition(" (")
    convergent = " convergent" * declaration.is_convergent
    rows = [("intrinsic", f"{result} @{names[0]}({parameters}{convergent}")]
    if declaration.obstacle:
        rows.append(("not tried", declaration.obstacle))
    else:
        plan = ProbePlan.of([declaration], usable_targets(setup, targets, Language.LLVM))
        [batch] = plan.batches(plan.names)
        _, table = ProbeJudge(setup.toolchain, catalog, setup.oracles).judge(batch)
        cells = next(iter(table.rows.values()), {})
        compiled = [name for name, cell in cells.items() if cell.first]
        refused = [name for name, cell in cells.items() if not cell.first]
        instructions = dict.fromkeys(cell.instruction for cell in cells.values() if cell.first)
        rows += [("compiles", listing(compiled, 30)), ("refused", listing(refused, 30))]
        rows += [("lowers to", instruction) for instruction in instructions]
    rows.append(("to test", f"difftest probe {shlex.quote(names[0])}"))
    lines.append(f"{names[0]} has no model. This is what llc {llc.version} makes of it:")
    return "\n".join([*lines, *(f"  {label:<10} {text}" for label, text in rows if text)])

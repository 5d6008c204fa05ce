"""From what a user types to a case."""

import re
from dataclasses import replace

from difftest.model.availability import meets
from difftest.model.case import Case
from difftest.model.catalog import families, op_named, parse_op
from difftest.model.target import Backend, TargetFilter, TargetFlags, select_targets


def resolve(what: str, flags: TargetFlags, llvm_version: int) -> Case:
    """The case that an id or a name stands for, on the target that the flags choose."""
    if "@" in what[1:]:
        case = Case.parse(what)
        chosen = TargetFilter.of(flags, str(case.target.arch))
        return Case.parse(what, target=chosen.target(case.target))

    is_id = re.search("[:~/]", what) or ("." not in what and what in families())
    op = parse_op(re.split("[~/]", what)[0]) if is_id else op_named(what, llvm_version)
    targets = select_targets(flags)
    targets = [target for target in targets if Backend.of(target) is op.backend] or targets
    route = "/from=clang" if what.startswith("__") else ""
    case = Case.parse(what if is_id else f"{op}{route}", target=targets[0])
    # Of half a target, take one that has the ops; failing that, the one that comes closest.
    needs = tuple(need for op in case.program.ops for need in op.needs())
    fitting = (target for target in targets if meets(target, needs))
    return replace(case, target=next(fitting, targets[-1]))

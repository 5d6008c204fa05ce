"""Naming the first pass after which a fault shows."""

from __future__ import annotations

import re
from dataclasses import replace

from difftest.errors import DifftestError
from difftest.ir.module import Module
from difftest.model.faults import Kind, Stage
from difftest.toolchain import passes
from difftest.toolchain.passes import LIST_PASSES, SELECTION
from difftest.validation.faults import Fault
from difftest.validation.judge import Differs, Passed
from difftest.validation.tools import PRINT, VERIFY
from difftest.validation.validator import Validator

_DUMP = re.compile(r"^[#; ]*\*\*\* IR Dump After (.*?) \*\*\*.*\n", re.M)


def first_pass(validator: Validator, module: Module, name: str, fault: Fault) -> str | None:
    """`module` is the input of the stage at fault, and the validator runs only that stage."""
    try:
        if fault.kind is Kind.TIMEOUT or fault.stage is Stage.ASSEMBLER:
            return None
        if fault.stage is Stage.LLC and (named := _from_dumps(validator, module, name, fault)):
            return named
        return _by_bisection(validator, module, name, fault)
    except DifftestError:  # A wrapper may lack the options.
        return None


def _from_dumps(validator: Validator, module: Module, name: str, fault: Fault) -> str | None:
    """llc's passes on IR can be checked one by one, also those that cannot be skipped."""
    if module.is_variable(name) and fault.kind is Kind.WRONG_CODE:
        return "assembly printer"
    stderr = validator.tools.compile(module.text, validator.command, VERIFY, *PRINT).stderr
    _, *parts = _DUMP.split(stderr)
    dumps = [(_short(title), text) for title, text in zip(parts[::2], parts[1::2], strict=True)]
    if "machine verifier" in fault.message:
        return _short(after[1]) if (after := re.search("^# After (.*)", stderr, re.M)) else None
    if fault.kind is Kind.REJECTS_LEGAL:
        return SELECTION
    if not fault.difference:
        return None
    last, functions = module.entities[name], [x for _, x in dumps if "\ndefine " in x]
    # A launch takes long. If the IR is right in the end, no pass before is at fault.
    if validator.launcher and functions:
        verdict = validator.judge(module, name, Stage.LLC, Module(functions[-1]))
        dumps = [] if isinstance(verdict, Passed) else dumps
    for title, text in dumps:
        changed = Module(text)
        if changed.has_body(name) and changed.entities[name] != last:
            last = changed.entities[name]
            rounds = fault.rounds(is_hasty=validator.tools.is_hasty)
            verdict = validator.judge(module, name, Stage.LLC, changed, rounds)
            actual = verdict.actual if isinstance(verdict, Differs) else ""
            # Poison in only a part of a value need not be what the machine code gets wrong.
            if actual == "poison" or (actual and "poison" not in actual):
                return title
            if not isinstance(verdict, Passed | Differs):
                break
    return None


def _short(title: str) -> str:
    """The name that opt or -run-pass takes, if the title has it."""
    return match[1] if (match := re.search(r"\(([\w-]+)\)$", title)) else title


def _by_bisection(validator: Validator, module: Module, name: str, fault: Fault) -> str | None:
    tools, command, is_opt = validator.tools, validator.command, fault.stage is Stage.OPT
    run = tools.print if is_opt else tools.compile
    names = passes.listed(run(module.text, command, LIST_PASSES).stderr)
    if fault.kind is Kind.CRASH and is_opt:
        return names[-1] if names else None

    def shows(option: str) -> bool:
        if is_opt:
            limited = command._replace(opt_options=(*command.opt_options, option))
        else:
            limited = command._replace(llc_options=(*command.llc_options, option))
        found = replace(validator, command=limited).examine(module, [name], like=fault)[name]
        return any(map(fault.is_like, found.faults))

    if not (names and (count := passes.count_until(names, shows))):
        return None if is_opt or fault.kind is Kind.CRASH else SELECTION
    last = names[count - 1]
    if is_opt:
        return last
    if passes.of_llc(last) == SELECTION:
        return SELECTION
    titles = _DUMP.findall(tools.compile(module.text, command, *PRINT).stderr)
    return next((_short(x) for x in titles if x.startswith(f"{last} (")), last)

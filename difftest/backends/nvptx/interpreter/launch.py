"""Calling a function of PTX: its parameters, its variables and those of its module."""

import re
from collections.abc import Mapping
from math import prod

import numpy as np

from difftest.backends.nvptx.assembly import parse_body
from difftest.backends.nvptx.interpreter.lanes import LANES, uniform
from difftest.backends.nvptx.interpreter.registers import constant
from difftest.backends.nvptx.interpreter.warp import STEP_LIMIT, Warp
from difftest.backends.nvptx.targets import WARP_SIZE, Arch
from difftest.machine.errors import UnsupportedError
from difftest.machine.memory import Memory
from difftest.model.code import Module
from difftest.model.operands import Space
from difftest.numerics.layout import Bytes, Words

_PARAMETER = re.compile(r"\.param [^,)]*?([\w$]+)\s*(?:\[\d+\]\s*)?[,)]")
_REGISTERS = re.compile(r"\.reg\s+\.(?:pred|[a-z]+(\d+)(x2)?)\s+([^;]+);")
_VARIABLE = re.compile(
    r"\.(?P<space>global|shared|const|local)\s+(?:\.align (?P<align>\d+)\s+)?\.[bfsu](?P<bits>\d+)"
    r"\s+(?P<name>[\w$]+)(?P<shape>(?:\[\d*\])*)(?:\s*=\s*(?P<initializer>[^;]+))?;"
)
_UNINITIALIZED = 0xCD
"""Fills shared and local variables. Zeros would hide a missing store."""


def call(
    module: Module,
    memory: Memory,
    arch: Arch,
    *arguments: Words,
    variables: Mapping[str, int] = {},
    step_limit: int = STEP_LIMIT,
) -> Warp:
    """Run the module's function on one warp, and return that. Each argument is given as [lane].

    `variables` places some of the module's at addresses that the caller has allocated.
    """
    warp = Warp(memory, arch)
    head, _, body = module.function.partition("{")
    parameters = _PARAMETER.findall(head[head.rfind("(") :])
    if len(parameters) != len(arguments):
        raise UnsupportedError(f"a function of {len(parameters)} parameters")
    for name, argument in zip(parameters, arguments, strict=True):
        start = memory.allocate(Space.PARAM, argument.astype("<u8"))
        warp.registers[name] = start + 8 * LANES
    for bits, is_pair, names in _REGISTERS.findall(body):
        width = int(bits or 1) * (2 if is_pair else 1)
        warp.widths |= {name.strip().partition("<")[0]: width for name in names.split(",")}
    for declaration in _VARIABLE.finditer(module.preamble + body):
        if (name := declaration["name"]) in variables:
            warp.registers[name] = uniform(variables[name])
        elif re.search(rf"(?<![\w$%.]){re.escape(name)}(?![\w$])", body):
            warp.registers[name] = _allocate(memory, declaration)
    warp.run(parse_body(module.function), step_limit)
    return warp


def _allocate(memory: Memory, declaration: re.Match[str]) -> Words:
    """A variable's address in each lane."""
    space, content = Space(declaration["space"]), _content(declaration)
    align = int(declaration["align"] or int(declaration["bits"]) // 8)
    if space is not Space.LOCAL:
        return uniform(memory.allocate(space, content, align))
    stride = len(content) + -len(content) % align
    start = memory.allocate(space, np.resize(content, stride * WARP_SIZE), align)
    return start + stride * LANES


def _content(declaration: re.Match[str]) -> Bytes:
    if "[]" in declaration["shape"]:
        raise UnsupportedError(f"the size of {declaration['name']}")
    count = prod(map(int, re.findall(r"\d+", declaration["shape"])))
    size = int(declaration["bits"]) // 8
    if declaration["space"] in (Space.SHARED, Space.LOCAL):
        return np.full(count * size, _UNINITIALIZED, np.uint8)
    content = np.zeros(count, np.uint64)
    for i, text in enumerate(re.findall(r"[^\s{},]+", declaration["initializer"] or "")):
        value = constant(text)
        if value is None:
            raise UnsupportedError(f"the initializer {text}")
        content[i] = value[0]
    return content.astype(f"<u{size}").view(np.uint8)

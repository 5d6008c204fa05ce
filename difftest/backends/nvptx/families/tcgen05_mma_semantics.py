"""tcgen05.mma. In an op's own case, one thread adds to a D, and a second overwrites another."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from difftest.backends.nvptx.assembly import Location, Statement
from difftest.backends.nvptx.families.mma_sp_semantics import FIELD_BITS
from difftest.backends.nvptx.families.tcgen05 import CTA_GROUPS
from difftest.backends.nvptx.families.tcgen05_mma import (
    BUFFERS,
    BlockScaledMma,
    Collector,
    Kind,
    Mma,
    Multiplication,
    WeightStationaryMma,
)
from difftest.backends.nvptx.interpreter.lanes import LANES as THREADS
from difftest.backends.nvptx.interpreter.lanes import PtxMachine
from difftest.backends.nvptx.interpreter.modifiers import Modifiers
from difftest.backends.nvptx.interpreter.threads import Inputs, Operands, per_thread, threads
from difftest.backends.nvptx.interpreter.warp import Warp, instruction
from difftest.backends.nvptx.targets import Arch
from difftest.backends.nvptx.tensor_cores import tensor_memory
from difftest.backends.nvptx.tensor_cores.descriptors import (
    TCGEN05_MARK,
    SharedMatrix,
    draw_descriptor,
)
from difftest.backends.nvptx.tensor_cores.instruction import simplest_descriptor
from difftest.backends.nvptx.tensor_cores.product import TF32_FIELDS, Product
from difftest.backends.nvptx.tensor_cores.tensor_memory import LANES, assume_group, draw_columns
from difftest.backends.nvptx.tensor_cores.transfers import ROW_WORDS
from difftest.machine.errors import TrapError
from difftest.machine.memory import Memory
from difftest.machine.semantics import Semantics, Values, computes
from difftest.machine.views import Grid
from difftest.numerics.formats import FLOATS
from difftest.numerics.layout import Words, pack
from difftest.numerics.samples import draw_codes

_MASK_WORDS = LANES // 32
_ISSUERS = 2


def _product(op: Multiplication, inputs: Inputs) -> Product:
    lanes_masked = _MASK_WORDS * op.group * (isinstance(op, Mma) and op.masked)
    return Product(
        op,
        d=inputs["d"],
        a=inputs["a"],
        b=inputs["b"],
        descriptor=inputs["idesc"],
        accumulates=inputs["enable"] != 0,
        metadata=inputs.get("meta", 0),
        scales=tuple(inputs[name] for name in ("scale_a", "scale_b") if name in inputs),
        disabled=tuple(inputs[f"mask{i}"] for i in range(lanes_masked)),
        zero_columns=inputs.get("mask", 0),
    )


def _draw_zero_columns(rng: np.random.Generator) -> int:
    """Short spans, so that some columns are zero and some are not."""
    skip, use, shift = map(int, rng.integers(1, 5, 3))
    return int(rng.integers(2**36)) | 1 << 39 | skip << 40 | use << 48 | shift << 56


def _draw(
    op: Multiplication, rng: np.random.Generator, machine: PtxMachine, special: bool
) -> dict[str, int | Words]:
    assume_group(memory := machine.memory, op.group)
    is_masked = isinstance(op, WeightStationaryMma) and op.masked
    mask = _draw_zero_columns(rng) if is_masked else 0
    plan = Product(op, 0, 0, 0, simplest_descriptor(op), accumulates=True, zero_columns=mask)
    own, width = plan.instruction, plan.path.columns.shape[1]

    # Behind the two accumulators lie A, and then the metadata or the scale factors.
    d = draw_columns(rng, memory, 2 * width + ROW_WORDS + 8, range(LANES))
    a = d + 2 * width
    metadata, scale_a, scale_b = (a + ROW_WORDS + offset for offset in (0, 2, 6))
    if op.a == "shared":
        a = draw_descriptor(rng, memory, plan.tile_of_a) | TCGEN05_MARK
    b = draw_descriptor(rng, memory, plan.tile_of_b) | TCGEN05_MARK
    product = replace(plan, d=d, a=a, b=b, scales=(scale_a, scale_b))
    for grid in _view_inputs(product, memory):
        assert grid.assign is not None
        grid.assign(draw_codes(rng, grid.format, grid.codes.shape, special))
    if op.sparse:
        fields = rng.choice(TF32_FIELDS, (*plan.path.lanes.shape, 64 // FIELD_BITS))
        words = pack(fields, FIELD_BITS, 32).astype(np.int64)
        tensor_memory.write(memory, product.starts(metadata), words)
    if isinstance(op, BlockScaledMma):
        for places in product.scale_addresses():
            codes = FLOATS[own.scale].encode(np.exp2(rng.uniform(-3, 3, (*places.shape, 4))))
            tensor_memory.write(memory, places, pack(codes, 8, 32).astype(np.int64))

    is_second = THREADS % np.uint64(_ISSUERS)
    return {
        "d": is_second * np.uint64(width) + np.uint64(d),
        "enable": (1 - is_second) * np.uint64(rng.integers(1, 2**32)),
        "a": a,
        "b": b,
        "idesc": plan.descriptor,
        "mask": mask,
        "meta": metadata,
        "scale_a": scale_a,
        "scale_b": scale_b,
    }


def _view_inputs(product: Product, memory: Memory) -> list[Grid]:
    own, path = product.instruction, product.path
    if product.op.a == "shared":
        a = SharedMatrix.of_tcgen05(product.a).view("a", own.a.type, memory, product.tile_of_a)
    else:
        rows = np.empty((product.rows, own.stored), np.int64)
        rows[path.rows] = product.read_a(memory)
        a = Grid("a", own.a.type, rows, "", ["a"], lambda x: product.write_a(memory, x[path.rows]))
    b = SharedMatrix.of_tcgen05(product.b).view("b", own.b.type, memory, product.tile_of_b)
    return [a, b, _view_accumulator("c", product, memory)]


def _view_accumulator(name: str, product: Product, memory: Memory) -> Grid:
    own, starts = product.instruction, product.starts(product.d)
    places = product.path.rows[:, :, None], product.path.columns[:, None, :]
    codes = np.empty((product.rows, own.n), np.int64)
    codes[places] = product.read_d(memory)
    return Grid(name, own.d, codes, assign=lambda x: tensor_memory.write(memory, starts, x[places]))


@computes
def _multiplication(op: Multiplication) -> Semantics:
    def perform(inputs: Inputs, times: int, memory: Memory, arch: Arch) -> None:
        for _ in range(times):
            _product(op, inputs).perform(memory)

    def first(values: Values) -> Product:
        return _product(op, {name: int(register[0]) for name, register in values.items()})

    free = ["enable", *(f"mask{i}" for i in range(_MASK_WORDS * op.group))]
    return replace(
        per_thread(op, partial(_draw, op), perform, free, issuers=_ISSUERS),
        constants={"idesc": [simplest_descriptor(op)]},
        view_inputs=lambda values, machine: _view_inputs(first(values), machine.memory),
        view_results=lambda values, machine: [
            _view_accumulator("d", first(values), machine.memory)
        ],
    )


@cache
def _decode(mnemonic: str, a: str) -> Multiplication:
    """But for what its last operands say."""
    modifiers = Modifiers(mnemonic)
    modifiers.require("mma")
    group, kind = modifiers.one(CTA_GROUPS, "cta_group::{}"), modifiers.one(Kind, "kind::{}")
    family: type[Multiplication]
    own: dict[str, Any]
    if modifiers.flag("ws"):
        family, own, buffers = WeightStationaryMma, {}, [f"b{x}" for x in BUFFERS]
    elif modifiers.flag("block_scale"):
        size = modifiers.optional(["block16", "block32"])
        size = size or modifiers.optional(["1X", "2X", "4X"], "scale_vec::{}")
        family, own, buffers = BlockScaledMma, {"size": size}, ["a"]
    else:
        family, own, buffers = Mma, {"ashift": modifiers.flag("ashift")}, ["a"]
    # A collector may always be filled anew, so its use changes no value.
    modifiers.optional(f"collector::{buffer}::{use}" for buffer in buffers for use in Collector)
    if kind not in family.family.axis("kind").values:
        raise TrapError(f"there is no {mnemonic}")
    op = family(group=group, kind=kind, sparse=modifiers.flag("sp"), a=a, **own)
    return modifiers.finish(op)


def _take(op: Multiplication, given: Operands, has_vector: bool) -> Product:
    def address() -> int:
        return given.address() % 2**32

    d, a, b = address(), address() if op.a == "tensor" else given.scalar(64), given.scalar(64)
    metadata, descriptor = address() if op.sparse else 0, given.scalar(32)
    scales = (address(), address()) if isinstance(op, BlockScaledMma) else ()
    disabled = given.vector(_MASK_WORDS * op.group, 32) if has_vector else ()
    accumulates, zero_columns = bool(given.scalar(1)), 0
    if given and isinstance(op, WeightStationaryMma):
        zero_columns = given.scalar(64)
    elif given and isinstance(op, Mma):
        op = replace(op, scale=given.scalar(64))
        if problem := op.input_scale():
            raise TrapError(problem)
    return Product(op, d, a, b, descriptor, accumulates, metadata, scales, disabled, zero_columns)


@instruction("tcgen05", r"mma\..*")
def mma(warp: Warp, statement: Statement) -> None:
    is_in_tensor = any(isinstance(term, Location) for term in statement.operands[1:2])
    op = _decode(statement.mnemonic, "tensor" if is_in_tensor else "shared")
    has_vector = isinstance(op, Mma) and any(type(term) is tuple for term in statement.operands)
    for given, times in threads(warp, statement):
        product = _take(op, given, has_vector)
        for _ in range(times):
            product.perform(warp.memory)

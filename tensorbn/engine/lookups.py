"""Evidence as data: the inputs of a batch are *lookups*, tables indexed by the codes of some columns.

A column with no missing cell indexes the CPTs themselves. A column with missing cells indexes an
indicator vector, which is all ones for code -1. Small steps between lookups are *folded*: done once, for
every combination of codes, to become lookups in their turn.
"""

import math
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tensorbn.engine import kernel
from tensorbn.engine.arithmetic import SPAN_LIMITS, Arithmetic, Table, span_of
from tensorbn.engine.products import ROW
from tensorbn.engine.semiring import SUM_PRODUCT, Array
from tensorbn.planning.plan import Plan, Scope

# A lookup of this many entries stays in the second-level cache...
LOOKUP_ENTRIES = 2**14
# ...and this many multiplications make one in a fraction of a millisecond.
LOOKUP_FLOPS = 2**17
# A step that involves no evidence is the same for every chunk, so it is folded up to this many instead.
CONSTANT_FLOPS = 2**22
# In multiplications for each row: gathering an entry, and having a step at all.
GATHER_FLOPS, STEP_FLOPS = 10, 8


class Key(NamedTuple):
    """An axis of a lookup that a column's code selects along."""

    column: int
    lowest: int  # the code at position 0: -1 if the column has missing cells


class Lookup(NamedTuple):
    """How to read an input from its table, which has axes (*scope, combination of the columns' codes)."""

    scope: Scope
    columns: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    span: float
    computed: bool  # an indicator too large to store, whose table is just ones
    weights: int | None = None  # for soft evidence, which is not looked up: where it starts among the weights
    given: str = ""  # for a CPT that is not known until the program runs: its variable

    @property
    def by_row(self) -> bool:
        return bool(self.columns) or self.weights is not None


class Cells(NamedTuple):
    """What differs from row to row. Rows are the last axis of each."""

    codes: Array  # (columns, rows)
    weights: Array  # (states of each variable with soft evidence, end to end, rows)
    uniforms: Array  # (drawn variables, draws, rows)

    @property
    def rows(self) -> int:
        return int(self.codes.shape[-1])

    def at(self, rows: slice | Array) -> "Cells":
        return Cells(*[values[..., rows] for values in self])


def indicator(variable: str, key: str, size: int) -> Table:
    """For each code from -1, the states that it allows. If too large to fold, it is only a stand-in."""
    shape = size, size + 1
    stored = math.prod(shape) <= LOOKUP_FLOPS
    values = np.hstack([np.ones((size, 1)), np.eye(size)]) if stored else np.broadcast_to(1.0, shape)
    return values, variable + key, math.log2(size)


def fold(
    plan: Plan,
    inputs: Mapping[int, Table],
    keys: Mapping[str, Key],
    wanted: Container[str],
    dtype: str,
    room: int,
) -> dict[int, Table]:
    """The slots that are cheaper to look up than to compute. The new tables hold at most `room` entries.

    `inputs` lacks the slots that are not known until the program runs.
    """
    first, root = len(plan.einsum.inputs), len(plan.scopes) - 1
    made, chosen = dict(inputs), dict(inputs)
    cost = [_gather_cost(inputs[i], keys) if i in inputs else 0 for i in range(first)]  # the least for a row
    for slot, (operands, scope, summed, size) in enumerate(plan.steps, first):
        cost.append(sum(cost[i] for i in operands) + size + STEP_FLOPS)
        tables = [made.pop(i) for i in operands if i in made]
        # A walk back down must reach each step that sums out a wanted variable.
        if len(tables) < len(operands) or slot == root or any(v in wanted for v in summed):
            continue
        if table := _fold_step(tables, scope, size, keys, SPAN_LIMITS[dtype] / 2, room):
            made[slot] = table
            if _gather_cost(table, keys) <= cost[slot]:
                chosen[slot], cost[slot] = table, _gather_cost(table, keys)
                freed = [chosen.pop(i)[0].size for i in operands if i >= first and i in chosen]
                room += sum(freed) - table[0].size
    return chosen


def _gather_cost(table: Table, keys: Mapping[str, Key]) -> int:
    values, axes, _ = table
    free = [length for v, length in zip(axes, values.shape) if v not in keys]
    return GATHER_FLOPS * math.prod(free) if len(free) < len(axes) else 0


def _fold_step(
    tables: Sequence[Table], scope: Scope, size: int, keys: Mapping[str, Key], widest: float, room: int
) -> Table | None:
    """The step's result for every combination of codes, if that is small and cannot underflow."""
    arrays, scopes, spans = zip(*tables)
    sizes = {v: length for array, axes in zip(arrays, scopes) for v, length in zip(axes, array.shape)}
    keyed = "".join(v for v in sizes if v in keys)
    entries = math.prod(sizes[v] for v in scope + keyed)
    flops = size * math.prod(sizes[v] for v in keyed)
    small = entries <= LOOKUP_ENTRIES and flops <= LOOKUP_FLOPS if keyed else flops <= CONSTANT_FLOPS
    if not small or entries > room or sum(spans) > widest:
        return None
    values = kernel.contract(np, SUM_PRODUCT, arrays, scopes, scope + keyed)
    return values, scope + keyed, sum(spans) if sum(spans) < widest / 4 else span_of(values)


def flatten(table: Table, keys: Mapping[str, Key], scope: Scope) -> tuple[Lookup, Array]:
    """The table with its free axes in the order of `scope`, and its keys merged into a last axis."""
    values, axes, span = table
    keyed = "".join(v for v in axes if v in keys)
    values = np.asarray(values).transpose([axes.index(v) for v in scope + keyed])
    lengths = values.shape[len(scope) :]
    strides = tuple(math.prod(lengths[i + 1 :]) for i in range(len(keyed)))
    offset = -sum(keys[v].lowest * stride for v, stride in zip(keyed, strides))
    computed = offset > 0 and values.size > LOOKUP_FLOPS
    lookup = Lookup(scope, tuple(keys[v].column for v in keyed), strides, offset, span, computed)
    values = values[:, :1] if computed else values.reshape(*values.shape[: len(scope)], -1)
    return lookup, np.ascontiguousarray(values)


def gather(lookup: Lookup, table: Array, cells: Cells, arithmetic: Arithmetic) -> Table:
    """The input for each row."""
    xp, codes, (scope, columns, strides, offset, span, computed, weights, _) = (
        arithmetic.xp,
        cells.codes,
        lookup,
    )
    linear = arithmetic.semiring is SUM_PRODUCT
    span = span if linear else 0.0
    if weights is not None:
        values = cells.weights[weights : weights + len(table)].astype(arithmetic.dtype)
        return values if linear else xp.log(values), scope + ROW, span
    if not columns:
        return table[..., 0], scope, span
    key = xp.int32(offset)
    for column, stride in zip(columns, strides):
        key = key + codes[column] * xp.int32(stride)
    if computed:
        allowed = (xp.arange(1, len(table) + 1)[:, None] == key) | (key == 0)
        values = xp.where(allowed, table, arithmetic.semiring.zero)
    else:  # the codes were checked on the host, and "clip" is the mode that checks least
        values = xp.take(table, key, axis=-1, mode="clip")
    return kernel.pinned(xp, values), scope + ROW, span

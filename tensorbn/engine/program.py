"""A plan made ready for many rows.

Evidence is data, not structure: every input is a *lookup*, a table indexed by the codes of some columns.
A column with no missing cell indexes the CPTs themselves. A column with missing cells indexes an
indicator vector, which is all ones for code -1. Small steps between lookups are done once, for every
combination of codes, and become lookups in their turn.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tensorbn.engine import kernel
from tensorbn.engine.arithmetic import SPAN_LIMITS, Arithmetic, Table, span_of
from tensorbn.engine.products import ROW
from tensorbn.engine.semiring import SUM_PRODUCT, Array
from tensorbn.engine.walks import downward, upward
from tensorbn.planning.plan import Plan, Scope

# A lookup of this many entries stays in the second-level cache, and takes microseconds to make.
LOOKUP_ENTRIES = 2**14
# What folding one step may cost, in multiplications.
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
    """Where an input's numbers are: a table with axes (*scope, combination of the keys' codes)."""

    scope: Scope
    columns: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    span: float


@dataclass(frozen=True)
class Program:
    """Gives the joint over the plan's output, or else the marginal of each `wanted` variable."""

    plan: Plan
    lookups: tuple[Lookup, ...]
    tables: tuple[Array, ...]
    wanted: Scope


class Outcome(NamedTuple):
    """A chunk's results. Rows are last, and an axis of length 1 stands for every row."""

    distributions: list[Array]
    log_total: Array
    unsafe: Array


def prepare(
    plan: Plan, tables: Sequence[Table], keys: Mapping[str, Key], wanted: Scope, dtype: str
) -> Program:
    """`tables` are the plan's inputs, each with further axes whose symbols are in `keys`."""
    first, scopes = len(tables), plan.scopes
    folded: list[Table | None] = list(tables)
    # For each slot, the least that its table costs a row, in multiplications, and whether that is by lookup.
    cost = [_gather_cost(table, keys) for table in tables]
    looked_up = [True] * first
    for slot, (operands, scope, summed, size) in enumerate(plan.steps, first):
        ready = [table for i in operands if (table := folded[i])]
        # The downward walk must reach each step that sums out a wanted variable.
        whole = len(ready) == len(operands) and not any(v in wanted for v in summed)
        table = _fold(ready, scope, size, keys, SPAN_LIMITS[dtype] / 2) if whole else None
        computed = sum(cost[i] for i in operands) + size + STEP_FLOPS
        folded.append(table)
        looked_up.append(
            table is not None and slot < len(scopes) - 1 and _gather_cost(table, keys) <= computed
        )
        cost.append(_gather_cost(table, keys) if table and looked_up[slot] else computed)

    # Depth first, so that a table is used while it is still in cache, and few are alive at once.
    visits, stack = [], [len(scopes) - 1] if scopes else []
    while stack:
        visits.append(slot := stack.pop())
        if not looked_up[slot]:
            stack += sorted(plan.steps[slot - first][0], key=lambda i: -cost[i])
    visits.reverse()
    inputs = {slot: table for slot in visits if looked_up[slot] and (table := folded[slot])}
    remaining = [slot for slot in visits if slot not in inputs]
    number = {slot: i for i, slot in enumerate([*inputs, *remaining])}
    steps = []
    for slot in remaining:
        operands, scope, summed, size = plan.steps[slot - first]
        # With every table's axes in one order, no step transposes.
        axes = scope if slot == remaining[-1] else "".join(sorted(scope))
        steps.append((tuple(number[i] for i in operands), axes, summed, size))
    flattened = [_flatten(table, keys) for table in inputs.values()]
    lookups = tuple(lookup for lookup, _ in flattened)
    einsum = plan.einsum._replace(inputs=tuple(lookup.scope for lookup in lookups))
    rest = Plan(einsum, tuple(steps), sum(step[3] for step in steps))
    return Program(rest, lookups, tuple(values for _, values in flattened), wanted)


def _gather_cost(table: Table, keys: Mapping[str, Key]) -> int:
    values, axes, _ = table
    free = [length for v, length in zip(axes, values.shape) if v not in keys]
    return GATHER_FLOPS * math.prod(free) if len(free) < len(axes) else 0


def _fold(
    tables: Sequence[Table], scope: Scope, size: int, keys: Mapping[str, Key], limit: float
) -> Table | None:
    """The step's result for every combination of codes, if that is small and cannot underflow."""
    arrays, scopes, spans = zip(*tables)
    sizes = {v: length for array, axes in zip(arrays, scopes) for v, length in zip(axes, array.shape)}
    keyed = "".join(v for v in sizes if v in keys)
    entries = math.prod(sizes[v] for v in scope + keyed)
    flops = size * math.prod(sizes[v] for v in keyed)
    small = entries <= LOOKUP_ENTRIES and flops <= LOOKUP_FLOPS if keyed else flops <= CONSTANT_FLOPS
    if not small or sum(spans) > limit:
        return None
    values = kernel.contract(np, SUM_PRODUCT, arrays, scopes, scope + keyed)
    return values, scope + keyed, sum(spans) if sum(spans) < limit / 4 else span_of(values)


def _flatten(table: Table, keys: Mapping[str, Key]) -> tuple[Lookup, Array]:
    values, axes, span = table
    scope, keyed = "".join(sorted(v for v in axes if v not in keys)), "".join(v for v in axes if v in keys)
    values = np.asarray(values).transpose([axes.index(v) for v in scope + keyed])
    lengths = values.shape[len(scope) :]
    strides = tuple(math.prod(lengths[i + 1 :]) for i in range(len(keyed)))
    offset = -sum(keys[v].lowest * stride for v, stride in zip(keyed, strides))
    lookup = Lookup(scope, tuple(keys[v].column for v in keyed), strides, offset, span)
    return lookup, np.ascontiguousarray(values.reshape(*values.shape[: len(scope)], -1))


def run(program: Program, tables: Sequence[Array], codes: Array, arithmetic: Arithmetic) -> Outcome:
    """`tables` are the program's, in the arithmetic's semiring and type; `codes` has axes (columns, rows)."""
    xp, plan = arithmetic.xp, program.plan

    def gather(slot: int) -> Table:
        scope, columns, strides, offset, span = program.lookups[slot]
        if arithmetic.semiring is not SUM_PRODUCT:
            span = 0.0
        if not columns:
            return tables[slot][..., 0], scope, span
        key = xp.int32(offset)
        for column, stride in zip(columns, strides):
            key = key + codes[column] * xp.int32(stride)
        # The codes were checked on the host, and "clip" is the mode that checks least.
        return kernel.pinned(xp, xp.take(tables[slot], key, axis=-1, mode="clip")), scope + ROW, span

    kept: dict[int, Table] | None = {} if program.wanted else None
    joint, log_total = arithmetic.normalise(upward(plan, gather, arithmetic, kept))
    distributions = [joint] if plan.einsum.output else []
    if kept is not None:
        marginals = downward(plan, gather, arithmetic, kept, program.wanted)
        distributions = [arithmetic.normalise(marginals[v])[0] for v in program.wanted]
    return Outcome(distributions, log_total, xp.asarray(arithmetic.unsafe))

"""The walk back down a plan that picks a state for each variable: the best, or one drawn at random.

Many *lanes* do this at once: each row of a batch, times its draws. Each step must sum out one variable.
"""

import functools
import itertools
import math
import operator
from collections.abc import Mapping

import numpy as np

from tensorbn.engine.arithmetic import Arithmetic, Table
from tensorbn.engine.kernel import pinned
from tensorbn.engine.products import BLOCK_ENTRIES, ROW
from tensorbn.engine.ragged import Ragged
from tensorbn.engine.semiring import SUM_PRODUCT, Array, Namespace
from tensorbn.engine.walks import Inputs
from tensorbn.planning.plan import Plan, Scope

# Up to this many states, a loop over them is quicker than a reduction along their axis.
LOOPED_STATES = 32

# Each variable's state in each lane, and under `ROW` the lane's row.
States = dict[str, Array]


def traceback(
    plan: Plan,
    inputs: Inputs,
    arithmetic: Arithmetic,
    kept: dict[int, Table],
    decided: Scope,
    uniforms: Array,
) -> Array:
    """States with axes (decided, draws, rows). `uniforms` has these axes too; with no draws, the best."""
    xp, slices, first = arithmetic.xp, arithmetic.slices, len(plan.einsum.inputs)
    _, draws, rows = uniforms.shape
    lanes, place = max(draws, 1) * rows, {v: i for i, v in enumerate(decided)}
    states: States = {ROW: xp.tile(xp.arange(rows, dtype=_index(xp)), max(draws, 1))}
    for operands, scope, v, size in reversed(plan.steps):
        if v not in place:
            continue
        tables = [inputs(i) if i < first else kept.pop(i) for i in operands]
        chances = uniforms[place[v]].reshape(-1) if draws else None
        if draws and not arithmetic.batched and size <= lanes and arithmetic.semiring is SUM_PRODUCT:
            states[v] = drawn(arithmetic.contract(tables, scope + v, size)[0], scope, states, chances)
        else:
            states[v] = _picked(tables, v, plan.einsum.sizes[v], states, chances, arithmetic)
        if slices and v in slices.missing:  # a ragged table holds nothing but the observed state
            states[v] = np.where(slices.missing[v][states[ROW]], states[v], slices.states[v][states[ROW]])
    if not decided:
        return xp.zeros((0, max(draws, 1), rows), np.int8)
    narrow = np.min_scalar_type(-max(plan.einsum.sizes[v] for v in decided))
    return xp.stack([states[v].astype(narrow) for v in decided]).reshape(len(decided), -1, rows)


def drawn(table: Array, given: Scope, states: Mapping[str, Array], chances: Array) -> Array:
    """For each lane, a draw along the last axis of a table that they all share. Its others are `given`."""
    count = table.shape[-1]
    cumulative = table.reshape(-1, count).cumsum(axis=1)
    totals = cumulative[:, -1:]
    bounds = np.ascontiguousarray((cumulative / np.where(totals > 0, totals, 1)).T)
    key: Array = np.intp(0)
    for axis, u in enumerate(given):
        key = key * table.shape[axis] + states[u] if axis else states[u].astype(np.intp)
    if count <= LOOPED_STATES:
        state = np.zeros(chances.shape, np.int8)
        for bound in bounds[:-1]:
            state += (bound.take(key) <= chances).view(np.int8)
        return state
    # A binary search in each lane's own row. The last bound is 1, which no chance reaches.
    low = np.zeros(chances.shape, np.intp)
    for bit in reversed(range(count.bit_length())):
        low += (bounds[np.minimum(low + (1 << bit), count) - 1, key] <= chances) << bit
    return np.minimum(low, count - 1)


def _index(xp: Namespace) -> type:
    return np.intp if xp is np else np.int32


def _picked(
    tables: list[Table], v: str, count: int, states: States, chances: Array | None, arithmetic: Arithmetic
) -> Array:
    """Each lane's state of `v`, in proportion to the tables' product at the states that it already has."""
    xp, lanes = arithmetic.xp, len(states[ROW])
    addresses = [_address(table, v, states, arithmetic) for table in tables]
    candidates = xp.arange(count, dtype=_index(xp))[:, None]
    linear = arithmetic.semiring is SUM_PRODUCT

    def block(part: slice) -> Array:
        factors = [
            xp.take(flat, _within(start, part) + candidates * _within(stride, part), mode="clip")
            for flat, start, stride in addresses
        ]
        if not linear:
            weights = functools.reduce(operator.add, factors)
            weights = xp.exp(weights - weights.max(axis=0))
        elif sum(table[2] for table in tables) > arithmetic.limit:
            weights = math.prod(factor / factor.max(axis=0) for factor in factors)
        else:
            weights = functools.reduce(operator.mul, factors)
        state = _choose(xp, pinned(xp, weights), None if chances is None else chances[part])
        return xp.broadcast_to(state, states[ROW][part].shape)

    width = max(BLOCK_ENTRIES // count, 1) if xp is np else lanes
    blocks = [block(slice(start, start + width)) for start in range(0, lanes, width)]
    return pinned(xp, xp.concatenate(blocks, dtype=_index(xp)))


def _within(values: Array, part: slice) -> Array:
    return values[part] if np.ndim(values) else values


def _address(table: Table, v: str, states: States, arithmetic: Arithmetic) -> tuple[Array, Array, Array]:
    """The table laid flat, where each lane's entries for `v` start in it, and the stride between them."""
    values, scope, _ = table
    index = _index(arithmetic.xp)
    if isinstance(values, Ragged) and arithmetic.slices:
        rows, missing = states[ROW], arithmetic.slices.missing
        by_row = {u: stride * missing.get(u, True) for u, stride in values.strides.items()}
        strides = {u: stride[rows] if np.ndim(stride) else stride for u, stride in by_row.items()}
        flat, start = values.data, values.starts[rows]
    else:
        strides = {u: math.prod(values.shape[axis + 1 :]) for axis, u in enumerate(scope)}
        flat, start = values.reshape(-1), states[ROW] if strides.pop(ROW, None) else index(0)
    stride = strides.pop(v)
    for u, step in strides.items():
        start = start + states[u].astype(index, copy=False) * step
    return flat, start, stride


def _choose(xp: Namespace, weights: Array, chances: Array | None) -> Array:
    """Of the weights (states, lanes), the first largest, or the one into whose share the chance falls."""
    if len(weights) > LOOPED_STATES:
        if chances is None:
            return weights.argmax(axis=0)
        cumulative = weights.cumsum(axis=0)
        return (cumulative[:-1] <= cumulative[-1] * chances).sum(axis=0)
    *running, total = itertools.accumulate(weights, xp.maximum if chances is None else xp.add)
    if chances is None:
        passed = [so_far < total for so_far in running]
    else:
        threshold = total * chances
        passed = [so_far <= threshold for so_far in running]
    return functools.reduce(operator.add, [flag.astype(np.int8) for flag in passed])

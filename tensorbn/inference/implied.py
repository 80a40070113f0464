"""Fill in the missing cells that a row's other cells leave no doubt about.

In a network with many zeros, half the missing cells may have just one possible state. Observing it changes
no answer, and makes the row's ragged steps several times smaller.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tensorbn.engine.semiring import Array
from tensorbn.model.names import MISSING
from tensorbn.planning.plan import Scope

# A variable's possible states are the bits of one word.
MOST_STATES = 64
# Larger tables are left out, since their rules take as much memory as they do.
MOST_ENTRIES = 2**16
# Rows are filled this many at a time, to bound the memory.
BLOCK_ROWS = 2**14


class Rule(NamedTuple):
    """The states of a variable that one table allows, for each combination of the others' codes."""

    others: Scope
    strides: list[int]
    allowed: Array  # flat; along each of the others, position 0 is for a missing cell


def rules_of(tables: Iterable[tuple[Array, Scope]]) -> dict[str, list[Rule]]:
    rules: dict[str, list[Rule]] = {}
    for values, scope in tables:
        for axis, v in enumerate(scope if values.size <= MOST_ENTRIES else ""):
            size = values.shape[axis]
            if size > MOST_STATES:
                continue
            bits = np.uint64(1) << np.arange(size, dtype=np.uint64)
            allowed = np.asarray(np.moveaxis(values > 0, axis, -1) @ bits)
            if allowed.min() == bits.sum() or math.prod(n + 1 for n in allowed.shape) > MOST_ENTRIES:
                continue
            for other in range(allowed.ndim):
                allowed = np.concatenate(
                    [np.bitwise_or.reduce(allowed, other, keepdims=True), allowed], other
                )
            strides = [math.prod(allowed.shape[i + 1 :]) for i in range(allowed.ndim)]
            rules.setdefault(v, []).append(Rule(scope.replace(v, ""), strides, allowed.ravel()))
    return rules


def fill_implied(rules: Mapping[str, Sequence[Rule]], columns: Scope, codes: Array) -> None:
    """In place. `codes` has axes (columns, rows). A row that allows no state is left for the walk to find."""
    for start in range(0, codes.shape[1], BLOCK_ROWS):
        cells = dict(zip(columns, codes[:, start : start + BLOCK_ROWS]))
        for v, column in cells.items():
            if v not in rules or not len(gaps := (column == MISSING).nonzero()[0]):
                continue
            possible = np.full(len(gaps), ~np.uint64(0))
            for others, strides, allowed in rules[v]:
                known = [(cells[u], stride) for u, stride in zip(others, strides) if u in cells]
                key = sum(
                    [cell.take(gaps) * np.intp(stride) for cell, stride in known], sum(s for _, s in known)
                )
                possible &= allowed[key]
            forced = np.bitwise_count(possible) == 1
            column[gaps[forced]] = np.bitwise_count(possible[forced] - np.uint64(1))

"""Contract tables that each row's own evidence has sliced, for all the rows at once.

A table over 17 binary variables has 131,072 entries, but a row that observes 12 of them needs 32. Here
each row keeps only those, end to end in one flat array, and a step lists the positions that it multiplies.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorbn.engine.kernel import ROW
from tensorbn.engine.semiring import Array, Semiring
from tensorbn.planning.plan import Scope

# A listed entry costs about this many times a dense one, so slicing must shrink a step by more.
SHRINKAGE = 40


class Ragged(NamedTuple):
    """For each row, a table over the variables that the row leaves unobserved, in C order."""

    data: NDArray[np.floating]  # (all rows' entries,)
    starts: NDArray[np.int32]  # (rows,)
    counts: NDArray[np.int32]  # (rows,)
    strides: Mapping[str, NDArray[np.int32]]  # (rows,) by symbol


def is_worth_slicing(variables: Scope, kept_shares: Mapping[str, float]) -> bool:
    """`kept_shares` has, for each variable with evidence, the mean share of its states that a row keeps."""
    return math.prod([kept_shares.get(v, 1.0) for v in variables]) * SHRINKAGE < 1


@dataclass(frozen=True)
class Slices:
    """The evidence of one chunk of rows."""

    rows: int
    sizes: Mapping[str, int]
    kept_shares: Mapping[str, float]
    states: Mapping[str, NDArray[np.integer]]  # (rows,) by symbol; 0 where unobserved
    missing: Mapping[str, NDArray[np.bool_]]  # likewise; a variable with no column is in neither

    def contract(self, semiring: Semiring, arrays: Sequence[Array], scopes: Sequence[Scope], scope: Scope) -> Ragged:
        """Operands are ragged or dense. `scope` has no row axis."""
        starts, counts, strides = self._layout(scope)
        data = self._accumulate(semiring, arrays, scopes, (starts, strides), int(starts[-1] + counts[-1]))
        return Ragged(data, starts, counts, strides)

    def dense(self, semiring: Semiring, table: Ragged, scope: Scope) -> Array:
        """The table with axes `scope`, rows last, and zero where a row's evidence rules an entry out."""
        shape = [*(self.sizes[v] for v in scope[:-1]), self.rows]
        return self._accumulate(semiring, [table], [scope], self._address(scope, shape), math.prod(shape)).reshape(shape)

    def _layout(self, scope: Scope) -> tuple[Array, Array, dict[str, Array]]:
        counts = np.ones(self.rows, np.int32)
        strides = {}
        for v in reversed(scope):
            strides[v] = counts
            size = np.int32(self.sizes[v])
            counts = counts * (self.missing[v] * (size - 1) + 1 if v in self.missing else size)
        return counts.cumsum(dtype=np.int32) - counts, counts, strides

    def _address(self, scope: Scope, shape: Sequence[int]) -> tuple[Array, dict[str, Array]]:
        """Where each row's slice starts in a dense C-ordered table, and the strides within it."""
        starts = np.arange(self.rows, dtype=np.int32) if ROW in scope else np.zeros(self.rows, np.int32)
        strides = {v: np.int32(math.prod(shape[axis + 1 :])) for axis, v in enumerate(scope) if v != ROW}
        for v, stride in strides.items():
            if v in self.states:
                starts += self.states[v] * stride
        return starts, strides

    def _accumulate(
        self,
        semiring: Semiring,
        arrays: Sequence[Array],
        scopes: Sequence[Scope],
        target: tuple[Array, Mapping[str, Array]],
        length: int,
    ) -> Array:
        flat, addresses = [], []
        for array, scope in zip(arrays, scopes):
            ragged = isinstance(array, Ragged)
            flat.append(array.data if ragged else array.ravel())
            addresses.append((array.starts, array.strides) if ragged else self._address(scope, array.shape))
        positions = self._positions([*addresses, target])
        factors = (values.take(at) for values, at in zip(flat, positions))
        terms = functools.reduce(getattr(np, semiring.times), factors)
        total = np.full(length, semiring.zero, terms.dtype)
        getattr(np, semiring.plus).at(total, positions[-1], terms)
        return total

    def _positions(self, addresses: Sequence[tuple[Array, Mapping[str, Array]]]) -> NDArray[np.int32]:
        """For each table, the position of every term of the step: axes (tables, terms).

        It starts with a term for each row. Each variable then copies the terms of the rows that lack it,
        once for each further state. The largest go last, so that the others scan few terms.
        """
        variables = sorted({v: 0 for _, strides in addresses for v in strides}, key=self.sizes.__getitem__)
        counts = np.ones(self.rows, np.int32)
        for v in variables:
            size = np.int32(self.sizes[v])
            counts *= self.missing[v] * (size - 1) + 1 if v in self.missing else size
        width = len(addresses) + 1
        terms = np.empty((int(counts.sum()), width), np.int32)  # the last column is the row
        filled = self.rows
        terms[:filled, -1] = np.arange(filled)
        steps = np.zeros((len(variables), self.rows, width), np.int32)
        for table, (starts, strides) in enumerate(addresses):
            terms[:filled, table] = starts
            for number, v in enumerate(variables):
                if v in strides:
                    steps[number, :, table] = strides[v]
        for v, step in zip(variables, steps):
            lacking = terms[:filled]
            if v in self.missing:
                lacking = lacking.take(self.missing[v].take(lacking[:, -1]).nonzero()[0], axis=0)
            further = self.sizes[v] - 1
            copies = terms[filled : filled + further * len(lacking)].reshape(further, lacking.size)
            states = np.arange(1, further + 1, dtype=np.int32)[:, None]
            np.multiply(states, step.take(lacking[:, -1], axis=0).ravel(), out=copies)
            copies += lacking.ravel()
            filled += further * len(lacking)
        return terms.T[:-1]

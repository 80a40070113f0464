"""Cut tables and questions down to the variables that are not fixed, and put the answers back."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tensorbn.engine.arithmetic import Table
from tensorbn.engine.question import Question
from tensorbn.engine.semiring import Array
from tensorbn.inference.tensors import Operand, Tensors
from tensorbn.planning.plan import Scope


class Slicer:
    __slots__ = ("fixed", "index", "operands", "symbols", "tensors")

    def __init__(self, tensors: Tensors, operands: Mapping[str, Operand], fixed: Mapping[str, int]) -> None:
        self.tensors = tensors
        self.operands = operands
        self.fixed = fixed = {**tensors.constants, **fixed}
        self.index = tensors.whole_axes | fixed
        self.symbols = symbols = tensors.same_symbols.copy()  # for str.translate
        for v in fixed:
            symbols[ord(v)] = None

    def also(self, fixed: Mapping[str, int]) -> "Slicer":
        return Slicer(self.tensors, self.operands, {**self.fixed, **fixed})

    def tables(self, keys: Iterable[str]) -> list[Table]:
        index, symbols = self.index, self.symbols
        return [
            (values[axes(index)], scope.translate(symbols), span)
            for values, scope, span, axes in map(self.operands.__getitem__, keys)
        ]

    def has_zero(self, table: str) -> bool:
        """Of a table that has one before it is sliced."""
        if self.fixed.keys().isdisjoint(self.tensors.members[table]):
            return True
        values, _, _, axes = self.operands[table]
        values = values[axes(self.index)]
        return bool(np.count_nonzero(values) < values.size if values.ndim else not values)

    def place(self, scope: Scope) -> Any:
        """Where the slice lies in a table over the scope."""
        return tuple(map(self.index.__getitem__, scope))

    def whole(self, scope: Scope, values: Array) -> Array:
        """A table over the scope, with these values in the slice and zero elsewhere."""
        whole = np.zeros([self.tensors.sizes[v] for v in scope])
        whole[self.place(scope)] = values
        return whole

    def states(self, question: Question, free: Array) -> Array:
        """With axes (decided, any), from the states of those that are not fixed."""
        if len(free) == len(question.decided):
            return free
        whole = np.empty((len(question.decided), free.shape[1]), np.int32)
        whole[:] = np.array([self.fixed.get(v, 0) for v in question.decided])[:, None]
        whole[[i for i, v in enumerate(question.decided) if v not in self.fixed]] = free
        return whole

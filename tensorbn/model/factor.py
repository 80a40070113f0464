"""A table of non-negative numbers over named variables."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tensorbn.errors import ModelError
from tensorbn.model.checks import checked_names, checked_numbers, checked_states, first_bad_entry


@dataclass(frozen=True, init=False, eq=False)
class Factor:
    """Non-negative `values` with one axis for each of `variables`.

    `states` names the positions along each variable's axis; they default to "0", "1", ...
    """

    variables: tuple[str, ...]
    values: NDArray[np.float64]
    states: Mapping[str, tuple[str, ...]]

    def __init__(
        self, variables: Iterable[str], values: ArrayLike, states: Mapping[str, Iterable[str]] | None = None
    ) -> None:
        scope = checked_names(variables, "A factor's variables")
        owner = f"Factor over ({', '.join(scope)})"
        table = checked_numbers(values, owner)
        if table.ndim != len(scope):
            raise ModelError(f"{owner}: the table has {table.ndim} axes. Give it one for each variable.")
        given = {} if states is None else states
        if not isinstance(given, Mapping) or not given.keys() <= set(scope):
            raise ModelError(f"{owner}: states must map the factor's variables to lists of names.")
        named = {v: checked_states(given.get(v), v, size) for v, size in zip(scope, table.shape)}
        if (shape := tuple(map(len, named.values()))) != table.shape:
            hint = " It looks transposed." if sorted(shape) == sorted(table.shape) else ""
            raise ModelError(f"{owner}: the states call for shape {shape}, not {table.shape}.{hint}")
        if (bad := first_bad_entry(table)) is not None:
            cell = ", ".join(f"{v}={named[v][i]}" for v, i in zip(scope, bad))
            raise ModelError(f"{owner}: the entry at ({cell}) is {table[bad]}. It must be finite and >= 0.")
        table.flags.writeable = False
        vars(self).update(variables=scope, values=table, states=MappingProxyType(named))

    def __reduce__(self) -> tuple[Any, ...]:
        return Factor, (self.variables, self.values, dict(self.states))

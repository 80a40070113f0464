"""States in the caller's own terms: pandas may have made True of `TRUE`, and 1.0 of `1`."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from tensorbn.model.names import Names, is_null


def labels_like(states: Names, values: Iterable[Any]) -> list[Any]:
    """For each state, the first of the values that names it, or else one of their type, or else its name."""
    examples = [value for value in values if not is_null(value)]
    labels: dict[int, Any] = {}
    for value in examples:
        if len(fits := states.fits(value)) == 1:
            labels.setdefault(fits[0], value)
    example = examples[0] if examples else ""
    return [labels[i] if i in labels else _retyped(states, i, example) for i in range(len(states.names))]


def may_be_codes(y: Any, count: int) -> bool:
    """Whether `y` is what scikit-learn's `LabelEncoder` makes of `count` classes or fewer."""
    plain = type(y) is np.ndarray and y.dtype == np.intp and y.size > 0
    return bool(plain and y.min() >= 0 and y.max() < count)


def _retyped(states: Names, position: int, example: object) -> object:
    name = states.names[position]
    candidates: list[object] = []
    if isinstance(example, bool | np.bool_):
        candidates = [False, True]
    elif isinstance(example, int | float | np.number):
        with suppress(ValueError):
            candidates = [float(name) if isinstance(example, float | np.floating) else int(name)]
    return next((c for c in candidates if not is_null(c) and [*states.fits(c)] == [position]), name)

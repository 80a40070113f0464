"""What a state emits. Each kind checks observations, scores them, draws them and learns from them."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csc_array

from tensorbn.engine.semiring import Array
from tensorbn.errors import ModelError
from tensorbn.learning.counting import from_counts
from tensorbn.model.checks import checked_numbers, first_bad_entry
from tensorbn.model.cpt import CPT, SUM_TOLERANCE, RowError


def distributions(values: ArrayLike, name: str, axes: int) -> Array:
    """A read-only vector or matrix whose rows sum to 1, checked as a CPT's are."""
    table = checked_numbers(values, name)
    if table.ndim != axes:
        raise ModelError(
            f"{name} has shape {table.shape}, but must be a {'matrix' if axes == 2 else 'vector'}."
        )
    try:
        return CPT(name, table, ["state"][: axes - 1]).values
    except RowError as error:
        sums = table[error.row]
        place = f"{name}, row {error.row[0]}" if error.row else name
        transposed = axes == 2 and abs(table.sum(axis=0) - 1).max() <= SUM_TOLERANCE
        remedy = (
            "It looks transposed: give it a row for each state."
            if transposed
            else "It must be a distribution."
        )
        raise ModelError(
            f"{place}: its entries sum to {sums.sum():.6g}, and the least is {sums.min():.6g}. {remedy}"
        ) from None


def by_state(values: ArrayLike, name: str) -> Array:
    """A read-only array with axes (states, dimensions). One dimension needs no axis."""
    table = checked_numbers(values, name)
    if table.ndim not in (1, 2):
        raise ModelError(f"{name} has shape {table.shape}, but needs the axes (states, dimensions).")
    if len(bad := np.argwhere(~np.isfinite(table))):
        raise ModelError(f"{name}, row {bad[0, 0]}: it holds {table[tuple(bad[0])]}. Give finite numbers.")
    table.flags.writeable = False
    return table.reshape(len(table), -1)


class Emission(ABC):
    """Encoded observations are codes (steps,), or floats (steps, dimensions) with NaN where missing.

    `weights` are the states' posteriors, with axes (steps, states).
    """

    parameters: ClassVar[tuple[str, ...]]  # the constructor's arguments, which are also attributes

    @property
    def states(self) -> int | None:
        return len(getattr(self, self.parameters[0])) if self.parameters else None

    def invalid(self, data: Array) -> tuple[Array, str]:
        """Which observations cannot be scored, and what they should be."""
        return np.isinf(data), "a finite number"

    def on_device(self) -> Any:
        """What scores the observations inside the compiled code, or None if `log_likelihoods` does."""
        return None

    def log_likelihoods(self, data: Array) -> Array:
        """With axes (steps, states). Scores are their own, and 0 where missing."""
        return np.where(np.isnan(data), 0, data)

    @abstractmethod
    def expected(self) -> Array:
        """For each state, the distribution of a symbol or the mean of a vector."""

    @abstractmethod
    def draw(self, states: Array, rng: np.random.Generator) -> Array: ...

    @abstractmethod
    def learned(self, data: Array, weights: Array, prior: float) -> Self:
        """The best parameters for these weights. A state with no weight keeps its own."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{p}={getattr(self, p)!r}' for p in self.parameters)})"


def weighted_means(data: Array, weights: Array, otherwise: Array) -> Array:
    """(states, dimensions), over the cells that are observed."""
    if (gaps := np.isnan(data)).any():
        totals, data = weights.T @ ~gaps, np.where(gaps, 0, data)
    else:
        totals = weights.T @ np.ones((len(data), 1))
    return np.divide(weights.T @ data, totals, out=np.array(otherwise), where=totals > 0)


class Categorical(Emission):
    """`probabilities` has axes (states, symbols). The code after the last symbol's is for a missing one."""

    parameters = ("probabilities",)

    def __init__(self, probabilities: ArrayLike) -> None:
        self.probabilities = distributions(probabilities, "emission", 2)

    @cached_property
    def table(self) -> Array:
        return np.hstack([self.probabilities, np.ones((len(self.probabilities), 1))])

    def expected(self) -> Array:
        return self.probabilities

    def draw(self, states: Array, rng: np.random.Generator) -> Array:
        codes, uniform = np.empty(len(states), np.intp), rng.random(len(states))
        for state, bounds in enumerate(self.probabilities.cumsum(axis=1)):
            here = states == state
            codes[here] = bounds.searchsorted(uniform[here] * bounds[-1], "right")
        return codes

    def learned(self, data: Array, weights: Array, prior: float) -> Self:
        steps = len(data)
        seen = csc_array((np.ones(steps), data, np.arange(steps + 1)), (self.table.shape[1], steps))
        return type(self)(from_counts((seen @ weights)[:-1].T, prior, self.probabilities))


class Poisson(Emission):
    """Independent counts, with `rates` of axes (states,) or (states, dimensions)."""

    parameters = ("rates",)

    def __init__(self, rates: ArrayLike) -> None:
        self.rates = by_state(rates, "rates")
        if (bad := first_bad_entry(self.rates)) is not None:
            raise ModelError(f"rates, row {bad[0]}: it holds {self.rates[bad]}. A rate cannot be negative.")

    def invalid(self, data: Array) -> tuple[Array, str]:
        return np.isinf(data) | (data < 0) | (data > np.floor(data)), "a count: 0, 1, 2, ..."

    def log_likelihoods(self, data: Array) -> Array:
        seen, counts, never = ~np.isnan(data), np.nan_to_num(data), self.rates == 0
        distinct, positions = np.unique(counts, return_inverse=True)
        factorials = np.array([math.lgamma(count + 1) for count in distinct])[positions].sum(axis=1)
        logarithms = counts @ np.log(self.rates + never).T - seen @ self.rates.T - factorials[:, None]
        return np.where(counts @ never.T > 0, -np.inf, logarithms) if never.any() else logarithms

    def expected(self) -> Array:
        return self.rates

    def draw(self, states: Array, rng: np.random.Generator) -> Array:
        return rng.poisson(self.rates[states])

    def learned(self, data: Array, weights: Array, prior: float) -> Self:
        return type(self)(weighted_means(data, weights, self.rates))


class Scores(Emission):
    """The observations are the caller's log-likelihoods, one for each state. A step of NaN is missing."""

    parameters = ()

    def invalid(self, data: Array) -> tuple[Array, str]:
        gaps = np.isnan(data)
        partly = gaps & ~gaps.all(axis=1, keepdims=True) if gaps.any() else False
        return (data == np.inf) | partly, "a log-likelihood, or NaN for all the states of a missing step"

    def expected(self) -> None:
        return None

    def draw(self, states: Array, rng: np.random.Generator) -> None:
        return None

    def learned(self, data: Array, weights: Array, prior: float) -> Self:
        return self

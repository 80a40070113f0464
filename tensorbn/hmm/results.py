"""What an HMM's methods return. Results for each step are lists where the observations were ragged."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np


@dataclass(frozen=True, eq=False)
class Path:
    """States, as integer codes, and log P(states, observations). An impossible sequence has -1 and -inf."""

    states: Any
    log_probability: Any
    names: tuple[str, ...] = field(repr=False)

    @cached_property
    def labels(self) -> Any:
        """The states' names, or None where the sequence is impossible."""
        names = np.array([*self.names, None], object)
        return [names[s] for s in self.states] if isinstance(self.states, list) else names[self.states]

    @property
    def impossible(self) -> Any:
        return np.isneginf(self.log_probability)


@dataclass(frozen=True, eq=False)
class Beliefs:
    """`values` has axes (steps, states) for each sequence, and is NaN for an impossible one."""

    values: Any
    log_likelihood: Any

    @property
    def impossible(self) -> Any:
        return np.isneginf(self.log_likelihood)


class Prediction(NamedTuple):
    """For each coming step: the state's distribution, and a symbol's distribution or a vector's mean."""

    states: Any
    observations: Any


class Sample(NamedTuple):
    observations: Any
    states: Any

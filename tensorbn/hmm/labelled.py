"""Count a model from labelled sequences, with the names and the shape of emission that they show."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorbn.errors import EvidenceError, TensorBNError
from tensorbn.hmm.emissions import Categorical, Emission, Poisson
from tensorbn.hmm.gaussian import Gaussian
from tensorbn.hmm.learning import counted
from tensorbn.hmm.observations import distinct, encode
from tensorbn.hmm.sequences import Sequences, unpack
from tensorbn.hmm.solver import Solver
from tensorbn.model.names import Names, is_null

KINDS = ("categorical", "gaussian", "full-gaussian", "poisson")


def from_labels(
    obs: Any, labels: Any, lengths: Any, prior: float, kind: str
) -> tuple[Solver, list[str], list[str] | None]:
    """The model, its states and its symbols."""
    if not (isinstance(kind, str) and kind in KINDS):
        raise TensorBNError(f"emission={kind!r} is not one of {', '.join(map(repr, KINDS))}.")
    states = _names_in(labels, lengths)
    known = _encoded_labels(labels, lengths, states)
    symbols = _names_in(obs, lengths) if kind == "categorical" else None
    blank = _uniform(len(states), len(symbols)) if symbols else _blank_emission(kind, len(states), obs, known)
    sequences = encode(blank, len(states), Names(symbols, "symbol") if symbols else None, obs, lengths, None)
    if not np.array_equal(sequences.lengths, known.lengths):
        raise EvidenceError("The labels must be laid out as the observations are, one for each.")
    return counted(blank, sequences, known.data, len(states), prior), states, symbols


def _names_in(obs: Any, lengths: Any) -> list[str]:
    """Sorted; as numbers if they all are. A list of strings is one sequence."""
    positions, values = distinct(unpack(obs, lengths, 1).data)
    used = [values[i] for i in np.unique(positions) if i >= 0 and not is_null(values[i])]
    if not used:
        raise EvidenceError("There is nothing to count. Give at least one labelled observation.")
    if any(isinstance(value, str | bool | np.bool_) for value in used):
        return sorted(set(map(str, used)))
    return [str(int(value) if value == int(value) else value) for value in sorted(set(used))]


def _uniform(states: int, symbols: int) -> Categorical:
    return Categorical(np.full((states, symbols), 1 / symbols))


def _encoded_labels(labels: Any, lengths: Any, states: Sequence[str]) -> Sequences:
    sequences = encode(_uniform(1, len(states)), 1, Names(states, "state"), labels, lengths, None)
    if sequences.data.max(initial=0) == len(states):
        raise EvidenceError(
            f"{sequences.place(sequences.data.argmax())} has no label. To learn without labels, use fit."
        )
    return sequences


def _blank_emission(kind: str, states: int, obs: Any, labels: Sequences) -> Emission:
    """For numbers. Each label goes with one observation, which shows how many dimensions there are."""
    first = int(labels.lengths.argmax())
    is_nested = labels.layout != "one" and len(obs) == len(labels.lengths)
    steps = np.asarray(obs[first] if is_nested else obs)
    width = steps.shape[-1] if steps.ndim > 1 else 1
    ones = np.ones((states, max(width, 1)))
    if kind == "poisson":
        return Poisson(ones)
    return Gaussian(0 * ones, ones if kind == "gaussian" else ones[..., None] * np.eye(ones.shape[1]))

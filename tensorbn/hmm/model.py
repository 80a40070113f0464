"""The public HMM class: a thin front over the solver."""

import os
import warnings
from collections.abc import Iterable
from functools import cached_property
from numbers import Integral
from pathlib import Path as FilePath
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tensorbn.engine.semiring import LOG_SUM, MAX_SUM, Array
from tensorbn.errors import (
    EvidenceError,
    ImpossibleEvidence,
    ImpossibleRowsWarning,
    ModelError,
    TensorBNError,
)
from tensorbn.hmm import conversions, labelled, learning
from tensorbn.hmm.emissions import Categorical, Emission, distributions
from tensorbn.hmm.observations import encode
from tensorbn.hmm.paths import best_paths, draw_paths
from tensorbn.hmm.recurrences import Task
from tensorbn.hmm.results import Beliefs, Path, Prediction, Sample
from tensorbn.hmm.sequences import Sequences
from tensorbn.hmm.solver import Solver
from tensorbn.hmm.stream import Stream
from tensorbn.hmm.windows import solve
from tensorbn.inference.settings import checked
from tensorbn.io import hmm_json
from tensorbn.model.checks import checked_names
from tensorbn.model.names import Names
from tensorbn.network import BayesianNetwork


class HMM:
    """An immutable hidden Markov model. With no `emission` it is a plain Markov chain, whose states are seen.

    `initial` is the state's distribution at the first observation, and `transition` has axes (from, to).
    `emission` is a (states, symbols) matrix, or a `Categorical`, `Gaussian`, `Poisson` or `Scores`.

    In each method, `obs` is one sequence, a list of sequences, an (N, T) array that `lengths` may cut short,
    or sequences end to end with `lengths`. `unknown` is "missing", or a symbol to take for unknown ones.
    """

    initial: Array
    transition: Array
    emission: Emission | None
    states: tuple[str, ...]
    symbols: tuple[str, ...] | None
    history: tuple[float, ...]
    """For a model from `fit`, the log-likelihood before each update."""
    _solver: Solver

    def __init__(
        self,
        initial: ArrayLike,
        transition: ArrayLike,
        emission: ArrayLike | Emission | None = None,
        states: Iterable[str] | None = None,
        symbols: Iterable[str] | None = None,
    ) -> None:
        start, matrix = distributions(initial, "initial", 1), distributions(transition, "transition", 2)
        count = len(start)
        given = emission if emission is None or isinstance(emission, Emission) else Categorical(emission)
        used = given or Categorical(np.eye(count))
        names = checked_names(range(count) if states is None else states, "The states")
        if matrix.shape != (count, count) or used.states not in (None, count) or len(names) != count:
            raise ModelError(
                f"initial has {count} states, so transition must be {count} x {count}, and emission and "
                f"states= must each have {count} rows. "
                f"They have {matrix.shape}, {used.states} and {len(names)}."
            )
        letters = (
            None
            if symbols is None
            else checked_names(list(symbols) if isinstance(symbols, str) else symbols, "The symbols")
        )
        if letters and not (isinstance(given, Categorical) and len(letters) == given.probabilities.shape[1]):
            raise ModelError("symbols= must name each column of a categorical emission matrix.")
        if given is None and states is not None:
            letters = names
        solver = Solver(start, matrix, used)
        vars(self).update(
            initial=start,
            transition=matrix,
            emission=given,
            states=names,
            symbols=letters,
            history=(),
            _solver=solver,
        )

    @classmethod
    def from_hmmlearn(cls, model: Any) -> Self:
        emission = conversions.hmmlearn_emission(model)
        return cls(model.startprob_, model.transmat_, emission)

    @classmethod
    def from_labelled(
        cls, obs: Any, labels: Any, lengths: Any = None, *, prior: float = 1.0, emission: str = "categorical"
    ) -> Self:
        """Count from sequences whose states are known. `prior` is added to every count.

        States and symbols are the names that occur, sorted. `emission` may also be "gaussian",
        "full-gaussian" or "poisson".
        """
        _check_at_least(prior, 0, "prior", whole=False)
        states = labelled.names_in(labels, lengths)
        known = labelled.encoded_labels(labels, lengths, states)
        symbols = labelled.names_in(obs, lengths) if emission == "categorical" else None
        blank = (
            labelled.uniform(len(states), len(symbols))
            if symbols
            else labelled.blank_emission(emission, len(states), obs, known)
        )
        sequences = encode(
            blank, len(states), Names(symbols, "symbol") if symbols else None, obs, lengths, None
        )
        if not np.array_equal(sequences.lengths, known.lengths):
            raise EvidenceError("The labels must be laid out as the observations are, one for each.")
        model = learning.counted(blank, sequences, known.data, len(states), prior)
        return cls(model.initial, model.transition, model.emission, states, symbols)

    def log_likelihood(
        self, obs: Any, lengths: Any = None, *, unknown: object = None, dtype: DTypeLike = "float64"
    ) -> Any:
        """log P(observations) for each sequence: -inf if it is impossible."""
        sequences = self._encode(obs, lengths, unknown)
        return sequences.by_sequence(
            self._solver("score", sequences, checked({"dtype": dtype}).dtype)[0].scores
        )

    def filter(
        self, obs: Any, lengths: Any = None, *, unknown: object = None, dtype: DTypeLike = "float64"
    ) -> Beliefs:
        """P(state at t | observations up to t)."""
        return Beliefs(*self._by_step("filter", self._encode(obs, lengths, unknown), dtype))

    def smooth(
        self, obs: Any, lengths: Any = None, *, unknown: object = None, dtype: DTypeLike = "float64"
    ) -> Beliefs:
        """P(state at t | all observations)."""
        return Beliefs(*self._by_step("smooth", self._encode(obs, lengths, unknown), dtype))

    def viterbi(
        self, obs: Any, lengths: Any = None, *, unknown: object = None, dtype: DTypeLike = "float64"
    ) -> Path:
        """The most probable states. Of equal scores, the lowest state wins, from the last step back."""
        return Path(*self._by_step("decode", self._encode(obs, lengths, unknown), dtype), self.states)

    def predict(
        self, obs: Any = None, steps: int = 1, lengths: Any = None, *, unknown: object = None
    ) -> Prediction:
        """The next `steps` states and observations. With nothing observed, the first of them is `initial`."""
        _check_at_least(steps, 0, "steps")
        sequences = self._encode([] if obs is None else obs, lengths, unknown)
        solution = self._solver("score", sequences, with_last=True)[0]
        impossible = _impossible(sequences, solution.scores, stacklevel=3)
        belief = np.where(
            sequences.lengths[:, None] > 0, np.exp(solution.last.T) @ self.transition, self.initial
        )
        belief[impossible] = np.nan
        states = np.empty((len(belief), steps, len(self.states)))
        for step in range(steps):
            states[:, step], belief = belief, belief @ self.transition
        expected = self._solver.emission.expected()
        return Prediction(
            sequences.by_sequence(states),
            None if expected is None else sequences.by_sequence(states @ expected),
        )

    def top_k(self, k: int, obs: Any, *, unknown: object = None) -> list[Path]:
        """The k most probable paths of one sequence, best first, or as many as are possible."""
        _check_at_least(k, 1, "k")
        sequences = self._encode_one(obs, unknown)
        best, score = self._by_step("decode", sequences, "float64")
        paths = best_paths(self._log_transition, self._vectors(sequences, MAX_SUM), best, k)
        return [Path(states, score - float(loss), self.states) for states, loss in paths]

    def sample(self, steps: int, sequences: int | None = None, *, seed: Any = None) -> Sample:
        """One sequence of observations and its states' codes, or with `sequences` an array of them."""
        _check_at_least(steps, 0, "steps")
        count, rng = 1 if sequences is None else sequences, np.random.default_rng(seed)
        _check_at_least(count, 0, "sequences")
        with np.errstate(divide="ignore"):
            opening = np.log(self.initial)

        def vectors(start: int, end: int) -> Array:
            return np.where(np.arange(start, end)[:, None] == steps - 1, opening, 0)

        # A traceback runs from the last step to the first, so it draws the chain with time reversed.
        states = draw_paths(self._log_transition.T, vectors, steps, count, rng)[:, ::-1].copy()
        states = states[0] if sequences is None else states
        drawn = self._solver.emission.draw(states.ravel(), rng)
        if drawn is not None:
            drawn = (np.array(self.symbols)[drawn] if self.symbols else drawn).reshape(
                *states.shape, *drawn.shape[1:]
            )
        return Sample(drawn, states)

    def sample_posterior(
        self, obs: Any, draws: int = 1, *, seed: Any = None, unknown: object = None
    ) -> Array:
        """State codes with axes (draws, steps), drawn exactly from P(states | one sequence)."""
        _check_at_least(draws, 0, "draws")
        vectors = self._vectors(self._encode_one(obs, unknown), LOG_SUM)
        rng = np.random.default_rng(seed)
        return draw_paths(
            self._log_transition, lambda start, end: vectors[start:end], len(vectors), draws, rng
        )

    def fit(
        self,
        obs: Any,
        lengths: Any = None,
        *,
        iterations: int = 100,
        tolerance: float = 1e-4,
        prior: float = 0.0,
        restarts: int = 0,
        seed: Any = 0,
        unknown: object = None,
    ) -> Self:
        """Baum-Welch from this model and from `restarts` random ones. Returns the most likely result.

        Each run ends when an update gains less than `tolerance`. `prior` is added to every expected count.
        A probability of zero stays zero.
        """
        _check_at_least(iterations, 1, "iterations")
        _check_at_least(restarts, 0, "restarts")
        _check_at_least(prior, 0, "prior", whole=False)
        sequences, rng = self._encode(obs, lengths, unknown), np.random.default_rng(seed)
        runs = [learning.baum_welch(self._solver, sequences, iterations, tolerance, prior)]
        for _ in range(restarts):
            start = learning.restarted(self._solver, sequences, rng)
            runs.append(learning.baum_welch(start, sequences, iterations, tolerance, prior))
        best, history = (
            max(runs, key=lambda run: run[0]("score", sequences)[0].scores.sum()) if restarts else runs[0]
        )
        fitted = type(self)(best.initial, best.transition, self.emission and best.emission, *self._names)
        vars(fitted)["history"] = tuple(history)
        return fitted

    def stream(self, *, decode: bool = True, max_delay: int | None = None, unknown: object = None) -> Stream:
        """Filter and decode one sequence in pieces. A state that is `max_delay` steps old is decided from
        what has been seen, and may then differ from the Viterbi path."""
        _check_at_least(max_delay or 0, 0, "max_delay")
        return Stream(self._solver, lambda obs: self._encode(obs, None, unknown), decode, max_delay)

    def unroll(self, steps: int) -> BayesianNetwork:
        """The network of State0, Observation0, State1, Observation1, ..."""
        _check_at_least(steps, 1, "steps")
        return BayesianNetwork(
            conversions.unrolled(self._solver, steps, self.states, self.symbols, self.emission is not None)
        )

    def write(self, path: str | os.PathLike[str]) -> None:
        """As JSON, which `tensorbn.read` opens with every digit."""
        states, symbols = self._names
        emission = self.emission and conversions.emission_data(self.emission)
        tables = {
            "initial": self.initial.tolist(),
            "transition": self.transition.tolist(),
            "emission": emission,
        }
        hmm_json.write(FilePath(path), {"states": states, "symbols": symbols, **tables})

    @property
    def _names(self) -> tuple[tuple[str, ...] | None, tuple[str, ...] | None]:
        """The constructor's `states` and `symbols`. A plain chain takes names only if it was given some."""
        return (self.states, self.symbols) if self.emission else (self.symbols, None)

    @cached_property
    def _symbols(self) -> Names | None:
        return Names(self.symbols, "symbol of the model") if self.symbols else None

    @cached_property
    def _log_transition(self) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.transition)

    def _encode(self, obs: Any, lengths: Any, unknown: object) -> Sequences:
        return encode(self._solver.emission, len(self.states), self._symbols, obs, lengths, unknown)

    def _encode_one(self, obs: Any, unknown: object) -> Sequences:
        sequences = self._encode(obs, None, unknown)
        if sequences.layout != "one":
            raise EvidenceError("This method takes one sequence. Call it for each sequence of a batch.")
        return sequences

    def _by_step(self, task: Task, sequences: Sequences, dtype: DTypeLike) -> tuple[Any, Any]:
        solution, values = self._solver(task, sequences, checked({"dtype": dtype}).dtype)
        if (impossible := _impossible(sequences, solution.scores, stacklevel=4)).any():
            values[impossible.repeat(sequences.lengths)] = -1 if task == "decode" else np.nan
        return sequences.by_step(values), sequences.by_sequence(solution.scores)

    def _vectors(self, sequences: Sequences, semiring: Any) -> Array:
        vectors = np.empty((len(sequences.data), len(self.states)))
        runner = self._solver.runner(semiring, "float64")
        solution = solve(runner, "vectors", sequences.data, sequences.starts, sequences.lengths, vectors)
        _impossible(sequences, solution.scores, stacklevel=4)
        return vectors

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("An HMM is immutable. Build a new one from the changed numbers.")

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            type(self),
            (self.initial, self.transition, self.emission, *self._names),
            {"history": self.history},
        )

    def __repr__(self) -> str:
        kind = type(self.emission).__name__.lower() if self.emission else "no"
        return f"<HMM: {len(self.states):,} states, {kind} emissions>"


def _impossible(sequences: Sequences, scores: Array, stacklevel: int) -> Array:
    """Which sequences are. One on its own raises."""
    impossible = scores == -np.inf
    if impossible.any():
        if sequences.layout == "one":
            raise ImpossibleEvidence(
                "The sequence has probability zero. Check it against the zeros in the model."
            )
        warnings.warn(
            f"{impossible.sum():,} of {len(scores):,} sequences are impossible, first sequence "
            f"{impossible.argmax()}. Their states are -1 and their probabilities NaN.",
            ImpossibleRowsWarning,
            stacklevel=stacklevel,
        )
    return impossible


def _check_at_least(value: float, lowest: int, name: str, whole: bool = True) -> None:
    if (whole and not isinstance(value, Integral)) or not lowest <= value < np.inf:
        raise TensorBNError(f"{name}={value!r} must be a {'whole ' * whole}number, at least {lowest}.")

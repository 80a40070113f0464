"""Answer questions about encoded sequences, in the layout that the observations had."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorbn.engine.semiring import LOG_SUM, MAX_SUM, Array, Semiring
from tensorbn.errors import EvidenceError, ImpossibleEvidence, ImpossibleRowsWarning
from tensorbn.hmm.paths import best_paths, draw_paths
from tensorbn.hmm.recurrences import Task
from tensorbn.hmm.results import Prediction, Sample
from tensorbn.hmm.sequences import Sequences
from tensorbn.hmm.solver import Solver
from tensorbn.hmm.windows import solve


def by_step(model: Solver, task: Task, sequences: Sequences, dtype: str) -> tuple[Any, Any]:
    """The task's results for each step, and its score for each sequence."""
    solution, values = model(task, sequences, dtype)
    if (impossible := _impossible(sequences, solution.scores)).any():
        values[impossible.repeat(sequences.lengths)] = -1 if task == "decode" else np.nan
    return sequences.by_step(values), sequences.by_sequence(solution.scores)


def prediction(model: Solver, sequences: Sequences, steps: int) -> Prediction:
    solution = model("score", sequences, with_last=True)[0]
    belief = np.where(
        sequences.lengths[:, None] > 0, np.exp(solution.last.T) @ model.transition, model.initial
    )
    belief[_impossible(sequences, solution.scores)] = np.nan
    states = np.empty((len(belief), steps, len(model.initial)))
    for step in range(steps):
        states[:, step], belief = belief, belief @ model.transition
    expected = model.emission.expected()
    observations = None if expected is None else sequences.by_sequence(states @ expected)
    return Prediction(sequences.by_sequence(states), observations)


def ranked_paths(model: Solver, sequence: Sequences, count: int) -> Iterator[tuple[Array, float]]:
    """The best paths in order, each with its score."""
    vectors = _vectors(model, sequence, MAX_SUM)
    best, score = by_step(model, "decode", sequence, "float64")
    for states, loss in best_paths(model.log_transition, vectors, best, count):
        yield states, score - float(loss)


def posterior_paths(model: Solver, sequence: Sequences, draws: int, rng: np.random.Generator) -> Array:
    vectors = _vectors(model, sequence, LOG_SUM)
    return draw_paths(model.log_transition, lambda start, end: vectors[start:end], len(vectors), draws, rng)


def prior_sample(
    model: Solver, symbols: tuple[str, ...] | None, steps: int, count: int | None, rng: np.random.Generator
) -> Sample:
    """With no `count`, one sequence, with no axis for the batch."""
    with np.errstate(divide="ignore"):
        opening = np.log(model.initial)

    def vectors(start: int, end: int) -> Array:
        return np.where(np.arange(start, end)[:, None] == steps - 1, opening, 0)

    # A traceback runs from the last step to the first, so it draws the chain with time reversed.
    paths = draw_paths(model.log_transition.T, vectors, steps, 1 if count is None else count, rng)
    states = (paths[0] if count is None else paths)[..., ::-1].copy()
    drawn = model.emission.draw(states.ravel(), rng)
    if drawn is not None:
        drawn = (np.array(symbols)[drawn] if symbols else drawn).reshape(*states.shape, *drawn.shape[1:])
    return Sample(drawn, states)


def _vectors(model: Solver, sequence: Sequences, semiring: Semiring) -> Array:
    if sequence.layout != "one":
        raise EvidenceError("This method takes one sequence. Call it for each sequence of a batch.")
    vectors, runner = np.empty((len(sequence.data), len(model.initial))), model.runner(semiring, "float64")
    solution = solve(runner, "vectors", sequence.data, sequence.starts, sequence.lengths, vectors)
    _impossible(sequence, solution.scores)
    return vectors


def _impossible(sequences: Sequences, scores: Array) -> Array:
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
            stacklevel=4,
        )
    return impossible

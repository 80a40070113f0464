"""Filter and decode a sequence as it arrives."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tensorbn.engine.semiring import LOG_SUM, MAX_SUM, Array
from tensorbn.errors import EvidenceError, ImpossibleEvidence, TooLarge
from tensorbn.hmm.paths import BLOCK_ENTRIES
from tensorbn.hmm.sequences import Sequences
from tensorbn.hmm.solver import Solver
from tensorbn.hmm.windows import solve

# The most back-pointers that wait for a decision.
MAX_PENDING_ENTRIES = 2**26


class Update(NamedTuple):
    filtered: Array  # (new steps, states)
    states: Array  # the next states of the best path: those that no later observation can change


class Stream:
    """Made by `HMM.stream`. The states that `update` and then `finish` give are the Viterbi path."""

    def __init__(
        self, solver: Solver, encode: Callable[[Any], Sequences], decode: bool, max_delay: int | None
    ) -> None:
        self._solver, self._encode, self._decode, self._max_delay = solver, encode, decode, max_delay
        self._weights = solver.log_transition
        self._reset()

    def _reset(self) -> None:
        self.log_likelihood = 0.0
        self._filtered: Array | None = None  # as logarithms, at the latest step
        self._best: Array | None = None  # the max-sum vector there
        self._pointers: list[Array] = []  # for each undecided step, the best state before each state
        self._look_at = 0

    def update(self, obs: Any) -> Update:
        """Take the next observations, as one sequence. After an error, the stream is as it was."""
        sequences = self._encode(obs)
        if sequences.layout != "one":
            raise EvidenceError("A stream follows one sequence. Give its next observations, not a batch.")
        data, count = sequences.data, len(self._weights)
        if not len(data):
            return Update(np.empty((0, count)), np.empty(0, np.int32))
        if len(self._pointers) * count > MAX_PENDING_ENTRIES:
            raise TooLarge(
                f"The best path is still undecided after {len(self._pointers):,} steps. "
                "Call finish(), or make the stream with max_delay= or decode=False."
            )
        filtered, vectors = np.empty((2, len(data), count))
        spans = sequences.starts, sequences.lengths
        solution = solve(
            self._solver.runner(LOG_SUM, "float64"), "filter", data, *spans, filtered, self._filtered, True
        )
        if solution.scores[0] == -np.inf:
            raise ImpossibleEvidence(
                "These observations are impossible after the earlier ones, and were not taken."
            )
        self._filtered, self.log_likelihood = (
            solution.last[:, 0],
            self.log_likelihood + float(solution.scores[0]),
        )
        if not self._decode:
            return Update(filtered, np.empty(0, np.int32))
        best = solve(
            self._solver.runner(MAX_SUM, "float64"), "vectors", data, *spans, vectors, self._best, True
        )
        earlier = np.vstack([vectors[0] if self._best is None else self._best, vectors[:-1]])
        for block in np.array_split(earlier, -(-earlier.size * count // BLOCK_ENTRIES)):
            self._pointers.extend((block[:, :, None] + self._weights).argmax(axis=1).astype(np.int32))
        self._best = best.last[:, 0]
        return Update(filtered, self._decided(self._best))

    def finish(self) -> Array:
        """The rest of the best path. The stream then starts a new sequence."""
        rest = self._path(len(self._pointers), 0 if self._best is None else int(self._best.argmax()))
        self._reset()
        return rest

    def _decided(self, best: Array) -> Array:
        """The states up to the last step at which all surviving paths agree, or that `max_delay` forces."""
        pending = len(self._pointers)
        overdue = 0 if self._max_delay is None else pending - self._max_delay
        steps, survivors = pending, np.flatnonzero(best > -np.inf)
        if pending < self._look_at:
            steps = 0
        while steps and survivors.min() < survivors.max():
            steps -= 1
            survivors = self._pointers[steps][survivors]
        if overdue > steps:
            steps, states = overdue, self._path(pending, int(best.argmax()))[:overdue]
        else:
            states = self._path(steps, int(survivors[0]))
        if steps or pending >= self._look_at:
            # Looking costs as much as is pending, so a long wait is looked at less and less often.
            self._look_at = (pending - steps) * 17 // 16
        del self._pointers[:steps]
        return states

    def _path(self, steps: int, state: int) -> Array:
        """The first undecided states, given the last of them."""
        path = np.empty(steps, np.int32)
        for step in range(steps - 1, -1, -1):
            path[step], state = state, self._pointers[step][state]
        return path

"""Cut long sequences into windows that run side by side, and join them exactly.

A chain soon forgets where it began. So the vector that enters a window is first guessed from a short run-up.
Once all windows have run, each guess is compared with what the neighbour really passed on, and a window
whose guess differs by more than rounding runs again. Where that stops helping, as in a chain that never
forgets, the windows run one after another. Either way memory does not grow with a sequence's length.
"""

from typing import NamedTuple

import numpy as np

from tensorbn.engine import devices
from tensorbn.engine.semiring import MAX_SUM, Array
from tensorbn.hmm.emissions import Categorical
from tensorbn.hmm.recurrences import Edges, Task, Window
from tensorbn.hmm.tiles import FEWEST_LANES, VECTOR_LANES, Runner, Spans

# A shorter window would be mostly run-up.
SHORTEST_WINDOW = 256
# A window is at least this many times its run-up.
RUN_UPS = 4
# Logarithms that differ by this many roundings are the same.
ROUNDINGS = 2000


class Solution(NamedTuple):
    """For each sequence, on the last axis."""

    scores: Array
    last: Array  # the logarithm of the final forward vector
    unsafe: Array
    transitions: Array  # for "expect", of all the sequences together


def solve(
    runner: Runner,
    task: Task,
    data: Array,
    starts: Array,
    lengths: Array,
    out: Array | None,
    before: Array | None = None,
) -> Solution:
    """`before` is a forward vector for every sequence to go on from, in place of the initial distribution."""
    size = _window_size(runner, lengths)
    parts = np.maximum(-(-lengths // size), 1)
    ends = parts.cumsum()
    owner = np.repeat(np.arange(len(lengths)), parts)
    offsets = (np.arange(parts.sum()) - (ends - parts)[owner]) * size
    inner, has_after = offsets > 0, offsets + size < lengths[owner]
    vectors = np.zeros((2, runner.states, len(owner)), runner.dtype)
    if before is not None:
        vectors[0] = before[:, None]
    edges = Edges(vectors[0], inner | (before is not None), vectors[1], has_after)
    spans = Spans(starts[owner] + offsets, np.minimum(size, lengths[owner] - offsets), edges)
    if inner.any():
        window = _Joiner(runner, task, data, spans, np.flatnonzero(inner), out).joined(size)
    else:
        window = runner(task, data, spans, out)
    scores = np.add.reduceat(window.score, ends - parts)
    return Solution(
        scores,
        window.last[:, ends - 1],
        np.logical_or.reduceat(window.unsafe, ends - parts),
        window.transitions,
    )


def _window_size(runner: Runner, lengths: Array) -> int:
    """Short enough to give every lane of every worker or device a window, and for a tile of them to fit."""
    lanes, entries, workers = runner.shape
    shared = -(-int(lengths.sum()) // (lanes * max(workers, devices.count())))
    longest = int(lengths.max(initial=1))
    if 4 * shared >= longest:  # the sequences themselves keep the lanes busy enough
        shared = longest
    size = shared
    while 0 < size < min(RUN_UPS * runner.memory, longest // VECTOR_LANES):  # by halving the lanes
        size *= 2
    size = max(min(size, entries // (FEWEST_LANES * runner.states)), SHORTEST_WINDOW)
    return size if longest > 2 * size else longest


class _Joiner(NamedTuple):
    runner: Runner
    task: Task
    data: Array
    spans: Spans  # whose edges are improved in place
    inner: Array  # the windows that follow another
    out: Array | None

    @property
    def two_way(self) -> bool:
        return self.task in ("smooth", "expect", "decode")

    def joined(self, size: int) -> Window:
        self._guess(min(self.runner.memory, size // RUN_UPS))
        window = self.runner(self.task, self.data, self.spans, self.out)
        wrong, reruns = self._correct(window), 0
        allowed = len(self.spans.starts) * 2
        while 0 < len(wrong) <= allowed:
            self._again(self.task, window, wrong)
            # The first rerun gives each guess a whole window of run-up. After it, they must dwindle.
            allowed, wrong, reruns = len(wrong) * 3 // 4 + (reruns < 4) * 2, self._correct(window), reruns + 1
        if len(wrong):
            self._in_sequence(window, wrong)
        if (
            self.task == "expect" and reruns
        ):  # the counts are not kept by window, so those of bad guesses remain
            return self.runner(self.task, self.data, self.spans, self.out)
        return window

    def _guess(self, steps: int) -> None:
        runner, inner, (starts, lengths, edges) = self.runner, self.inner, self.spans
        uniform = np.full((runner.states, len(inner)), -np.log(runner.states), runner.dtype)
        yes, no = np.ones(len(inner), bool), np.zeros(len(inner), bool)
        run_up = Spans(starts[inner] - steps, np.full(len(inner), steps), Edges(uniform, yes, uniform, no))
        edges.before[:, inner] = before = runner("score", self.data, run_up, None).last
        if self.two_way:
            run_down = Spans(
                starts[inner], np.minimum(lengths[inner], steps), Edges(before, yes, uniform, no)
            )
            edges.after[:, inner - 1] = runner(
                "decode" if self.task == "decode" else "smooth", self.data, run_down, None
            ).first

    def _correct(self, window: Window) -> Array:
        """Replace each guess that was wrong by what was passed on. Returns the windows to run again."""
        edges, inner = self.spans.edges, self.inner
        sides = [(edges.before, inner, window.last, inner - 1), (edges.after, inner - 1, window.first, inner)]
        wrong = []
        for guesses, takers, passed, givers in sides[: 1 + self.two_way]:
            tolerance = ROUNDINGS * np.finfo(guesses.dtype).eps if guesses.itemsize == 8 else 1e-5
            # These sums are not scaled, so their rounding grows with the score.
            if self.runner.semiring is MAX_SUM and isinstance(self.runner.emission, Categorical):
                tolerance += 64 * np.finfo(float).eps * np.nan_to_num(abs(window.score[givers]), posinf=0)
            differ = ~np.isclose(
                guesses[:, takers],
                passed[:, givers],
                ROUNDINGS / 8 * np.finfo(float).eps,
                tolerance,
                equal_nan=True,
            ).all(axis=0)
            guesses[:, takers[differ]] = passed[:, givers[differ]]
            wrong.append(takers[differ])
        return np.unique(np.concatenate(wrong))

    def _again(self, task: Task, window: Window, chosen: Array) -> None:
        fresh = self.runner(task, self.data, self.spans.select(chosen), None if task == "score" else self.out)
        for target, values in zip(window[:4], fresh):
            target[..., chosen] = values

    def _in_sequence(self, window: Window, wrong: Array) -> None:
        """Every sequence's first window, then every second one, and so on; then likewise from the ends."""
        edges = self.spans.edges
        numbers = np.arange(len(self.spans.starts))
        opens = np.isin(numbers, self.inner, invert=True)
        sequence = opens.cumsum()
        ranks = np.where(
            np.isin(sequence, sequence[wrong]), numbers - np.maximum.accumulate(numbers * opens), -1
        )
        rounds = [np.flatnonzero(ranks == rank) for rank in range(ranks.max() + 1)]
        for chosen in rounds:
            self._again("score" if self.two_way else self.task, window, chosen)
            going_on = chosen[edges.has_after[chosen]]
            edges.before[:, going_on + 1] = window.last[:, going_on]
        for chosen in reversed(rounds if self.two_way else []):
            going_on = chosen[edges.has_after[chosen]]
            edges.after[:, going_on] = window.first[:, going_on + 1]
            self._again(self.task, window, chosen)

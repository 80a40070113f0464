"""Cut long sequences into windows that run side by side, and join them exactly.

A chain soon forgets where it began. So the vector that enters a window is first guessed from a short run-up.
Once all windows have run, each guess is compared with what the neighbour really passed on, and a window
whose guess differs by more than rounding runs again. Where that stops helping, as in a chain that never
forgets, the windows run one after another. Either way memory does not grow with a sequence's length.
"""

from typing import NamedTuple

import numpy as np

from tensorbn.engine.semiring import MAX_SUM, Array
from tensorbn.hmm.emissions import Categorical
from tensorbn.hmm.recurrences import Edges, Task, Window
from tensorbn.hmm.shapes import FEWEST_LANES, OVERHEAD_SHARE, VECTOR_LANES, power_of_two
from tensorbn.hmm.tiles import LONGEST_MEMORY, Runner, Spans

# A shorter window would be mostly run-up.
SHORTEST_WINDOW = 256
# A window is at least this many times its run-up.
RUN_UPS = 4
# Where evidence does not make a chain forget in this many steps, running the windows again is as cheap.
LONGEST_RUN_UP = 256
# Logarithms that differ by this many roundings are the same.
ROUNDINGS = 2000
# For each task, the cheapest that passes on the same vectors.
PASSING: dict[Task, Task] = {"filter": "score", "vectors": "score", "smooth": "ends", "expect": "ends"}


class Solution(NamedTuple):
    """For each sequence, on the last axis."""

    scores: Array
    last: Array  # the logarithm of the final forward vector, if it was asked for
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
    with_last: bool = False,
) -> Solution:
    """`before` is a forward vector for every sequence to go on from, in place of the initial distribution."""
    size = _window_size(runner, lengths)
    if size is None and before is None and not with_last:
        window = runner(task, data, Spans(starts, lengths), out)
        return Solution(window.score, None, window.unsafe, window.transitions)
    parts = np.maximum(-(-lengths // size), 1) if size else np.ones_like(lengths)
    ends = parts.cumsum()
    owner = np.repeat(np.arange(len(lengths)), parts)
    rank = np.arange(len(owner)) - (ends - parts)[owner]
    offsets, limits = np.stack([rank, rank + 1]) * lengths[owner] // parts[owner]
    inner, has_after = rank > 0, limits < lengths[owner]
    vectors = np.zeros((2, runner.shapes.states, len(owner)), runner.dtype)
    if before is not None:
        vectors[0] = before[:, None]
    edges = Edges(vectors[0], inner | (before is not None), vectors[1], has_after)
    spans = Spans(starts[owner] + offsets, limits - offsets, edges)
    if size:
        window = _Joiner(runner, task, data, spans, edges, np.flatnonzero(inner), out).joined()
    else:
        window = runner(task, data, spans, out)
    scores = np.add.reduceat(window.score, ends - parts)
    unsafe = np.logical_or.reduceat(window.unsafe, ends - parts)
    return Solution(scores, window.last[:, ends - 1], unsafe, window.transitions)


def _window_size(runner: Runner, lengths: Array) -> int | None:
    """Short enough to give every lane of every worker or device a window, and for a tile of them to fit.

    None if the sequences are better left whole.
    """
    shapes, longest = runner.shapes, int(lengths.max(initial=1))
    if longest <= 2 * SHORTEST_WINDOW or (total := int(lengths.sum())) <= shapes.whole:
        return None
    size = -(-total // (shapes.lanes * max(shapes.workers(total), shapes.devices)))
    if 2 * size >= longest * OVERHEAD_SHARE:  # the sequences themselves keep the lanes busy enough
        size = longest
    else:
        enough = min(RUN_UPS * runner.memory, LONGEST_MEMORY)
        while size < min(enough, longest // VECTOR_LANES):  # by halving the lanes
            size *= 2
        size = min(size, power_of_two(max(enough, shapes.cached // (shapes.lanes * shapes.states))))
    size = max(min(size, shapes.entries // (FEWEST_LANES * shapes.states)), SHORTEST_WINDOW)
    return size if longest > 2 * size else None


def _differ(first: Array, second: Array, sizes: Array = 0.0) -> Array:
    """For each window, whether its two vectors differ by more than the rounding of sums of these sizes."""
    rounding = np.finfo(float).eps
    tolerance = (ROUNDINGS * rounding if first.itemsize == 8 else 1e-5) + 64 * rounding * sizes
    return ~np.isclose(first, second, ROUNDINGS / 8 * rounding, tolerance, equal_nan=True).all(axis=0)


class _Joiner(NamedTuple):
    runner: Runner
    task: Task
    data: Array
    spans: Spans
    edges: Edges  # the spans', which are improved in place
    inner: Array  # the windows that follow another
    out: Array | None

    @property
    def two_way(self) -> bool:
        return self.task in ("smooth", "expect", "decode")

    def joined(self) -> Window:
        self._guess()
        window = self.runner(self.task, self.data, self.spans, self.out)
        wrong, reruns = self._correct(window), 0
        allowed = len(self.spans.starts) * 2
        while 0 < len(wrong) <= allowed:
            self._again(self.task, window, wrong)
            # The first rerun gives each guess a whole window of run-up. After it, they must dwindle.
            allowed, wrong, reruns = len(wrong) * 3 // 4 + (reruns < 4) * 2, self._correct(window), reruns + 1
        if len(wrong):
            self._in_sequence(window, wrong)
        # The counts are not kept by window, so those of bad guesses remain.
        if self.task == "expect" and reruns:
            return self.runner(self.task, self.data, self.spans, self.out)
        return window

    def _guess(self) -> None:
        runner, inner, edges, states = self.runner, self.inner, self.edges, self.runner.shapes.states
        task = PASSING.get(self.task, self.task)
        # No window is under half the longest, so a run-up lies within its neighbour.
        steps = min(runner.memory, int(self.spans.lengths[inner].max()) // RUN_UPS, LONGEST_RUN_UP)
        uniform = np.full((states, len(inner)), -np.log(states), runner.dtype)

        def short(shift: int, before: Array) -> Window:
            given = Edges(before, np.ones(len(inner), bool), uniform, np.zeros(len(inner), bool))
            spans = Spans(self.spans.starts[inner] + shift, np.full(len(inner), steps), given)
            return runner(task, self.data, spans, None)

        edges.before[:, inner] = before = short(-steps, uniform).last
        if self.two_way:
            edges.after[:, inner - 1] = short(0, before).first
        # If another start changes most run-ups, whole windows are needed, and their results can wait.
        doubtful = task != self.task and steps < runner.memory
        if doubtful and _differ(before, short(-steps, before).last).mean() > 1 / 2:
            self._correct(runner(task, self.data, self.spans, None))

    def _correct(self, window: Window) -> Array:
        """Replace each guess that was wrong by what was passed on. Returns the windows to run again."""
        edges, inner = self.edges, self.inner
        sides = [(edges.before, inner, window.last, inner - 1), (edges.after, inner - 1, window.first, inner)]
        wrong = []
        for guesses, takers, passed, givers in sides[: 1 + self.two_way]:
            # These sums are not scaled, so their rounding grows with the score.
            unscaled = self.runner.semiring is MAX_SUM and isinstance(self.runner.emission, Categorical)
            sizes = np.nan_to_num(abs(window.score[givers]), posinf=0) if unscaled else 0.0
            differ = _differ(guesses[:, takers], passed[:, givers], sizes)
            guesses[:, takers[differ]] = passed[:, givers[differ]]
            wrong.append(takers[differ])
        return np.unique(np.concatenate(wrong))

    def _again(self, task: Task, window: Window, chosen: Array) -> None:
        fresh = self.runner(task, self.data, self.spans.select(chosen), None if task == "score" else self.out)
        for target, values in zip(window[:4], fresh):
            if values is not None:
                target[..., chosen] = values

    def _in_sequence(self, window: Window, wrong: Array) -> None:
        """Every sequence's first window, then every second one, and so on; then likewise from the ends."""
        edges = self.edges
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

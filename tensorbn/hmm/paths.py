"""More paths than the best: the k best, and random draws."""

import heapq
import itertools
from collections.abc import Callable, Iterator

import jax
import numpy as np

from tensorbn.engine.semiring import Array
from tensorbn.hmm.chain import Lanes, first_steps, traceback

# Steps are handled in blocks of about this many entries, to bound the memory.
BLOCK_ENTRIES = 2**20


def best_paths(weights: Array, vectors: Array, best: Array, count: int) -> Iterator[tuple[Array, float]]:
    """Up to `count` paths in order, each with how far its score falls short of the `best` path's.

    `vectors` (steps, states) are those of the max-sum sweep, and `weights` the transitions' logarithms.
    Every other path leaves one already found at a last step, and before that step follows the best way in.
    """
    columns = np.vstack(
        [weights.T, np.zeros(len(weights))]
    )  # by the following state; the last is for the end
    tickets = itertools.count()
    candidates: list[tuple[float, int, Array, int, int]] = []
    path, loss, free = best, 0.0, len(best)
    for remaining in range(count - 1, -1, -1):
        yield path, loss
        following = np.append(path[1:], [-1])
        block = max(1, BLOCK_ENTRIES // len(weights))
        for start in range(0, free if remaining else 0, block):
            steps = slice(start, min(start + block, free))
            totals = vectors[steps] + columns[following[steps]]
            own = np.arange(len(totals)), path[steps]
            losses = np.maximum(totals[own][:, None] - totals, 0)
            losses[own] = np.inf
            for cell in np.argpartition(losses, min(remaining, losses.size - 1), axis=None)[
                :remaining
            ].tolist():
                step, state = divmod(cell, len(weights))
                if losses[step, state] < np.inf:
                    candidates.append((loss + losses[step, state], next(tickets), path, start + step, state))
            candidates = heapq.nsmallest(remaining, candidates)
        if not (candidates and remaining):
            return
        loss, _, parent, free, state = candidates.pop(0)
        path = parent.copy()
        for step in range(free, -1, -1):
            if path[step] == state:  # from here back it is its parent
                break
            path[step] = state
            state = int((vectors[step - 1] + columns[state]).argmax())


@jax.jit
def _block(weights: Array, scores: Array, length: Array, following: Array) -> Array:
    return traceback(weights, scores, Lanes(scores, None, length, first_steps(length)), following)


def draw_paths(
    weights: Array, vectors: Callable[[int, int], Array], steps: int, count: int, rng: np.random.Generator
) -> Array:
    """Paths (count, steps), drawn from the last step back: each state in proportion to its entry of
    `vectors(start, end)` times its transition to the state after it. Both are logarithms.

    A draw is the traceback's argmax, once Gumbel noise is added to the scores.
    """
    states = len(weights)
    paths, following = np.empty((count, steps), np.int32), np.full(count, -1, np.int32)
    block = 1 << max(0, min(BLOCK_ENTRIES // (states * max(count, 1)), 2 * steps + 31).bit_length() - 1)
    with jax.enable_x64(True):
        for end in range(steps if count else 0, 0, -block):
            start = max(0, end - block)
            scores = np.zeros((block, states, count))
            scores[: end - start] = vectors(start, end)[..., None] + rng.gumbel(
                size=(end - start, states, count)
            )
            paths[:, start:end] = np.asarray(_block(weights, scores, np.int32(end - start), following))[
                : end - start
            ].T
            following = paths[:, start]
    return paths

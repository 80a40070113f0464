"""The recurrences as pure functions, for the caller's own `jit`, `vmap` and `grad`.

`initial` (K,) and `transition` (K, K) are probabilities, used as given. `log_likelihoods` is (T, K), or
(N, T, K) for a batch. `lengths` says how many steps of each sequence count: the rest are not looked at, and
their results are 0, or -1 for a state. Everything is computed in the type of the arguments.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tensorbn.engine.semiring import LOG_SUM, MAX_SUM, SUM_PRODUCT, Array, Semiring
from tensorbn.errors import ModelError
from tensorbn.hmm.chain import Lanes, Step, safe_floor, sweep
from tensorbn.hmm.links import Links, logarithm
from tensorbn.hmm.recurrences import Chain, Task, Window, run


class Filtered(NamedTuple):
    log_likelihood: Array
    filtered: Array


class Smoothed(NamedTuple):
    log_likelihood: Array
    smoothed: Array


class Decoded(NamedTuple):
    states: Array
    log_probability: Array


@jax.jit
def forward(
    initial: Array, transition: Array, log_likelihoods: Array, lengths: Array | None = None
) -> Filtered:
    """log P(observations), and P(state at t | observations up to t)."""
    return Filtered(*_solve("filter", initial, transition, log_likelihoods, lengths))


@jax.jit
def smooth(
    initial: Array, transition: Array, log_likelihoods: Array, lengths: Array | None = None
) -> Smoothed:
    """log P(observations), and P(state at t | all observations)."""
    return Smoothed(*_solve("smooth", initial, transition, log_likelihoods, lengths))


@jax.jit
def viterbi(
    initial: Array, transition: Array, log_likelihoods: Array, lengths: Array | None = None
) -> Decoded:
    """The most probable states, and log P(states, observations). An impossible sequence gets -1 and -inf."""
    return Decoded(*_solve("decode", initial, transition, log_likelihoods, lengths)[::-1])


def _solve(
    task: Task, initial: Array, transition: Array, scores: Array, lengths: Array | None
) -> tuple[Array, Array]:
    dtype = jnp.result_type(
        float, jnp.float32, *(arrays := list(map(jnp.asarray, (initial, transition, scores))))
    )
    initial, transition, scores = (array.astype(dtype) for array in arrays)
    count = initial.size
    if (
        initial.ndim != 1
        or transition.shape != (count, count)
        or scores.shape[-1:] != (count,)
        or scores.ndim not in (2, 3)
    ):
        raise ModelError(
            f"The shapes {initial.shape}, {transition.shape} and {scores.shape} must be "
            "(K,), (K, K) and (T, K) or (N, T, K)."
        )
    batch, steps = scores.shape[:-2], scores.shape[-2]
    if not steps:
        return jnp.zeros(batch, dtype), jnp.zeros((*batch, 0), jnp.int32) if task == "decode" else scores
    cells = jnp.moveaxis(scores if batch else scores[None], 0, -1)
    lengths = jnp.broadcast_to(
        jnp.asarray(steps if lengths is None else lengths, jnp.int32), cells.shape[-1:]
    )
    valid = (lengths >= 0) & (lengths <= steps)
    counted = jnp.arange(steps)[:, None] < lengths
    cells = jnp.where(counted[:, None], cells, 0)

    def solved(semiring: Semiring) -> Callable[[], tuple[Array, Array]]:
        def branch() -> tuple[Array, Array]:
            window = _window(task, semiring, initial, transition, cells, lengths)
            return window.score.astype(dtype), window.steps

        return branch

    if task == "decode":
        score, states = solved(MAX_SUM)()
        results = jnp.where(counted & valid & (score > -jnp.inf), states, -1)
    else:
        # Decided from the model, not the data, so that `vmap` over sequences runs one branch only.
        floor = safe_floor(dtype)
        safe = (transition.min() >= floor) & (initial.min() >= floor) & (transition.max() <= 1 / floor)
        score, results = jax.lax.cond(safe, solved(SUM_PRODUCT), solved(LOG_SUM))
        score += _through_zeros(initial, transition, jax.lax.stop_gradient(cells), lengths)
        results = jnp.where(counted[:, None], results, 0)
    score, results = jnp.where(valid, score, jnp.nan), jnp.moveaxis(results, -1, 0)
    return (score, results) if batch else (score[0], results[0])


def _window(
    task: Task, semiring: Semiring, initial: Array, transition: Array, cells: Array, lengths: Array
) -> Window:
    if semiring is not SUM_PRODUCT:
        initial, transition = logarithm(initial), logarithm(transition)
    chain = Chain(initial, transition, Links(transition, transition.T), Links(transition.T, transition))
    return run(task, semiring, False, chain, Lanes(cells, None, lengths, jax.lax.scan), None)


@jax.custom_jvp
def _through_zeros(initial: Array, transition: Array, cells: Array, lengths: Array) -> Array:
    """Zero, with the log-likelihood's derivative at the probabilities that are 0, which logarithms lose."""
    return jnp.zeros(len(lengths), cells.dtype)


@_through_zeros.defjvp
def _derivative(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    initial, transition, cells, lengths = jax.lax.stop_gradient(primals)
    steps, count, lanes = cells.shape

    def slopes() -> tuple[Array, Array]:
        """d log Z / d transition[i, j] is the sum over t of forward[t, i] * backward[t + 1, j] / Z."""
        weights, start = logarithm(transition), logarithm(initial)
        both = Lanes(cells, None, lengths, jax.lax.scan)
        nothing, never = jnp.zeros_like(cells[0]), jnp.zeros(lanes, bool)

        def keep(_: None, step: Step) -> tuple[None, Array]:
            return None, step.vector

        def vectors(matrix: Array, opening: Array, reverse: bool) -> Any:
            return sweep(LOG_SUM, Links(matrix), both, opening, nothing, never, keep, reverse=reverse).kept

        def share(terms: Array, weights: Array, counted: Array) -> Array:
            total = jax.nn.logsumexp(terms + weights[..., None], tuple(range(weights.ndim)))
            return jnp.where(
                counted & (total > -jnp.inf) & (weights == -jnp.inf)[..., None], jnp.exp(terms - total), 0
            )

        def add(total: Array, step: tuple[Array, Array, Array]) -> tuple[Array, None]:
            return total + share(step[0][:, None] + step[1], weights, step[2] < lengths), None

        ahead, behind = vectors(weights, start, False), vectors(weights.T, jnp.zeros_like(start), True)
        pairs = ahead[:-1], behind[1:], jnp.arange(1, steps)
        return share(behind[0], start, lengths > 0), jax.lax.scan(add, none()[1], pairs)[0]

    def none() -> tuple[Array, Array]:
        return jnp.zeros((count, lanes), cells.dtype), jnp.zeros((count, count, lanes), cells.dtype)

    found = jax.lax.cond((initial == 0).any() | (transition == 0).any(), slopes, none)
    # A slope too large for the type stays finite, so that a tangent of zero does not make it NaN.
    first, rest = (jnp.minimum(slope, np.finfo(cells.dtype).max) for slope in found)
    change = (tangents[0][:, None] * first).sum(0) + (tangents[1][:, :, None] * rest).sum((0, 1))
    return jnp.zeros(lanes, cells.dtype), change

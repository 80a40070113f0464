"""Filtering, smoothing and decoding, as sweeps over windows of sequences that lie side by side."""

import math
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tensorbn.engine.kernel import pinned
from tensorbn.engine.semiring import MAX_SUM, SUM_PRODUCT, Array, Semiring
from tensorbn.hmm.chain import (
    Lanes,
    Step,
    band_traceback,
    normalised,
    over_states,
    over_time,
    sweep,
    traceback,
)
from tensorbn.hmm.links import Links, logarithm

# "score" gives no result for each step, nor does "ends", which also sweeps backwards. "vectors" gives the
# logarithms of the forward vectors. "expect" is "smooth" with the expected number of each transition.
Task = Literal["score", "ends", "filter", "vectors", "smooth", "expect", "decode"]
# Up to this many states, counting each lane's pairs apart is quicker than a matrix product.
PAIRED_STATES = 8


class Chain(NamedTuple):
    """A model's numbers in one semiring."""

    initial: Array
    matrix: Array  # (from, to)
    forward: Links
    backward: Links


class Edges(NamedTuple):
    """What the windows on either side pass in. Vectors are logarithms, with axes (states, lanes)."""

    before: Array  # the forward vector at the step before
    has_before: Array  # (lanes,)
    after: Array  # the backward vector at the step after; in decoding, 0 at the state there and else -inf
    has_after: Array


class Window(NamedTuple):
    """The results, and what is passed on. Lanes are the last axis."""

    score: Array  # what the window adds to the log-likelihood, or to the best path's score
    unsafe: Array
    last: Array  # None if nothing was passed in
    first: Array  # None also unless the task runs backwards
    steps: Array  # (steps, lanes) states, or (steps, states, lanes), or None
    transitions: Array  # for "expect": (from, to), summed over the lanes


def run(
    task: Task, semiring: Semiring, watch: bool, chain: Chain, lanes: Lanes, edges: Edges | None
) -> Window:
    """With no table, `lanes.cells` are log-likelihoods, and 0 past each lane's length.

    With no `edges`, each lane is a whole sequence.
    """
    if edges is None:
        never = jnp.zeros(len(lanes.lengths), bool)
        nothing = jnp.zeros((len(chain.initial), len(never)), chain.initial.dtype)
        window = run(task, semiring, watch, chain, lanes, Edges(nothing, never, nothing, never))
        return window._replace(last=None, first=None)
    scaled = semiring is SUM_PRODUCT
    times = getattr(jnp, semiring.times)

    def linear(logarithms: Array) -> Array:
        if not scaled:
            return logarithms
        # What underflows here must stay visible to a sweep that watches.
        lowest = jnp.where(logarithms > -math.inf, np.finfo(logarithms.dtype).tiny * 4 * watch, 0)
        return jnp.maximum(jnp.exp(logarithms), lowest) if watch else jnp.exp(logarithms)

    def passed_on(vector: Array) -> Array:
        return vector if semiring is MAX_SUM else _log_normalised(logarithm(vector) if scaled else vector)

    shift = 0.0
    if lanes.table is None:  # so that an outlier neither underflows nor swamps the digits of other steps
        peaks = jax.lax.stop_gradient(over_states("maximum", lanes.cells))
        peaks = jnp.where(peaks > -math.inf, peaks, 0)
        lanes, shift = lanes._replace(cells=linear(lanes.cells - peaks[:, None])), over_time(peaks)

    def keep(_: None, step: Step) -> tuple[None, Array]:
        if task == "filter":
            return None, normalised(semiring, step.vector)[0]
        return None, None if task in ("score", "ends") else step.vector

    before, after = linear(edges.before), linear(edges.after)
    ahead = sweep(semiring, chain.forward, lanes, chain.initial, before, edges.has_before, keep, watch=watch)
    total = over_states("maximum", ahead.last) if semiring is MAX_SUM else normalised(semiring, ahead.last)[1]
    score = jnp.where(lanes.lengths > 0, shift + ahead.log_scale + total, 0)
    window = Window(score, ahead.unsafe, passed_on(ahead.last), None, ahead.kept, None)
    if task == "decode":
        following = jnp.where(edges.has_after, edges.after.argmax(0), -1)
        if chain.forward.offsets is None:
            states = traceback(chain.matrix, ahead.kept, lanes, following)
        else:
            states = band_traceback(chain.forward, ahead, lanes, following)
        first = jnp.where(jnp.arange(len(chain.matrix))[:, None] == states[0], 0, -math.inf)
        return window._replace(steps=states, first=first.astype(ahead.last.dtype))
    if task not in ("ends", "smooth", "expect"):
        return window

    def combine(counts: Array, step: Step) -> tuple[Array, Array]:
        if task == "ends":
            return None, None
        posterior = normalised(semiring, times(step.extra, step.predicted))[0]
        return _counted(
            scaled, chain.matrix, counts, posterior, step
        ) if task == "expect" else None, posterior

    ones, states = jnp.full_like(chain.initial, semiring.one), len(chain.initial)
    by_lane = len(lanes.lengths) if scaled and states <= PAIRED_STATES else 1
    counts = jnp.zeros((states, states, by_lane), ones.dtype) if task == "expect" else None
    back = sweep(
        semiring,
        chain.backward,
        lanes,
        ones,
        after,
        edges.has_after,
        combine,
        counts,
        ahead.kept,
        True,
        watch,
    )
    # Where no entry needs watching, only an impossible step is unsafe, and the forward sweep has seen it.
    unsafe = ahead.unsafe | back.unsafe if watch else ahead.unsafe
    if task == "expect":
        counts = back.summed.sum(-1) * (chain.matrix if scaled else 1)
    return Window(score, unsafe, window.last, passed_on(back.last), back.kept, counts)


def _log_normalised(vector: Array) -> Array:
    total = jax.nn.logsumexp(vector, axis=0)
    return vector - jnp.where(total > -math.inf, total, 0)


def _counted(scaled: bool, matrix: Array, counts: Array, posterior: Array, step: Step) -> Array:
    """Add a backward step's posterior[i] * matrix[i, j] * previous[j] / predicted[i], with axes (i, j, lanes
    or 1). If it is `scaled`, the matrix is left out, to be multiplied in once."""
    counted = step.moved & (posterior > 0)
    if not scaled:
        shares = jnp.where(counted, logarithm(posterior) - step.predicted, -math.inf)
        return counts + jnp.exp(shares[:, None] + matrix[:, :, None] + step.previous).sum(-1, keepdims=True)
    shares = pinned(jnp, jnp.where(counted, posterior / step.predicted, 0))
    if len(matrix) <= PAIRED_STATES:
        return counts + shares[:, None] * step.previous
    return counts + jnp.matmul(shares, step.previous.T, precision="highest")[..., None]

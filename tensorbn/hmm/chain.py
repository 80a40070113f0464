"""The chain step, and the sweeps that repeat it.

    predicted[t] = advance(vector[t - 1])        vector[t] = predicted[t] * evidence[t] / scale[t]

In the sum-product semiring this is the forward recurrence, and with the matrix transposed and time reversed
the backward one. In max-sum it is Viterbi's.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tensorbn.engine.arithmetic import SPAN_LIMITS
from tensorbn.engine.kernel import pinned
from tensorbn.engine.semiring import LOG_SUM, MAX_SUM, SUM_PRODUCT, Array, Semiring
from tensorbn.hmm.links import BLOCK, UNROLLED, Links, advance, logarithm

# Called as `jax.lax.scan` is, on (step, carry, inputs, reverse=).
Loop = Callable[..., tuple[Any, Any]]
# Choosing among this many columns by comparisons, which vectorise, is quicker than looking them up.
FEW_COLUMNS = 8


def safe_floor(dtype: Any) -> float:
    """If every transition has this much probability, whatever underflows in a scaled sweep cannot matter:
    each state is refilled at the next step with far more than it lost."""
    return float(2.0 ** -(SPAN_LIMITS[jnp.dtype(dtype).name] / 4))


def columns(table: Array, codes: Array) -> Array:
    """`table[:, codes]`, for codes that are known to be in range."""
    if table.shape[1] > FEW_COLUMNS:
        unsigned = codes.astype(f"u{codes.dtype.itemsize}")  # so that none is checked for being negative
        return pinned(jnp, jnp.take(table, unsigned, axis=1, mode="clip"))
    chosen = jnp.broadcast_to(table[:, :1], (len(table), len(codes)))
    for code in range(1, table.shape[1]):
        chosen = jnp.where(codes == code, table[:, code, None], chosen)
    return chosen


class Lanes(NamedTuple):
    """The sequences that are swept side by side."""

    cells: Array  # (steps, lanes) codes into `table`, or with no table (steps, states, lanes) evidence
    table: Array | None  # (states, symbols)
    lengths: Array  # (lanes,)
    loop: Loop

    def evidence(self, cell: Array) -> Array:
        return cell if self.table is None else columns(self.table, cell)


class Step(NamedTuple):
    """What a sweep shows of each step."""

    previous: Array
    predicted: Array
    vector: Array
    moved: Array  # (lanes,): whether `predicted` came from `previous`, within the lane's length
    extra: Any


class Sweep(NamedTuple):
    last: Array  # the vector at each lane's last step
    log_scale: Array  # (lanes,): the logarithm of all that was divided out
    unsafe: Array  # (lanes,): whether an underflow may have mattered
    kept: Any  # what `keep` gave at each step
    summed: Any  # what it gave to the next step, at the end


def first_steps(count: Array) -> Loop:
    """A scan over only the first `count` inputs, so that one compilation serves many lengths."""

    def loop(
        step: Callable[[Any, Any], tuple[Any, Any]], carry: Any, inputs: Any, reverse: bool = False
    ) -> Any:
        def at(t: Array) -> Any:
            return jax.tree.map(lambda x: jax.lax.dynamic_index_in_dim(x, t, keepdims=False), inputs)

        def body(i: Array, state: Any) -> Any:
            t = (count - 1 - i if reverse else i).astype(jnp.uint32)
            carry, outputs = traced_once(state[0], at(t))
            return carry, jax.tree.map(
                lambda x, y: jax.lax.dynamic_update_index_in_dim(x, y, t, 0), state[1], outputs
            )

        traced_once = jax.jit(step, inline=True)
        steps = len(jax.tree.leaves(inputs)[0])
        shapes = jax.eval_shape(traced_once, carry, at(0))[1]
        blank = jax.tree.map(lambda y: jnp.zeros((steps, *y.shape), y.dtype), shapes)
        return jax.lax.fori_loop(0, count, body, (carry, blank))

    return loop


def over_states(plus: str, vector: Array) -> Array:
    """A sum or maximum along the states' axis. XLA's own reduction is slow over a few."""
    if vector.shape[-2] > 2 * BLOCK:
        return vector.sum(-2) if plus == "add" else vector.max(-2)
    rows = [vector[..., i, :] for i in range(vector.shape[-2])]
    return pinned(jnp, functools.reduce(getattr(jnp, plus), rows))


def sweep(
    semiring: Semiring,
    links: Links,
    lanes: Lanes,
    opening: Array,
    incoming: Array,
    joined: Array,
    keep: Callable[[Any, Step], tuple[Any, Any]],
    summed: Any = None,
    extra: Any = None,
    reverse: bool = False,
    watch: bool = False,
) -> Sweep:
    """A lane that is `joined` goes on from the `incoming` vector. Any other starts with `opening` predicted.

    `keep(summed, step)` gives the next `summed`, and what to store. Scaled sweeps that `watch` check every
    entry for underflow, which is needed unless all transitions reach `safe_floor`.
    """
    floor, numbers = safe_floor(incoming.dtype) ** 2, np.finfo(incoming.dtype)
    bits = jnp.int64 if numbers.bits == 64 else jnp.int32
    opens_at = jnp.where(joined, -1, lanes.lengths - 1 if reverse else 0)

    def step(carry: tuple[Array, Array, Any], inputs: Any) -> tuple[Any, Any]:
        (previous, tally, summed), (t, cell, more) = carry, inputs
        active, evidence = t < lanes.lengths, lanes.evidence(cell)
        predicted = jnp.where(t == opens_at, opening[:, None], advance(semiring, links, previous))
        vector = pinned(jnp, getattr(jnp, semiring.times)(predicted, evidence))
        if semiring is SUM_PRODUCT:
            total = jax.lax.stop_gradient(over_states("add", vector))
            risk = total < floor
            if watch:
                risk |= over_states("maximum", (vector < floor) & (predicted > 0) & (evidence > 0))
            # Dividing by a power of two is exact, needs no logarithm, and sums as an integer.
            biased = jax.lax.bitcast_convert_type(total, bits) >> numbers.nmant
            inverse = jax.lax.bitcast_convert_type(
                (2 * numbers.maxexp - 2 - biased) << numbers.nmant, total.dtype
            )
            vector, scale = vector * inverse, None
            # The risk shares the exponents' array, as its lowest bit: XLA runs up to eight operations in a
            # plain loop, and more through a scheduler that costs as much as they do.
            tally = jnp.where(active, (tally + 2 * (biased - (numbers.maxexp - 1))) | risk, tally)
        elif semiring is MAX_SUM and numbers.bits == 64 and lanes.table is not None:
            scale = None  # a table's logarithms are bounded, so float64 has digits to spare
        else:
            scale = jax.lax.stop_gradient(over_states("maximum", vector))
            scale = jnp.where(active & (scale > -math.inf), scale, 0)
            vector = vector - scale
        summed, kept = keep(summed, Step(previous, predicted, vector, active & (t != opens_at), more))
        return (jnp.where(active, vector, previous), tally, summed), (scale, kept)

    start = incoming, jnp.zeros(len(joined), bits), summed
    inputs = jnp.arange(len(lanes.cells), dtype=jnp.int32), lanes.cells, extra
    (last, tally, summed), (scales, kept) = lanes.loop(step, start, inputs, reverse=reverse)
    log_scale = (tally >> 1).astype(float) * math.log(2) if scales is None else over_time(scales)
    if semiring is MAX_SUM:
        peak = jax.lax.stop_gradient(over_states("maximum", last))
        peak = jnp.where(peak > -math.inf, peak, 0)
        last, log_scale = last - peak, log_scale + peak
    return Sweep(last, log_scale, tally & 1 == 1, kept, summed)


def over_time(terms: Array) -> Array:
    """The sum along the first axis, by halves: a running sum of a million float32 terms drifts by 1%."""
    terms = terms.astype(float)
    while len(terms) > 64:
        padded = jnp.pad(terms, [(0, -len(terms) % 64), (0, 0)])
        terms = padded.reshape(64, -1, terms.shape[1]).sum(0)
    return terms.sum(0)


def normalised(semiring: Semiring, vectors: Array) -> tuple[Array, Array]:
    """The vectors as distributions, NaN where they are all zero, and the logarithms of their sums."""
    peak = 0.0
    if semiring is LOG_SUM:
        peak = jax.lax.stop_gradient(over_states("maximum", vectors))
        vectors = jnp.exp(vectors - jnp.where(peak > -math.inf, peak, 0)[..., None, :])
    total = over_states("add", vectors)
    inverse = jnp.where(total > 0, 1 / jnp.where(total > 0, total, 1), math.nan)
    return vectors * inverse[..., None, :], peak + logarithm(total)


def traceback(weights: Array, scores: Array, lanes: Lanes, following: Array) -> Array:
    """The best states, with axes (steps, lanes), from a max-sum sweep's vectors. Ties go to the lowest.

    `weights` are the logarithms of the dense matrix (from, to). `following` is the state after each lane's
    end, or -1. One argmax a step here is far cheaper than keeping K of them on the way forward.
    """
    count = len(weights)
    ways = jnp.concatenate([weights, jnp.zeros((count, 1), weights.dtype)], axis=1)

    def step(later: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        t, vector = inputs
        if count > UNROLLED:
            state = jnp.argmax(vector.T + jnp.take(ways.T, later, axis=0, mode="clip"), axis=1)
        else:
            totals = pinned(jnp, vector) + columns(ways, later)
            state, best = jnp.zeros_like(later), totals[0]
            for i in range(1, count):
                state, best = jnp.where(totals[i] > best, i, state), jnp.maximum(best, totals[i])
        state = jnp.where(t < lanes.lengths, state.astype(jnp.int32), later)
        return state, state

    end = jnp.where(following < 0, count, following).astype(jnp.int32)
    return lanes.loop(step, end, (jnp.arange(len(scores), dtype=jnp.int32), scores), reverse=True)[1]


def band_traceback(band: Links, sweep: Sweep, lanes: Lanes, following: Array) -> Array:
    """As `traceback`, from a sweep that kept its vectors, but it looks only at the states in the band."""
    count, offsets = len(sweep.last), np.array(band.offsets, np.int32)[:, None]
    final = sweep.last.argmax(0).astype(jnp.int32)

    def step(later: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        t, vector = inputs
        origins = (later + offsets) % count
        totals = jnp.take_along_axis(vector, origins, 0, mode="clip") + columns(band.weights, later)
        state = jnp.where(totals == totals.max(0), origins, count - 1).min(0)
        state = jnp.where(t < lanes.lengths, jnp.where(later < 0, final, state), later)
        return state, state

    inputs = jnp.arange(len(sweep.kept), dtype=jnp.int32), sweep.kept
    return lanes.loop(step, following.astype(jnp.int32), inputs, reverse=True)[1]

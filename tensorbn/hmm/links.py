"""A transition matrix, stored so that a step costs in proportion to its non-zeros.

Throughout the chain kernels a *vector* has axes (states, lanes). Each lane is one sequence.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from tensorbn.engine.kernel import pinned
from tensorbn.engine.semiring import LOG_SUM, SUM_PRODUCT, Array, Semiring

# Up to this many terms are written out, and XLA fuses them into one vectorised loop. More go in blocks.
UNROLLED, BLOCK = 64, 16
# Beyond this many states, a matrix product beats the terms written out.
PRODUCT_STATES = 12
# Sparse storage pays if it leaves this share of the terms, or less.
SPARSE_SHARE = 0.25


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Links:
    """`weights[d, j]` leads into state j. It comes from state d, or in a band from `j + offsets[d]`, or in
    a sparse matrix from `sources[d, j]`. The few `hubs` that many states lead into are kept dense."""

    weights: Array
    transposed: Array | None = None  # if dense: XLA would otherwise transpose it at every step
    sources: Array | None = None
    hubs: "tuple[Array, Links] | None" = None
    offsets: tuple[int, ...] | None = field(default=None, metadata={"static": True})


def logarithm(values: Array) -> Array:
    """-inf at zero, with a gradient of zero there."""
    return jnp.where(values > 0, jnp.log(jnp.where(values > 0, values, 1)), -jnp.inf)


def compressed(weights: Array, zero: float) -> Links:
    """The cheapest storage for a NumPy matrix (from, to) in a semiring with this zero."""
    count, present = len(weights), weights != zero
    states, most = np.arange(count), SPARSE_SHARE * count
    if count <= BLOCK or present.sum() > most * count:
        return Links(weights, np.ascontiguousarray(weights.T))
    degrees = present.sum(axis=0)
    origins, targets = present.nonzero()
    offsets = np.unique((origins - targets + count // 2) % count - count // 2)
    if len(offsets) <= min(UNROLLED, 2 * degrees.mean()):
        return Links(weights[(states + offsets[:, None]) % count, states], offsets=tuple(offsets.tolist()))
    width = int(min(degrees.max(), 4 * degrees.mean() + 1))
    sources = np.argsort(~present, axis=0, kind="stable")[:width].astype(np.int32)
    hubs = np.flatnonzero(degrees > width)
    return Links(
        weights[sources, states], None, sources, (hubs, Links(weights[:, hubs])) if len(hubs) else None
    )


def advance(semiring: Semiring, links: Links, vector: Array) -> Array:
    """One transition: result[j] = sum over i of vector[i] * weight(i, j), in the semiring."""
    if semiring is SUM_PRODUCT and links.transposed is not None and len(vector) > PRODUCT_STATES:
        return jnp.matmul(links.transposed, vector, precision="highest")
    if semiring is LOG_SUM:
        # One exponential for each term, where a chain of logaddexp would take a logarithm too.
        peak = jax.lax.stop_gradient(_fold(links, vector, jnp.maximum, jnp.add, -np.inf))
        peak = jnp.where(peak > -np.inf, peak, 0)
        result = peak + logarithm(_fold(links, vector, jnp.add, lambda w, v: jnp.exp(w + v - peak), 0.0))
    else:
        result = _fold(
            links, vector, getattr(jnp, semiring.plus), getattr(jnp, semiring.times), semiring.zero
        )
    if links.hubs:
        result = result.at[links.hubs[0]].set(advance(semiring, links.hubs[1], vector))
    return result


Operation = Callable[[Array, Array], Array]


def _fold(links: Links, vector: Array, plus: Operation, times: Operation, zero: float) -> Array:
    weights, count = links.weights, len(vector)
    if links.offsets is not None:
        low, high = min(0, *links.offsets), max(0, *links.offsets)
        wrapped = pinned(jnp, jnp.concatenate([vector[count + low :], vector, vector[:high]]))
        shifted = (wrapped[offset - low : offset - low + count] for offset in links.offsets)
        return pinned(jnp, functools.reduce(plus, map(times, weights[:, :, None], shifted)))

    def block(weights: Array, origins: Array) -> Array:
        values = (
            origins
            if links.sources is None
            else [vector.at[s].get(mode="promise_in_bounds") for s in origins]
        )
        return functools.reduce(plus, map(times, weights[:, :, None], values))

    origins = vector if links.sources is None else links.sources
    if len(weights) <= UNROLLED:
        return block(weights, origins)
    whole = len(weights) // BLOCK * BLOCK
    total = jnp.full((weights.shape[1], vector.shape[1]), zero, vector.dtype)
    if whole < len(weights):
        total = block(weights[whole:], origins[whole:])
    blocks = [x[:whole].reshape(-1, BLOCK, x.shape[1]) for x in (weights, origins)]
    return jax.lax.scan(lambda total, pair: (plus(total, block(*pair)), None), total, blocks)[0]

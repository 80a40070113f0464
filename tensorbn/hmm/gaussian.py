"""Gaussian emissions."""

import functools
from collections.abc import Iterator
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from tensorbn.engine.semiring import Array
from tensorbn.errors import ModelError
from tensorbn.hmm.emissions import Emission, by_state, weighted_means
from tensorbn.hmm.links import UNROLLED
from tensorbn.model.checks import checked_numbers

# A learned variance is at least this share of the data's own. Without a floor, a state that shrinks onto
# one point has infinite likelihood.
VARIANCE_FLOOR = 1e-9
# A variance found as a difference of moments keeps 13 digits if it is this share of the larger one.
CANCELLATION = 1e-3


class Diagonal(NamedTuple):
    """Independent dimensions. Each array has axes (states, dimensions)."""

    means: Array
    slopes: Array
    heights: Array

    def log_likelihoods(self, cells: Array) -> Array:
        """From (steps, dimensions, lanes) to (steps, states, lanes). An expanded square loses digits."""
        observed = cells.swapaxes(0, 1)[:, :, None]
        means, slopes, heights = (array.T[:, None, :, None] for array in self)
        terms = jnp.where(jnp.isnan(observed), 0, jnp.square(observed - means) * slopes + heights)
        return functools.reduce(jnp.add, terms) if len(terms) <= UNROLLED else terms.sum(0)


class Gaussian(Emission):
    """`means` has axes (states,) or (states, dimensions). `covariances` has the same, for variances alone, or
    (states, dimensions, dimensions). The dimensions of a step that are NaN are integrated out."""

    parameters = ("means", "covariances")

    def __init__(self, means: ArrayLike, covariances: ArrayLike) -> None:
        self.means = by_state(means, "means")
        spread = checked_numbers(covariances, "covariances")
        self._full = spread.ndim == 3
        spread.flags.writeable = False
        self.covariances = spread if self._full else by_state(spread, "covariances")
        shape = self.means.shape
        if self.covariances.shape not in (shape, (*shape, shape[1])):
            raise ModelError(
                f"covariances has shape {spread.shape}, but the means call for {shape} "
                f"or {(*shape, shape[1])}."
            )
        for state, matrix in enumerate(self.covariances):
            if not (_is_covariance(matrix) if self._full else matrix.min() > 0):
                wanted = "symmetric and positive definite" if self._full else "positive"
                raise ModelError(f"covariances, row {state}: it must be {wanted}.")

    def on_device(self) -> "Diagonal | None":
        return (
            None
            if self._full
            else Diagonal(self.means, -0.5 / self.covariances, -0.5 * np.log(2 * np.pi * self.covariances))
        )

    def log_likelihoods(self, data: Array) -> Array:
        """For full covariances. Variances alone are scored on the device, by `Diagonal`."""
        result = np.zeros((len(self.means), len(data)))
        for rows, seen in _patterns(data):
            cells = data[rows][:, seen]
            for state, root in enumerate(np.linalg.cholesky(self.covariances[:, seen][:, :, seen])):
                white = (cells - self.means[state, seen]) @ np.linalg.inv(root).T
                result[state, rows] = (
                    np.einsum("td,td->t", white, white) + np.log(2 * np.pi * root.diagonal() ** 2).sum()
                )
        return -0.5 * result.T

    def expected(self) -> Array:
        return self.means

    def draw(self, states: Array, rng: np.random.Generator) -> Array:
        noise = rng.standard_normal((len(states), self.means.shape[1]))
        if not self._full:
            return self.means[states] + noise * np.sqrt(self.covariances[states])
        for state, root in enumerate(np.linalg.cholesky(self.covariances)):
            noise[states == state] = noise[states == state] @ root.T
        return self.means[states] + noise

    def learned(self, data: Array, weights: Array, prior: float) -> Self:
        data = np.asfortranarray(data)  # NumPy is slow along a short last axis
        everywhere, zeros = np.ones((len(data), 1)), np.zeros((1, data.shape[1]))
        centre = weighted_means(data, everywhere, zeros)
        squares = np.square(data - centre)
        spread = weighted_means(squares, everywhere, zeros)[0]
        floor = VARIANCE_FLOOR * np.where(spread > 0, spread, 1)
        means, covariances = weighted_means(data, weights, self.means), self.covariances.copy()
        if not self._full:
            moments = weighted_means(squares, weights, np.zeros_like(means))
            variances = moments - np.square(means - centre)
            for state in np.flatnonzero((variances <= CANCELLATION * moments).any(axis=1)).tolist():
                own = np.square(data - means[state])
                variances[state] = weighted_means(own, weights[:, [state]], covariances[[state]])[0]
            return type(self)(means, np.maximum(variances, floor))
        for state, weight in enumerate(weights.T.copy()):
            if total := weight.sum():
                filled, unexplained = self._completed(state, data, weight)
                means[state] = weight @ filled / total
                centred = filled - means[state]
                matrix = ((centred.T * weight) @ centred + unexplained) / total
                degenerate = np.linalg.eigvalsh(matrix / np.sqrt(np.outer(floor, floor)))[0] < 1
                covariances[state] = (matrix + matrix.T) / 2 + np.diag(floor) * degenerate
        return type(self)(means, covariances)

    def _completed(self, state: int, data: Array, weight: Array) -> tuple[Array, Array]:
        """The data with each missing cell's expectation in this state, and the weighted covariance left."""
        mean, matrix = self.means[state], self.covariances[state]
        filled, unexplained = data.copy("K"), np.zeros_like(matrix)
        for rows, seen in _patterns(data):
            if not seen.all():
                gain = np.linalg.solve(matrix[seen][:, seen], matrix[seen])
                filled[rows] = mean + (data[rows][:, seen] - mean[seen]) @ gain
                unexplained += weight[rows].sum() * (matrix - matrix[:, seen] @ gain)
        return filled, unexplained


def _is_covariance(matrix: Array) -> bool:
    if not np.isfinite(matrix).all() or abs(matrix - matrix.T).max() > 1e-8 * abs(matrix).max():
        return False
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def _patterns(data: Array) -> Iterator[tuple[Array, Array]]:
    """The rows that have each pattern of observed dimensions, and that pattern."""
    seen = ~np.isnan(data)
    if seen.all():
        yield slice(None), np.ones(data.shape[1], bool)
        return
    patterns, numbers, counts = np.unique(seen, axis=0, return_inverse=True, return_counts=True)
    yield from zip(np.split(np.argsort(numbers), counts.cumsum()[:-1]), patterns)

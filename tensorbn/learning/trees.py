"""Chow and Liu's tree: of all graphs in which a variable has one parent, the one that fits the data best."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse
import scipy.special

from tensorbn.engine.semiring import Array
from tensorbn.learning.rows import Block
from tensorbn.model.names import MISSING

# Gains that agree to this many digits of the total weight are tied, so that rounding decides no arc.
TIE_DECIMALS = 12


def tree_parents(
    block: Block, states: Mapping[str, Sequence[str]], given: str | None
) -> dict[str, list[str]]:
    """Each variable's parent in a tree over all but `given`, whose root is the first.

    With `given`, whose column must be complete, each arc is judged as an addition to one from it.
    """
    columns = dict(block.columns)
    groups = np.zeros(len(block.weights), int) if given is None else columns.pop(given)
    codes, sizes = np.array(list(columns.values())), [len(states[name]) for name in columns]
    gains = sum(_gains(codes[:, groups == g], block.weights[groups == g], sizes) for g in np.unique(groups))
    names = list(columns)
    tree = _heaviest_tree(np.round(gains / block.weights.sum(), TIE_DECIMALS))
    return {name: [] if parent < 0 else [names[parent]] for name, parent in zip(names, tree)}


def _gains(codes: Array, weights: Array, sizes: Sequence[int]) -> Array:
    """What an arc between each pair adds to the log-likelihood of the rows that observe both."""
    variables, rows = np.nonzero(codes != MISSING)
    firsts, owners = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)
    cells = firsts[variables] + codes[variables, rows], rows
    indicators = scipy.sparse.csr_array((np.ones(len(rows)), cells), (len(owners), len(weights)))
    grouping = scipy.sparse.csr_array((np.ones(len(owners)), (np.arange(len(owners)), owners)))
    both = (indicators * weights) @ indicators.T  # (states, states)
    one = both @ grouping  # (states, variables)
    margins = (grouping.T @ _times_logarithm(one)).toarray()
    joint = (grouping.T @ _times_logarithm(both) @ grouping).toarray()
    return joint - margins - margins.T + _times_logarithm(grouping.T @ one).toarray()


def _times_logarithm(counts: Any) -> Any:
    counts = counts.tocsr(copy=True)
    counts.data = scipy.special.xlogy(counts.data, counts.data)
    return counts


def _heaviest_tree(gains: Array) -> list[int]:
    """Prim's method: each node's parent, or -1 for the first. SciPy's would take a gain of 0 for no arc."""
    parents, best = np.zeros(len(gains), int), gains[0].copy()
    outside = np.arange(len(gains)) > 0
    while outside.any():
        node = np.where(outside, best, -np.inf).argmax()
        outside[node] = False
        nearer = outside & (gains[node] > best)
        parents[nearer], best[nearer] = node, gains[node, nearer]
    return [-1, *parents[1:].tolist()]

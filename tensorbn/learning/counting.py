"""What the data show with no inference, and distributions from counts."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tensorbn.engine.semiring import Array
from tensorbn.learning.rows import Block, Rows, Sums
from tensorbn.model.cpt import CPT
from tensorbn.model.names import MISSING


class Survey(NamedTuple):
    rows: int
    mean_weight: float
    seen: Mapping[str, Array]  # for each variable, whether any row has each of its states
    orphaned: bool  # whether any row observes a variable but not all of its parents


def survey(cpts: Mapping[str, CPT], rows: Rows) -> Survey:
    sizes = {name: len(cpt.states) for name, cpt in cpts.items()}
    arcs = [(parent, name) for name, cpt in cpts.items() for parent in cpt.parents]

    def look(block: Block) -> Sums:
        columns, nothing = block.columns, np.zeros(0, int)
        given = {name: codes != MISSING for name, codes in columns.items()}
        orphaned = any(
            (given[child] > given.get(parent, False)).any() for parent, child in arcs if child in given
        )
        seen = [np.bincount(columns.get(v, nothing) + 1, minlength=size + 1)[1:] for v, size in sizes.items()]
        return [np.array([block.merged, block.weights.sum(), orphaned]), *seen]

    (count, weight, orphaned), *seen = rows.total(look)
    by_variable = {name: counts > 0 for name, counts in zip(sizes, seen)}
    return Survey(int(count), weight / max(count, 1), by_variable, bool(orphaned))


def observed_counts(cpts: Sequence[CPT], allowed: Sequence[Array], block: Block) -> Sums:
    """The weight of each entry of each table, where no variable is observed without its parents."""
    columns, counts = block.columns, []
    impossible = np.zeros(len(block.weights), bool)
    for cpt, mask in zip(cpts, allowed):
        given = np.flatnonzero(columns[cpt.variable] != MISSING)
        entries = np.ravel_multi_index([columns[v][given] for v in (*cpt.parents, cpt.variable)], cpt.shape)
        counts.append(np.bincount(entries, block.weights[given], math.prod(cpt.shape)).reshape(cpt.shape))
        if not mask.all():
            impossible[given] |= ~mask.ravel()[entries]
    block.refuse(impossible)
    return counts


def from_counts(counts: Array, prior: float, otherwise: Array) -> Array:
    """Distributions along the last axis. `otherwise` gives the zeros, and any row with no count."""
    counts = counts + prior * (otherwise > 0)
    totals = counts.sum(axis=-1, keepdims=True)
    return np.divide(counts, totals, out=np.array(otherwise), where=totals > 0)


def log_weight(counts: Sequence[Array], tables: Sequence[Array]) -> float:
    """The sum of each count times the logarithm of its probability."""
    return float(sum(n[n > 0] @ np.log(table[n > 0]) for n, table in zip(counts, tables) if n.any()))

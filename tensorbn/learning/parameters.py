"""A network's numbers as plain tables to estimate, and the way back to its own kinds of CPT."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorbn.engine.semiring import Array
from tensorbn.errors import TensorBNError
from tensorbn.model.cpt import CPT
from tensorbn.model.names import Schema, shown
from tensorbn.model.noisy import NoisyMax, NoisyOr


class Part(NamedTuple):
    """A table to estimate: a CPT of the network, or a piece of a noisy-MAX."""

    owner: str  # the network's variable
    start: CPT
    allowed: Array  # the entries that may be positive
    prior: Array  # what is added to each count

    def holding(self, values: Array) -> CPT:
        return CPT(self.start.variable, values, self.start.parents, self.start.states)


def checked_priors(prior: Any, cpts: Mapping[str, CPT], schema: Schema) -> dict[str, Array]:
    """For each variable that has one, a number or an array that can be added to its counts."""
    given = prior if isinstance(prior, Mapping) else dict.fromkeys(cpts, prior)
    priors = {}
    for position, value in zip(schema.positions(given), given.values()):
        cpt = cpts[schema.variables.names[position]]
        shaped = isinstance(prior, Mapping) and not isinstance(cpt, NoisyMax)
        shapes = [(), cpt.shape[-1:], cpt.shape] if shaped else [()]
        try:
            counts = np.asarray(value).astype(float, casting="same_kind")
        except (TypeError, ValueError):
            counts = np.array(np.nan)
        if counts.shape not in shapes or not ((counts >= 0) & (counts < np.inf)).all():
            arrays = f", or an array of such numbers with shape {cpt.shape}" if shaped else ""
            raise TensorBNError(
                f"The prior of {cpt.variable} is {shown(value)}. It must be a number, at least 0{arrays}."
            )
        priors[cpt.variable] = counts
    return priors


def parts_of(
    cpts: Mapping[str, CPT], learned: Collection[str], priors: Mapping[str, Array], keep_zeros: bool
) -> list[Part]:
    fresh = (name for name in map("~{}".format, itertools.count()) if name not in cpts)
    parts = []
    for name, cpt in cpts.items():
        if name not in learned:
            continue
        tables = _pieces(cpt, fresh) if isinstance(cpt, NoisyMax) else [(cpt, True)]
        for table, free in tables:
            allowed = (table.values > 0) | (free & (not keep_zeros))
            parts.append(Part(name, table, allowed, allowed * free * priors.get(name, 0.0)))
    return parts


def _pieces(cpt: NoisyMax, fresh: Iterator[str]) -> list[tuple[CPT, Any]]:
    """Hidden variables: the leak's effect, then for each parent its own effect and the strongest so far.

    Each comes with the rows that are free to change. A state of a parent that is sure to have no effect
    stays so, since that is what makes it absent.
    """
    states = np.arange(len(cpt.states))
    strongest = np.minimum.outer(states, states)[..., None] == states
    totals = [*itertools.islice(fresh, len(cpt.parents)), cpt.variable]
    pieces: list[tuple[CPT, Any]] = [(CPT(totals[0], cpt.leak, (), cpt.states), True)]
    for parent, link, (before, after), effect in zip(
        cpt.parents, cpt.links, itertools.pairwise(totals), fresh
    ):
        pieces.append((CPT(effect, link, [parent], cpt.states), link[:, :-1].any(axis=1, keepdims=True)))
        pieces.append((CPT(after, strongest, [before, effect], cpt.states), False))
    return pieces


def assembled(cpts: Mapping[str, CPT], parts: Sequence[Part], tables: Sequence[Array]) -> list[CPT]:
    """The network's CPTs, with these tables for its parts."""
    found: dict[str, list[Array]] = {}
    for part, table in zip(parts, tables):
        found.setdefault(part.owner, []).append(table)
    return [_rebuilt(cpt, found[name]) if name in found else cpt for name, cpt in cpts.items()]


def _rebuilt(cpt: CPT, tables: Sequence[Array]) -> CPT:
    first, links = tables[0], tables[1::2]
    if isinstance(cpt, NoisyOr):
        return NoisyOr(cpt.variable, [link[:, 0] for link in links], cpt.parents, cpt.states, first[0])
    if isinstance(cpt, NoisyMax):
        return NoisyMax(cpt.variable, links, cpt.parents, cpt.states, first)
    return CPT(cpt.variable, first, cpt.parents, cpt.states)

"""A set of CPTs that fit together as a directed acyclic graph."""

import difflib
import graphlib
from collections.abc import Iterable, Mapping

from tensorbn.errors import ModelError
from tensorbn.model.cpt import CPT
from tensorbn.model.noisy import NoisyOr

# Each variable takes two of Unicode's 1.1 million characters as its einsum symbols.
MAX_VARIABLES = 500_000


def checked_graph(cpts: Iterable[CPT]) -> dict[str, CPT]:
    """The CPTs by variable, in the order given."""
    by_variable: dict[str, CPT] = {}
    for cpt in cpts if isinstance(cpts, Iterable) else [None]:
        if not isinstance(cpt, CPT):
            raise ModelError("A network is built from a list of CPTs: BayesianNetwork([CPT(...), ...]).")
        if cpt.variable in by_variable:
            raise ModelError(f"{cpt.variable} has two CPTs. Give each variable one.")
        by_variable[cpt.variable] = cpt
    if not 0 < len(by_variable) <= MAX_VARIABLES:
        raise ModelError(f"A network needs from 1 to {MAX_VARIABLES:,} variables, not {len(by_variable):,}.")
    for cpt in by_variable.values():
        _check_parents(cpt, by_variable)
    try:
        graphlib.TopologicalSorter({name: cpt.parents for name, cpt in by_variable.items()}).prepare()
    except graphlib.CycleError as error:
        cycle = " -> ".join(error.args[1])
        raise ModelError(f"The graph has a cycle: {cycle}. Remove one of these arcs.") from None
    return by_variable


def _check_parents(cpt: CPT, cpts: Mapping[str, CPT]) -> None:
    for parent in cpt.parents:
        if parent not in cpts:
            nearest = difflib.get_close_matches(parent, cpts, n=1)
            remedy = f"Did you mean {nearest[0]!r}?" if nearest else "Add a CPT for it."
            raise ModelError(f"{cpt.variable} has the parent {parent!r}, which has no CPT. {remedy}")
    if isinstance(cpt, NoisyOr):
        cpt.check_causes(cpts)
    shape = (*(len(cpts[parent].states) for parent in cpt.parents), len(cpt.states))
    if shape != cpt.shape:
        transposed = sorted(shape) == sorted(cpt.shape)
        raise ModelError(
            f"{cpt.variable}: the table has shape {cpt.shape}, but the states of "
            f"({', '.join([*cpt.parents, cpt.variable])}) call for {shape}. "
            + ("It looks transposed: put its axes in that order." if transposed else "Check the rows.")
        )

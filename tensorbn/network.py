"""The public network class: a thin front over the stages of a query."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, NoReturn, Unpack

import numpy as np
from numpy.typing import NDArray

from tensorbn.errors import EvidenceError, TooLarge
from tensorbn.evidence.names import Schema
from tensorbn.inference.answer import answer
from tensorbn.inference.planner import explicit_plan
from tensorbn.inference.posterior import Posterior
from tensorbn.inference.settings import Options
from tensorbn.inference.tensors import Question, Tensors
from tensorbn.model.cpt import CPT
from tensorbn.model.factor import Factor
from tensorbn.model.graph import checked_graph
from tensorbn.planning.plan import Plan, Scope
from tensorbn.planning.search import Optimize

# NumPy's arrays have at most 64 axes, and one may be for rows.
MAX_AXES = 63


class BayesianNetwork:
    """An immutable discrete Bayesian network, from its CPTs in any order. Threads may share one.

    In each query, `evidence` is one case, as a mapping from variable to state, or a table of cases: a
    pandas, Polars or PyArrow frame, or a mapping of columns. A null cell is unobserved. A table adds a
    leading row axis to the result.
    """

    variables: tuple[str, ...]
    states: Mapping[str, tuple[str, ...]]
    parents: Mapping[str, tuple[str, ...]]
    cpts: Mapping[str, CPT]

    def __init__(self, cpts: Iterable[CPT]) -> None:
        tables = checked_graph(cpts)
        vars(self).update(
            variables=tuple(tables),
            states=MappingProxyType({name: cpt.states for name, cpt in tables.items()}),
            parents=MappingProxyType({name: cpt.parents for name, cpt in tables.items()}),
            cpts=MappingProxyType(tables),
        )

    def query(
        self, variables: str | Iterable[str], evidence: Any = None, **options: Unpack[Options]
    ) -> Posterior:
        """The posterior of one variable, or the joint posterior of several with axes in the order given."""
        positions = self._schema.positions(variables)
        if not positions:
            raise EvidenceError("A query needs a variable. For P(evidence), use log_probability.")
        if len(positions) > MAX_AXES:
            raise TooLarge(f"A joint can have at most {MAX_AXES} variables. For each alone, use marginals.")
        found, _, origin = answer(
            self._schema, self._tensors, Question(self._scope(positions)), evidence, options
        )
        return Posterior(found[0], self._schema, positions, origin)

    def marginals(
        self, evidence: Any = None, variables: str | Iterable[str] | None = None, **options: Unpack[Options]
    ) -> dict[str, Posterior]:
        """The posterior of every variable, or of those named, from one pass up and down the network."""
        schema = self._schema
        positions = range(len(self.variables)) if variables is None else schema.positions(variables)
        found, _, origin = answer(
            schema, self._tensors, Question(wanted=self._scope(positions)), evidence, options
        )
        return {
            self.variables[p]: Posterior(values, schema, [p], origin) for p, values in zip(positions, found)
        }

    def log_probability(
        self, evidence: Any = None, **options: Unpack[Options]
    ) -> float | NDArray[np.float64]:
        """The natural logarithm of P(evidence), which is -inf for impossible evidence."""
        _, log_total, origin = answer(self._schema, self._tensors, Question(), evidence, options)
        # Rounding can put a certainty a little above 0.
        return np.minimum(log_total, 0.0, out=log_total) if origin else min(float(log_total), 0.0)

    def plan(
        self,
        variables: str | Iterable[str] = (),
        observed: str | Iterable[str] = (),
        optimize: Optimize = "auto",
        prune: bool = True,
    ) -> Plan:
        """The einsum and contraction path for a query with these variables observed. Computes no table."""
        output, given = (self._scope(self._schema.positions(names)) for names in (variables, observed))
        return explicit_plan(self._tensors, Question(output), given, optimize, prune)

    def factor(self, variable: str) -> Factor:
        """A variable's CPT as a factor over (*parents, variable)."""
        cpt = self.cpts[self.variables[self._schema.variables.position(variable)]]
        family = (*cpt.parents, cpt.variable)
        return Factor(family, cpt.values, {name: self.states[name] for name in family})

    @cached_property
    def _schema(self) -> Schema:
        return Schema(self.states)

    @cached_property
    def _tensors(self) -> Tensors:
        return Tensors(self.cpts)

    def _scope(self, positions: Iterable[int]) -> Scope:
        return "".join(map(self._tensors.symbols.__getitem__, positions))

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("A BayesianNetwork is immutable. Build a new one from the changed CPTs.")

    def __reduce__(self) -> tuple[Any, ...]:
        """Only the tables are pickled: plans and compiled programs are made again on use."""
        return BayesianNetwork, (list(self.cpts.values()),)

    def __repr__(self) -> str:
        arcs = sum(map(len, self.parents.values()))
        return f"<BayesianNetwork: {len(self.variables):,} variables, {arcs:,} arcs>"

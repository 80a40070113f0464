import warnings

import numpy as np
import pytest

import tensorbn as tbn
from tensorbn.engine import lookups, ragged
from tensorbn.inference import case, costs, slices, table
from tensorbn.planning.slicing import slice_to_fit
from tests.support import BIF, rows_of


class Route:
    """Asks about a table's rows in one of the library's ways. Impossible rows come back as NaN."""

    def __init__(self, one_case, **options):
        self.one_case, self.options = one_case, options

    def _ask(self, call, columns, shape=()):
        def asked(cells):
            """A key ("likelihood", variable) goes to that keyword."""
            soft = {key[1]: value for key, value in cells.items() if isinstance(key, tuple)}
            evidence = {key: value for key, value in cells.items() if not isinstance(key, tuple)}
            return call(evidence, self.options | ({"likelihood": soft} if soft else {}))

        if not self.one_case:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", tbn.ImpossibleRowsWarning)
                return asked(columns)
        answers = []
        for cells in rows_of(columns):
            try:
                answers.append(asked(cells))
            except tbn.ImpossibleEvidence:
                answers.append(np.full(shape, np.nan))
        return np.array(answers)

    def query(self, net, variables, columns):
        shape = [len(net.states[v]) for v in variables]
        return self._ask(lambda cells, options: net.query(variables, cells, **options).values, columns, shape)

    def marginals(self, net, columns, variables=None):
        """Side by side, along the last axis."""

        def call(evidence, options):
            return np.concatenate(
                [p.values for p in net.marginals(evidence, variables, **options).values()], -1
            )

        return self._ask(call, columns, sum(len(net.states[v]) for v in variables or net.variables))

    def log_probability(self, net, columns):
        return self._ask(lambda cells, options: net.log_probability(cells, **options), columns)

    def map(self, net, variables, columns):
        """For each row, the positions of the states and then the log probability."""

        def call(evidence, options):
            best = net.map(variables, evidence, **options)
            codes = np.stack([_positions(net, v, best.assignment[v]) for v in variables], -1)
            return np.concatenate([codes, np.expand_dims(best.log_probability, -1)], -1)

        found = self._ask(call, columns, len(variables) + 1)
        return np.where(found[:, -1:] > -np.inf, found, np.nan)

    def sample(self, net, n, columns, seed):
        """The positions of the states, with axes (rows, variables, draws)."""

        def call(evidence, options):
            drawn = net.sample(n, evidence, seed=seed, **options)
            return np.stack([_positions(net, v, drawn[v]) for v in net.variables], -2)

        return self._ask(call, columns, (len(net.variables), n))


def _positions(net, variable, names):
    known = {state: i for i, state in enumerate(net.states[variable])} | {None: np.nan}
    return np.vectorize(known.__getitem__, [float])(names)


def _two_variables(plan, question, settings):
    fits = iter([False, False, True])
    allowed = question.decided if question.ranks else "".join(plan.einsum.inputs)
    return slice_to_fit(plan, lambda _: next(fits), set(allowed), np.inf)


@pytest.fixture(params=["case", "case by case", "dense", "unfolded", "ragged", "jax", "sliced"])
def route(request, monkeypatch):
    """Each route, forced whatever it costs."""
    name = request.param
    monkeypatch.setattr(table, "FEW_ROWS", np.inf if name == "case by case" else 1)
    monkeypatch.setattr(costs, "CASE_START", np.inf)
    if name in ("unfolded", "ragged"):
        monkeypatch.setattr(lookups, "LOOKUP_ENTRIES", 0)
    if name == "ragged":
        monkeypatch.setattr(costs, "FILL_ROW", -np.inf)
        monkeypatch.setattr(ragged, "SMALLEST", 0)
        monkeypatch.setattr(ragged, "SHRINKAGE", 1.3)
    if name == "sliced":
        monkeypatch.setattr(case, "is_affordable", lambda *_: False)
        monkeypatch.setattr(slices, "_sliced", _two_variables)
    return Route(name in ("case", "sliced"), backend="jax" if name == "jax" else "numpy")


@pytest.fixture
def garden_file(tmp_path):
    path = tmp_path / "garden.bif"
    path.write_text(BIF)
    return path


@pytest.fixture
def garden(garden_file):
    return tbn.read(garden_file)

import warnings

import numpy as np
import pytest

import tensorbn as tbn
from tensorbn.engine import lookups, ragged
from tensorbn.inference import costs, table
from tests.support import BIF, rows_of


class Route:
    """Asks about a table's rows in one of the library's ways. Impossible rows come back as NaN."""

    def __init__(self, one_case, **options):
        self.one_case, self.options = one_case, options

    def _ask(self, call, columns, shape=()):
        if not self.one_case:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", tbn.ImpossibleRowsWarning)
                return call(columns)
        answers = []
        for case in rows_of(columns):
            try:
                answers.append(call(case))
            except tbn.ImpossibleEvidence:
                answers.append(np.full(shape, np.nan))
        return np.array(answers)

    def query(self, net, variables, columns):
        shape = [len(net.states[v]) for v in variables]
        return self._ask(
            lambda evidence: net.query(variables, evidence, **self.options).values, columns, shape
        )

    def marginals(self, net, columns, variables=None):
        """Side by side, along the last axis."""

        def call(evidence):
            return np.concatenate(
                [p.values for p in net.marginals(evidence, variables, **self.options).values()], -1
            )

        return self._ask(call, columns, sum(len(net.states[v]) for v in variables or net.variables))

    def log_probability(self, net, columns):
        return self._ask(lambda evidence: net.log_probability(evidence, **self.options), columns)


@pytest.fixture(params=["case", "case by case", "dense", "unfolded", "ragged", "jax"])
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
    return Route(name == "case", backend="jax" if name == "jax" else "numpy")


@pytest.fixture
def garden_file(tmp_path):
    path = tmp_path / "garden.bif"
    path.write_text(BIF)
    return path


@pytest.fixture
def garden(garden_file):
    return tbn.read(garden_file)

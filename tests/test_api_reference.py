"""docs/api.md has every public name, with today's signature."""

import inspect
from pathlib import Path

import pytest
from sklearn.base import BaseEstimator

import tensorbn as tbn
from tensorbn import plot, sklearn
from tensorbn.hmm.stream import Stream
from tensorbn.inference.traceable import CompiledQuery

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text()

# What the page calls an object of each class.
OBJECTS = {
    tbn.BayesianNetwork: "net",
    tbn.CPT: "cpt",
    tbn.Factor: "factor",
    tbn.Posterior: "p",
    tbn.Explanation: "e",
    tbn.Plan: "plan",
    tbn.Comparison: "c",
    tbn.HMM: "model",
    Stream: "stream",
    CompiledQuery: "f",
    sklearn.BayesianNetworkClassifier: "classifier",
    sklearn.BayesianNetworkImputer: "imputer",
}
# Only the library makes these.
RESULTS = {tbn.Posterior, tbn.Explanation, tbn.Plan, tbn.Comparison}
# Shared between the library's own modules.
INTERNAL = {
    "plan.einsum",
    "plan.steps",
    "plan.scopes",
    "plan.ordering",
    "plan.enumerates",
    "c.trials",
    "c.timed",
}


def entry(name, value):
    if not callable(value) or value in RESULTS or (inspect.isclass(value) and issubclass(value, Exception)):
        return f"`{name}`"
    parameters = [p for p in inspect.signature(value).parameters.values() if p.name != "self"]
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    return f"`{name}{bare}`".replace("'", '"')


@pytest.mark.parametrize(
    ("module", "prefix"), [(tbn, "tbn."), (tbn.hmm, "tbn.hmm."), (sklearn, ""), (plot, "")]
)
def test_every_exported_name(module, prefix):
    names = set(module.__all__) - ({"HMM"} if module is tbn.hmm else set())
    assert [text for name in names if (text := entry(prefix + name, getattr(module, name))) not in PAGE] == []


@pytest.mark.parametrize("kind", OBJECTS)
def test_every_member(kind):
    own = [base for base in kind.__mro__ if base.__module__.startswith("tensorbn.")]
    names = {name for base in own for name in (*vars(base), *inspect.get_annotations(base))}
    if issubclass(kind, BaseEstimator):  # its attributes are its parameters, or scikit-learn's
        names = {name for name in names if inspect.isfunction(getattr(kind, name, None))}
    entries = []
    for name in sorted(names):
        if not name.startswith(("_", "set_")) and f"{OBJECTS[kind]}.{name}" not in INTERNAL:
            value = getattr(kind, name, None)
            entries.append(
                entry(f"{kind.__name__ if inspect.ismethod(value) else OBJECTS[kind]}.{name}", value)
            )
    assert entries and [text for text in entries if text not in PAGE] == []

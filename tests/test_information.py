import math

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy

import tensorbn as tbn
from tests.support import Enumeration, naive_bayes, random_network


def by_entropies(net, target, case, likelihood):
    joint = np.exp(Enumeration(net).log_joint)
    for axis, name in enumerate(net.variables):
        weights = np.array(likelihood.get(name, [1.0] * len(net.states[name])))
        if name in case:
            weights *= np.isin(net.states[name], [*case[name]] if isinstance(case[name], set) else case[name])
        np.moveaxis(joint, axis, -1)[...] *= weights

    def spread(*names):
        return entropy(joint.sum(tuple(i for i, v in enumerate(net.variables) if v not in names)).ravel())

    others = [name for name in net.variables if name != target and not isinstance(case.get(name), str)]
    return {name: spread(target) + spread(name) - spread(target, name) for name in others}


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("seed", range(15))
def test_against_enumeration(seed, soft):
    rng = np.random.default_rng(seed)
    net = random_network(rng, size=6)
    joint = Enumeration(net).log_joint
    likeliest = dict(zip(net.variables, np.unravel_index(joint.argmax(), joint.shape)))
    target, observed, other = rng.permutation(net.variables)[:3].tolist()
    case, likelihood = {observed: net.states[observed][likeliest[observed]]}, {}
    for name in [target, other] if soft else []:
        states = net.states[name]
        likelihood[name] = rng.random(len(states))
        if len(states) > 2:
            case[name] = set(states) - {states[likeliest[name] - 1]}
    found = net.information(target, case, **({"likelihood": likelihood} if soft else {}))
    assert found == pytest.approx(by_entropies(net, target, case, likelihood), abs=1e-13)
    assert list(found.values()) == sorted(found.values(), reverse=True)


def test_independent_variables_score_exactly_zero():
    net = tbn.example("burglary")
    assert list(net.information("Burglary")) == ["Alarm", "MaryCalls", "JohnCalls", "Earthquake"]
    assert net.information("Burglary")["Earthquake"] == 0
    explained = net.information("Burglary", {"Alarm": "true"})
    assert explained["Earthquake"] > 0.1 and explained["JohnCalls"] == explained["MaryCalls"] == 0


def test_a_weak_dependence_keeps_its_digits():
    """To second order, the information is the square of the difference, halved."""
    found = naive_bayes([(0.5 + 5e-10, 0.5 - 5e-10), (1, 0)]).information("C")
    assert found == pytest.approx({"X1": math.log(2), "X0": 1e-18 / 2}, rel=1e-5, abs=0)


def test_the_evidence_is_read_as_in_a_query():
    net = tbn.example("traffic")
    expected = net.information("Rain", {"Late": "true"})
    assert net.information("rain", pd.Series({"late": True, "RAIN": None, "Traffic": None})) == expected
    assert (
        net.information("Rain", {"Late": "true", "Rain": "true", "id": 7}, ignore=["Rain", "id"]) == expected
    )
    assert net.information("Rain", {"rain": True}) == {"Traffic": 0, "Late": 0}


def test_a_markov_network():
    net = tbn.MarkovNetwork([tbn.Factor(["A", "B"], [[5, 0], [0, 5]])])
    assert net.information("A") == pytest.approx({"B": math.log(2)})


def test_faults(garden):
    with pytest.raises(tbn.EvidenceError, match="one case, not a table"):
        garden.information("Rain", {"Grass": ["wet", "dry"]})
    with pytest.raises(tbn.ImpossibleEvidence):
        garden.information("Grass", {"Rain": "TRUE", "Watering": "2"})

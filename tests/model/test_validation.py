import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensorbn as tbn
from tensorbn import CPT, BayesianNetwork, Factor

A = CPT("A", [0.5, 0.5])


@pytest.mark.parametrize("row", [[0.33, 0.33, 0.33], [0.49, 0.49], [0.51, 0.51], [0.3, 0.7000003]])
def test_rows_near_one_are_renormalised_once(row):
    cpt = CPT("A", row)
    assert_allclose(cpt.values, np.array(row) / sum(row), rtol=1e-15)
    assert_array_equal(CPT("A", cpt.values).values, cpt.values)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("B", [[0.5, 0.5], [0.5, 0.47]], ["A"]), r"B: row \[1\] \(by state of A\) sums to 0.97"),
        (("B", [[0.5, 0.5], [1.1, -0.1]], ["A"]), r"B: row \[1\].* -0.1"),
        (("B", [np.nan, 1]), "B: its only row holds nan"),
        (("B", [np.inf, 1]), "holds inf"),
        (("B", [[0.8, 0.1], [0.2, 0.9]], ["A"]), "transposed"),
        (("B", np.full((3, 2), 1 / 3), ["A"], ["x", "y", "z"]), "transposed"),
        (("B", [0.5, 0.5], ["A"]), r"needs the axes \(A, B\)"),
        (("B", [0.5, 0.5], [], ["x", "x"]), "states of B include 'x' more than once"),
        (("B", [0.5, 0.5], [], "xy"), "list of names"),
        (("B", [0.5, 0.5], [], {"x", "y"}), "in the order of the table"),
        (("B", [0.5, 0.5], [], ["x", None]), "non-empty string"),
        (("B", np.full((2, 2, 2), 0.5), ["A", "A"]), "more than once"),
        (("B", np.eye(2), ["B"]), "own parent"),
        (("B", [[0.5, 0.5], [1]], ["A"]), "equal length"),
        (("B", [0.5 + 1j, 0.5]), "real numbers"),
        (("B", []), "empty"),
        (("B", 1.0), "needs the axes"),
    ],
)
def test_bad_cpts(arguments, message):
    with pytest.raises(tbn.ModelError, match=message):
        CPT(*arguments)


@pytest.mark.parametrize(
    ("cpts", "message"),
    [
        ([A, A], "A has two CPTs"),
        ([], "from 1 to"),
        (A, "list of CPTs"),
        ([CPT("Rain", [1.0]), CPT("B", [[1.0]], ["Rian"])], "Did you mean 'Rain'"),
        ([CPT("A", np.eye(2), ["B"]), CPT("B", np.eye(2), ["A"])], "cycle: A -> B -> A"),
        ([A, CPT("B", np.eye(3), ["A"])], r"call for \(2, 3\)"),
        ([A, CPT("C", [0.2, 0.3, 0.5]), CPT("B", np.full((3, 2, 2), 0.5), ["A", "C"])], "transposed"),
    ],
)
def test_bad_networks(cpts, message):
    with pytest.raises(tbn.ModelError, match=message):
        BayesianNetwork(cpts)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["A"], [[1.0]]), "2 axes"),
        ((["A"], [1, -2], {"A": ["x", "y"]}), r"\(A=y\) is -2"),
        ((["A", "B"], np.ones((2, 3)), {"A": ["x", "y", "z"], "B": ["u", "v"]}), "transposed"),
        ((["A"], [1, 2], {"B": ["x", "y"]}), "the factor's variables"),
    ],
)
def test_bad_factors(arguments, message):
    with pytest.raises(tbn.ModelError, match=message):
        Factor(*arguments)


def test_a_cpt_as_a_factor():
    factor = pickle.loads(pickle.dumps(tbn.example("traffic").factor("Traffic")))
    assert factor.variables == ("Rain", "Traffic") and factor.states["Rain"] == ("true", "false")
    assert_allclose(factor.values, [[0.8, 0.2], [0.1, 0.9]])


def test_a_network_cannot_be_changed():
    values = np.array([0.5, 0.5])
    net = BayesianNetwork([CPT("A", values)])
    values[0] = net.query("A").values[0] = 9
    assert net.query("A")["0"] == 0.5
    with pytest.raises(ValueError, match="read-only"):
        net.cpts["A"].values[0] = 1
    with pytest.raises(TypeError):
        net.cpts["B"] = A
    with pytest.raises(AttributeError):
        net.variables = ()


def test_pickling_keeps_the_model_and_drops_the_caches():
    net = tbn.example("burglary")
    fresh = pickle.dumps(net)
    expected = net.query("Burglary", {"Alarm": ["true"]}, backend="jax").values[0]
    assert len(pickle.dumps(net)) == len(fresh)
    for twin in pickle.loads(fresh), copy.deepcopy(net):
        assert_allclose(twin.query("Burglary", {"Alarm": "true"}).values, expected)

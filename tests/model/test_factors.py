import itertools
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorbn as tbn
from tests.support import Enumeration, random_network

STATES = {"Season": ["summer", "winter"], "Temperature": ["hot", "cold"], "Sky": ["sun", "rain"]}
WEATHER = tbn.Factor(STATES, [[[0.30, 0.05], [0.10, 0.05]], [[0.10, 0.05], [0.15, 0.20]]], STATES)
DAY = tbn.Factor(["T", "W"], [[0.4, 0.1], [0.2, 0.3]], {"T": ["hot", "cold"], "W": ["sun", "rain"]})


def joint_of(net):
    return math.prod(map(net.factor, net.variables))


def test_events():
    assert DAY.probability({"T": "hot", "W": "sun"}) == pytest.approx(0.4)
    assert DAY.probability({"t": " HOT"}) == pytest.approx(0.5)
    assert DAY.probability({"T": "hot"}, {"W": "sun"}) == pytest.approx(0.7)
    assert (10 * DAY).probability({"T": {"hot", "cold"}, "W": None}) == 1
    assert DAY.probability({"T": set()}) == DAY.probability({"T": "hot"}, given={"T": "cold"}) == 0
    assert WEATHER.probability({"Sky": "sun"}) == pytest.approx(0.65)
    given = {"Season": "winter", "Temperature": "hot"}
    assert WEATHER.probability({"Sky": "sun"}, given=given) == pytest.approx(2 / 3)
    assert_allclose(WEATHER.condition(given).values, [2 / 3, 1 / 3])


def test_reducing_keeps_the_scale_and_a_set_keeps_its_axis():
    assert_allclose(DAY.reduce({"W": "rain"}).values, [0.1, 0.3])
    assert_allclose(DAY.reduce({"W": {"rain"}}).values, [[0, 0.1], [0, 0.3]])
    assert DAY.reduce({"W": "rain", "T": "cold"}).values == 0.3


def test_a_conditional_table():
    table = DAY.conditional("T", given="W")
    assert table.variables == ("W", "T")
    assert_allclose(table.values, [[2 / 3, 1 / 3], [0.25, 0.75]])
    assert_allclose(DAY.reduce({"T": {"hot"}}).conditional("W", "T").values, [[0.8, 0.2], [0, 0]])


def test_elimination_by_hand():
    rain, traffic, late = map(tbn.example("traffic").factor, ["Rain", "Traffic", "Late"])
    assert_allclose((on_roads := (rain * traffic).sum_out("Rain")).values, [0.17, 0.83])
    assert_allclose((late * on_roads).sum_out("Traffic").values, [0.134, 0.866])
    assert_allclose((traffic.reduce({"Rain": True}) * late).marginal("Late").values, [0.26, 0.74])


def test_burglary():
    joint, calls = joint_of(tbn.example("burglary")), {"JohnCalls": "true", "MaryCalls": "true"}
    assert joint.condition(calls).marginal("Burglary").values[0] == pytest.approx(0.284171835, abs=1e-9)
    case = calls | {"Alarm": "true", "Burglary": "false", "Earthquake": "false"}
    assert joint.probability(case) == pytest.approx(0.000628111, abs=1e-9)


def test_a_product_matches_states_by_name():
    other = tbn.Factor(["W", "T"], [[1, 2], [3, 4]], {"W": ["rain", "sun"], "T": ["hot", "cold"]})
    assert_allclose((DAY * other).values, [[0.4 * 3, 0.1 * 1], [0.2 * 4, 0.3 * 2]])
    assert_allclose((np.float64(2) * DAY).values, 2 * DAY.values)


def test_independence():
    joint = joint_of(tbn.example("dentist"))
    assert not joint.independent("Toothache", "Catch") and joint.independent("Toothache", "Catch", "Cavity")
    assert joint.independent("Weather", ["Cavity", "Catch"])
    rare = tbn.Factor(["A", "B"], [[1, 1e-20], [1e-20, 1e-20]])
    assert not rare.independent("A", "B")
    typed = tbn.Factor(["A", "B"], [[0.111, 0.222], [0.222, 0.445]])
    assert not typed.independent("A", "B") and typed.independent("A", "B", tolerance=0.01)


@pytest.mark.parametrize("seed", range(12))
def test_against_enumeration(seed):
    rng = np.random.default_rng(seed)
    net = random_network(rng, size=5, smallest_exponent=-12 * (seed % 2))
    joint, expected = joint_of(net), np.exp(Enumeration(net).log_joint)
    assert_allclose(joint.marginal(net.variables).values, expected)
    for a, b, c in itertools.combinations(net.variables, 3):
        assert joint.independent(a, b, c) or not net.d_separated(a, b, c)
    rebuilt = tbn.BayesianNetwork.from_joint(joint, rng.permutation(net.variables).tolist())
    assert_allclose(rebuilt.query(net.variables).values, expected, rtol=1e-9)


def test_the_order_decides_how_compact_the_network_is():
    """The three orders in Russell and Norvig's section on building networks."""
    net = tbn.example("burglary")
    assert tbn.BayesianNetwork.from_joint(joint_of(net)).parents == net.parents
    for order, count in ("MJABE", 13), ("MJEBA", 31):
        names = sorted(net.variables, key=lambda name: order.index(name[0]))
        assert tbn.BayesianNetwork.from_joint(joint_of(net), names).free_parameters == count


def test_a_copy_needs_only_one_parent():
    values = np.zeros((2, 2, 2))
    values[0, 0, 0], values[1, 1, 1] = 3, 7
    net = tbn.BayesianNetwork.from_joint(tbn.Factor(["A", "B", "C"], values))
    assert net.parents == {"A": (), "B": ("A",), "C": ("B",)} and net.query("C")["1"] == pytest.approx(0.7)


def test_extreme_entries_normalise():
    for entry in 1.5e308, 5e-324:
        assert tbn.Factor(["A"], [entry, entry]).normalise().values.tolist() == [0.5, 0.5]


def test_printing_and_pickling():
    assert repr(pickle.loads(pickle.dumps(DAY.marginal("W")))) == "W     value\nsun   0.6\nrain  0.4"
    assert repr(DAY.sum_out(["T", "W"])) == "value\n1"
    assert repr(tbn.Factor(["A"], np.ones(100))).endswith("63  1\n... and 36 more")


@pytest.mark.parametrize(
    ("operation", "error", "message"),
    [
        (lambda: DAY.sum_out("X"), tbn.EvidenceError, "not a variable of the factor"),
        (lambda: DAY.probability({"T": 0}), tbn.EvidenceError, "not a state of T"),
        (lambda: DAY.probability("hot"), tbn.EvidenceError, "not an event"),
        (lambda: DAY.conditional("T", "T"), tbn.EvidenceError, "twice"),
        (lambda: DAY.condition({"T": set()}), tbn.ImpossibleEvidence, "impossible"),
        (lambda: DAY.probability({}, given={"T": set()}), tbn.ImpossibleEvidence, "impossible"),
        (lambda: (0 * DAY).normalise(), tbn.ModelError, "zero everywhere"),
        (lambda: 1e300 * DAY * 1e300, tbn.ModelError, "must be finite"),
        (lambda: DAY * tbn.Factor(["T"], [1, 2]), tbn.ModelError, "the same states"),
        (lambda: math.prod(tbn.Factor([v], np.ones(20_000)) for v in "AB"), tbn.TooLarge, "400,000,000"),
        (lambda: tbn.BayesianNetwork.from_joint(DAY, ["T"]), tbn.ModelError, "lacks W"),
        (lambda: tbn.BayesianNetwork.from_joint(DAY, {"T", "W"}), tbn.ModelError, "no order"),
        (lambda: tbn.BayesianNetwork.from_joint(DAY.values), tbn.ModelError, "must be a Factor"),
    ],
)
def test_faults(operation, error, message):
    with pytest.raises(error, match=message):
        operation()

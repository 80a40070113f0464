"""Building a Markov network, and what its normaliser means."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorbn as tbn

PAIR = tbn.Factor(["A", "B"], [[10, 20], [30, 40]], {"A": ["x", "y"]})


def test_probabilities_are_normalised_and_the_partition_function_is_not():
    net = tbn.MarkovNetwork([PAIR, tbn.Factor([], 2)])
    assert_allclose(np.exp([net.log_partition(), net.log_partition({"A": "x"})]), [200, 60])
    assert_allclose(np.exp(net.log_probability({"A": ["x", None]})), [0.3, 1])
    assert_allclose(np.exp(net.mpe().log_probability), 0.4)
    assert_allclose(net.query("B", {"A": "y"}).values, [3 / 7, 4 / 7])


def test_states_orders_the_variables_and_adds_free_ones():
    net = pickle.loads(pickle.dumps(tbn.MarkovNetwork([PAIR], {"C": ["p", "q", "r"], "B": [0, 1]})))
    assert list(net.states.items()) == [("C", ("p", "q", "r")), ("B", ("0", "1")), ("A", ("x", "y"))]
    assert_allclose(net.query("C").values, 1 / 3)
    assert_allclose(net.log_partition(), np.log(300))
    with pytest.raises(AttributeError, match="immutable"):
        net.factors = ()


def test_a_product_that_is_zero_everywhere():
    net = tbn.MarkovNetwork([tbn.Factor(["A"], [1, 0]), tbn.Factor(["A"], [0, 1]), tbn.Factor(["B"], [1, 1])])
    assert net.log_partition() == -np.inf
    for ask in net.log_probability, net.marginals, net.mpe, lambda: net.query("B"), lambda: net.sample(1):
        with pytest.raises(tbn.TensorBNError, match="zero everywhere"):
            ask()


@pytest.mark.parametrize(
    ("factors", "states", "message"),
    [
        ([], None, "from 1 to"),
        ([tbn.Factor([], 2)], None, "from 1 to"),
        (None, None, "list of factors"),
        ([tbn.CPT("A", [1])], None, "list of factors"),
        ([PAIR], ["A", "B"], "mapping from variable"),
        ([PAIR], {"C": []}, "C has no states"),
        ([PAIR], {"C": "pq"}, "must be a list"),
        ([PAIR], {"C": ["p", "p"]}, "more than once"),
        ([PAIR], {"A": ["y", "x"]}, r"Factor 0 gives A the states \(x, y\), but elsewhere it has \(y, x\)"),
        ([PAIR, tbn.Factor(["B"], [1, 2, 3])], None, "Factor 1 gives B"),
    ],
)
def test_what_is_refused(factors, states, message):
    with pytest.raises(tbn.ModelError, match=message):
        tbn.MarkovNetwork(factors, states)

"""With default settings, a small network answers from its whole joint."""

import numpy as np
import pytest

from tensorbn import ImpossibleEvidence
from tests.support import Enumeration, naive_bayes, random_columns, random_markov, random_network, rows_of


@pytest.mark.parametrize("make", [random_network, random_markov])
def test_small_networks_answer_from_their_joint(make):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        net = make(rng, 5)
        truth = Enumeration(net)
        assert net._tensors.joint is not None
        for case in rows_of(random_columns(net, rng, 6)):
            asked = rng.permutation(net.variables)[: rng.integers(1, 3)].tolist()
            if np.isnan(expected := truth.query(asked, case)).any():
                with pytest.raises(ImpossibleEvidence):
                    net.query(asked, case)
            else:
                np.testing.assert_allclose(net.query(asked, case).values, expected, rtol=1e-10)


def test_a_joint_that_would_underflow_is_not_used():
    net = naive_bayes([(1e-200, 2e-200)] * 3)
    np.testing.assert_allclose(net.query("C", {f"X{i}": "true" for i in range(3)}).values, [1 / 9, 8 / 9])

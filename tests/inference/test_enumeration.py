"""Every kind of query on every route, against the whole joint of random networks."""

import numpy as np
import pytest

from tests.support import Enumeration, random_columns, random_markov, random_network, rows_of, soften


def compare(route, seed, rtol=1e-10, make=random_network, soft=None, **network):
    rng = np.random.default_rng(seed)
    net = make(rng, **network)
    truth, columns = Enumeration(net), random_columns(net, rng, 12)
    if soft is not None:
        columns = soften(net, columns, rng, soft)
    cases = rows_of(columns)
    joint = rng.permutation(net.variables)[: rng.integers(1, 4)].tolist()
    some = rng.permutation(net.variables)[:3].tolist() if seed % 2 else None
    marginals = [np.concatenate([truth.query([v], case) for v in some or net.variables]) for case in cases]
    check = {"rtol": rtol, "atol": 1e-290, "err_msg": f"seed {seed}"}
    np.testing.assert_allclose(
        route.query(net, joint, columns), [truth.query(joint, c) for c in cases], **check
    )
    np.testing.assert_allclose(route.marginals(net, columns, some), marginals, **check)
    expected = [truth.log_probability(case) for case in cases]
    np.testing.assert_allclose(route.log_probability(net, columns), expected, **check | {"atol": rtol})


def seeds(route, count):
    """Each network on JAX takes three compilations."""
    return range(count // 10 if route.options["backend"] == "jax" else count)


def test_random_networks(route):
    for seed in seeds(route, 100):
        compare(route, seed)


@pytest.mark.parametrize("exponent", [0, 300])
def test_sets_and_likelihoods(route, exponent):
    for seed in seeds(route, 30):
        compare(route, seed, soft=exponent)


@pytest.mark.parametrize("exponent", [3, 250])
def test_markov_networks(route, exponent):
    for seed in seeds(route, 20):
        compare(route, seed, make=random_markov, largest_exponent=exponent, soft=0 if seed % 2 else None)


@pytest.mark.parametrize("exponent", [-100, -299, -320])
def test_tiny_probabilities_keep_their_relative_accuracy(route, exponent):
    for seed in seeds(route, 30):
        compare(route, seed, smallest_exponent=exponent, zeros=0.1)


@pytest.mark.parametrize("exponent", [0, -15, -60])
def test_float32(route, exponent):
    route.options["dtype"] = "float32"
    for seed in seeds(route, 20):
        compare(route, seed, rtol=1e-5, smallest_exponent=exponent)


@pytest.mark.parametrize("optimize", ["min-fill", "greedy"])
def test_a_chosen_optimiser(route, optimize):
    route.options["optimize"] = optimize
    for seed in seeds(route, 20):
        compare(route, seed)

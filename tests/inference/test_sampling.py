"""Draws against the whole joint, by a seeded chi-squared test."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import chi2

import tensorbn as tbn
from benchmarks import workloads
from tests.support import (
    Enumeration,
    grid,
    naive_bayes,
    random_columns,
    random_markov,
    random_network,
    rows_of,
    soften,
)


def assert_fit(codes, joint):
    """`codes` has axes (variables, draws). Rare cells are pooled."""
    counts = np.bincount(np.ravel_multi_index(codes.astype(int), joint.shape), minlength=joint.size)
    expected = joint.ravel() * codes.shape[1]
    assert not counts[expected == 0].any()
    rare = expected < 8
    counts, expected = (np.append(x[~rare], x[rare].sum()) for x in (counts, expected))
    statistic = ((counts - expected) ** 2 / np.maximum(expected, 4)).sum()
    assert chi2.sf(statistic, len(counts)) > 1e-6


@pytest.mark.parametrize("kind", ["zeros", "tiny", "markov"])
def test_draws_fit_the_posterior(route, kind):
    for seed in range(2 if route.options["backend"] == "jax" else 10):
        rng = np.random.default_rng(seed)
        net = (
            random_markov(rng, 5, 1)
            if kind == "markov"
            else random_network(rng, 5, 0.25, -300 * (kind == "tiny"))
        )
        truth, columns = Enumeration(net), random_columns(net, rng, 4)
        columns = soften(net, columns, rng) if seed % 2 else columns
        for case, codes in zip(rows_of(columns), route.sample(net, 3000, columns, seed), strict=True):
            joint = truth.query(net.variables, case)
            if np.isnan(joint).any():
                assert np.isnan(codes).all()
            else:
                assert_fit(codes, joint)


@pytest.mark.parametrize("n", [300, 30_000])
def test_many_states(route, n):
    net = grid(2, states=40)
    a, b, c, d = (cpt.values for cpt in net.cpts.values())
    (codes,) = route.sample(net, n, {"G0_1": ["7"]}, 0)
    joint = np.einsum("a,a,ac,cd->ad", a, b[:, 7], c, d[7])
    assert_fit(codes[[0]], joint.sum(1) / joint.sum())
    assert_fit(codes[[3]], joint.sum(0) / joint.sum())


def test_unlikely_evidence_needs_no_rejection():
    net = naive_bayes([(0.999, 0.001)] * 400 + [(0.001, 0.999)] * 400)
    drawn = net.sample(4000, dict.fromkeys(net.variables[1:], "true"), seed=0)
    assert abs((drawn["C"] == "true").mean() - 0.5) < 0.03 and (drawn["X7"] == "true").all()


def test_a_seed_gives_the_same_draws_whatever_came_before():
    net = grid(5)
    frame = workloads.frame(net, 300, np.random.default_rng(0))
    first = net.sample(20, frame, seed=1)
    for _ in range(10):
        again = net.sample(20, frame, seed=1)
    assert first["G2_2"].shape == (300, 20)
    for name in net.variables:
        assert_array_equal(first[name], again[name])
    assert (net.sample(20, frame, seed=2)["G2_2"] != first["G2_2"]).any()


def test_no_draws_and_bad_arguments(garden):
    assert garden.sample(0)["Rain"].shape == (0,)
    assert garden.sample(3, {"Rain": []})["Grass"].shape == (0, 3)
    with pytest.raises(tbn.ImpossibleEvidence):
        garden.sample(0, {"Rain": "TRUE", "Watering": "2"})
    with pytest.raises(tbn.TensorBNError, match="seed"):
        garden.sample(1, seed=-1)
    with pytest.raises(tbn.TooLarge):
        garden.sample(10**13)

"""Marginals that are shared out among several passes."""

import numpy as np

from benchmarks.generated import noisy_layers
from tensorbn.inference import case
from tests.conftest import Route
from tests.inference.test_enumeration import compare


def test_many_unobserved_effects_do_not_join_their_causes():
    net = noisy_layers((80, 400), 3, np.random.default_rng(0))
    assert net.plan(prune=False, optimize="min-fill").flops > 1e12
    found = net.marginals()
    for name in net.variables[80:]:
        expected = np.einsum("a,b,c,abcs", *[[0.1, 0.9]] * 3, net.cpts[name].values)
        np.testing.assert_allclose(found[name].values, expected, rtol=1e-12)


def test_passes_agree_with_enumeration(monkeypatch):
    monkeypatch.setattr(case, "ONE_PASS_FLOPS", 0)
    monkeypatch.setattr(case, "shared_out", lambda _, __, wanted, flops: [wanted[:1], wanted[1:]])
    for seed in range(20):
        compare(Route(True), seed, soft=0 if seed % 4 < 2 else None)

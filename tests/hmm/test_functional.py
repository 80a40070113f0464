import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensorbn as tbn
from tests.hmm.chains import path_score, random_model, textbook


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.mark.parametrize("zeros", [0, 0.4])
def test_a_padded_batch_directly_and_under_vmap(zeros, float64):
    rng = np.random.default_rng(0)
    model, scores, lengths = (
        random_model(rng, zeros=zeros),
        rng.normal(size=(3, 6, 3)) * 300,
        np.array([6, 2, 0]),
    )
    scores[np.arange(6) >= lengths[:, None]] = np.nan
    for wrap in lambda f: f, lambda f: jax.jit(jax.vmap(f, (None, None, 0, 0))):
        ahead, smoothed, best = (
            wrap(f)(model.initial, model.transition, scores, lengths)
            for f in (tbn.hmm.forward, tbn.hmm.smooth, tbn.hmm.viterbi)
        )
        for i, n in enumerate(lengths[:2]):
            expected = textbook(model, scores[i, :n])
            found = (
                ahead.log_likelihood[i],
                ahead.filtered[i, :n],
                smoothed.smoothed[i, :n],
                best.log_probability[i],
            )
            for mine, theirs in zip(found, expected):
                assert_allclose(mine, theirs, atol=1e-9)
            assert path_score(model, scores[i, :n], best.states[i, :n]) == pytest.approx(expected[3])
        assert (
            ahead.log_likelihood[2] == 0
            and not smoothed.smoothed[1, 2:].any()
            and (best.states[1, 2:] == -1).all()
        )


@pytest.mark.parametrize("zeros", [0, 0.5])
def test_gradients_are_right_even_at_zero(zeros, float64):
    rng = np.random.default_rng(4)
    model, scores = random_model(rng, zeros=zeros), rng.normal(size=(6, 3))
    arguments = model.initial, model.transition, scores

    def plain(initial, transition, scores):
        vector = initial * jnp.exp(scores[0])
        for row in scores[1:4]:
            vector = vector @ transition * jnp.exp(row)
        return jnp.log(vector.sum())

    assert not zeros or ((model.initial == 0).any() and (model.transition == 0).any())
    found = jax.grad(lambda *a: tbn.hmm.forward(*a, 4).log_likelihood, (0, 1, 2))(*arguments)
    for mine, theirs in zip(found, jax.grad(plain, (0, 1, 2))(*arguments)):
        assert_allclose(mine, theirs, atol=1e-10)
    slope = jax.grad(lambda s: tbn.hmm.smooth(*arguments[:2], s, 4).smoothed[1, 2])(scores)
    assert_allclose(slope, jax.jacobian(jax.grad(plain, 2), 2)(*arguments)[1, 2], atol=1e-10)


@pytest.mark.parametrize("s", [200.0, 2000.0])
def test_underflow_in_float32(s):
    arguments = jnp.full(2, 0.5), jnp.eye(2), jnp.array([[0, -s], [-s, 0], [-s, 0]])
    found = tbn.hmm.forward(*arguments)
    assert found.filtered.dtype == jnp.float32 and found.log_likelihood == pytest.approx(
        -s - 0.693147, abs=1e-3
    )
    assert_array_equal(tbn.hmm.viterbi(*arguments).states, [1, 1, 1])


def test_impossible_and_empty():
    start, stay = jnp.array([1.0, 0]), jnp.eye(2)
    found = tbn.hmm.viterbi(start, stay, jnp.log(stay))
    assert found.log_probability == tbn.hmm.smooth(start, stay, jnp.log(stay)).log_likelihood == -np.inf
    assert_array_equal(found.states, [-1, -1])
    assert tbn.hmm.forward(start, stay, jnp.zeros((0, 2))).log_likelihood == 0
    assert np.isnan(tbn.hmm.forward(start, stay, stay, 3).log_likelihood)


@pytest.mark.parametrize(
    "moves", [np.full((2, 2), 0.5), np.array([[0.0, 1], [1, 0]])], ids=["scaled", "logarithms"]
)
def test_ten_million_steps_in_float32(moves):
    scores = jnp.full((10_000_000, 2), -0.7, jnp.float32)
    assert tbn.hmm.forward(jnp.full(2, 0.5), jnp.asarray(moves), scores).log_likelihood == pytest.approx(
        -7e6, rel=1e-5
    )


def test_it_lowers_for_cuda_with_full_precision():
    traced = tbn.hmm.smooth.trace(jnp.ones(20), jnp.ones((20, 20)), jnp.ones((3, 5, 20)))
    products = [
        s for s in traced.lower(lowering_platforms=("cuda",)).as_text().splitlines() if "dot_general" in s
    ]
    assert products and all("HIGHEST" in line for line in products)

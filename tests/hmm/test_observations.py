from functools import partial

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import tensorbn as tbn
from tensorbn.hmm import Gaussian, Poisson, Scores

START, MOVES, EMITS = [0.6, 0.4], [[0.7, 0.3], [0.4, 0.6]], [[0.5, 0.4, 0.1], [0.1, 0.3, 0.6]]
CODES, LETTERS = tbn.HMM(START, MOVES, EMITS), tbn.HMM(START, MOVES, EMITS, symbols="ABC")
WORDS = tbn.HMM(START, MOVES, EMITS, symbols=["the", "cat", "sat"])
# By hand, for the symbols 0, 2 and for 1 alone.
PAIR, SINGLE = np.log(0.226 * 0.1 + 0.114 * 0.6), np.log(0.36)


@pytest.mark.parametrize(
    ("model", "obs"),
    [
        (CODES, o)
        for o in (
            [0, 2],
            (0, 2),
            np.array([0, 2]),
            np.array([[0], [2]]),
            [0.0, 2.0],
            pd.Series([0, 2]),
            [0, 2, None],
        )
    ]
    + [
        (CODES, o)
        for o in (np.array([0, 2, np.nan]), np.ma.array([0, 2, 9], mask=[0, 0, 1]), pl.Series([0, 2, None]))
    ]
    + [
        (LETTERS, o)
        for o in ("AC", "ac", ["A", "C"], np.array(["A", "C"]), pd.Series(["A", "C"], dtype="category"))
    ]
    + [(WORDS, ["the", "sat"])],
)
def test_one_sequence(model, obs):
    assert model.log_likelihood(obs) == pytest.approx(PAIR)
    assert model.viterbi(obs).states[:2].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("model", "obs", "lengths"),
    [
        (CODES, [[0, 2], [], [1]], None),
        (CODES, [np.array([[0], [2]]), np.array([]), np.array([[1]])], None),
        (CODES, np.array([[0, 2], [-1, 9], [1, -1]]), [2, 0, 1]),
        (CODES, [[0, 2], [-1, 9], [1, None]], [2, 0, 1]),
        (CODES, np.array([[0], [2], [1]]), [2, 0, 1]),
        (CODES, [0, 2, 1], [2, 0, 1]),
        (LETTERS, ["AC", "", "B"], None),
        (WORDS, pd.Series([["the", "sat"], [], ["cat"]]), None),
    ],
)
def test_a_batch(model, obs, lengths):
    assert_allclose(model.log_likelihood(obs, lengths), [PAIR, 0, SINGLE])
    assert [values.shape for values in model.smooth(obs, lengths).values] == [(2, 2), (0, 2), (1, 2)]


def test_the_shapes_of_results():
    assert CODES.viterbi(np.zeros((3, 5), int)).states.shape == (3, 5)
    assert CODES.filter(np.zeros((3, 5), int)).values.shape == (3, 5, 2)
    assert CODES.log_likelihood([]) == 0 and CODES.viterbi([]).states.shape == (0,)
    assert CODES.log_likelihood(np.zeros((0, 5), int)).shape == (0,)
    assert len(CODES.top_k(3, [])) == 1 and CODES.sample_posterior([], 2).shape == (2, 0)
    vectors = tbn.HMM(START, MOVES, Gaussian([[0, 0], [1, 1]], np.ones((2, 2))))
    assert vectors.smooth(np.zeros((3, 5, 2))).values.shape == (3, 5, 2) and vectors.log_likelihood([]) == 0
    assert vectors.predict([np.zeros((4, 2)), np.zeros((0, 2))], 3).observations.shape == (2, 3, 2)
    assert vectors.viterbi(pd.DataFrame({"a": [0.0] * 3, "b": 1.0})).states.shape == (3,)


def test_unknown_symbols():
    assert WORDS.log_likelihood(["the", "dog"], unknown="sat") == pytest.approx(PAIR)
    assert WORDS.log_likelihood(["cat", "The"], unknown="missing") == pytest.approx(SINGLE)
    assert LETTERS.log_likelihood("acN", unknown="missing") == pytest.approx(PAIR)


@pytest.mark.parametrize(
    ("model", "obs", "lengths", "message"),
    [
        (CODES, np.array([0, 3]), None, "position 1: 3 is not"),
        (CODES, np.array([[0, 0], [0, -1]], np.int8), None, "sequence 1, position 1: -1 is not"),
        (CODES, [0, 1.5], None, "position 1: 1.5"),
        (CODES, "AB", None, "symbols="),
        (CODES, [[0], [2]], None, "one sequence written as a column"),
        (CODES, [0, 1, 2], [2, 2], "adds up to 4"),
        (CODES, np.zeros((2, 3), int), [2, 4], "from 0 to 3"),
        (CODES, [0, 1], [3, -1], "none of them negative"),
        (CODES, [[0, 1], 2], None, "mix"),
        (CODES, 3, None, "cannot be a int"),
        (WORDS, [["the"], ["the", "cta"]], None, "sequence 1, position 1: 'cta'.*Did you mean 'cat'"),
        (tbn.HMM(START, MOVES, Poisson([1, 2])), [1, 2.5], None, "position 1: 2.5 is not a count"),
        (tbn.HMM(START, MOVES, Gaussian([1, 2], [1, 1])), [1, np.inf], None, "position 1: inf"),
        (tbn.HMM(START, MOVES, Gaussian([1, 2], [1, 1])), ["a"], None, "must be numbers"),
        (tbn.HMM(START, MOVES, Scores()), np.zeros((4, 3)), None, "must have 2 number"),
        (tbn.HMM(START, MOVES, Scores()), [[0, 0], [0, np.nan]], None, "position 1: nan"),
    ],
)
def test_bad_observations(model, obs, lengths, message):
    with pytest.raises(tbn.EvidenceError, match=message):
        model.log_likelihood(obs, lengths)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: tbn.HMM(START, [[0.7, 0.3], [0.4, 0.7]], EMITS),
            "transition, row 1: its entries sum to 1.1",
        ),
        (lambda: tbn.HMM(START, np.transpose(MOVES), EMITS), "transposed"),
        (lambda: tbn.HMM(START, MOVES, np.transpose(EMITS)), "emission.*transposed"),
        (lambda: tbn.HMM([1.5, -0.5], MOVES), "initial.*-0.5"),
        (lambda: tbn.HMM([1], MOVES), "must be 1 x 1"),
        (lambda: tbn.HMM(START, MOVES, EMITS, symbols="AB"), "each column"),
        (lambda: Gaussian([0, 1], [1, 0]), "row 1: it must be positive"),
        (lambda: Gaussian([[0, 0]], [[[1, 2], [2, 1]]]), "positive definite"),
        (lambda: Poisson([1, -1]), "row 1"),
    ],
)
def test_bad_models(build, message):
    with pytest.raises(tbn.ModelError, match=message):
        build()


@pytest.mark.parametrize("make", [list, np.array, pd.Series, pl.Series])
def test_a_column_of_texts_is_a_batch_even_if_unknown_symbols_are_allowed(make):
    assert_allclose(LETTERS.log_likelihood(make(["B", "AC"]), unknown="missing"), [SINGLE, PAIR])


@pytest.mark.parametrize(
    ("model", "obs"), [(LETTERS, ["AC", None]), (LETTERS, np.array([b"A"])), (CODES, "AC")]
)
def test_a_wrong_layout_is_not_taken_for_unknown_symbols(model, obs):
    with pytest.raises(tbn.EvidenceError, match="position 0"):
        model.log_likelihood(obs, unknown="missing")


def test_jax_scalars_and_masked_rows():
    assert CODES.log_likelihood(list(jnp.array([0, 2]))) == pytest.approx(PAIR)
    model = tbn.HMM(START, MOVES, Gaussian([[0, 0], [3, 3]], np.ones((2, 2))))
    masked = np.ma.array([[0, 1.0], [99, 1]], mask=[[0, 0], [1, 0]])
    assert model.log_likelihood(list(masked)) == model.log_likelihood([[0, 1], [None, 1]])
    assert model.log_likelihood([[[0, 1], None], [[0, 1], [0, 0]]], [1, 2])[0] == pytest.approx(
        model.log_likelihood([[0, 1]])
    )


@pytest.mark.parametrize(
    "value", [None, "many", -1, np.nan, [1, 2], np.ones((2, 2)), [[1], [1, 2]]], ids=repr
)
def test_a_bad_keyword_is_named(value):
    asks = {
        partial(CODES.fit, [0, 1]): ["iterations", "tolerance", "prior", "restarts"],
        partial(tbn.HMM.from_labelled, [0, 1], [0, 1]): ["prior", "emission"],
        partial(CODES.top_k, obs=[0]): ["k"],
        partial(CODES.sample_posterior, [0]): ["draws"],
        CODES.predict: ["steps"],
        CODES.unroll: ["steps"],
    }
    if value is not None:
        asks[CODES.stream] = ["max_delay"]
        asks[partial(CODES.sample, 1)] = ["sequences"] + ["seed"] * np.isscalar(value)
        asks[partial(CODES.viterbi, [0, 1])] = ["dtype", "lengths"] + ["unknown"] * (value is not np.nan)
    for ask, keywords in asks.items():
        for keyword in keywords:
            with pytest.raises(tbn.TensorBNError, match=f"{keyword}="):
                ask(**{keyword: value})

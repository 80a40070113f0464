"""Derivatives of a posterior, against difference quotients over the whole joint."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensorbn as tbn
from tests.support import chest_clinic, naive_bayes, random_network

# In exact arithmetic a step can be far below the smallest product of entries.
STEP = Fraction(1, 2**8000)


def quotients(net, target, state, case, likelihood):
    """For each entry, the posterior's change over a step in which its row still sums to 1."""
    worlds = []
    for names in itertools.product(*net.states.values()):
        world = dict(zip(net.variables, names))
        if all(world[v] in (cell if isinstance(cell, set) else {cell}) for v, cell in case.items()):
            code = {v: net.states[v].index(name) for v, name in world.items()}
            places = {v: tuple(code[u] for u in (*net.parents[v], v)) for v in net.variables}
            weight = math.prod(Fraction(weights[code[v]]) for v, weights in likelihood.items())
            worlds.append((world[target] == state, weight, places))
    tables = {v: np.vectorize(Fraction, [object])(cpt.values) for v, cpt in net.cpts.items()}
    for table in tables.values():
        table /= table.sum(axis=-1, keepdims=True)

    found = {}
    for name, table in tables.items():
        # What multiplies each entry: where the target has another state, and where it has this one.
        rest = np.zeros((2, *table.shape), object)
        for chosen, weight, places in worlds:
            others = math.prod(tables[v][place] for v, place in places.items() if v != name)
            rest[int(chosen), *places[name]] += weight * others
        totals = np.array([(side * table).sum() for side in rest])
        found[name] = np.zeros(table.shape)
        for *row, column in np.ndindex(table.shape) if table.shape[-1] > 1 else ():
            shares = table[*row].copy() if table[*row, column] < 1 else np.ones(table.shape[-1], object)
            shares[column] = 0
            move = -shares / Fraction(shares.sum())
            move[column] = 1
            moved = totals + STEP * (rest[:, *row] * move).sum(axis=-1)
            found[name][*row, column] = (moved[1] / moved.sum() - totals[1] / totals.sum()) / STEP
    return found


def assert_right(net, target, state, case, likelihood=None, atol=1e-13, **options):
    found = net.sensitivity(target, state, case, likelihood=likelihood, **options)
    assert list(found) == list(net.variables)
    for name, expected in quotients(net, target, state, case, likelihood or {}).items():
        assert_allclose(found[name], expected, rtol=1e-10, atol=atol, strict=True, err_msg=name)


@pytest.mark.parametrize("exponent", [0, -40])
def test_random_networks_with_zeros_and_ones(exponent):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        net = random_network(rng, 5, smallest_exponent=exponent)
        world = {name: states[0] for name, states in net.sample(1, seed=seed).items()}
        case = {name: state for name, state in world.items() if rng.random() < 0.4}
        target, other, weighted = rng.choice(net.variables, 3).tolist()
        likelihood = {}
        if seed % 2:
            case[other] = {world[other], net.states[other][0]}
            likelihood[weighted] = 3 * rng.random(len(net.states[weighted]))
        assert_right(net, target, str(rng.choice(net.states[target])), case, likelihood)


def test_by_hand():
    """P(late | rain) = t * 0.3 + (1 - t) * 0.1, where t = P(traffic | rain) = 0.8."""
    found = tbn.example("traffic").sensitivity("Late", "true", {"Rain": "true"})
    assert_allclose(found["Traffic"], [[0.2, -0.2], [0, 0]], atol=1e-15)
    assert_allclose(found["Late"], [[0.8, -0.8], [0.2, -0.2]])
    assert_array_equal(found["Rain"], [0, 0])


@pytest.mark.parametrize("state", ["yes", "no"])
@pytest.mark.parametrize("case", [{"either": "no"}, {"either": "yes", "tub": "no"}, {"lung": "yes"}])
def test_a_posterior_of_zero_or_one_still_moves(state, case):
    assert_right(chest_clinic(), "lung", state, case)


def test_a_table_that_cannot_matter_has_no_slope_however_unlikely_its_evidence():
    for seed in range(100):
        rng = np.random.default_rng(seed)
        net = random_network(rng, 5, zeros=0, smallest_exponent=-40)
        target, *others = net.variables
        case = {name: str(rng.choice(net.states[name])) for name in others if rng.random() < 0.6}
        for name, slopes in net.sensitivity(target, "s0", case).items():
            assert not slopes.any() or not net.d_separated(target, [name, *net.parents[name]], case)


def test_a_tiny_posterior_keeps_its_digits():
    net = naive_bayes([(0.001, 0.002)] * 120)
    found, p = net.sensitivity("C", "true", dict.fromkeys(net.variables[1:], "true")), 2.0**-120
    assert_allclose(found["C"], [4 * p, -4 * p])
    assert_allclose(found["X7"], [[1000 * p, -1000 * p], [-500 * p, 500 * p]])


def test_a_posterior_below_the_smallest_float_has_finite_slopes():
    """B could switch off all that speaks against A, but its entry for that is zero."""
    roots = [tbn.CPT("A", [0.5, 0.5]), tbn.CPT("B", [1, 0])]
    signs = [tbn.CPT(f"X{i}", [[[1e-200, 1], [0.5, 0.5]], [[0.5, 0.5]] * 2], ["A", "B"]) for i in range(2)]
    for state in "01":
        assert_right(tbn.BayesianNetwork([*roots, *signs]), "A", state, {"X0": "0", "X1": "0"})


@pytest.mark.parametrize("parents", [2, 9])
def test_a_noisy_or_has_the_slopes_of_its_full_table(parents):
    causes = [tbn.CPT(f"C{i}", [0.2, 0.8], [], ["true", "false"]) for i in range(parents)]
    effect = tbn.NoisyOr("E", np.linspace(0.1, 0.9, parents), [c.variable for c in causes], leak=0.05)
    case = {"E": "true"} | {f"C{i}": "false" for i in range(3, parents)}
    assert_right(tbn.BayesianNetwork([*causes, effect]), "C0", "true", case)


@pytest.mark.parametrize(
    "options", [{"backend": "jax"}, {"dtype": "float32"}, {"optimize": "greedy"}, {"optimize": "enumeration"}]
)
def test_keywords_do_not_change_the_answer(options):
    assert_right(tbn.example("burglary"), "Burglary", "true", {"JohnCalls": "true"}, **options)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("lugn", "yes"), tbn.EvidenceError, "Did you mean 'lung'"),
        ((["lung", "tub"], "yes"), tbn.EvidenceError, "not a variable"),
        (("lung", 0), tbn.EvidenceError, "not a state of lung"),
        (("lung", {"xray": "yes"}), tbn.EvidenceError, "not a state of lung"),
        (("lung", "yes", {"xray": ["yes", "no"]}), tbn.EvidenceError, "one case"),
        (
            ("xray", "yes", {"either": "no", "lung": "yes"}),
            tbn.ImpossibleEvidence,
            r"\(either=no, lung=yes\)",
        ),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        chest_clinic().sensitivity(*arguments)

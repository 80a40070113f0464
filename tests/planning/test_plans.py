import itertools
import math
import random

import numpy as np
import opt_einsum
import pytest
from numpy.testing import assert_allclose

import tensorbn as tbn
from tensorbn.planning.plan import Einsum
from tests.support import Enumeration, grid, random_network

OPTIMISERS = ["auto", "min-fill", "weighted-min-fill", "greedy", "dp", "random-greedy", tbn.MinFill(seed=3)]


def star(n):
    noisy = [[0.9, 0.1], [0.2, 0.8]]
    arms = [
        tbn.CPT(f"{child}{i}", noisy, [parent])
        for i in range(1, n + 1)
        for child, parent in (("X", "Z"), ("Y", f"X{i}"))
    ]
    return tbn.BayesianNetwork([tbn.CPT("Z", [0.5, 0.5]), *arms])


def test_the_star_costs_what_the_textbook_says():
    n = 8
    others, observed = [f"X{i}" for i in range(1, n)], [f"Y{i}" for i in range(1, n + 1)]
    first = star(n).plan(f"X{n}", observed, optimize=["Z", *others])
    last = star(n).plan(f"X{n}", observed, optimize=[*others, "Z"])
    assert (first.largest, first.width, first.order) == (2**n, n, ("Z", *others))
    assert (last.largest, last.width, last.order) == (2, 1, (*others, "Z"))


@pytest.mark.parametrize("optimize", OPTIMISERS, ids=lambda o: o if isinstance(o, str) else "seeded")
def test_a_plan_runs_in_opt_einsum_and_costs_what_its_path_does(optimize):
    for seed in range(15):
        net = random_network(np.random.default_rng(seed), zeros=0)
        *targets, observed = [v for v in net.variables if len(net.states[v]) > 1][:3]
        plan = net.plan(targets, [observed], optimize, prune=False)
        operands = [
            cpt.values[tuple(slice(None) if v in scope else 0 for v in (*cpt.parents, cpt.variable))]
            for cpt, scope in zip(net.cpts.values(), plan.inputs, strict=True)
        ]
        joint = opt_einsum.contract(plan.equation, *operands, optimize=plan.path)
        assert_allclose(joint / joint.sum(), Enumeration(net).query(targets, {observed: "s0"}), rtol=1e-10)

        scopes, flops = [set(scope) for scope in plan.inputs], 0
        for positions in plan.path:
            joined = set().union(*(scopes.pop(p) for p in sorted(positions, reverse=True)))
            flops += math.prod(len(net.states[v]) for v in joined)
            scopes.append(joined & set(targets).union(*scopes))
        assert plan.flops == flops
        assert sorted(plan.order) == sorted(set().union(*plan.inputs) - set(targets))


@pytest.mark.parametrize("weighted", [False, True])
def test_min_fill_always_takes_a_variable_of_least_fill(weighted):
    rng = random.Random(0)
    for _ in range(30):
        sizes = {v: rng.randint(2, 5) for v in "ABCDEFGHIJKL"}
        inputs = tuple("".join(rng.sample(sorted(sizes), rng.randint(1, 3))) for _ in range(18))
        edges = {frozenset(pair) for scope in inputs for pair in itertools.combinations(scope, 2)}
        left = set("".join(inputs))
        for chosen in tbn.MinFill(weighted).ordering(Einsum(inputs, "", sizes, {})):
            gaps = {
                v: set(map(frozenset, itertools.combinations([u for u in left if {u, v} in edges], 2)))
                - edges
                for v in left
            }
            fill = {v: sum(sizes[a] * sizes[b] if weighted else 1 for a, b in gaps[v]) for v in left}
            assert fill[chosen] == min(fill.values())
            edges |= gaps[chosen]
            left.remove(chosen)
        assert not left


def test_min_fill_is_an_opt_einsum_optimiser():
    a, b, c = np.random.default_rng(0).random((3, 4, 4))
    assert_allclose(opt_einsum.contract("ij,jk,kl->li", a, b, c, optimize=tbn.MinFill()), (a @ b @ c).T)


def test_auto_is_no_worse_than_any_competitor():
    net = grid(9, states=3)
    rivals = [
        net.plan(prune=False, optimize=name).flops for name in ("min-fill", "weighted-min-fill", "greedy")
    ]
    assert net.plan(prune=False).flops <= min(rivals)


def test_pruning_and_printing():
    plan = tbn.example("burglary").plan("Burglary", ["Alarm"])
    assert plan.inputs == (("Burglary",), ("Earthquake",), ("Burglary", "Earthquake"))
    assert plan.equation == "a,b,ab->a"
    assert (
        "join f1(Earthquake), f2(Burglary, Earthquake); eliminate Earthquake -> f3(Burglary), size 2"
        in str(plan)
    )
    assert tbn.example("burglary").plan().flops == 0


def test_a_plan_its_path_and_its_ordering_can_be_handed_to_a_query(route):
    net, columns = grid(3), {"G2_2": ["0", "1"], "G0_1": ["1", "0" if route.one_case else None]}
    plan = net.plan("G1_0", list(columns), "min-fill")
    expected = [Enumeration(net).query(["G1_0"], {"G2_2": a, "G0_1": b}) for a, b in zip(*columns.values())]
    for optimize in plan, plan.path, plan.order:
        route.options["optimize"] = optimize
        assert_allclose(route.query(net, ["G1_0"], columns), expected, rtol=1e-10)


def test_a_random_search_leaves_the_global_generator_alone():
    state = random.getstate()
    grid(3).plan(prune=False, optimize="random-greedy")
    assert random.getstate() == state


@pytest.mark.parametrize(
    ("optimize", "message"),
    [
        ("minfill", "names no optimiser"),
        (["Rain"], "leaves out Traffic"),
        (["Rain", "Rain", "Traffic"], "Rain 2 times"),
        (["Snow"], "not a variable"),
        ([(0, 1)], "incomplete"),
        ([(0, 3), (0, 1)], "from 0 to 2"),
        ([(0, 0), (0, 1)], "distinct"),
        (7, "not understood"),
    ],
)
def test_bad_optimize(optimize, message):
    with pytest.raises(tbn.TensorBNError, match=message):
        tbn.example("traffic").query("Late", optimize=optimize)

import itertools

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorbn as tbn
from tensorbn.model.independence import d_separated, independences, markov_blanket
from tests.support import Enumeration, random_network


def random_graphs(count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        names, density = [f"V{i}" for i in rng.permutation(rng.integers(2, 10))], rng.choice([0.2, 0.4, 0.9])
        graph = nx.DiGraph()
        graph.add_nodes_from(sorted(names))
        graph.add_edges_from(arc for arc in itertools.combinations(names, 2) if rng.random() < density)
        yield rng, graph, {name: tuple(graph.predecessors(name)) for name in graph}


def test_d_separation_agrees_with_networkx():
    answers = []
    for rng, graph, parents in random_graphs(200):
        for _ in range(10):
            first, second, *rest = rng.permutation(list(graph)).tolist()
            sets = [{first}, {second}, set(), set()]
            for name in rest:
                sets[rng.choice(4, p=[0.1, 0.1, 0.4, 0.4])].add(name)
            answers.append(d_separated(parents, *sets[:3]))
            assert answers[-1] == nx.is_d_separator(graph, *sets[:3])
    assert 300 < sum(answers) < 1700


def test_blankets_and_statements_agree_with_networkx():
    for _, graph, parents in random_graphs(200):
        moral = nx.moral_graph(graph)
        assert all(markov_blanket(parents, name) == set(moral[name]) for name in graph)
        others = {v: set(graph) - nx.descendants(graph, v) - {v, *parents[v]} for v in graph}
        found = [(s.variable, set(s.others), s.given) for s in independences(parents)]
        assert found == [(v, others[v], parents[v]) for v in graph if others[v]]


def test_the_dentist():
    net = tbn.example("dentist")
    assert not net.d_separated("Toothache", "Catch")
    assert not net.d_separated("Toothache", "Catch", given="Weather")
    assert net.d_separated("toothache", ["Catch", "Weather"], given="Cavity")
    assert str(net.independences()[-1]) == "Catch is independent of Weather, Toothache given Cavity"
    assert repr(net.independences()[1]) == "<Cavity is independent of Weather>"
    with pytest.raises(tbn.EvidenceError, match="Did you mean 'Cavity'"):
        net.d_separated("Toothache", "Catch", given="Cavty")


def test_sets_that_overlap():
    net = tbn.example("burglary")
    assert not net.d_separated("Alarm", "Alarm")
    assert net.d_separated("Alarm", net.variables, given="Alarm")
    assert net.d_separated(net.variables, "Alarm", given="Alarm")
    assert not net.d_separated(["Alarm", "Burglary"], "Earthquake", given="Alarm")


def test_a_long_chain():
    names = list(map(str, range(50_000)))
    parents = {"0": ()} | {child: (parent,) for parent, child in itertools.pairwise(names)}
    assert not d_separated(parents, ["0"], names[-1:], []) and d_separated(parents, ["0"], names[-1:], ["7"])
    statements = independences(parents)
    assert len(statements) == len(names) - 2 and statements[1].others == ("0", "1")


def test_parameter_counts():
    net = tbn.example("burglary")
    assert (net.free_parameters, net.joint_parameters) == (10, 31)
    assert tbn.example("dentist").free_parameters == 3 + 1 + 2 + 2
    causes = [tbn.CPT(f"C{i}", [0.1, 0.9], states=["true", "false"]) for i in range(100)]
    noisy = tbn.BayesianNetwork(
        [*causes, tbn.NoisyOr("E", [0.5] * 100, [c.variable for c in causes], leak=0.1)]
    )
    assert (noisy.free_parameters, noisy.joint_parameters) == (100 + 101, 2**101 - 1)


def test_doing_is_not_seeing():
    net = tbn.example("burglary")
    done = net.do({"alarm": True})
    assert done.query("Burglary")["true"] == pytest.approx(0.001)
    assert done.query("JohnCalls")["true"] == pytest.approx(0.9)
    assert done.parents["Alarm"] == () and net.parents["Alarm"] == ("Burglary", "Earthquake")
    with pytest.raises(tbn.EvidenceError, match="not a state of Alarm"):
        net.do({"Alarm": "loud"})


@pytest.mark.parametrize(
    ("interventions", "message"),
    [
        ("Alarm", "takes a mapping"),
        ({"Alram": "true"}, "Did you mean 'Alarm'"),
        ({"Alarm": {"true", "false"}}, "not a state"),
        ({"Alarm": "true", "alarm": "false"}, "twice"),
    ],
)
def test_a_bad_intervention(interventions, message):
    with pytest.raises(tbn.EvidenceError, match=message):
        tbn.example("burglary").do(interventions)


def test_evidence_against_an_intervention_is_impossible():
    done = tbn.example("burglary").do({"Alarm": "true", "JohnCalls": "false"})
    assert done.log_probability({"Alarm": "true", "MaryCalls": "true"}) == pytest.approx(np.log(0.7))
    with pytest.raises(tbn.ImpossibleEvidence):
        done.query("Burglary", {"JohnCalls": "true"})


@pytest.mark.parametrize("seed", range(5))
def test_an_intervention_divides_the_joint_by_its_table(seed):
    net = random_network(np.random.default_rng(seed), size=5, zeros=0)
    axis, cpt = net.variables.index("V3"), net.cpts["V3"]
    expected = np.exp(Enumeration(net).log_joint)
    for codes in np.ndindex(expected.shape):
        row = tuple(codes[net.variables.index(parent)] for parent in cpt.parents)
        expected[codes] *= (codes[axis] == 0) / cpt.values[row][0]
    assert_allclose(net.do({"V3": "s0"}).query(net.variables).values, expected)

"""Networks to test on, and answers that share no code with the library."""

import itertools
import math

import numpy as np
import pytest
from scipy.special import logsumexp

import tensorbn as tbn
from benchmarks.workloads import network_files

YES_NO = ["true", "false"]


def real_network(name):
    files = network_files()
    if name not in files:
        pytest.skip(f"{name}.bif.gz is not in TENSORBN_DATA/networks")
    return tbn.read(files[name])


def random_network(rng, size=7, zeros=0.25, smallest_exponent=0):
    """Declared in a random order, with one-state variables, zeros, and perhaps tiny entries."""
    sizes = rng.choice([1, 2, 3, 4], size, p=[0.1, 0.4, 0.35, 0.15])
    cpts = []
    for child in range(size):
        parents = rng.permutation(child)[: rng.integers(4)]
        shape = [*sizes[parents], sizes[child]]
        values = (
            rng.random(shape) * (rng.random(shape) > zeros) * 10.0 ** (smallest_exponent * rng.random(shape))
        )
        np.put_along_axis(values, rng.integers(shape[-1], size=[*shape[:-1], 1]), 1.0, axis=-1)
        values /= values.sum(axis=-1, keepdims=True)
        cpts.append(
            tbn.CPT(f"V{child}", values, [f"V{p}" for p in parents], [f"s{i}" for i in range(shape[-1])])
        )
    return tbn.BayesianNetwork([cpts[i] for i in rng.permutation(size)])


def tied_network(rng, size=7):
    """Its probabilities are few and round, so that many explanations tie."""
    cpts = []
    for cpt in random_network(rng, size).cpts.values():
        values = np.ceil(cpt.values * 1.3)
        cpts.append(tbn.CPT(cpt.variable, values / values.sum(-1, keepdims=True), cpt.parents, cpt.states))
    return tbn.BayesianNetwork(cpts)


def random_markov(rng, size=7, largest_exponent=3):
    """With zeros, factors over no variable, and variables in no factor. State 0 throughout is possible."""
    states = {f"V{i}": [f"s{j}" for j in range(rng.choice([1, 2, 2, 3, 3, 4]))] for i in range(size)}
    factors = []
    for _ in range(size + 2):
        scope = rng.permutation(list(states))[: rng.integers(4)].tolist()
        shape = [len(states[v]) for v in scope]
        values = np.array(10.0 ** (largest_exponent * rng.uniform(-1, 1, shape)) * (rng.random(shape) > 0.15))
        values.flat[0] += 0.5
        factors.append(tbn.Factor(scope, values, {v: states[v] for v in scope}))
    return tbn.MarkovNetwork(factors, states)


def random_columns(net, rng, rows):
    """Uniform states, so some rows are impossible. Columns are absent, complete, gapped or empty."""
    columns = {}
    for name in rng.permutation(net.variables)[: rng.integers(1, len(net.variables) + 1)].tolist():
        missing = rng.choice([0, 0, 0.3, 0.6, 1])
        columns[name] = [
            None if rng.random() < missing else str(rng.choice(net.states[name])) for _ in range(rows)
        ]
    return columns


def soften(net, columns, rng, exponent=0):
    """With sets of states in one column, and likelihoods from 10^-exponent to 10^exponent, or zero."""
    name, cells = next(iter(columns.items()))
    states = net.states[name]
    soft = {name: [{s for s in states if rng.random() < 0.7} if rng.random() < 0.6 else c for c in cells]}
    for variable in rng.permutation(net.variables)[:2].tolist():
        shape = len(cells), len(net.states[variable])
        scales = 10.0 ** (exponent * rng.uniform(-1, 1, shape))
        soft["likelihood", variable] = 3 * rng.random(shape) * scales * (rng.random(shape) > 0.2)
    return columns | soft


def rows_of(columns):
    return [dict(zip(columns, cells)) for cells in zip(*columns.values())]


class Enumeration:
    """The whole joint, in logarithms, one assignment at a time."""

    def __init__(self, net):
        self.net = net
        self.log_joint = np.empty([len(net.states[v]) for v in net.variables])
        if isinstance(net, tbn.MarkovNetwork):
            tables = [(factor.values, factor.variables) for factor in net.factors]
        else:
            tables = [(cpt.values, (*cpt.parents, cpt.variable)) for cpt in net.cpts.values()]
        for codes in itertools.product(*map(range, self.log_joint.shape)):
            code = dict(zip(net.variables, codes))
            terms = [values[tuple(code[v] for v in scope)] for values, scope in tables]
            self.log_joint[codes] = sum(map(math.log, terms)) if all(terms) else -math.inf
        self.log_partition = logsumexp(self.log_joint)
        if isinstance(net, tbn.MarkovNetwork):
            self.log_joint -= self.log_partition

    def _given(self, case):
        """A cell is a state, a set of states or None. The key ("likelihood", variable) has weights."""
        joint = self.log_joint.copy()
        for axis, name in enumerate(self.net.variables):
            if (cell := case.get(name)) is not None:
                kept = cell if isinstance(cell, set) else {cell}
                np.moveaxis(joint, axis, 0)[[s not in kept for s in self.net.states[name]]] = -math.inf
            with np.errstate(divide="ignore"):
                np.moveaxis(joint, axis, -1)[...] += np.log(case.get(("likelihood", name), 1.0))
        return joint

    def log_marginal(self, variables, case):
        """Of P(variables, case)."""
        axes = [self.net.variables.index(name) for name in variables]
        joint = np.moveaxis(self._given(case), axes, range(len(axes)))
        return np.logaddexp.reduce(joint.reshape(*joint.shape[: len(axes)], -1), axis=-1)

    def log_probability(self, case):
        return np.logaddexp.reduce(self._given(case), axis=None)

    def query(self, variables, case):
        """NaN if the case is impossible."""
        joint = self.log_marginal(variables, case)
        with np.errstate(invalid="ignore"):
            return np.exp(joint - np.logaddexp.reduce(joint, axis=None))


def naive_bayes(likelihoods):
    """A uniform class C, and for each pair P(true | C) a child X0, X1, ..."""
    children = [
        tbn.CPT(f"X{i}", [[a, 1 - a], [b, 1 - b]], ["C"], YES_NO) for i, (a, b) in enumerate(likelihoods)
    ]
    return tbn.BayesianNetwork([tbn.CPT("C", [0.5, 0.5], [], YES_NO), *children])


def grid(side, states=2, seed=0):
    """Each variable depends on those above it and to its left."""
    rng = np.random.default_rng(seed)
    cpts = []
    for i, j in itertools.product(range(side), repeat=2):
        parents = [f"G{a}_{b}" for a, b in ((i - 1, j), (i, j - 1)) if min(a, b) >= 0]
        cpts.append(tbn.CPT(f"G{i}_{j}", rng.dirichlet(np.ones(states), [states] * len(parents)), parents))
    return tbn.BayesianNetwork(cpts)


def chest_clinic():
    """The part of Lauritzen and Spiegelhalter's network where `either` is a logical or."""
    states = ["yes", "no"]
    return tbn.BayesianNetwork(
        [
            tbn.CPT("tub", [0.01, 0.99], [], states),
            tbn.CPT("lung", [0.055, 0.945], [], states),
            tbn.CPT("either", [[[1, 0], [1, 0]], [[1, 0], [0, 1]]], ["lung", "tub"], states),
            tbn.CPT("xray", [[0.98, 0.02], [0.05, 0.95]], ["either"], states),
        ]
    )


BIF = """network garden {
}
variable Rain {
  type discrete [ 2 ] { TRUE, FALSE };
}
variable Watering {
  type discrete [ 3 ] { None, 1, 2 };
}
variable Grass {
  type discrete [ 2 ] { wet, dry };
}
probability ( Rain ) {
  table 0.2, 0.8;
}
probability ( Watering | Rain ) {
  (TRUE) 0.9, 0.1, 0.0;
  (FALSE) 0.5, 0.3, 0.2;
}
probability ( Grass | Watering, Rain ) {
  (None, TRUE) 0.8, 0.2;
  (1, TRUE) 0.9, 0.1;
  (2, TRUE) 0.99, 0.01;
  (None, FALSE) 0.0, 1.0;
  (1, FALSE) 0.6, 0.4;
  (2, FALSE) 0.7, 0.3;
}
"""

"""Data to learn from, and EM by enumeration."""

import itertools

import numpy as np

import tensorbn as tbn
from benchmarks.workloads import sample


def drawn(net, rows, rng, missing=0.0, hidden=()):
    """Columns of names, with None for a missing cell."""
    codes = sample(net, rows, rng)
    return {
        name: np.where(rng.random(rows) < missing, None, np.array(net.states[name], object)[codes[name]])
        for name in net.variables
        if name not in hidden
    }


def uniform(net):
    return tbn.BayesianNetwork(
        tbn.CPT(name, np.full(cpt.shape, 1 / len(cpt.states)), cpt.parents, cpt.states)
        for name, cpt in net.cpts.items()
    )


def enumerated_counts(net, columns, weights):
    """The weighted log-likelihood and each table's expected counts, from the whole joint."""
    worlds = np.array(list(itertools.product(*(range(len(net.states[v])) for v in net.variables))))
    code = dict(zip(net.variables, worlds.T))
    entries = {v: tuple(code[u] for u in (*net.parents[v], v)) for v in net.variables}
    joint = np.prod([net.cpts[v].values[entries[v]] for v in net.variables], axis=0)
    log_likelihood, mass = 0.0, np.zeros(len(worlds))
    for weight, cells in zip(weights, zip(*columns.values())):
        agreeing = joint.copy()
        for name, cell in zip(columns, cells):
            if cell is not None:
                agreeing *= code[name] == net.states[name].index(cell)
        log_likelihood += weight * np.log(agreeing.sum())
        mass += weight * agreeing / agreeing.sum()
    counts = {v: np.zeros(net.cpts[v].shape) for v in net.variables}
    for v in net.variables:
        np.add.at(counts[v], entries[v], mass)
    return log_likelihood, counts


def assert_same_tables(first, second, atol=1e-12):
    assert (first.states, first.parents) == (second.states, second.parents)
    for name, cpt in first.cpts.items():
        np.testing.assert_allclose(cpt.values, second.cpts[name].values, rtol=0, atol=atol, err_msg=name)

"""Models to test on, and answers that share no code with the library."""

import itertools

import numpy as np
from scipy.special import logsumexp

import tensorbn as tbn


def log(values):
    with np.errstate(divide="ignore"):
        return np.log(values)


def rows(rng, count, width, zeros=0.0):
    values = rng.random((count, width)) * (rng.random((count, width)) >= zeros)
    values[np.arange(count), rng.integers(width, size=count)] += 0.2
    return values / values.sum(axis=1, keepdims=True)


def random_model(rng, states=3, symbols=4, zeros=0.0):
    return tbn.HMM(
        rows(rng, 1, states, zeros)[0], rows(rng, states, states, zeros), rows(rng, states, symbols, zeros)
    )


def evidence(model, obs):
    """Log-likelihoods (steps, states) for codes or None."""
    table = log(model.emission.probabilities)
    return np.array([np.zeros(len(table)) if o is None else table[:, o] for o in obs]).reshape(
        len(obs), len(table)
    )


def path_score(model, scores, path):
    path = np.asarray(path)
    moves = log(model.transition[path[:-1], path[1:]]).sum()
    return log(model.initial[path[0]]) + moves + scores[np.arange(len(path)), path].sum()


def every_path(model, scores):
    paths = np.array(list(itertools.product(range(len(model.initial)), repeat=len(scores))))
    return paths, np.array([path_score(model, scores, path) for path in paths])


def enumerated_marginals(model, scores):
    paths, totals = every_path(model, scores)
    return np.einsum("p,ptk->tk", np.exp(totals - logsumexp(totals)), np.eye(len(model.initial))[paths])


def textbook(model, scores):
    """Step by step in logarithms: the log-likelihood, filtered, smoothed, and the best path's score."""
    moves = log(model.transition)
    alpha, beta = np.zeros((2, *scores.shape))
    alpha[0] = best = log(model.initial) + scores[0]
    for t in range(1, len(scores)):
        alpha[t] = np.logaddexp.reduce(alpha[t - 1][:, None] + moves) + scores[t]
        best = (best[:, None] + moves).max(axis=0) + scores[t]
        beta[-t - 1] = np.logaddexp.reduce(moves + scores[-t] + beta[-t], axis=1)
    filtered, smoothed = (np.exp(x - logsumexp(x, axis=1, keepdims=True)) for x in (alpha, alpha + beta))
    return logsumexp(alpha[-1]), filtered, smoothed, best.max()

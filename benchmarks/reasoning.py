"""Explanations and samples: beside our own marginals where no peer can do them, and else beside the peers."""

import statistics
from functools import partial

import numpy as np
import pyagrum

import tensorbn as tbn
from benchmarks import workloads
from benchmarks.measure import check_agreement, duration, each_timed, heading, line, ratio, timed
from benchmarks.tables import TIMED, WARM_UP, warm

CASES, ROWS, DRAWS = 8, 100_000, 100_000
# A share of DRAWS draws is within this of its probability: six standard deviations.
SAMPLING_ERROR = 0.01


def explanations(files, seed):
    heading("Explanations", "network", "first call", "`mpe`", "over `marginals`", "`top_k(100)` over `mpe`")
    for name, path in files.items():
        # Each has a network of its own, so that none finds its plans made by another.
        asked = [(e,) for _, e in workloads.questions(tbn.read(path), CASES + 1, np.random.default_rng(seed))]
        first, best, found = each_timed(partial(_best, tbn.read(path)), asked)
        marginals = each_timed(tbn.read(path).marginals, asked)[1]
        _, ranked, lists = each_timed(partial(_hundred_best, tbn.read(path)), asked)
        check_agreement([e.log_probability for e in found], [e[0].log_probability for e in lists], name)
        line(name, duration(first), duration(best), ratio(best / marginals), ratio(ranked / best))
    if "alarm" in files:
        _table(tbn.read(files["alarm"]), np.random.default_rng(seed))


def _best(net, evidence):
    return _named(net.mpe(evidence))


def _hundred_best(net, evidence):
    return [*map(_named, net.top_k(100, evidence))]


def _named(explanation):
    assert explanation.assignment is not None  # the names are made on first use
    return explanation


def _table(net, rng):
    heading(f"Explanations of a table: alarm, {ROWS:,} rows", "call", "first call", "warm", "over `query`")
    target = net.variables[rng.integers(len(net.variables))]
    tables = [workloads.frame(net, ROWS, rng, without=target) for _ in range(WARM_UP + TIMED)]
    first, query, _ = warm(lambda table: net.query(target, table), tables)
    line(f"`query` of {target}", duration(first), duration(query), "")
    first, seconds, best = warm(partial(_best, net), tables)
    alone = [net.mpe(case).log_probability for case in workloads.cases(tables[-1][:200])]
    check_agreement(best.log_probability[:200], alone, "mpe")
    line("`mpe`", duration(first), duration(seconds), ratio(seconds / query))


def samples(files, seed):
    if "alarm" not in files:
        return
    from pgmpy.sampling import BayesianModelSampling

    net = tbn.read(files["alarm"])
    heading(f"{DRAWS:,} samples of alarm, as state names", "sampler", "first call", "warm", "over our prior")

    def agrum(model):
        generator = pyagrum.BNDatabaseGenerator(model)
        generator.drawSamples(DRAWS)
        return generator.to_pandas(with_labels=True)

    def rarest(name):
        return net.states[name][int(net.query(name).values.argmin())]

    leaves = [v for v in net.variables if not any(v in parents for parents in net.parents.values())]
    unlikely, model, sampler = (
        {v: rarest(v) for v in leaves},
        net.to_pyagrum(),
        BayesianModelSampling(net.to_pgmpy()),
    )
    samplers = {
        "tensorbn, prior": (None, lambda: net.sample(DRAWS, seed=seed)),
        f"tensorbn, log P(evidence) = {net.log_probability(unlikely):.0f}": (
            unlikely,
            lambda: net.sample(DRAWS, unlikely, seed=seed),
        ),
        "pyAgrum, prior": (None, lambda: agrum(model)),
        "pgmpy, prior": (None, lambda: sampler.forward_sample(DRAWS, seed=seed, show_progress=False)),
    }
    prior = None
    for label, (evidence, draw) in samplers.items():
        seconds, results = zip(*(timed(draw) for _ in range(4)))
        for name, posterior in net.marginals(evidence).items():
            shares = [np.mean(results[-1][name] == state) for state in net.states[name]]
            np.testing.assert_allclose(shares, posterior.values, atol=SAMPLING_ERROR, err_msg=label)
        steady = statistics.median(seconds[1:])
        prior = prior or steady
        line(label, duration(seconds[0]), duration(steady), ratio(steady / prior))

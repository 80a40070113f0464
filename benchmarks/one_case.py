"""One posterior, and all marginals, with fresh evidence on each call."""

from functools import partial

import numpy as np

import tensorbn as tbn
from benchmarks import peers, workloads
from benchmarks.measure import check_agreement, duration, each_timed, heading, line, ratio, summary

POSTERIORS, MARGINALS = 50, 12
# pgmpy is far slower than pyAgrum, and exhausts memory on the larger networks.
PGMPY_VARIABLES = 110


def posterior(files, seed):
    heading("One posterior", "network", "variables", "first call", "tensorbn", "pyAgrum", "pgmpy", "ratio")
    ratios = [_posterior(name, tbn.read(path), np.random.default_rng(seed)) for name, path in files.items()]
    print(f"\nAgainst the fastest peer: {summary(ratios)}.")


def _posterior(name, net, rng):
    asked = workloads.questions(net, POSTERIORS + 1, rng)
    first, ours, answers = each_timed(lambda target, evidence: net.query(target, evidence).values, asked)
    model = net.to_pyagrum()
    rivals = [partial(peers.agrum_posterior, engine(model)) for engine in peers.AGRUM_ENGINES]
    if len(net.variables) <= PGMPY_VARIABLES:
        rivals.append(partial(peers.pgmpy_posterior, peers.pgmpy_engine(net)))
    times = []
    for rival in rivals:
        _, seconds, theirs = each_timed(rival, asked)
        check_agreement(answers, theirs, name)
        times.append(seconds)
    pgmpy = duration(times[2]) if len(times) > 2 else "not run"
    line(
        name,
        len(net.variables),
        *map(duration, (first, ours, min(times[:2]))),
        pgmpy,
        ratio(min(times) / ours),
    )
    return min(times) / ours


def marginals(files, seed):
    heading("All marginals", "network", "first call", "tensorbn", "pyAgrum", "ratio")
    ratios = [_marginals(name, tbn.read(path), np.random.default_rng(seed)) for name, path in files.items()]
    print(f"\nAgainst LazyPropagation: {summary(ratios)}.")


def _marginals(name, net, rng):
    asked = [
        ([v for v in net.variables if v not in evidence], evidence)
        for _, evidence in workloads.questions(net, MARGINALS + 1, rng)
    ]

    def unobserved(variables, evidence):
        found = net.marginals(evidence)
        return [found[v].values for v in variables]

    first, ours, answers = each_timed(unobserved, asked)
    model = net.to_pyagrum()
    _, seconds, theirs = each_timed(partial(peers.agrum_marginals, peers.AGRUM_ENGINES[0](model)), asked)
    check_agreement(map(np.concatenate, answers), map(np.concatenate, theirs), name)
    line(name, *map(duration, (first, ours, seconds)), ratio(seconds / ours))
    return seconds / ours

"""EM against pyAgrum, and the classifier against the query that it makes.

pgmpy's EM drops every row with a missing cell, so it cannot do this work.
"""

import numpy as np
import pyagrum

import tensorbn as tbn
from benchmarks import workloads
from benchmarks.measure import check_agreement, duration, heading, line, ratio, timed
from tensorbn.sklearn import BayesianNetworkClassifier

ROWS = 10_000
UPDATES = 20
CLASSIFIED = ("alarm", "hepar2", "hailfinder")
CLASSIFIED_ROWS = (1000, 100_000)
REPEATS = 15


def run(files, seed):
    rng = np.random.default_rng(seed)
    if "alarm" in files:
        _em(tbn.read(files["alarm"]), rng)
    heading(
        "predict_proba, 30% of cells missing", "network", "rows", "first call", "later", "net.query", "extra"
    )
    for name in filter(files.__contains__, CLASSIFIED):
        for rows in CLASSIFIED_ROWS:
            _classifier(name, tbn.read(files[name]), rows, rng)


def _em(truth, rng):
    table = workloads.frame(truth, ROWS, rng)
    start = tbn.BayesianNetwork(
        tbn.CPT(name, (cpt.values + 1 / len(cpt.states)) / 2, cpt.parents, cpt.states)
        for name, cpt in truth.cpts.items()
    )
    # A fit of one update also encodes the frame, and scores its result in a second pass.
    first, ours = timed(start.fit, table, iterations=1)
    later = min(timed(start.fit, table, iterations=1)[0] for _ in range(3))
    longer, fitted = timed(start.fit, table, iterations=UPDATES, tolerance=0)
    each = longer / (len(fitted.history) - 1)

    model = start.to_pyagrum()
    learner = pyagrum.BNLearner(table.astype(object).fillna("?"), model, ["?"])
    learner.useNoPrior().useEMWithDiffCriterion(1e-12, 0.0).EMsetMaxIter(1)
    theirs, found = timed(learner.learnParameters, model, False)
    tables = [found.cpt(v).reorganize([v, *reversed(given)]).toarray() for v, given in start.parents.items()]
    check_agreement([cpt.values for cpt in ours.cpts.values()], tables, "one update of EM")

    heading(
        f"One update of EM: alarm, {ROWS:,} rows, 30% of cells missing",
        "tensorbn",
        "time",
        "pyAgrum",
        "ratio",
    )
    for what, seconds in (
        ("first call", first),
        ("later call", later),
        (f"mean in a fit of {UPDATES}", each),
    ):
        line(what, duration(seconds), duration(theirs), ratio(theirs / seconds))


def _classifier(name, net, rows, rng):
    target = net.variables[len(net.variables) // 2]
    table = workloads.frame(net, rows, rng, without=target)
    classifier = BayesianNetworkClassifier(net, target).fit(table)
    first, probabilities = timed(classifier.predict_proba, table)
    posterior = net.query(target, table)
    check_agreement(probabilities.T, [posterior[state] for state in classifier.classes_], name)
    # In turn, since both use one program, which may be compiled along the way.
    pairs = [
        (timed(classifier.predict_proba, table)[0], timed(net.query, target, table)[0])
        for _ in range(REPEATS)
    ]
    ours, plain = np.median(pairs, axis=0)
    line(name, f"{rows:,}", duration(first), duration(ours), duration(plain), f"{ours / plain - 1:+.0%}")

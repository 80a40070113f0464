"""Frames with 30% of their cells missing, against pyAgrum row by row."""

import statistics

import numpy as np

import tensorbn as tbn
from benchmarks import peers, workloads
from benchmarks.measure import check_agreement, duration, heading, line, ratio, timed

ROWS = {
    **dict.fromkeys(["alarm", "hepar2", "win95pts", "hailfinder"], 100_000),
    **dict.fromkeys(["insurance", "pathfinder", "andes", "pigs"], 5_000),
    **dict.fromkeys(["water", "mildew", "barley", "diabetes", "link", "munin", "munin1"], 200),
}
WARM_UP, TIMED = 4, 5
# pyAgrum's loop takes the same time for each row, so it is timed on up to this many.
PEER_ROWS = 1_000


def agrum_per_row(net, target, table, ours, what):
    """Seconds a row for the faster engine, once its answers are seen to agree."""
    model, cases = net.to_pyagrum(), workloads.cases(table.iloc[:PEER_ROWS])
    times = []
    for engine in peers.AGRUM_ENGINES:
        seconds, theirs = timed(peers.agrum_rows, engine(model), target, cases)
        check_agreement([ours[: len(cases)]], [theirs], what)
        times.append(seconds / len(cases))
    return min(times)


def warm(call, tables):
    """The first call's seconds, the median after warming up, and the last result."""
    seconds, results = zip(*(timed(call, table) for table in tables))
    return seconds[0], statistics.median(seconds[WARM_UP:]), results[-1]


def run(files, seed):
    heading("Tables", "network", "target", "rows", "first call", "warm, a row", "pyAgrum, a row", "ratio")
    for name, rows in ROWS.items():
        if name in files:
            _network(name, tbn.read(files[name]), rows, np.random.default_rng(seed))


def _network(name, net, rows, rng):
    target = net.variables[rng.integers(len(net.variables))]
    tables = [workloads.frame(net, rows, rng, without=target) for _ in range(WARM_UP + TIMED)]
    first, ours, answer = warm(lambda table: net.query(target, table, nulls="missing").values, tables)
    theirs = agrum_per_row(net, target, tables[-1], answer, name)
    line(name, target, f"{rows:,}", *map(duration, (first, ours / rows, theirs)), ratio(theirs * rows / ours))

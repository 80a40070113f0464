"""One query on alarm through each kind of table, and as the rows grow."""

from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa

import tensorbn as tbn
from benchmarks import workloads
from benchmarks.measure import check_agreement, duration, heading, line, ratio, timed
from benchmarks.tables import agrum_per_row

TARGET, ROWS, REPEATS = "HYPOVOLEMIA", 100_000, 9
BACKENDS = ("numpy", "jax")


def _steady(net, table, backend):
    call = partial(net.query, TARGET, table, backend=backend)
    return call().values, np.median([timed(call)[0] for _ in range(REPEATS)])


def run(files, seed):
    if "alarm" not in files:
        return
    net, rng = tbn.read(files["alarm"]), np.random.default_rng(seed)
    frame = workloads.frame(net, ROWS, rng, without=TARGET)
    strings = frame.astype("string")
    kinds = {
        "pandas, categorical": frame,
        "pandas, strings": strings,
        "pandas, objects": frame.astype(object),
        "PyArrow, strings": pa.table(strings),
        "Polars, strings": pl.from_pandas(strings),
        "Polars, categorical": pl.from_pandas(frame),
        "lists": {name: column.tolist() for name, column in frame.items()},
    }
    expected = net.query(TARGET, frame, backend="numpy").values
    peer = agrum_per_row(net, TARGET, frame, expected, "alarm")
    columns = [f"{backend}, {what}" for backend in BACKENDS for what in ("a row", "ratio to pyAgrum")]
    heading(f"Kinds of table: alarm, {ROWS:,} rows", "table", *columns)
    for kind, table in kinds.items():
        cells = []
        for backend in BACKENDS:
            values, seconds = _steady(net, table, backend)
            check_agreement([values], [expected], kind)
            cells += [duration(seconds / ROWS), ratio(peer * ROWS / seconds)]
        line(kind, *cells)

    heading("Growing tables: alarm", "rows", *BACKENDS)
    for rows in (100, 1_000, 10_000, 100_000, 1_000_000):
        table = workloads.frame(net, rows, rng, without=TARGET)
        line(f"{rows:,}", *(duration(_steady(net, table, backend)[1]) for backend in BACKENDS))

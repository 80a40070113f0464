"""Reading BIF files, uncompressed, against pyAgrum."""

import gzip
import tempfile
from pathlib import Path

import numpy as np
import pyagrum

import tensorbn as tbn
from benchmarks.measure import duration, heading, line, ratio, summary, timed

REPEATS = 5


def run(files, seed):
    heading("Reading BIF", "network", "tensorbn", "pyAgrum", "ratio")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        for name, source in files.items():
            path = Path(folder, f"{name}.bif")
            path.write_bytes(gzip.decompress(source.read_bytes()))
            ours, net = _best(tbn.read, path)
            try:
                theirs, model = _best(pyagrum.loadBN, str(path))
            except pyagrum.GumException:
                line(name, duration(ours), "cannot read it", "")
                continue
            for variable, cpt in net.cpts.items():
                table = model.cpt(variable).reorganize([variable, *reversed(cpt.parents)]).toarray()
                np.testing.assert_allclose(cpt.values, table, atol=1e-6)  # pyAgrum reads single precision
            ratios.append(theirs / ours)
            line(name, duration(ours), duration(theirs), ratio(theirs / ours))
    if ratios:
        print(f"\nAgainst pyAgrum: {summary(ratios)}.")


def _best(read, path):
    return min((timed(read, path) for _ in range(REPEATS)), key=lambda pair: pair[0])

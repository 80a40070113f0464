"""Several devices. JAX fixes their number when it starts, so they need a process of their own."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks import workloads
from tensorbn.engine import compiled
from tests.support import grid

DEVICES = 3


def check_sharded_rows():
    made, real = [], compiled.Compiled
    compiled.Compiled = lambda *arguments: made.append(real(*arguments)) or made[-1]
    net, rng = grid(2, states=3), np.random.default_rng(0)
    frame, soft = workloads.frame(net, 1001, rng, "G0_0"), {"G0_1": rng.random((1001, 3))}
    for ask in (
        lambda **options: net.query("G0_0", frame, likelihood=soft, **options).values,
        lambda **options: net.mpe(frame, **options).log_probability,
    ):
        np.testing.assert_allclose(ask(backend="jax"), ask(backend="numpy"), rtol=1e-12)
    assert [len(program._tables[0].devices()) for program in made] == [DEVICES] * 2


def test_sharded_rows_equal_those_of_numpy():
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(DEVICES)}
    script = f"import {__name__} as tests; tests.check_sharded_rows()"
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], env=environment, check=True)

"""Several devices. JAX fixes their number when it starts, so they need a process of their own."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np

import tensorbn as tbn
from tensorbn.hmm import tiles

DEVICES = 3  # which divides no tile's usual number of lanes


def answers():
    rng = np.random.default_rng(0)
    chain = [0.5, 0.3, 0.2], rng.dirichlet(np.ones(3), 3)
    symbols = tbn.HMM(*chain, rng.dirichlet(np.ones(4), 3))
    numbers = tbn.HMM(*chain, tbn.hmm.Gaussian([0.0, 1.0, 3.0], [1.0, 0.5, 2.0]))
    batch = [rng.integers(4, size=length) for length in [0, *rng.integers(40, 60, 22)]]
    fitted = symbols.fit(batch, iterations=2)
    return [
        fitted.transition,
        fitted.emission.probabilities,
        np.concatenate(symbols.viterbi(batch).states),
        numbers.log_likelihood(rng.normal(size=20_000)),  # one sequence, whose windows are the lanes
    ]


def answers_and_devices():
    used, tile = set(), tiles._tile

    def watched(*arguments):
        window = tile(*arguments)
        used.add((arguments[0], len({shard.index[0].start for shard in window.score.addressable_shards})))
        return window

    tiles._tile = watched
    return answers(), used


def test_sharded_results_equal_those_of_one_device():
    script = f"import pickle, sys, {__name__} as t; pickle.dump(t.answers_and_devices(), sys.stdout.buffer)"
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(DEVICES)}
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[2], env=environment
    )
    sharded, used = pickle.loads(printed)
    assert used >= {(task, DEVICES) for task in ("expect", "decode", "score")}
    for found, expected in zip(sharded, answers(), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-12)

"""Dask frames, on the threaded scheduler and on a local cluster."""

import contextlib
import functools
import os

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import tensorbn as tbn
from tests.learning.reference import assert_same_tables, drawn, uniform
from tests.support import chest_clinic

BURGLARY = tbn.example("burglary")
DENTIST = tbn.example("dentist")


def cases(net, rows=600, missing=0.3):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(drawn(net, rows, rng, missing), index=np.arange(rows) * 2)
    return frame.assign(weight=rng.random(rows))


def never(_):
    raise AssertionError("computed too early")


def test_queries_equal_those_on_one_frame():
    frame = cases(DENTIST)
    lazy = dd.from_pandas(frame, 4).query("index < 300 or index >= 600")  # which empties a partition
    frame = frame.loc[lazy.index.compute()]
    pd.testing.assert_frame_equal(
        DENTIST.query("Cavity", lazy).compute(), DENTIST.query("Cavity", frame).to_frame()
    )
    joint = DENTIST.query(["Catch", "Cavity"], lazy, ignore=["Catch"])
    expected = DENTIST.query(["Catch", "Cavity"], frame, ignore=["Catch"])
    np.testing.assert_allclose(joint["false, true"].compute(), expected["false", "true"])
    scored = lazy.assign(score=DENTIST.log_probability(lazy)).compute()
    np.testing.assert_allclose(scored["score"], DENTIST.log_probability(frame))


def test_nothing_runs_until_asked_but_bad_arguments_fail_at_once(garden):
    blank = pd.DataFrame({"Watering": ["None"]})[:0]
    lazy = dd.from_map(never, [0, 1], meta=blank)
    assert list(garden.query("Grass", lazy).columns) == ["wet", "dry"]
    assert isinstance(garden.log_probability(lazy), dd.Series)
    with pytest.raises(tbn.EvidenceError, match="misspelling"):
        garden.query("Grass", lazy.rename(columns={"Watering": "Waterin"}))
    with pytest.raises(tbn.TensorBNError, match="backend"):
        garden.log_probability(lazy, backend="gpu")
    with pytest.raises(tbn.EvidenceError, match="map_partitions"):
        garden.query("Grass", lazy, likelihood={"Rain": [[1, 2], [2, 1]]})


def test_nulls_are_judged_once_for_the_whole_frame(garden):
    frame = pd.DataFrame({"Watering": [None, "1", "2", "None"]})
    lazy, lost = dd.from_pandas(frame, 2), dd.from_pandas(frame[:3], 3)
    np.testing.assert_allclose(garden.query("Rain", lazy).compute(), garden.query("Rain", frame).values)
    assert_same_tables(garden.fit(lazy), garden.fit(frame))
    for ask in (lambda: garden.log_probability(lost).partitions[1].compute(), lambda: garden.fit(lost)):
        with pytest.raises(tbn.EvidenceError, match="ambiguous"):
            ask()
    assert garden.log_probability(lost, nulls="missing").compute()[0] == pytest.approx(0)


def test_errors_name_the_partition():
    frame = pd.DataFrame({"lung": ["no", "no", "no", "yes"], "either": "no"})
    net, bad = chest_clinic(), dd.from_pandas(frame.replace("yes", "yse"), 2)
    for ask in (lambda: net.query("xray", bad).compute(), lambda: net.fit(bad)):
        with pytest.raises(tbn.EvidenceError, match=r"partition 1, column 'lung', row 1 \(index 3\): 'yse'"):
            ask()
    with pytest.raises(tbn.ImpossibleEvidence, match="partition 1, row 1"):
        net.fit(dd.from_pandas(frame, 2), keep_zeros=True)
    with pytest.raises(tbn.EvidenceError, match="one of its columns"):
        net.fit(bad, weights=[1] * 4)


@pytest.mark.parametrize("missing", [0, 0.3])
def test_fitting_sums_over_partitions(missing):
    frame, settings = cases(DENTIST, missing=missing), {"weights": "weight", "prior": 0.5, "iterations": 3}
    lazy = dd.from_pandas(frame, 10).query("index < 120 or index >= 240")
    frame, edges = lazy.compute(), [(p, v) for v, parents in DENTIST.parents.items() for p in parents]
    for learn in (uniform(DENTIST).fit, functools.partial(tbn.BayesianNetwork.from_edges, edges)):
        spread, alone = learn(lazy, **settings), learn(frame, **settings)
        assert_same_tables(spread, alone)
        np.testing.assert_allclose(spread.history, alone.history, rtol=1e-13)


def test_states_come_from_every_partition():
    lazy = dd.from_pandas(pd.DataFrame({"A": [10, 10, 2, 2], "B": list("zzyx")}), 2).astype({"B": "category"})
    assert dict(tbn.BayesianNetwork.from_edges([("A", "B")], lazy).states) == {
        "A": ("2", "10"),
        "B": tuple("xyz"),
    }


class Crash(WorkerPlugin):
    """The first worker to begin its `count`-th task ends as a killed one does. `mark` records that."""

    name = "crash"

    def __init__(self, mark, count):
        self.mark, self.count = mark, count

    def transition(self, key, start, finish, **_):
        self.count -= finish == "executing"
        if self.count == 0:
            with contextlib.suppress(FileExistsError):
                self.mark.touch(exist_ok=False)
                os._exit(1)


def test_a_cluster_that_loses_a_worker_in_mid_run(tmp_path):
    frame = cases(BURGLARY)
    lazy, start = dd.from_pandas(frame, 6), uniform(BURGLARY)
    # With no dashboard the scheduler still has a page of its health, by default on a fixed port.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    place = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, scheduler_kwargs=scheduler, **place) as cluster,
        Client(cluster) as client,
    ):
        client.register_plugin(Crash(tmp_path / "query", 3))
        posterior = BURGLARY.query("Burglary", lazy).compute()
        client.wait_for_workers(2, timeout=120)
        # By then the worker holds encoded partitions, and EM has begun.
        client.register_plugin(Crash(tmp_path / "fit", 25))
        fitted = start.fit(lazy, weights="weight", iterations=8, tolerance=0)
    assert (tmp_path / "query").exists() and (tmp_path / "fit").exists()
    pd.testing.assert_frame_equal(posterior, BURGLARY.query("Burglary", frame).to_frame())
    assert_same_tables(fitted, start.fit(frame, weights="weight", iterations=8, tolerance=0))

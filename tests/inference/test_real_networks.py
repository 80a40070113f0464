"""The bnlearn repository's networks, with default settings, against pyAgrum and pgmpy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks import peers, workloads
from tests.support import real_network

NAMES = (
    "alarm andes asia barley cancer child diabetes earthquake hailfinder hepar2 insurance link mildew munin "
    "munin1 munin2 munin3 munin4 pathfinder pigs sachs survey water win95pts"
)


@pytest.mark.parametrize("name", NAMES.split())
def test_every_query_agrees_with_pyagrum(name):
    net, rng = real_network(name), np.random.default_rng(1)
    model = net.to_pyagrum()

    def engine(evidence):
        inference = peers.AGRUM_ENGINES[0](model)
        inference.setEvidence(evidence)
        return inference

    def marginals(evidence):
        return np.concatenate(peers.agrum_marginals(engine({}), net.variables, evidence))

    for target, evidence in workloads.questions(net, 2, rng):
        assert_allclose(
            net.query(target, evidence).values, engine(evidence).posterior(target).toarray(), atol=1e-10
        )
    assert_allclose(
        np.concatenate([p.values for p in net.marginals(evidence).values()]), marginals(evidence), atol=1e-10
    )
    assert net.log_probability(evidence) == pytest.approx(
        np.log(engine(evidence).evidenceProbability()), abs=1e-9
    )

    target, other = net.variables[len(net.variables) // 2], net.variables[0]
    table = workloads.frame(net, 40, rng, without=target).drop(columns=other)
    joints = net.query([target, other], table, nulls="missing").values
    everything = np.hstack([p.values for p in net.marginals(table, nulls="missing").values()])
    scores = net.log_probability(table, nulls="missing")
    for row, case in list(enumerate(workloads.cases(table)))[::19]:
        inference = engine(case)
        inference.addJointTarget({target, other})
        assert_allclose(
            joints[row],
            inference.jointPosterior({target, other}).reorganize([other, target]).toarray(),
            atol=1e-10,
        )
        assert_allclose(everything[row], marginals(case), atol=1e-10)
        assert scores[row] == pytest.approx(np.log(engine(case).evidenceProbability()), abs=1e-9)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["alarm", "child", "hailfinder", "insurance"])
def test_reading_and_querying_agree_with_pgmpy(name):
    import gzip

    from pgmpy.inference import VariableElimination
    from pgmpy.readwrite import BIFReader

    net = real_network(name)
    text = gzip.decompress(workloads.network_files()[name].read_bytes()).decode()
    engine = VariableElimination(BIFReader(string=text).get_model())
    for target, evidence in workloads.questions(net, 5, np.random.default_rng(2)):
        # pgmpy keeps rows that miss 1 by up to 3e-7 as they are.
        assert_allclose(
            net.query(target, evidence).values, peers.pgmpy_posterior(engine, target, evidence), atol=1e-6
        )


def test_booleans_from_read_csv_are_names():
    assert real_network("alarm").query("LVFAILURE", {"HISTORY": True})["TRUE"] == pytest.approx(
        0.8257, abs=1e-4
    )


def test_munin_is_planned_far_better_than_by_greedy_search():
    net = real_network("munin")
    assert net.plan(prune=False).flops < 2**24.5 < 2**35 < net.plan(prune=False, optimize="greedy").flops

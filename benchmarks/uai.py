"""All marginals of the UAI 2014 problems, planning included. Each side solves each in a fresh process."""

import multiprocessing
import time

import numpy as np
import psutil

from benchmarks import peers, workloads
from benchmarks.measure import TOLERANCE, duration, heading, line, ratio, summary, timed

# Seconds for each side, and bytes for both. The peer's time is short so that the suite ends in minutes.
OUR_SECONDS, PEER_SECONDS, MEMORY = 60, 8, 8e9
# The ratio is over the problems that take the peer longer than this.
SLOW = 0.1
# The published marginals have six digits.
PUBLISHED_TOLERANCE = 1e-6


def _ours(net, evidence):
    return lambda: [posterior.values for posterior in net.marginals(evidence).values()]


def _theirs(net, evidence):
    field = peers.agrum_field(net)
    return lambda: peers.agrum_marginals(peers.AGRUM_FIELD_ENGINE(field), net.variables, evidence)


def _solve(prepare, path, pipe):
    solver = prepare(*workloads.uai_problem(path))
    pipe.send(None)
    seconds, marginals = timed(solver)
    pipe.send((seconds, np.concatenate(marginals)))


def _limited(prepare, path, seconds):
    """Seconds, peak bytes and the marginals side by side. Without those, the seconds until it was stopped."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_solve, args=(prepare, path, sender))
    child.start()
    sender.close()
    try:
        process = psutil.Process(child.pid)
        receiver.recv()
        start, peak = time.perf_counter(), process.memory_info().rss
        while not receiver.poll(0.01):
            peak = max(peak, process.memory_info().rss)
            if (waited := time.perf_counter() - start) > seconds or peak > MEMORY:
                return waited, peak, None
        seconds, marginals = receiver.recv()
        return seconds, peak, marginals
    finally:
        child.kill()
        child.join()


def run(files, seed):
    if not (paths := sorted(workloads.UAI.glob("*.uai"))):
        print(f"\nSkipped uai: {workloads.UAI} has no *.uai.")
        return
    heading("UAI 2014: all marginals", "problem", "tensorbn", "its memory", "pyAgrum", "its memory", "ratio")
    rows = list(filter(None, map(_problem, paths)))
    finished, stopped = ([gain for gain, done in rows if done == wanted] for wanted in (True, False))
    print(f"\nOn the {len(finished)} that pyAgrum solves in over {SLOW} s: {summary(finished)}.")
    print(f"It was stopped on {len(stopped)} more, at {PEER_SECONDS} s or {MEMORY / 1e9:.0f} GB.")


def _problem(path):
    """The ratio and whether the peer finished, if it counts."""
    seconds, peak, ours = _limited(_ours, path, OUR_SECONDS)
    if ours is None:
        raise RuntimeError(f"{path.stem} was stopped after {duration(seconds)}, at {peak:,} bytes")
    if (published := workloads.published_marginals(path)) is not None:
        np.testing.assert_allclose(ours, published, rtol=0, atol=PUBLISHED_TOLERANCE, err_msg=path.stem)
    its_seconds, its_peak, theirs = _limited(_theirs, path, PEER_SECONDS)
    finished, gain = theirs is not None, its_seconds / seconds
    wrong = finished and not np.allclose(ours, theirs, rtol=0, atol=TOLERANCE)
    over = "" if finished else "over "
    line(
        path.stem,
        duration(seconds),
        f"{peak / 1e6:,.0f} MB",
        over + duration(its_seconds),
        f"{its_peak / 1e6:,.0f} MB",
        "its answer is wrong" if wrong else over + ratio(gain),
    )
    return None if wrong or its_seconds <= SLOW else (gain, finished)

"""Choose, by cost, how each row of a table is answered, and cut the work into chunks that fit."""

import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from tensorbn.engine.program import Outcome
from tensorbn.engine.resources import cores
from tensorbn.engine.semiring import LOG_SUM, SUM_PRODUCT, Array, Semiring
from tensorbn.evidence.names import MISSING
from tensorbn.inference import costs
from tensorbn.inference.batch import Batch
from tensorbn.inference.settings import Settings

# A chunk's dense tables should stay in cache...
CHUNK_BYTES = 2**22
# ...but it needs enough rows to fill vector loops and to hide the interpreter's time for each step.
FEWEST_ROWS, MOST_ROWS = 256, 2**14
COMPILED_CHUNK_BYTES = 2**21
COMPILED_FEWEST_ROWS = 64
# No chunk takes more than this, unless one row alone does.
CEILING_BYTES = 2**28
# A GPU is kept busy only by large chunks. They may take this share of its memory.
ACCELERATOR_ROWS, ACCELERATOR_SHARE = 2**18, 0.25
# Rows are costed this many at a time.
BLOCK_ROWS = 2**16
# A second thread pays when each step of a chunk computes for this long, in nanoseconds.
THREADED_STEP = 30_000

Rows = slice | Array


class Route(NamedTuple):
    """How to answer rows: a function of their codes, and the chunks to give it."""

    solve: Callable[[Array], Outcome]
    chunks: Iterator[Rows]
    workers: int
    left: list[Array]  # filled as the chunks are drawn: the rows that are better answered one by one


def choose(batch: Batch, codes: Array, shares: Mapping[str, float], alone: float, settings: Settings) -> Route:
    """`alone` is the interpreter's time to answer one row as a case."""
    if settings.backend != "numpy":
        dense, rows = batch.dense, codes.shape[1]
        needed = dense.bytes + dense.shared_bytes
        if settings.backend == "jax":
            settings.require(needed, 'With backend="jax", each row of this query')
            return _compiled(batch, codes, settings)
        work = costs.workload(batch.program, shares)
        terms = sum(batch.program.plan.einsum.entries(s) * np.prod([shares.get(v, 1) for v in s]) for s in work.sliced) if needed < CEILING_BYTES else 0
        saving = min(work.on_numpy + terms * costs.RAGGED_TERM, alone + work.flops_alone + terms) - dense.compiled
        if saving > 0 and needed < CEILING_BYTES and settings.allowance(needed) == needed:
            batch.forgone += saving * rows / cores()
            price = costs.COMPILE_STEP * len(batch.program.plan.steps) * (costs.DOWNWARD if batch.program.wanted else 1)
            if batch.compiled or batch.forgone > price + costs.JAX_START * ("jax" not in sys.modules):
                return _compiled(batch, codes, settings)
    return on_numpy(batch, codes, shares, alone, settings, SUM_PRODUCT)


def _compiled(batch: Batch, codes: Array, settings: Settings) -> Route:
    from tensorbn.engine.compiled import Compiled, accelerator_bytes

    row_bytes, workers = max(batch.dense.bytes, 1), cores()
    if memory := accelerator_bytes():
        rows, workers = ACCELERATOR_ROWS, 2  # one chunk is copied while another runs
        room = int(min(memory * ACCELERATOR_SHARE, settings.memory_limit or memory))
    else:
        rows = min(max(COMPILED_CHUNK_BYTES // row_bytes, COMPILED_FEWEST_ROWS), MOST_ROWS)
        room = settings.allowance(CEILING_BYTES * workers)
    workers = max(1, min(workers, room // row_bytes))
    rows = 1 << max(1, min(rows, room // workers // row_bytes)).bit_length() - 1
    with batch.lock:
        if rows not in batch.compiled:
            batch.compiled[rows] = Compiled(batch.program, settings.dtype, codes, rows)
    starts = range(0, codes.shape[1], rows)
    return Route(batch.compiled[rows], (slice(i, i + rows) for i in starts), min(workers, len(starts)), [])


def on_numpy(
    batch: Batch, codes: Array, shares: Mapping[str, float], alone: float, settings: Settings, semiring: Semiring
) -> Route:
    program, count = batch.program, codes.shape[1]
    work = costs.workload(program, shares)
    passes = costs.DOWNWARD if program.wanted else 1
    rows = min(max(CHUNK_BYTES // max(work.bytes, 1), FEWEST_ROWS), MOST_ROWS)
    workers = cores()
    rows = min(rows, -(-count // workers))
    room = (settings.allowance(CEILING_BYTES * workers) - work.shared_bytes * workers) // workers
    left: list[Array] = []

    def chunks() -> Iterator[Rows]:
        for start in range(0, count, BLOCK_ROWS):
            block = codes[:, start : start + BLOCK_ROWS]
            terms = _sliced_terms(batch, work, block)
            together = (work.on_numpy + terms * passes * costs.RAGGED_TERM) / workers
            apart = alone + (work.flops_alone + terms * passes) * costs.CASE_FLOP
            sizes = min(work.bytes, costs.ASTRONOMICAL) + terms * costs.RAGGED_TERM_BYTES
            chosen = (together <= apart) & (sizes <= max(room, 0))
            left.append(start + np.flatnonzero(~chosen))
            positions = start + np.flatnonzero(chosen)
            ends = sizes[chosen].cumsum()
            first = 0
            while first < len(positions):
                last = min(first + rows, np.searchsorted(ends, room + (ends[first - 1] if first else 0), "right"))
                last = max(last, first + 1)
                low, high = positions[first], positions[last - 1] + 1
                yield slice(low, high) if high - low == last - first else positions[first:last]
                first = last

    dtype = "float64" if semiring is LOG_SUM else settings.dtype
    solve = partial(batch.on_numpy, shares=shares if work.sliced else {}, semiring=semiring, dtype=dtype)
    return Route(solve, chunks(), workers, left)


def _sliced_terms(batch: Batch, work: costs.Workload, codes: Array) -> Array:
    """For each row, the number of terms in all the ragged steps."""
    sizes = batch.program.plan.einsum.sizes
    total = np.zeros(codes.shape[1])
    missing = codes == MISSING if work.sliced else codes
    for variables in work.sliced:
        known = [v for v in variables if v in batch.columns]
        bits = np.log2([sizes[v] for v in known]) @ missing[[batch.columns[v] for v in known]]
        bits += sum(np.log2(sizes[v]) for v in variables if v not in batch.columns)
        total += np.exp2(np.minimum(bits, 100))
    return total

"""Run many windows of observations through the compiled recurrences, a tile of similar lengths at a time."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tensorbn.engine import devices
from tensorbn.engine.kernel import pinned
from tensorbn.engine.resources import cores, in_parallel, keep_freed_memory
from tensorbn.engine.semiring import SUM_PRODUCT, Array, Semiring
from tensorbn.hmm.chain import Lanes, first_steps, safe_floor
from tensorbn.hmm.emissions import Categorical, Emission
from tensorbn.hmm.gaussian import Diagonal
from tensorbn.hmm.links import compressed
from tensorbn.hmm.recurrences import Chain, Edges, Task, Window, run

# A tile's shape is one of these lane counts by about a power of two of steps, which bounds the compilations.
LANE_COUNTS = (1, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 16384)
FEWEST_STEPS = 8
# On a CPU, states times lanes is about this: enough to hide a step's overhead, and still in the first cache.
VECTOR_ENTRIES = 1024
FEWEST_LANES, MOST_LANES = 64, 256
# A vector register's worth. Work is not shared out, or cut to fit, into tiles of fewer lanes.
VECTOR_LANES = 8
# The entries that a tile keeps for its steps, on a CPU and on a GPU.
TILE_ENTRIES, ACCELERATOR_ENTRIES = 2**22, 2**27
# Short sequences get more lanes, until a tile has this many entries to hide the cost of calling it.
SHORT_ENTRIES = 2**18
# Copying a block takes as long as picking out this many steps one by one.
BLOCK_STEPS = 200
# A chain's memory is judged from this many steps, and taken to be at most this long.
PROBE_STEPS, LONGEST_MEMORY = 16, 4096
# Tiles of less work than this, in multiplications, are not worth a thread.
THREADED_WORK = 2**19


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _tile(task: Task, semiring: Semiring, watch: bool, shared: bool, *inputs: Any) -> Window:
    """If it is `shared`, each device sweeps an equal part of the lanes, and none waits on another."""
    sweep: Callable[..., Window] = functools.partial(_part, task, semiring, watch)
    if shared:
        sweep = devices.spread(sweep, (None, None, 0, 0, Edges(1, 0, 1, 0)), Window(0, 1, 1, 0, 0, 0))
    return sweep(*inputs)


def _part(
    task: Task,
    semiring: Semiring,
    watch: bool,
    chain: Chain,
    table: Array,
    cells: Array,
    lengths: Array,
    edges: Edges,
) -> Window:
    """`cells` and the results for each step have lanes first, as the host keeps them."""
    cells = jnp.moveaxis(cells, 0, -1)
    if isinstance(table, Diagonal):
        inside = jnp.arange(len(cells))[:, None, None] < lengths
        cells, table = (
            pinned(jnp, jnp.where(inside, table.log_likelihoods(cells), 0).astype(chain.matrix.dtype)),
            None,
        )
    lanes = Lanes(cells, table, lengths, first_steps(lengths.max()))
    window = run(task, semiring, watch, chain, lanes, edges)
    if task == "decode":  # narrow, since the transpose is slow for its bytes
        window = window._replace(steps=window.steps.astype(np.min_scalar_type(len(chain.matrix) - 1)))
    return window if window.steps is None else window._replace(steps=jnp.moveaxis(window.steps, -1, 0))


class Spans(NamedTuple):
    """Windows of the observations, and what is passed into them, with windows on the last axis."""

    starts: Array
    lengths: Array
    edges: Edges

    def select(self, chosen: Array) -> "Spans":
        return Spans(self.starts[chosen], self.lengths[chosen], Edges(*(x[..., chosen] for x in self.edges)))


@dataclass(frozen=True)
class Runner:
    """A model in one semiring and type, on the device."""

    semiring: Semiring
    dtype: str
    watch: bool
    chain: Chain
    table: Array | None
    emission: Emission

    @classmethod
    def of(
        cls, initial: Array, transition: Array, emission: Emission, semiring: Semiring, dtype: str
    ) -> "Runner":
        def converted(values: Array) -> Array:
            with np.errstate(divide="ignore"):
                return (values if semiring is SUM_PRODUCT else np.log(values)).astype(dtype)

        matrix = converted(transition)
        links = (compressed(np.ascontiguousarray(m), semiring.zero) for m in (matrix, matrix.T))
        table = converted(emission.table) if isinstance(emission, Categorical) else emission.on_device()
        watch = semiring is SUM_PRODUCT and bool(transition.min() < safe_floor(dtype))
        with jax.enable_x64(True):
            chain, table = jax.device_put((Chain(converted(initial), matrix, *links), table))
        return cls(semiring, dtype, watch, chain, table, emission)

    @property
    def states(self) -> int:
        return len(self.chain.initial)

    @functools.cached_property
    def memory(self) -> int:
        """About how many steps the chain takes to forget where it began. Only speed depends on it."""
        matrix = np.asarray(self.chain.matrix, float)
        matrix = matrix if self.semiring is SUM_PRODUCT else np.exp(matrix)
        probe = np.linspace(0, 1, len(matrix))
        for _ in range(PROBE_STEPS):
            probe = matrix @ probe
        # The steps in which differences, shrinking at this rate, fall to rounding. Evidence speeds that up.
        shrunk = min(max(np.ptp(probe), 1e-30), 0.999)
        return int(min(max(PROBE_STEPS * math.log(1e-15) / math.log(shrunk), 40), LONGEST_MEMORY))

    @functools.cached_property
    def shape(self) -> tuple[int, int, int]:
        """The lanes that keep the device busy, the most entries in a tile, and the tiles run at once."""
        if memory := devices.accelerator_bytes():
            return LANE_COUNTS[-1], min(ACCELERATOR_ENTRIES, memory // 256), 1
        lanes = min(max(VECTOR_ENTRIES // self.states, FEWEST_LANES), MOST_LANES)
        return min(count for count in LANE_COUNTS if count >= lanes), TILE_ENTRIES, cores()

    def __call__(self, task: Task, data: Array, spans: Spans, out: Array | None) -> Window:
        """Results for each step are written to `out`, at the positions that they have in `data`.

        The transitions are those of all the spans together.
        """
        keep_freed_memory()
        count = len(spans.starts)
        vectors = np.zeros((2, self.states, count), self.dtype)
        whole = Window(np.zeros(count), vectors[0], vectors[1], np.zeros(count, bool), None, None)

        def work(tile: tuple[Array, int, int]) -> Array | None:
            chosen, lanes, parts = tile
            window = self._run(task, data, spans.select(chosen), lanes * parts, parts > 1, out)
            for target, values in zip(whole[:4], window):
                if values is not None:
                    target[..., chosen] = np.asarray(values)[..., : len(chosen)]
            if window.transitions is None:
                return None
            # The devices' matrices lie one below another.
            return np.asarray(window.transitions, float).reshape(-1, self.states, self.states).sum(axis=0)

        tiles = list(self._tiles(spans.lengths))
        worthwhile = spans.lengths.sum() * self.states * (self.states + 8) > THREADED_WORK
        counts = in_parallel(work, tiles, min(self.shape[2], len(tiles)) if worthwhile else 1)
        return whole._replace(transitions=sum(part for part in counts if part is not None))

    def _tiles(self, lengths: Array) -> Iterator[tuple[Array, int, int]]:
        """Each tile's spans, the longest first, its lanes on each device, and the number of devices.

        No lane is padded to many times its length.
        """
        most, entries, workers = self.shape
        order = np.argsort(-lengths, kind="stable")
        ranked = lengths[order]
        first, end = 0, int(np.count_nonzero(lengths))
        while first < end:
            longest = int(ranked[first])
            shortest = longest // 3 if longest > FEWEST_STEPS else 1
            alike = int(np.searchsorted(-ranked, -shortest, "right")) - first
            parts = devices.count() if alike > VECTOR_LANES else 1
            wanted = min(-(-alike // parts), max(-(-end // max(workers, parts)), VECTOR_LANES))
            fitting = [
                n
                for n in LANE_COUNTS
                if n
                <= min(
                    max(most, SHORT_ENTRIES // (longest * self.states)),
                    max(entries // (longest * self.states), VECTOR_LANES),
                )
            ]
            lanes = min((n for n in fitting if n >= wanted), default=fitting[-1])
            taken = min(lanes * parts, alike)
            yield order[first : first + taken], lanes, parts
            first += taken

    def _run(
        self, task: Task, data: Array, spans: Spans, lanes: int, shared: bool, out: Array | None
    ) -> Window:
        starts, lengths = spans.starts, spans.lengths
        used, longest = len(starts), int(lengths[0])
        # A little past a power of two, since strides of one make a transpose collide in the cache.
        steps = max(FEWEST_STEPS, 1 << (longest - 1).bit_length()) + 8
        where, inside = _places(starts, lengths)
        values = np.concatenate([data[part] for part in where]) if len(where) > 1 else data[where[0]]
        if self.table is None:
            values = self.emission.log_likelihoods(values).astype(self.dtype, copy=False)
        cells = np.zeros((lanes, steps, *values.shape[1:]), values.dtype)
        filled = 0
        for part in inside:
            shape = cells[part].shape
            size = math.prod(shape[: len(shape) - values.ndim + 1])
            cells[part], filled = values[filled : filled + size].reshape(shape), filled + size

        def padded(values: Array) -> Array:
            wide = np.zeros((*values.shape[:-1], lanes), values.dtype)
            wide[..., :used] = values
            return wide

        with jax.enable_x64(True):
            inputs = cells, padded(lengths.astype(np.int32)), Edges(*map(padded, spans.edges))
            window: Window = _tile(task, self.semiring, self.watch, shared, self.chain, self.table, *inputs)
        if out is not None:
            results = np.asarray(window.steps)
            for target, part in zip(where, inside):
                if isinstance(target, slice):
                    out[target].reshape(results[part].shape)[...] = results[part]
                else:
                    out[target] = results[part]
        return window


def _places(starts: Array, lengths: Array) -> tuple[list[Any], list[Any]]:
    """Matching indexes into the data and into a tile (lanes, steps), as few and as simple as may be."""
    breaks = np.flatnonzero((np.diff(lengths) != 0) | (np.diff(starts) != lengths[:-1])) + 1
    if len(breaks) * BLOCK_STEPS > lengths.sum():
        lanes, steps = (np.arange(lengths[0]) < lengths[:, None]).nonzero()
        return [starts[lanes] + steps], [(lanes, steps)]
    # Equally long spans that follow each other are one block of the data.
    blocks = list(itertools.pairwise([0, *breaks.tolist(), len(starts)]))
    where = [slice(starts[a], starts[b - 1] + lengths[a]) for a, b in blocks]
    return where, [(slice(a, b), slice(lengths[a])) for a, b in blocks]

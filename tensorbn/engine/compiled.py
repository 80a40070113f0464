"""A program compiled by JAX, on its default device: the GPU, if there is one.

This is the only module that imports JAX, and it is imported only when something is to be compiled.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from tensorbn.engine.arithmetic import Arithmetic
from tensorbn.engine.program import Outcome, Program, run
from tensorbn.engine.semiring import SUM_PRODUCT, Array


def accelerator_bytes() -> int | None:
    """The memory of the default device, or None if that is the CPU."""
    device = jax.devices()[0]
    statistics = device.memory_stats() if device.platform != "cpu" else None
    return int(statistics["bytes_limit"]) if statistics else None


def traced(program: Program, dtype: str, tables: Sequence[Array], codes: Array) -> Outcome:
    """The pure function that is compiled. `codes` has axes (columns, tiles, rows in a tile).

    Tiles run one after another, so that a CPU works in cache. Tables are arguments, since XLA is slow to
    embed constants. Results have rows last, and one for every row.
    """

    def tile(codes: Array) -> Outcome:
        outcome = run(program, tables, codes, Arithmetic(jnp, SUM_PRODUCT, dtype, batched=True))
        return jax.tree.map(lambda x: jnp.broadcast_to(x, (*x.shape[:-1], codes.shape[1])), outcome)  # type: ignore[no-any-return]

    tiles = jax.lax.map(tile, codes.swapaxes(0, 1))
    return jax.tree.map(lambda x: jnp.moveaxis(x, 0, -2).reshape(*x.shape[1:-1], -1), tiles)  # type: ignore[no-any-return]


class Compiled:
    """Runs chunks of up to `tiles` times `rows` rows. Shorter ones are padded, so that it compiles once."""

    def __init__(self, program: Program, dtype: str, codes: Array, tiles: int, rows: int) -> None:
        self._shape = len(codes), tiles, rows
        with jax.enable_x64(True):
            self._tables = jax.device_put([table.astype(dtype) for table in program.tables])
            shape = jax.ShapeDtypeStruct(self._shape, codes.dtype)
            self._call = (
                jax.jit(functools.partial(traced, program, dtype)).lower(self._tables, shape).compile()
            )

    def __call__(self, codes: Array) -> Outcome:
        columns, tiles, rows = self._shape
        count = codes.shape[1]
        padded = np.zeros((columns, tiles * rows), codes.dtype)
        padded[:, :count] = codes
        # The setting belongs to the thread, and each chunk may run on another.
        with jax.enable_x64(True):
            outcome = self._call(self._tables, padded.reshape(self._shape))
        return jax.tree.map(lambda x: np.asarray(x)[..., :count], outcome)  # type: ignore[no-any-return]

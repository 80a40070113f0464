"""A program compiled by JAX, on its default device: the GPU, if there is one.

This is the only module that imports JAX, and it is imported only when something is to be compiled.
"""

import functools
from collections.abc import Sequence
from typing import Any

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


def traced(program: Program, dtype: str, tables: Sequence[Array], codes: Array, used: Array) -> Any:
    """The pure function that is compiled. `codes` has axes (columns, tiles, rows in a tile).

    The first `used` tiles run one after another, so that a CPU works in cache. Tables are arguments,
    since XLA is slow to embed constants. Results have rows last, and one for every row.
    """

    def tile(codes: Array) -> Any:
        outcome = run(program, tables, codes, Arithmetic(jnp, SUM_PRODUCT, dtype, batched=True))
        return jax.tree.map(lambda x: jnp.broadcast_to(x, (*x.shape[:-1], codes.shape[1])), outcome)

    traced_once = jax.jit(tile)

    def store(i: Array, results: Outcome) -> Any:
        return jax.tree.map(lambda whole, x: whole.at[..., i, :].set(x), results, traced_once(codes[:, i]))

    shapes = jax.eval_shape(traced_once, codes[:, 0])
    blank = jax.tree.map(lambda x: jnp.zeros((*x.shape[:-1], *codes.shape[1:]), x.dtype), shapes)
    return jax.tree.map(lambda x: x.reshape(*x.shape[:-2], -1), jax.lax.fori_loop(0, used, store, blank))


class Compiled:
    """Runs chunks of up to `tiles` times `rows` rows. Shorter ones are padded, so that it compiles once."""

    def __init__(self, program: Program, dtype: str, codes: Array, tiles: int, rows: int) -> None:
        self._shape, self._codes = (len(codes), tiles, rows), codes.dtype
        with jax.enable_x64(True):
            self._tables = jax.device_put([table.astype(dtype) for table in program.tables])
            shape = np.zeros(self._shape, codes.dtype)
            self._call = (
                jax.jit(functools.partial(traced, program, dtype))
                .lower(self._tables, shape, np.int32(0))
                .compile()
            )

    def __call__(self, codes: Array) -> Outcome:
        columns, tiles, rows = self._shape
        count = codes.shape[1]
        padded = np.zeros((columns, tiles * rows), self._codes)
        padded[:, :count] = codes
        # The setting belongs to the thread, and each chunk may run on another.
        with jax.enable_x64(True):
            outcome = self._call(self._tables, padded.reshape(self._shape), np.int32(-(-count // rows)))
        return jax.tree.map(lambda x: np.asarray(x)[..., :count], outcome)  # type: ignore[no-any-return]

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
    """The pure function that is compiled. Tables are arguments, since XLA is slow to embed constants."""
    return run(program, tables, codes, Arithmetic(jnp, SUM_PRODUCT, dtype, batched=True))


class Compiled:
    """Runs chunks of up to `rows` rows. Shorter ones are padded, so that it compiles once."""

    def __init__(self, program: Program, dtype: str, codes: Array, rows: int) -> None:
        self.rows = rows
        with jax.enable_x64(True):
            self._tables = jax.device_put([table.astype(dtype) for table in program.tables])
            shape = jax.ShapeDtypeStruct((len(codes), rows), codes.dtype)
            self._call = jax.jit(functools.partial(traced, program, dtype)).lower(self._tables, shape).compile()

    def __call__(self, codes: Array) -> Outcome:
        count = codes.shape[1]
        padded = np.zeros((len(codes), self.rows), codes.dtype)
        padded[:, :count] = codes
        # The setting belongs to the thread, and each chunk may run on another.
        with jax.enable_x64(True):
            distributions, log_total, unsafe = self._call(self._tables, padded)
        return Outcome(
            [np.asarray(values)[..., :count] for values in distributions],
            np.asarray(log_total)[:count],
            np.atleast_1d(unsafe)[:count],
        )

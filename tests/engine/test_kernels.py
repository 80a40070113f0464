"""Large steps, which the small networks of the other tests never make."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tensorbn.engine import kernel
from tensorbn.engine.products import ROW
from tensorbn.engine.semiring import LOG_SUM, SUM_PRODUCT


def random_step(rng):
    sizes = {v: int(rng.choice([2, 3, 5, 9])) for v in "abcdefg"} | {ROW: int(rng.choice([3, 40]))}
    scopes = [
        "".join(rng.permutation(list("abcdefg"))[: rng.integers(3, 7)]) + ROW * rng.integers(2) for _ in "ab"
    ]
    joined = sorted(set("".join(scopes)) - {ROW})
    scope = "".join(rng.permutation(joined)[: rng.integers(len(joined) + 1)]) + ROW * (ROW in "".join(scopes))
    arrays = [np.asarray(rng.random([sizes[v] for v in s]), order=rng.choice(["C", "F"])) for s in scopes]
    return arrays, scopes, scope, np.einsum(f"{','.join(scopes)}->{scope}".replace(ROW, "z"), *arrays)


def test_numpy_against_plain_einsum():
    rng = np.random.default_rng(0)
    for _ in range(150):
        arrays, scopes, scope, expected = random_step(rng)
        assert_allclose(kernel.contract(np, SUM_PRODUCT, arrays, scopes, scope), expected, rtol=1e-10)
        logarithms = kernel.contract(np, LOG_SUM, list(map(np.log, arrays)), scopes, scope)
        assert_allclose(np.exp(logarithms), expected, rtol=1e-10)


@pytest.mark.parametrize("seed", range(6))
def test_jax_against_plain_einsum(seed):
    arrays, scopes, scope, expected = random_step(np.random.default_rng(seed))
    with jax.enable_x64(True):
        found = jax.jit(lambda *tables: kernel.contract(jax.numpy, SUM_PRODUCT, tables, scopes, scope))(
            *arrays
        )
    assert_allclose(found, expected, rtol=1e-10)

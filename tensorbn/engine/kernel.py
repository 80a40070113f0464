"""Contract dense tables in a semiring."""

import functools
import itertools
import math
import string
from collections.abc import Sequence

import numpy as np

from tensorbn.engine.semiring import SUM_PRODUCT, Array, Namespace, Semiring
from tensorbn.planning.plan import Scope

# The symbol of the axis that runs over a table's cases. It is always the last axis.
ROW = "#"

# Below this many multiplications, nothing beats one bare einsum call.
SMALL = 2_000
# XLA fuses a sum of up to this many products, written out, into one vectorised loop.
UNROLLED_TERMS = 16
# With this many rows on the last axis, einsum's inner loop is long enough to run at full speed.
LONG_ROWS = 32


def contract(
    xp: Namespace, semiring: Semiring, arrays: Sequence[Array], scopes: Sequence[Scope], scope: Scope
) -> Array:
    """Multiply the tables, and sum out each variable that is not in `scope`."""
    sizes = {v: size for array, axes in zip(arrays, scopes) for v, size in zip(axes, array.shape)}
    summed = "".join(v for v in sizes if v not in scope)
    if semiring is SUM_PRODUCT:
        if xp is np:
            if len(arrays) == 2 and math.prod(sizes.values()) > SMALL:
                return _large_pair(arrays, scopes, scope, sizes)
            return einsum(arrays, scopes, scope)
        if math.prod(sizes[v] for v in summed) > UNROLLED_TERMS:
            # A GPU's default for a product is TF32, which keeps three digits.
            return xp.einsum(_equation(scopes, scope), *arrays, precision="highest")
    aligned = [_align(array, axes, summed + scope) for array, axes in zip(arrays, scopes)]
    plus, times = getattr(xp, semiring.plus), getattr(xp, semiring.times)
    if xp is np and math.prod(sizes[v] for v in summed) > math.prod(sizes[v] for v in scope):
        return plus.reduce(functools.reduce(times, aligned), axis=tuple(range(len(summed))))
    terms = (
        functools.reduce(times, [a[tuple(i % n for i, n in zip(index, a.shape))] for a in aligned])
        for index in itertools.product(*(range(sizes[v]) for v in summed))
    )
    return functools.reduce(plus, terms)


def einsum(arrays: Sequence[Array], scopes: Sequence[Scope], scope: Scope) -> Array:
    """A sum of products on NumPy with the least overhead, for small tables."""
    return np.einsum(_equation(scopes, scope), *arrays)


def _equation(scopes: Sequence[Scope], scope: Scope) -> str:
    """The step in letters of its own, since einsum knows only 52."""
    inputs = ",".join(scopes)
    letters = dict(zip(map(ord, dict.fromkeys(inputs)), string.ascii_letters))
    letters[44] = ","
    return f"{inputs.translate(letters)}->{scope.translate(letters)}"


def _align(array: Array, scope: Scope, axes: Scope) -> Array:
    """A view with these axes, of length 1 where the table lacks the variable."""
    ordered = array.transpose([scope.index(v) for v in axes if v in scope])
    return ordered[tuple(slice(None) if v in scope else None for v in axes)]


def _large_pair(arrays: Sequence[Array], scopes: Sequence[Scope], scope: Scope, sizes: dict[str, int]) -> Array:
    """Group the axes so that the step is a stack of matrix products, unless einsum does as well."""
    (a, b), (left, right) = arrays, scopes
    if ROW in left or (ROW not in right and a.size > b.size):
        a, b, left, right = b, a, right, left
    # Following the larger table's order in memory makes its copy cheap, or needless.
    by_stride = [v for _, v in sorted(zip(b.strides, right), key=lambda pair: -pair[0]) if v != ROW]
    by_stride += ROW if ROW in right else ""
    shared = [v for v in by_stride if v in left and v in scope]
    inner = [v for v in by_stride if v in left and v not in scope]
    wide = [v for v in by_stride if v not in left and v in scope]
    tall = [v for v in left if v not in right and v in scope]
    stack, k, n, m = (math.prod(sizes[v] for v in group) for group in (shared, inner, wide, tall))

    flops = stack * m * k * n
    # BLAS is several times quicker than einsum's loop, but needs its operands copied into place.
    copies = a.size + b.size + stack * m * n
    long_rows = sizes.get(ROW, 0) >= LONG_ROWS
    if long_rows and (k == 1 or flops < copies * (6 if ROW in shared else 1.5)):
        return einsum(arrays, scopes, scope)

    def grouped(array: Array, axes: Scope, *groups: list[str]) -> Array:
        kept = "".join(itertools.chain(*groups))
        if len(kept) < len(axes):
            array = einsum([array], [axes], kept)
        else:
            array = array.transpose([axes.index(v) for v in kept])
        return array.reshape([math.prod(sizes[v] for v in group) for group in groups])

    if m * k * n < 64 < stack:
        a, b = grouped(a, left, tall, inner, shared), grouped(b, right, inner, wide, shared)
        product = np.einsum("mks,kns->mns", np.ascontiguousarray(a), np.ascontiguousarray(b))
        axes = tall + wide + shared
    else:
        a, b = grouped(a, left, shared, tall, inner), grouped(b, right, shared, inner, wide)
        product = a * b if k == 1 else a @ b
        axes = shared + tall + wide
    result = product.reshape([sizes[v] for v in axes]).transpose([axes.index(v) for v in scope])
    return np.ascontiguousarray(result) if long_rows and axes[-1] != ROW else result

"""`net.compile` against stock `jit(vmap(opt_einsum.contract))` with indicator vectors, on codes."""

import statistics

import jax
import jax.numpy as jnp
import numpy as np
import opt_einsum

import tensorbn as tbn
from benchmarks import workloads
from benchmarks.measure import duration, heading, line, ratio, summary, timed

ROWS = {
    **dict.fromkeys(["alarm", "hepar2", "win95pts", "hailfinder"], 100_000),
    "insurance": 20_000,
    **dict.fromkeys(["pathfinder", "andes"], 2_000),
}
TOLERANCES = {"float32": 1e-4, "float64": 1e-9}
# Warm calls go on until there are this many, and they have taken this long.
REPEATS, SECONDS = 5, 1.0


def stock(net, target, observed):
    symbol = {name: opt_einsum.get_symbol(i) for i, name in enumerate(net.variables)}
    scopes = ["".join(symbol[v] for v in (*cpt.parents, name)) for name, cpt in net.cpts.items()]
    equation = ",".join([*scopes, *map(symbol.get, observed)]) + "->" + symbol[target]

    def row(codes):
        tables = [jnp.asarray(cpt.values) for cpt in net.cpts.values()]
        vectors = [
            ((code == jnp.arange(len(net.states[name]))) | (code < 0)).astype(tables[0].dtype)
            for name, code in zip(observed, codes)
        ]
        joint = opt_einsum.contract(equation, *tables, *vectors, backend="jax")
        return joint / joint.sum(), jnp.log(joint.sum())

    return jax.vmap(row)


def measured(function, *arguments):
    """The first call's seconds less a warm one's, a warm one's, and the result."""
    jitted = jax.jit(function)

    def call():
        return jax.block_until_ready(jitted(*arguments))

    (first, result), seconds = timed(call), []
    while len(seconds) < REPEATS or sum(seconds) < SECONDS:
        seconds.append(timed(call)[0])
    steady = statistics.median(seconds)
    return first - steady, steady, result


def run(files, seed):
    jax.jit(jnp.dot)(jnp.ones(2), jnp.ones(2))  # neither side pays for starting JAX
    for dtype in TOLERANCES:
        heading(
            f"The compiled query, {dtype}",
            *("network", "a row", "stock", "ratio", "compiling", "stock", "gradient over value"),
        )
        with jax.enable_x64(dtype == "float64"):
            ratios = [_network(name, tbn.read(files[name]), dtype, seed) for name in ROWS if name in files]
        if ratios:
            print(f"\nAgainst stock: {summary(ratios)}.")


def _network(name, net, dtype, seed):
    rng, rows = np.random.default_rng(seed), ROWS[name]
    target = net.variables[rng.integers(len(net.variables))]
    observed = [v for v in net.variables if v != target]
    query = net.compile(target, observed)
    codes = jnp.asarray(query.encode(workloads.frame(net, rows, rng, without=target), nulls="missing"))
    their_first, theirs, expected = measured(stock(net, target, observed), codes)
    first, ours, found = measured(query, codes)
    # Stock has no guard against underflow, so only the rows that keep it well in range can be compared.
    sound = np.asarray(expected[1]) > np.log(np.finfo(dtype).tiny) + 20
    assert sound.any()
    for mine, other in zip(found, expected):
        np.testing.assert_allclose(mine[sound], other[sound], atol=TOLERANCES[dtype], err_msg=name)

    def loss(tables, codes):
        return query(codes, tables).log_probability.sum()

    tables = {variable: jnp.asarray(cpt.values) for variable, cpt in net.cpts.items()}
    value, gradient = (measured(f, tables, codes[: rows // 10])[1] for f in (loss, jax.value_and_grad(loss)))
    speeds = duration(ours / rows), duration(theirs / rows), ratio(theirs / ours)
    line(name, *speeds, duration(first), duration(their_first), ratio(gradient / value))
    return theirs / ours

"""Choose a plan: by a competition between optimisers, or as `optimize=` says."""

import itertools
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from operator import attrgetter
from typing import Any, TypeAlias

from opt_einsum import paths

from tensorbn.errors import TensorBNError
from tensorbn.planning.buckets import from_ordering
from tensorbn.planning.heuristics import MinFill
from tensorbn.planning.paths import from_joins, from_path
from tensorbn.planning.plan import Einsum, Plan

Optimizer: TypeAlias = Callable[..., Any]
Optimize: TypeAlias = str | Optimizer | Plan | Sequence[str] | Sequence[Sequence[int]]

HEURISTICS = {"min-fill": MinFill(), "weighted-min-fill": MinFill(weighted=True)}

# Effort is counted in flops of a contraction, about a nanosecond each, so that plans never depend on a clock.
# One run of a heuristic takes about this many for each axis of each input.
EFFORT_PER_AXIS = 8_000
# The most that "auto" spends: a few seconds.
MAX_EFFORT = 2 * 10**9
# Restarts seldom halve a cost, so they get this share of the time that the best plan would take.
RESTART_SHARE = 4
MAX_RESTARTS = 64


def search(
    einsum: Einsum,
    start: Plan | None = None,
    cost: Callable[[Plan], int] = attrgetter("flops"),
    fuse: bool = False,
) -> Plan:
    """The cheapest plan found in no longer than that plan would take to run.

    Without a plan to `start` from, both heuristics and opt_einsum's greedy search always compete.
    """
    best = start or plan_with(einsum, HEURISTICS["weighted-min-fill"], fuse)
    lowest = cost(best)
    effort = EFFORT_PER_AXIS * len("".join(einsum.inputs))
    free = 0 if start else 3
    if lowest < effort and start:
        return start
    spent = 0
    for number, (optimizer, weight) in enumerate(_competitors(einsum, effort)):
        spent += effort * weight
        if number >= free and spent > min(lowest, MAX_EFFORT):
            break
        if number or start:
            plan = plan_with(einsum, optimizer, fuse)
            if (price := cost(plan)) < lowest:
                best, lowest = plan, price
    return best


def _competitors(einsum: Einsum, effort: int) -> Iterator[tuple[Optimizer, int]]:
    """Each optimiser, and how many times its own running time the best plan must take to justify it."""
    yield HEURISTICS["weighted-min-fill"], 1
    yield HEURISTICS["min-fill"], 2
    # opt_einsum's greedy search is quadratic in the number of distinct scopes that share a variable.
    pairs = sum(count**2 for count in Counter("".join(set(einsum.inputs))).values())
    if pairs * EFFORT_PER_AXIS < 64 * effort:
        yield paths.greedy, RESTART_SHARE
    for seed, weighted in zip(range(MAX_RESTARTS), itertools.cycle([True, False])):
        yield MinFill(weighted, seed), RESTART_SHARE


def plan_in_order(einsum: Einsum, ordering: Sequence[str], fuse: bool = False) -> Plan:
    """Without `fuse`, the plan is in pairs, and costs just what opt_einsum makes of its path."""
    plan = from_ordering(einsum, ordering, fuse)
    return plan if fuse else from_joins(einsum, [step[0] for step in plan.steps], plan.ordering)


def plan_with(einsum: Einsum, optimizer: Optimizer, fuse: bool = False) -> Plan:
    """The plan from one optimiser with opt_einsum's interface."""
    if isinstance(optimizer, MinFill):
        return plan_in_order(einsum, optimizer.ordering(einsum), fuse)
    count = len(einsum.inputs)
    if count <= 2:
        return from_path(einsum, [range(count)] if count else [])
    sizes = {symbol: einsum.sizes[symbol] for symbol in "".join(einsum.inputs)}
    # Integers, not characters: a set of strings iterates in another order in each process.
    inputs = [frozenset(map(ord, scope)) for scope in einsum.inputs]
    output = frozenset(map(ord, einsum.output))
    return from_path(einsum, optimizer(inputs, output, {ord(s): size for s, size in sizes.items()}, None))


def plan_as_told(einsum: Einsum, optimize: Optimize) -> Plan:
    """The plan for any value of `optimize=`."""
    if isinstance(optimize, Plan):
        return _reuse(einsum, optimize)
    if isinstance(optimize, str):
        if optimize == "auto":
            return search(einsum)
        optimize = _named(optimize)
    if callable(optimize):
        # opt_einsum's random searches reseed the global generator, which is the caller's.
        state = random.getstate()
        try:
            return plan_with(einsum, optimize)
        finally:
            random.setstate(state)
    entries: list[Any] = list(optimize) if isinstance(optimize, Sequence) else [None]
    if all(isinstance(entry, str) for entry in entries):
        return plan_in_order(einsum, _checked_ordering(einsum, entries))
    if all(isinstance(e, Sequence) and all(isinstance(p, Integral) for p in e) for e in entries):
        return from_path(einsum, entries)
    raise TensorBNError(
        f"optimize={optimize!r} is not understood. Give an optimiser or its name, a list of variables, "
        "a list of tuples of operand positions, or a Plan."
    )


def _named(name: str) -> Optimizer:
    try:
        return HEURISTICS.get(name) or paths.get_path_fn(name)
    except KeyError:
        raise TensorBNError(
            f"optimize={name!r} names no optimiser. Use 'auto', {', '.join(map(repr, HEURISTICS))}, or one "
            "of opt_einsum's, such as 'greedy'. An ordering is a list of variables."
        ) from None


def _symbols(einsum: Einsum) -> dict[str, str]:
    """The symbols to be summed out, by their variables' names."""
    return {einsum.names[s]: s for s in "".join(einsum.inputs) if s not in einsum.output}


def _checked_ordering(einsum: Einsum, names: list[str]) -> list[str]:
    """The ordering as symbols, less the variables that are queried, observed or pruned."""
    known = set(einsum.names.values())
    for name, count in Counter(names).items():
        if name not in known:
            raise TensorBNError(f"The ordering names {name!r}, which is not a variable. Remove it.")
        if count > 1:
            raise TensorBNError(f"The ordering names {name} {count} times. List it once.")
    symbols = _symbols(einsum)
    ordering = [symbols.pop(name) for name in names if name in symbols]
    if symbols:
        raise TensorBNError(f"The ordering leaves out {', '.join(symbols)}. List all that are summed out.")
    return ordering


def _reuse(einsum: Einsum, plan: Plan) -> Plan:
    """The plan's own path where the operands are the same, and otherwise its ordering.

    Variables that the plan took as observed, but that have missing cells here, go last.
    """
    if tuple(map(einsum.named, einsum.inputs)) == plan.inputs and einsum.named(einsum.output) == plan.output:
        return from_path(einsum, plan.path)
    symbols = _symbols(einsum)
    ordering = [symbols.pop(name) for name in plan.order if name in symbols]
    rest = [
        symbol
        for symbol in HEURISTICS["weighted-min-fill"].ordering(einsum)
        if einsum.names[symbol] in symbols
    ]
    return plan_in_order(einsum, ordering + rest)

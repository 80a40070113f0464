"""The walks of a plan: upward to a joint, and back down to every marginal."""

import math
from collections.abc import Callable, Mapping, Sequence

from tensorbn.engine.arithmetic import Arithmetic, Table
from tensorbn.planning.plan import Plan, Scope

# Gives the input in a slot. A batch gathers each one only when its step comes, to keep it in cache.
Inputs = Callable[[int], Table]


def upward(plan: Plan, inputs: Inputs, arithmetic: Arithmetic, kept: dict[int, Table] | None = None) -> Table:
    """The einsum's result. Each step's table is freed once used, unless it is to be `kept`."""
    if not plan.steps:
        return arithmetic.one()
    results = {} if kept is None else kept
    take: Inputs = results.pop if kept is None else results.__getitem__
    contract = arithmetic.contract
    first = len(plan.einsum.inputs)
    for slot, (operands, scope, size) in enumerate(plan.steps, first):
        results[slot] = contract([inputs(i) if i < first else take(i) for i in operands], scope, size)
    return results[slot]


def downward(
    plan: Plan, inputs: Inputs, arithmetic: Arithmetic, kept: dict[int, Table], wanted: Scope
) -> dict[str, Table]:
    """The unnormalised marginal of each wanted variable, from the tables of an upward walk to a scalar.

    A slot's *message* is the contraction of every input that is not below it, so that table times message
    is the joint over the table's scope. It is made from the slot's siblings and their step's message, so
    nothing is divided, and zeros need no care.
    """
    first, scopes, sizes = len(plan.einsum.inputs), plan.scopes, plan.einsum.sizes
    contract = arithmetic.contract
    homes = _homes(plan, scopes, wanted)
    needed = set(homes)
    for slot, step in enumerate(plan.steps, first):
        if not needed.isdisjoint(step[0]):
            needed.add(slot)

    marginals = {}
    messages: dict[int, list[Table]] = {len(scopes) - 1: []}
    for slot in range(len(scopes) - 1, first - 1, -1):
        if slot not in needed:
            continue
        operands, _, size = plan.steps[slot - first]
        above = messages.pop(slot)
        tables = [inputs(i) if i < first else kept.pop(i) for i in operands]
        for position, operand in enumerate(operands):
            if operand not in needed:
                continue
            others = tables[:position] + tables[position + 1 :] + above
            reached = "".join([table[1] for table in others])
            scope = "".join([v for v in scopes[operand] if v in reached])
            # A message over no variable is a constant factor, which normalising removes anyway.
            message = messages[operand] = [contract(others, scope, size)] if scope else []
            for v in homes.get(operand, ""):
                entries = math.prod(map(sizes.__getitem__, scopes[operand]))
                marginals[v] = contract([tables[position], *message], v, entries)
            if operand < first:
                del messages[operand]
    return marginals


def _homes(plan: Plan, scopes: Sequence[Scope], wanted: Scope) -> Mapping[int, Scope]:
    """The slots at which to read the wanted variables: for each, the cheapest table that holds it."""
    first, entries = len(plan.einsum.inputs), plan.einsum.entries
    best = dict.fromkeys(wanted, (math.inf, 0))
    for operands, _, size in plan.steps:
        for slot in operands:
            # Most results get a message anyway, to pass further down. An input's is extra work.
            choice = (entries(scopes[slot]) + (size if slot < first else 0), slot)
            for v in scopes[slot]:
                if v in best and choice < best[v]:
                    best[v] = choice
    homes: dict[int, Scope] = {}
    for v, (_, slot) in best.items():
        homes[slot] = homes.get(slot, "") + v
    return homes

"""The walks of a plan: upward to a joint, and back down to every marginal."""

from collections.abc import Callable

from tensorbn.engine.arithmetic import Arithmetic, Table
from tensorbn.engine.products import SMALL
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
    for slot, (operands, scope, _, size) in enumerate(plan.steps, first):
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
    first, scopes, entries = len(plan.einsum.inputs), plan.scopes, plan.einsum.entries
    contract, targets = arithmetic.contract, set(wanted)
    needed: set[int] = set()
    for slot, (operands, _, summed, _) in enumerate(plan.steps, first):
        if not (targets.isdisjoint(summed) and needed.isdisjoint(operands)):
            needed.add(slot)

    marginals = {}
    messages: dict[int, list[Table]] = {len(scopes) - 1: []}
    for slot in sorted(needed, reverse=True):
        operands, _, summed, size = plan.steps[slot - first]
        tables = [inputs(i) if i < first else kept.pop(i) for i in operands] + messages.pop(slot)
        for position, operand in enumerate(operands):
            if operand in needed:
                messages[operand] = _message(tables, position, scopes[operand], size, arithmetic)
        # A variable's marginal is read at the step that sums it out.
        scope = "".join([v for v in summed if v in targets])
        if not scope:
            continue
        if size > SMALL or arithmetic.batched:
            # An operand that holds the variables, and its message, are a pair, and smaller than the step.
            holders = [i for i in operands if not scope.strip(scopes[i])]
            if holders:
                home = min(holders, key=lambda i: (i not in needed, entries(scopes[i])))
                position = operands.index(home)
                message = (
                    messages[home]
                    if home in needed
                    else _message(tables, position, scopes[home], size, arithmetic)
                )
                tables, size = [tables[position], *message], entries(scopes[home])
        if len(scope) > 1:
            tables, size = [contract(tables, scope, size)], entries(scope)
        for v in scope:
            marginals[v] = contract(tables, v, size)
    return marginals


def _message(
    tables: list[Table], position: int, scope: Scope, size: int, arithmetic: Arithmetic
) -> list[Table]:
    """The message to one of a step's tables, or none if it is a constant, which normalising removes."""
    others = tables[:position] + tables[position + 1 :]
    reached = "".join([table[1] for table in others])
    scope = "".join([v for v in scope if v in reached])
    return [arithmetic.contract(others, scope, size)] if scope else []

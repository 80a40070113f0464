"""The walks of a plan: upward to a joint, and back down to every marginal."""

from collections.abc import Callable, Iterator, Sequence

from tensorbn.engine.arithmetic import Arithmetic, Table
from tensorbn.engine.products import SMALL
from tensorbn.engine.question import Question
from tensorbn.planning.plan import Plan, Scope

# Gives the input in a slot. A batch gathers each one only when its step comes, to keep it in cache.
Inputs = Callable[[int], Table]


def upward(
    plan: Plan, inputs: Inputs, arithmetic: Arithmetic, question: Question
) -> tuple[Table, dict[int, Table]]:
    """The einsum's result, and each step's table if the question needs them again."""
    results: dict[int, Table] = {}
    if not plan.steps:
        return arithmetic.one(), results
    take: Inputs = results.__getitem__ if question.returns else results.pop
    maximised = frozenset(question.decided if question.ranks else "")
    contract = arithmetic.contract
    first = len(plan.einsum.inputs)
    for slot, (operands, scope, summed, size) in enumerate(plan.steps, first):
        tables = [inputs(i) if i < first else take(i) for i in operands]
        results[slot] = contract(tables, scope, size, summed[:1] in maximised)
    return results[slot], results


def downward(
    plan: Plan, inputs: Inputs, arithmetic: Arithmetic, kept: dict[int, Table], wanted: Sequence[Scope]
) -> dict[Scope, Table]:
    """The unnormalised marginal over each wanted scope, from the tables of an upward walk to a scalar."""
    first, scopes, entries = len(plan.einsum.inputs), plan.scopes, plan.einsum.entries
    contract, singly = arithmetic.contract, isinstance(wanted, str)
    # A scope's marginal is read at the first step that sums out one of its variables, which holds them all.
    homes = {v: slot for slot, step in enumerate(plan.steps, first) for v in step[2]}
    asked: dict[int, list[Scope]] = {}
    for scope in wanted:
        asked.setdefault(homes[scope] if singly else min(map(homes.__getitem__, scope)), []).append(scope)
    needed = set(asked)
    for slot, step in enumerate(plan.steps, first):
        if not needed.isdisjoint(step[0]):
            needed.add(slot)

    marginals = {}
    for slot, everything, messages in _descend(plan, inputs, arithmetic, kept, needed):
        if slot not in asked:
            continue
        operands, _, _, step_size = plan.steps[slot - first]
        for scope in ["".join(asked[slot])] if singly else asked[slot]:
            tables, size = everything, step_size
            # An operand that holds the variables, and its message, are a pair, and smaller than the step.
            if (size > SMALL or arithmetic.batched) and (
                holders := [i for i in operands if not scope.strip(scopes[i])]
            ):
                home = min(holders, key=lambda i: (i not in messages, entries(scopes[i])))
                position = operands.index(home)
                message = messages.get(home) or _message(tables, position, scopes[home], size, arithmetic)
                tables, size = [tables[position], *message], entries(scopes[home])
            marginals[scope] = joint = contract(tables, scope, size)
            if singly and len(scope) > 1:
                for v in scope:
                    marginals[v] = contract([joint], v, entries(scope))
    return marginals


def input_messages(
    plan: Plan, inputs: Inputs, arithmetic: Arithmetic, kept: dict[int, Table]
) -> list[list[Table]]:
    """The message to each input: up to a constant, the total's derivative with respect to it."""
    messages: dict[int, list[Table]] = {}
    for _, _, passed in _descend(plan, inputs, arithmetic, kept, set(range(len(plan.scopes)))):
        messages = passed
    return [messages[slot] for slot in range(len(plan.einsum.inputs))]


def _descend(
    plan: Plan, inputs: Inputs, arithmetic: Arithmetic, kept: dict[int, Table], needed: set[int]
) -> Iterator[tuple[int, list[Table], dict[int, list[Table]]]]:
    """Each needed step from the last: its slot, its operands and message, and the messages now passed on.

    A slot's *message* is the contraction of every input that is not below it, so that table times message
    is the joint over the table's scope. It is made from the slot's siblings and their step's message, so
    nothing is divided, and zeros need no care.
    """
    first, scopes = len(plan.einsum.inputs), plan.scopes
    messages: dict[int, list[Table]] = {len(scopes) - 1: []}
    for slot in sorted(needed, reverse=True):
        if slot < first:
            return
        operands, _, _, size = plan.steps[slot - first]
        tables = [inputs(i) if i < first else kept.pop(i) for i in operands] + messages.pop(slot)
        for position, operand in enumerate(operands):
            if operand in needed:
                messages[operand] = _message(tables, position, scopes[operand], size, arithmetic)
        yield slot, tables, messages


def _message(
    tables: list[Table], position: int, scope: Scope, size: int, arithmetic: Arithmetic
) -> list[Table]:
    """The message to one of a step's tables, or none if it is a constant, which normalising removes."""
    others = tables[:position] + tables[position + 1 :]
    reached = "".join([table[1] for table in others])
    scope = "".join([v for v in scope if v in reached])
    return [arithmetic.contract(others, scope, size)] if scope else []

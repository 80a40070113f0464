"""The plan for a query, starting from the ordering that the whole network shares."""

import math
from collections.abc import Collection, Sequence

from tensorbn.engine.arithmetic import Table
from tensorbn.engine.question import Question
from tensorbn.inference.costs import DOWNWARD
from tensorbn.inference.prune import needed
from tensorbn.inference.tensors import Tensors
from tensorbn.planning.buckets import at_once
from tensorbn.planning.constrained import constrained, in_buckets
from tensorbn.planning.plan import Einsum, Plan, Scope
from tensorbn.planning.search import Optimize, plan_as_told, plan_in_order, search

_NOTHING = frozenset[str]()


def first_plan(tensors: Tensors, einsum: Einsum, fuse: bool) -> Plan:
    ordering = sorted(set("".join(einsum.inputs)).difference(einsum.output), key=tensors.rank.__getitem__)
    return plan_in_order(einsum, ordering, fuse)


def case_plan(
    tensors: Tensors,
    tables: Sequence[Table],
    question: Question,
    optimize: Optimize | None,
    searched_up_to: float = math.inf,
) -> Plan:
    """For one case, where planning can cost more than the arithmetic.

    A first plan of more flops than `searched_up_to` comes back as it is, for the caller to think again.
    """
    inputs, output = tuple([table[1] for table in tables]), question.output
    last = maximised_last(question, inputs)
    apart = bool(last or question.draws)
    if optimize is not None:
        told = plan_as_told(tensors.einsum(inputs, output), optimize)
        return in_buckets(told, last) if apart else told
    key = inputs, output, last, apart, bool(question.wanted)
    if (plan := tensors.plans.get(key)) is not None:
        return plan
    einsum = tensors.einsum(inputs, output)
    if last:
        plan = constrained(first_plan(tensors, einsum, fuse=True), last)
    else:
        if (plan := at_once(einsum)) is None:
            if (plan := first_plan(tensors, einsum, fuse=True)).flops > searched_up_to:
                return plan
            plan = search(einsum, plan, fuse=True, passes=DOWNWARD if question.wanted else 1)
        plan = in_buckets(plan, last) if apart else plan
    tensors.plans.put(key, plan, len(inputs) + 1)
    return plan


def maximised_last(question: Question, inputs: Sequence[Scope]) -> frozenset[str]:
    """The variables to maximise, if there are others that must be summed out first."""
    if question.ranks and not (last := frozenset(question.decided)).issuperset("".join(inputs)):
        return last
    return _NOTHING


def explicit_plan(
    tensors: Tensors, question: Question, observed: Collection[str], optimize: Optimize, prune: bool = True
) -> Plan:
    """The plan that users see: the tables in declared order, less the observed variables' axes."""
    sliced = {*observed, *tensors.constants}
    tables = sorted(needed(tensors, question, observed, sliced)) if prune else tensors.scopes
    dropped = dict.fromkeys(map(ord, sliced))
    inputs = (tensors.scopes[table].translate(dropped) for table in tables)
    return plan_as_told(tensors.einsum(inputs, question.output.translate(dropped)), optimize)

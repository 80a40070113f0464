"""The plan for a query, starting from the ordering that the whole network shares."""

from collections.abc import Collection

from tensorbn.inference.prune import relevant
from tensorbn.inference.tensors import Question, Tensors
from tensorbn.planning.buckets import at_once
from tensorbn.planning.plan import Einsum, Plan
from tensorbn.planning.search import Optimize, plan_as_told, plan_in_order, search


def first_plan(tensors: Tensors, einsum: Einsum, fuse: bool) -> Plan:
    ordering = sorted(set("".join(einsum.inputs)).difference(einsum.output), key=tensors.rank.__getitem__)
    return plan_in_order(einsum, ordering, fuse)


def case_plan(tensors: Tensors, inputs: tuple[str, ...], output: str) -> Plan:
    """For one case, where planning can cost more than the arithmetic."""
    key = inputs, output
    plan = tensors.plans.get(key)
    if plan is None:
        einsum = tensors.einsum(inputs, output)
        plan = at_once(einsum) or search(einsum, first_plan(tensors, einsum, fuse=True), fuse=True)
        tensors.plans.put(key, plan, len(inputs) + 1)
    return plan


def explicit_plan(
    tensors: Tensors, question: Question, observed: Collection[str], optimize: Optimize, prune: bool = True
) -> Plan:
    """The plan that users see: the tables in declared order, less the observed variables' axes."""
    sliced = {*observed, *tensors.constants}
    targets = question.output + question.wanted
    tables = sorted(relevant(tensors, targets, observed, sliced)) if prune else tensors.scopes
    dropped = dict.fromkeys(map(ord, sliced))
    inputs = (tensors.scopes[table].translate(dropped) for table in tables)
    return plan_as_told(tensors.einsum(inputs, question.output.translate(dropped)), optimize)

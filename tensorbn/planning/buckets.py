"""Turn an elimination ordering into steps, by bucket elimination.

A one-case query runs this afresh each time, so it is written for few operations in the interpreter.
"""

import heapq
from collections.abc import Sequence
from math import prod

from tensorbn.planning.plan import Einsum, Plan, Scope, Step

# While a step's entries times its operands stay below this, one einsum call is quicker than several.
FUSED_WORK = 1500
# NumPy's einsum takes a limited number of operands, and a downward walk is quadratic in them.
FUSED_OPERANDS = 12


def from_ordering(einsum: Einsum, ordering: Sequence[str], fuse: bool = False) -> Plan:
    """`ordering` has each symbol to sum out. A step joins two tables, or with `fuse` several small ones."""
    last = len(ordering)
    place = dict(zip(ordering, range(last)))
    for v in einsum.output:
        place[v] = last
    place_of, size_of = place.__getitem__, einsum.sizes.__getitem__
    budget = FUSED_WORK if fuse else 0
    scopes = list(einsum.inputs)
    steps: list[Step] = []

    # A bucket has the inputs and the steps whose first variable in the ordering is its own.
    # A step gets a slot only when its bucket's turn comes, since it may be merged into that bucket's step.
    inputs: list[list[int]] = [[] for _ in range(last + 1)]
    waiting: list[list[Step]] = [[] for _ in range(last + 1)]
    held = [""] * (last + 1)
    for slot, scope in enumerate(scopes):
        bucket = min(map(place_of, scope)) if scope else last
        inputs[bucket].append(slot)
        held[bucket] += scope

    for bucket, (slots, arrivals) in enumerate(zip(inputs, waiting)):
        variables = sorted(set(held[bucket]), key=place_of) if bucket < last else einsum.output
        size = prod(map(size_of, variables))
        summed, scope = (variables[0], "".join(variables[1:])) if bucket < last else ("", einsum.output)
        count = len(slots) + len(arrivals)
        for step in arrivals:
            operands, its_scope, its_summed, _ = step
            merged, joined = size * prod(map(size_of, its_summed)), count + len(operands) - 1
            if count == 1 or (merged * joined <= budget and joined <= FUSED_OPERANDS):
                slots += operands
                summed, size, count = its_summed + summed, merged, joined
            else:
                slots.append(len(scopes))
                scopes.append(its_scope)
                steps.append(step)
        if count > 2 and (size * count > budget or count > FUSED_OPERANDS):
            slots = _smallest_first(einsum, slots, scopes, steps, budget)
        if bucket < last:
            later = place[scope[0]] if scope else last
            waiting[later].append((tuple(slots), scope, summed, size))
            held[later] += scope
        elif slots:
            steps.append((tuple(slots), scope, summed, size))
    return Plan(einsum, tuple(steps), sum([step[3] for step in steps]), "".join(ordering))


def _smallest_first(einsum: Einsum, slots: list[int], scopes: list[Scope], steps: list[Step], budget: int) -> list[int]:
    """Add steps that multiply the tables together until two are left."""
    heap = sorted([(einsum.entries(scopes[slot]), slot) for slot in slots])
    while len(heap) > 2:
        operands = [heapq.heappop(heap)[1], heapq.heappop(heap)[1]]
        scope = "".join(dict.fromkeys(scopes[operands[0]] + scopes[operands[1]]))
        size = einsum.entries(scope)
        while len(heap) > 1 and len(operands) < FUSED_OPERANDS and size * len(operands) < budget:
            if scopes[heap[0][1]].strip(scope):  # it has another variable, so the step would grow
                break
            operands.append(heapq.heappop(heap)[1])
        heapq.heappush(heap, (size, len(scopes)))
        scopes.append(scope)
        steps.append((tuple(operands), scope, "", size))
    return [slot for _, slot in heap]

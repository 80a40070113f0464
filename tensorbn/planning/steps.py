"""Turn an elimination ordering, or a contraction path, into a `Plan`."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from tensorbn.errors import TensorBNError
from tensorbn.planning.plan import Einsum, Plan, Scope, Step

# Up to this many entries, one einsum over several tables is quicker than a call for each pair.
FUSED_ENTRIES = 400
# A downward walk multiplies all the other operands for each operand, which is quadratic in their number.
FUSED_OPERANDS = 8

_OUTPUT = -1  # the slot that holds on to the output's variables


def from_ordering(einsum: Einsum, ordering: Iterable[str], fuse: bool = False) -> Plan:
    """Bucket elimination. `ordering` has each symbol to sum out; the output's are passed over.

    Steps join two tables, or with `fuse` several small ones.
    """
    tables = _Tables(einsum, fuse)
    holders = tables.holders
    eliminated = ""
    for symbol in ordering:
        if symbol not in einsum.output:
            eliminated += symbol
            if bucket := holders[symbol]:
                tables.join_all(bucket)
    return tables.finish(eliminated)


def from_path(einsum: Einsum, path: Iterable[Sequence[int]]) -> Plan:
    """Follow a path in opt_einsum's format. An entry of many operands is taken smallest first."""
    tables = _Tables(einsum, fuse=False)
    slots = list(range(len(einsum.inputs)))
    for number, positions in enumerate(path):
        if not 0 < len(positions) == len({p for p in positions if 0 <= p < len(slots)}):
            raise TensorBNError(
                f"Entry {number} of the path, {tuple(positions)}, must name distinct operands "
                f"from 0 to {len(slots) - 1}. A path is valid only for the equation that it was made for."
            )
        slots.append(tables.join_all([slots.pop(p) for p in sorted(positions, reverse=True)]))
    if len(slots) > 1:
        raise TensorBNError(f"The path is incomplete: it leaves {len(slots)} operands. Join them into one.")
    return tables.finish("")


class _Tables:
    """The tables still to be joined. A variable is summed out as soon as one table alone holds it."""

    def __init__(self, einsum: Einsum, fuse: bool) -> None:
        self.einsum = einsum
        self.fuse = fuse
        self.scopes = list(einsum.inputs)
        self.waiting = set(range(len(self.scopes)))
        self.steps: list[Step] = []
        self.flops = 0
        self.holders: defaultdict[str, set[int]] = defaultdict(set)
        for slot, scope in enumerate(self.scopes):
            for symbol in scope:
                self.holders[symbol].add(slot)
        for symbol in einsum.output:
            self.holders[symbol].add(_OUTPUT)

    def join(self, operands: tuple[int, ...], variables: Iterable[str]) -> int:
        holders, sizes = self.holders, self.einsum.sizes
        slot, scope, size = len(self.scopes), "", 1
        for symbol in variables:
            size *= sizes[symbol]
            held = holders[symbol]
            held.difference_update(operands)
            if held:
                held.add(slot)
                scope += symbol
        self.waiting.difference_update(operands)
        self.waiting.add(slot)
        self.scopes.append(scope)
        self.steps.append((operands, scope, size))
        self.flops += size
        return slot

    def join_all(self, slots: Collection[int]) -> int:
        """Join the tables into one, the smallest first."""
        scopes, entries = self.scopes, self.einsum.entries
        variables = self.variables(slots)
        small = len(slots) > 2 and self.fuse and entries(variables) <= FUSED_ENTRIES
        at_once = FUSED_OPERANDS if small else 2
        if len(slots) <= at_once:
            return self.join(tuple(slots), variables)
        heap = sorted((entries(scopes[slot]), slot) for slot in slots)
        while len(heap) > 1:
            operands = tuple([heapq.heappop(heap)[1] for _ in range(min(at_once, len(heap)))])
            slot = self.join(operands, self.variables(operands))
            heapq.heappush(heap, (entries(scopes[slot]), slot))
        return slot

    def variables(self, slots: Iterable[int]) -> Scope:
        return "".join(dict.fromkeys("".join(map(self.scopes.__getitem__, slots))))

    def finish(self, ordering: Scope) -> Plan:
        if len(self.waiting) > 1 or (self.waiting and not self.steps):
            self.join_all(sorted(self.waiting))
        if self.steps:
            operands, _, size = self.steps[-1]
            self.steps[-1] = (operands, self.einsum.output, size)
        return Plan(self.einsum, tuple(self.steps), self.flops, ordering)

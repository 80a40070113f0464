"""Turn a contraction path into steps. As in opt_einsum, a variable is summed out as early as it can be."""

from collections import Counter
from collections.abc import Iterable, Sequence

from tensorbn.errors import TensorBNError
from tensorbn.planning.plan import Einsum, Plan, Scope, Step


def from_path(einsum: Einsum, path: Iterable[Sequence[int]]) -> Plan:
    """Follow a path in opt_einsum's format, where an entry names positions among the tables still left."""
    slots = list(range(len(einsum.inputs)))
    joins = []
    for number, positions in enumerate(path):
        if not 0 < len(positions) == len({p for p in positions if 0 <= p < len(slots)}):
            raise TensorBNError(
                f"Entry {number} of the path, {tuple(positions)}, must name distinct operands "
                f"from 0 to {len(slots) - 1}. A path is valid only for the equation that it was made for."
            )
        joins.append([slots.pop(p) for p in sorted(positions, reverse=True)][::-1])
        slots.append(len(einsum.inputs) + number)
    if len(slots) > 1:
        raise TensorBNError(f"The path is incomplete: it leaves {len(slots)} operands. Join them into one.")
    return from_joins(einsum, joins or [slots][: len(slots)])


def from_joins(einsum: Einsum, joins: Iterable[Sequence[int]], ordering: Scope = "") -> Plan:
    """Each join names slots. One of more than two tables is done in pairs, the smallest first."""
    scopes = list(einsum.inputs)
    holders = Counter("".join(scopes) + einsum.output)
    renumbered = list(range(len(scopes)))
    steps: list[Step] = []
    for join in joins:
        slots = [renumbered[slot] for slot in join]
        if len(slots) > 2:
            slots.sort(key=lambda slot: einsum.entries(scopes[slot]))
        operands = slots[:1]
        for position in range(1, max(len(slots), 2)):
            operands += slots[position : position + 1]
            held = "".join([scopes[slot] for slot in operands])
            scope = summed = ""
            for v in dict.fromkeys(held):
                holders[v] -= held.count(v) - 1
                if holders[v] > 1:
                    scope += v
                else:
                    summed += v
            steps.append((tuple(operands), scope, summed, einsum.entries(scope + summed)))
            operands = [len(scopes)]
            scopes.append(scope)
        renumbered += operands
    if steps:
        steps[-1] = (steps[-1][0], einsum.output, *steps[-1][2:])
    return Plan(einsum, tuple(steps), sum(step[3] for step in steps), ordering)


def with_vectors(plan: Plan, variables: Scope) -> Plan:
    """The plan with one more input for each variable, joined to the smallest table that holds it."""
    einsum, first = plan.einsum, len(plan.einsum.inputs)
    smallest: dict[str, tuple[int, int]] = {}
    for slot, scope in enumerate(plan.scopes):
        choice = einsum.entries(scope), slot
        for v in scope:
            smallest[v] = min(smallest.get(v, choice), choice)
    vectors: dict[int, list[int]] = {}
    for vector, v in enumerate(variables, first):
        vectors.setdefault(smallest[v][1], []).append(vector)

    joins: list[list[int]] = []
    renumbered: list[int] = []

    def join(slots: list[int]) -> int:
        joins.append(slots)
        return first + len(variables) + len(joins) - 1

    for slot in range(first + len(plan.steps)):
        now = slot
        if slot >= first:
            operands = plan.steps[slot - first][0]
            slots = [renumbered[i] for i in operands]
            # A step that only sums is needless after a join, which sums all that it can.
            now = slots[0] if len(slots) == 1 and operands[0] in vectors else join(slots)
        for vector in vectors.get(slot, ()):
            now = join([now, vector])
        renumbered.append(now)
    return from_joins(einsum._replace(inputs=(*einsum.inputs, *variables)), joins)

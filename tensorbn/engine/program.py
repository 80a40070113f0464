"""A plan made ready for many rows: its inputs are lookups, and its steps are ordered for the cache."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tensorbn.engine.arithmetic import Arithmetic, Table
from tensorbn.engine.lookups import Key, Lookup, flatten, gather
from tensorbn.engine.semiring import Array
from tensorbn.engine.walks import downward, upward
from tensorbn.planning.plan import Plan, Scope


@dataclass(frozen=True)
class Program:
    """Gives the joint over the plan's output, or else the marginal of each `wanted` variable."""

    plan: Plan
    lookups: tuple[Lookup, ...]
    tables: tuple[Array, ...]
    wanted: Scope


class Outcome(NamedTuple):
    """A chunk's results. Rows are last, and an axis of length 1 stands for every row."""

    distributions: list[Array]
    log_total: Array
    unsafe: Array


def prepare(plan: Plan, folded: Mapping[int, Table], keys: Mapping[str, Key], wanted: Scope) -> Program:
    """What is left of the plan once the `folded` slots are looked up."""
    first, scopes = len(plan.einsum.inputs), plan.scopes
    below = [0] * first
    for operands, *_ in plan.steps:
        below.append(0 if len(below) in folded else 1 + sum(below[i] for i in operands))
    # Depth first and the longest branch first, so that a table is used soon and few are alive at once.
    visits, stack = [], [len(scopes) - 1] if scopes else []
    while stack:
        visits.append(slot := stack.pop())
        if slot not in folded:
            stack += sorted(plan.steps[slot - first][0], key=below.__getitem__, reverse=True)
    inputs = [slot for slot in reversed(visits) if slot in folded]
    remaining = [slot for slot in reversed(visits) if slot not in folded]
    number = {slot: i for i, slot in enumerate(inputs + remaining)}

    # With every table's axes in one order, no step transposes. The next variable to be summed is last.
    order = plan.einsum.output + "".join(step[2] for step in reversed(plan.steps))
    place = {v: position for position, v in enumerate(order)}
    axes = {slot: "".join(sorted(scopes[slot], key=place.__getitem__)) for slot in visits}
    steps = []
    for slot in remaining:
        operands, _, summed, size = plan.steps[slot - first]
        steps.append((tuple(number[i] for i in operands), axes[slot], summed, size))
    flattened = [flatten(folded[slot], keys, axes[slot]) for slot in inputs]
    einsum = plan.einsum._replace(inputs=tuple(axes[slot] for slot in inputs))
    rest = Plan(einsum, tuple(steps), sum(step[3] for step in steps))
    return Program(rest, tuple(pair[0] for pair in flattened), tuple(pair[1] for pair in flattened), wanted)


def run(program: Program, tables: Sequence[Array], codes: Array, arithmetic: Arithmetic) -> Outcome:
    """`tables` are the program's, in the arithmetic's semiring and type; `codes` is (columns, rows)."""
    plan = program.plan

    def inputs(slot: int) -> Table:
        return gather(program.lookups[slot], tables[slot], codes, arithmetic)

    kept: dict[int, Table] | None = {} if program.wanted else None
    joint, log_total = arithmetic.normalise(upward(plan, inputs, arithmetic, kept))
    distributions = [joint] if plan.einsum.output else []
    if kept is not None:
        marginals = downward(plan, inputs, arithmetic, kept, program.wanted)
        distributions = [arithmetic.normalise(marginals[v])[0] for v in program.wanted]
    return Outcome(distributions, log_total, arithmetic.xp.asarray(arithmetic.unsafe))

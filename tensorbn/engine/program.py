"""A plan made ready for many rows: its inputs are lookups, and its steps are ordered for the cache."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tensorbn.engine.arithmetic import Arithmetic, Table
from tensorbn.engine.lookups import Cells, Key, Lookup, flatten, gather
from tensorbn.engine.question import Question
from tensorbn.engine.semiring import Array
from tensorbn.engine.traceback import traceback
from tensorbn.engine.walks import downward, upward
from tensorbn.planning.plan import Plan


@dataclass(frozen=True, eq=False)
class Program:
    plan: Plan
    lookups: tuple[Lookup, ...]
    tables: tuple[Array, ...]
    question: Question


class Outcome(NamedTuple):
    """A chunk's results. Rows are last, and an axis of length 1 stands for every row."""

    results: list[Array]  # the distributions, or else states with axes (decided, draws, rows)
    log_total: Array
    unsafe: Array


def prepare(
    plan: Plan,
    folded: Mapping[int, Table],
    keys: Mapping[str, Key],
    soft: Mapping[int, Lookup],
    question: Question,
) -> Program:
    """What is left of the plan once the `folded` slots are looked up, and the `soft` ones given."""
    known = folded.keys() | soft.keys()
    first, scopes = len(plan.einsum.inputs), plan.scopes
    below = [0] * first
    for operands, *_ in plan.steps:
        below.append(0 if len(below) in known else 1 + sum(below[i] for i in operands))
    # Depth first and the longest branch first, so that a table is used soon and few are alive at once.
    visits, stack = [], [len(scopes) - 1] if scopes else []
    while stack:
        visits.append(slot := stack.pop())
        if slot not in known:
            stack += sorted(plan.steps[slot - first][0], key=below.__getitem__, reverse=True)
    inputs = [slot for slot in reversed(visits) if slot in known]
    remaining = [slot for slot in reversed(visits) if slot not in known]
    number = {slot: i for i, slot in enumerate(inputs + remaining)}

    # With every table's axes in one order, no step transposes. The next variable to be summed is last.
    order = plan.einsum.output + "".join(step[2] for step in reversed(plan.steps))
    place = {v: position for position, v in enumerate(order)}
    axes = {slot: "".join(sorted(scopes[slot], key=place.__getitem__)) for slot in visits}
    steps = []
    for slot in remaining:
        operands, _, summed, size = plan.steps[slot - first]
        steps.append((tuple(number[i] for i in operands), axes[slot], summed, size))
    flattened = [
        (soft[slot], np.ones([plan.einsum.sizes[v] for v in soft[slot].scope]))
        if slot in soft
        else flatten(folded[slot], keys, axes[slot])
        for slot in inputs
    ]
    einsum = plan.einsum._replace(inputs=tuple(axes[slot] for slot in inputs))
    rest = Plan(einsum, tuple(steps), sum(step[3] for step in steps))
    return Program(rest, tuple(pair[0] for pair in flattened), tuple(pair[1] for pair in flattened), question)


def run(program: Program, tables: Sequence[Array], cells: Cells, arithmetic: Arithmetic) -> Outcome:
    """`tables` are the program's, in the arithmetic's semiring and type."""
    plan, question = program.plan, program.question

    def inputs(slot: int) -> Table:
        return gather(program.lookups[slot], tables[slot], cells, arithmetic)

    result, kept = upward(plan, inputs, arithmetic, question)
    joint, log_total = arithmetic.normalise(result)
    results = [joint] if question.output else []
    if question.wanted:
        marginals = downward(plan, inputs, arithmetic, kept, question.wanted)
        results = [arithmetic.normalise(marginals[scope])[0] for scope in question.wanted]
    elif question.draws or question.ranks:
        results = [traceback(plan, inputs, arithmetic, kept, question.decided, cells.uniforms)]
    return Outcome(results, log_total, arithmetic.xp.asarray(arithmetic.unsafe))

"""The route for many rows: one program for every pattern of missing cells, on NumPy or compiled."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from tensorbn.engine.arithmetic import Arithmetic, Table
from tensorbn.engine.lookups import Key, fold, indicator
from tensorbn.engine.program import Outcome, Program, prepare, run
from tensorbn.engine.ragged import Slices
from tensorbn.engine.semiring import LOG_SUM, Array, Semiring
from tensorbn.inference import costs
from tensorbn.inference.planner import first_plan
from tensorbn.inference.prune import constraints, relevant
from tensorbn.inference.settings import Settings
from tensorbn.inference.tensors import Question, Tensors
from tensorbn.model.names import MISSING
from tensorbn.planning.paths import with_vectors
from tensorbn.planning.plan import Scope
from tensorbn.planning.search import plan_as_told, search

if TYPE_CHECKING:
    from tensorbn.engine.compiled import Compiled

# Once a program has seen this many times the rows that it was planned for, a longer search is worth it.
REPLAN_GROWTH = 8
# Roughly what a compiled program holds for each step, so that the cache counts it.
STEP_BYTES = 50_000
# For a program's lookups, and as much again while they are being made.
FOLDED_BYTES = 2**26


@dataclass
class Batch:
    """A program, and the record of its use that says when to compile it."""

    program: Program
    columns: Mapping[str, int]  # by symbol, for the variables that the program takes as indicators
    dense: costs.Workload
    planned_rows: int
    seen_rows: int = 0
    forgone: float = 0.0  # nanoseconds that a compiled program would have saved so far
    compiled: "dict[int, Compiled]" = field(default_factory=dict)  # by rows in a chunk
    lock: threading.Lock = field(default_factory=threading.Lock)

    def on_numpy(self, codes: Array, shares: Mapping[str, float], semiring: Semiring, dtype: str) -> Outcome:
        """One chunk. With `shares`, wide steps are sliced by each row's evidence."""
        program = self.program
        slices = None
        if shares:
            states, missing = np.maximum(codes, 0), codes == MISSING
            slices = Slices(
                codes.shape[1],
                program.plan.einsum.sizes,
                shares,
                {v: states[column] for v, column in self.columns.items()},
                {v: missing[column] for v, column in self.columns.items()},
            )
        with np.errstate(divide="ignore", invalid="ignore"):  # an impossible row has log 0 and 0 / 0
            tables = [
                np.log(t) if semiring is LOG_SUM else t.astype(dtype, copy=False) for t in program.tables
            ]
            return run(program, tables, codes, Arithmetic(np, semiring, dtype, batched=True, slices=slices))


def batch_for(
    tensors: Tensors,
    question: Question,
    columns: Scope,
    shares: Mapping[str, float],
    rows: int,
    settings: Settings,
) -> Batch:
    """`shares` has the variables whose columns have missing cells. Programs are cached by that pattern."""
    key = question, columns, "".join(shares), settings.dtype
    batch: Batch | None = tensors.batches.get(key) if settings.optimize is None else None
    seen = rows + (batch.seen_rows if batch else 0)
    if batch is None or (seen > REPLAN_GROWTH * batch.planned_rows and not batch.compiled):
        program = _program(tensors, question, columns, shares, seen, settings)
        indicated = {v: column for column, v in enumerate(columns) if v in shares}
        batch = Batch(
            program, indicated, costs.workload(program, {}), seen, forgone=batch.forgone if batch else 0
        )
        if settings.optimize is None:
            weight = sum(table.nbytes for table in program.tables) + STEP_BYTES * (
                len(program.plan.steps) + 20
            )
            tensors.batches.put(key, batch, weight)
    batch.seen_rows = seen
    return batch


def _program(
    tensors: Tensors,
    question: Question,
    columns: Scope,
    shares: Mapping[str, float],
    rows: int,
    settings: Settings,
) -> Program:
    targets = question.output + question.wanted
    constants = tensors.constants
    # A target keeps its axis even where every row observes it.
    sliced = {v for v in columns if v not in shares and v not in targets}.union(constants)
    kept = relevant(tensors, targets, columns, sliced)
    kept.update(constraints(tensors, columns, kept, lambda _: True))
    keys = {v: Key(column, 0) for column, v in enumerate(columns) if v in sliced}

    inputs: list[Table] = []
    for table in sorted(kept):
        values, scope, span, _ = tensors.operands[table]
        values = values[tuple(0 if v in constants else slice(None) for v in scope)]
        inputs.append((values, "".join(v for v in scope if v not in constants), span))
    keyed = {ord(v): None for v in (*keys, *constants)}
    einsum = tensors.einsum((table[1].translate(keyed) for table in inputs), question.output.translate(keyed))
    if settings.optimize is None:
        evidence = set(columns)
        by_row = [not evidence.isdisjoint(table[1]) for table in inputs]
        start = first_plan(tensors, einsum, fuse=False)
        plan = search(einsum, start, lambda plan: costs.plan_cost(plan, by_row, shares, rows))
    else:
        plan = plan_as_told(einsum, settings.optimize)

    used, indicated = set("".join(einsum.inputs)), ""
    for column, v in enumerate(columns):
        if v in used:
            code = tensors.code_symbol(v)
            keys[code] = Key(column, MISSING)
            inputs.append(indicator(v, code, tensors.sizes[v]))
            indicated += v
    plan, wanted = with_vectors(plan, indicated), question.wanted.translate(keyed)
    folded = fold(plan, inputs, keys, wanted, settings.dtype, room=settings.allowance(FOLDED_BYTES) // 16)
    return prepare(plan, folded, keys, wanted)

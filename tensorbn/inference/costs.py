"""What a row costs on each route. Times are nanoseconds of one core, and only their ratios matter."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tensorbn.engine.program import Program
from tensorbn.engine.question import Question
from tensorbn.engine.ragged import is_worth_slicing
from tensorbn.engine.semiring import Array
from tensorbn.inference.tensors import Tensors
from tensorbn.model.names import MISSING
from tensorbn.planning.plan import Plan, Scope, peak_entries

# All measured on the networks of the benchmarks.
DENSE_FLOP, COMPILED_FLOP, RAGGED_TERM, GATHERED_ENTRY = 0.4, 0.12, 7.0, 1.0
# A dense step with over this many multiplications for each entry that it reads or writes is a matrix
# product. That goes to BLAS, whose multiplications take this long, compiled or not.
MATRIX_REUSE, MATRIX_FLOP = 12, 0.07
# A one-case query: to begin, for each table that it contracts or only passes, and for a multiplication.
CASE_START, CASE_TABLE, CASE_PASSED, CASE_FLOP = 60_000, 4_500, 300, 1.0
# Filling in implied cells, for each table with zeros: once, and for each row.
FILL_TABLE, FILL_ROW = 20_000, 10
# Compiling: to begin, and for each step. Then importing JAX, if nothing else has.
COMPILE_START, COMPILE_STEP, JAX_IMPORT = 2e8, 1.2e7, 4e8
# A downward walk does each step twice more. Maxima are slower than sums, and a traceback follows them.
DOWNWARD, TRACEBACK = 3, 4
# What a traceback holds for each lane: for each variable, and in all for the step at hand.
LANE_BYTES, STEP_LANE_BYTES = 24, 64
# While a ragged step runs: a term's positions, its factors and their product.
RAGGED_TERM_BYTES = 64
# Sizes are capped at this many bits, so that they stay floats. Nothing near it is ever run.
MOST_BITS = 100


@dataclass(frozen=True)
class Workload:
    """What one row makes a program do, with its wide steps either dense or ragged."""

    passes: int
    steps: int
    flops: float  # of the dense steps, less...
    matrix_flops: float  # ...those of the matrix products
    gathered: int
    bytes: int  # of the dense tables
    shared_bytes: int  # of the steps that involve no evidence, whatever the number of rows
    ragged: Sequence[tuple[Scope, Scope]]  # each such step's scope, and what it sums out
    mean_terms: float  # in those steps
    alive: int  # the most ragged tables at any one time

    def on_numpy(self, terms: Array) -> Array:
        return self.passes * (self.flops * DENSE_FLOP + terms * RAGGED_TERM) + self._on_either

    @property
    def compiled(self) -> float:
        return self.passes * self.flops * COMPILED_FLOP + self._on_either

    @property
    def _on_either(self) -> float:
        return self.passes * self.matrix_flops * MATRIX_FLOP + self.gathered * GATHERED_ENTRY

    @property
    def compilation(self) -> float:
        return COMPILE_START + COMPILE_STEP * self.steps * self.passes


def case_times(
    tensors: Tensors, question: Question, plan: Plan, columns: Scope, weighted: Scope, codes: Array
) -> Array:
    """For each row on its own, in the ordering of the batch's plan.

    One case loses the variables that it observes, and unlike a batch also those that are barren in it.
    """
    rows, sizes = codes.shape[1], tensors.sizes
    observed = dict(zip(columns, codes != MISSING))
    asked = {*question.output, *"".join(question.wanted), *question.decided, *weighted}
    none, every = np.zeros(rows, bool), np.ones(rows, bool)
    needed = {v: every if v in asked or not tensors.directed else observed.get(v, none) for v in sizes}
    tables = np.zeros(rows, np.int32)
    # A joint prunes most tables, but must check those with zeros.
    contracted = tensors.with_zeros if question.output else tensors.scopes.keys()
    if tensors.directed:
        for v in reversed(tensors.parents_first):
            for parent in tensors.scopes[v][:-1]:
                needed[parent] = needed[parent] | needed[v]
            if v in contracted:
                tables += needed[v]
    else:
        tables += len(contracted)
    flops = np.zeros(rows)
    for _, scope, summed, size in plan.steps:
        if size * CASE_FLOP > CASE_TABLE:
            bits = [
                np.float32(math.log2(sizes[v])) * (needed[v] > observed.get(v, none)) for v in scope + summed
            ]
            flops += np.exp2(np.minimum(sum(bits), MOST_BITS))
    return (
        CASE_START
        + CASE_PASSED * len(sizes)
        + _passes(question) * (CASE_TABLE * 1.0 * tables + CASE_FLOP * flops)
    )


def _passes(question: Question) -> int:
    return DOWNWARD if question.wanted else TRACEBACK if question.decided else 1


def _steps(plan: Plan, by_row: list[bool], shares: Mapping[str, float]) -> Iterator[tuple[bool, int, float]]:
    """Whether each step is ragged, its size, and its mean size once sliced. Each extends `by_row`."""
    sizes = plan.einsum.sizes
    for operands, scope, summed, size in plan.steps:
        ragged = is_worth_slicing(scope + summed, size, shares)
        by_row.append(ragged or any(by_row[i] for i in operands))
        size = min(size, 2**MOST_BITS)
        yield ragged, size, min(math.prod([sizes[v] * shares.get(v, 1.0) for v in scope + summed]), size)


def plan_cost(plan: Plan, by_row: Sequence[bool], shares: Mapping[str, float], rows: int) -> int:
    """For all the rows, on NumPy. `by_row` says which inputs depend on the evidence."""
    by_row = list(by_row)
    return int(
        sum(
            (terms * RAGGED_TERM if ragged else size * DENSE_FLOP) * (rows if by_row[-1] else 1)
            for ragged, size, terms in _steps(plan, by_row, shares)
        )
    )


def workload(program: Program, shares: Mapping[str, float]) -> Workload:
    """With no `shares`, no step is ragged."""
    plan, question, downward = program.plan, program.question, program.question.returns
    first = len(program.lookups)
    by_row = [lookup.by_row for lookup in program.lookups]
    sizes = list(map(plan.einsum.entries, plan.scopes))
    held = [size * has_rows for size, has_rows in zip(sizes, by_row)] + [0] * len(plan.steps)  # dense, a row
    gathered = sum(held)
    flops = matrix_flops = terms = 0.0
    ragged, is_sliced = [], [0] * len(sizes)
    for slot, (is_ragged, size, mean) in enumerate(_steps(plan, by_row, shares), first):
        operands, scope, summed, _ = plan.steps[slot - first]
        if is_ragged:
            ragged.append((scope, summed))
            is_sliced[slot] = 1
            terms += mean
            continue
        # A dense step takes its operands dense. A message has rows even where its table has none.
        for i in (*operands, slot):
            held[i] = sizes[i] * (by_row[i] or bool(question.wanted))
        if not held[slot]:
            continue
        moved = sum(held[i] for i in (*operands, slot))
        if size > MATRIX_REUSE * moved and not question.ranks:
            flops, matrix_flops = flops + 2 * moved, matrix_flops + size
        else:
            flops += size
    shared = [size * (not has_rows) for size, has_rows in zip(sizes, by_row)]
    results = sum(map(plan.einsum.entries, question.results)) + 1
    lanes = max(question.draws, question.ranks)
    return Workload(
        passes=_passes(question),
        steps=len(plan.steps) + 1,
        flops=flops,
        matrix_flops=matrix_flops,
        gathered=gathered,
        bytes=8 * (peak_entries(plan.steps, held, downward) + 2 * results + 1)
        + lanes * (LANE_BYTES * len(question.decided) + STEP_LANE_BYTES),
        shared_bytes=8 * peak_entries(plan.steps, shared, downward),
        ragged=ragged,
        mean_terms=terms,
        alive=peak_entries(plan.steps, is_sliced, downward),
    )


def row_loads(
    work: Workload, sizes: Mapping[str, int], missing: Mapping[str, Array], rows: int
) -> tuple[Array, Array]:
    """For each row, the terms in all the ragged steps, and the bytes that the whole program takes."""
    terms, widest, stored, largest = np.zeros((4, rows))
    bits: dict[str, Array] = {}
    for scope, summed in work.ragged:
        for v in scope + summed:
            if v not in bits:
                bits[v] = np.float32(math.log2(sizes[v])) * missing.get(v, True)
        kept = np.exp2(np.minimum(sum([bits[v] for v in scope]), MOST_BITS / 2))
        step = kept * np.exp2(np.minimum(sum([bits[v] for v in summed]), MOST_BITS / 2))
        terms += step
        stored += kept
        np.maximum(widest, step, out=widest)
        np.maximum(largest, kept, out=largest)
    stored = np.minimum(stored * work.passes, largest * work.alive)
    return terms, min(work.bytes, 2**MOST_BITS) * 1.0 + widest * RAGGED_TERM_BYTES + stored * 8

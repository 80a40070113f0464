"""What a row costs on each route, in nanoseconds of one core. Only the ratios matter."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tensorbn.engine.program import Program
from tensorbn.engine.ragged import is_worth_slicing
from tensorbn.planning.plan import Plan, Scope, peak_entries

# Measured on the networks in the benchmarks: a multiplication, and an entry gathered from a lookup.
DENSE_FLOP, DENSE_GATHER = 0.45, 1.0
COMPILED_FLOP, COMPILED_GATHER = 0.12, 0.5
RAGGED_TERM = 14.0
# The interpreter's time in a one-case query: to begin, for each input, and for each multiplication.
CASE_START, CASE_INPUT, CASE_FLOP = 15_000, 700, 1.0
# Importing JAX and starting a back end; then compiling, for each step.
JAX_START, COMPILE_STEP = 3e8, 1.2e7
# The downward walk does each step twice more.
DOWNWARD = 3
# While a ragged step runs: the positions of a term, its factors and its result.
RAGGED_TERM_BYTES = 64
# Sizes are capped, so that they stay floats. Nothing near this is ever run.
ASTRONOMICAL = 2**100


@dataclass(frozen=True)
class Workload:
    """What one row makes a program do, with its wide steps either dense or sliced."""

    flops: float  # in dense steps
    gathered: int
    bytes: int  # for the dense tables
    shared_bytes: int  # for the steps that involve no evidence, whatever the number of rows
    sliced: list[Scope]  # the variables of each ragged step
    flops_alone: float  # what the dense steps would come to for a row on its own

    @property
    def on_numpy(self) -> float:
        return self.flops * DENSE_FLOP + self.gathered * DENSE_GATHER

    @property
    def compiled(self) -> float:
        return self.flops * COMPILED_FLOP + self.gathered * COMPILED_GATHER


def _steps(plan: Plan, by_row: list[bool], shares: Mapping[str, float]) -> Iterator[tuple[Scope, int, float]]:
    """Each step's variables, size, and mean size once sliced. Extends `by_row` with whether it has rows."""
    scopes = plan.scopes
    for operands, _, size in plan.steps:
        variables = "".join(dict.fromkeys("".join([scopes[i] for i in operands])))
        by_row.append(any(by_row[i] for i in operands) or is_worth_slicing(variables, shares))
        size = min(size, ASTRONOMICAL)
        yield variables, size, min(math.prod([plan.einsum.sizes[v] * shares.get(v, 1.0) for v in variables]), size)


def plan_cost(plan: Plan, by_row: list[bool], shares: Mapping[str, float], rows: int) -> int:
    """For all the rows, on NumPy. `by_row` says which inputs depend on evidence."""
    by_row = list(by_row)
    total = 0.0
    for variables, size, terms in _steps(plan, by_row, shares):
        cost = terms * RAGGED_TERM if is_worth_slicing(variables, shares) else size * DENSE_FLOP
        total += cost * rows if by_row[-1] else cost
    return int(total)


def workload(program: Program, shares: Mapping[str, float]) -> Workload:
    """With empty `shares`, no step is sliced."""
    plan = program.plan
    first, passes = len(program.lookups), DOWNWARD if program.wanted else 1
    by_row = [bool(lookup.columns) for lookup in program.lookups]
    sizes = list(map(plan.einsum.entries, plan.scopes))
    entries = [size if has_rows else 0 for size, has_rows in zip(sizes, by_row)]
    gathered = sum(entries)
    flops = alone = 0.0
    sliced = []
    for slot, (variables, size, terms) in enumerate(_steps(plan, by_row, shares), first):
        if is_worth_slicing(variables, shares):
            sliced.append(variables)
            entries.append(0)
            continue
        for i in plan.steps[slot - first][0]:
            entries[i] = sizes[i] if by_row[i] else 0
        entries.append(sizes[slot] if by_row[slot] else 0)
        flops += size if by_row[slot] or program.wanted else 0
        alone += terms
    if program.wanted:  # messages have rows even where the tables that they go to have none
        entries = [held if has_rows else size for held, has_rows, size in zip(entries, by_row, sizes)]
    shared = [0 if has_rows else size for size, has_rows in zip(sizes, by_row)]
    results = plan.einsum.entries(plan.einsum.output) + sum(plan.einsum.sizes[v] for v in program.wanted)
    return Workload(
        flops * passes,
        gathered,
        8 * (peak_entries(plan.steps, entries, bool(program.wanted)) + 2 * results),
        8 * peak_entries(plan.steps, shared, bool(program.wanted)),
        sliced,
        alone * passes,
    )

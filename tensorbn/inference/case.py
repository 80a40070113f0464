"""The route for one case: slice the evidence out of the tables, and contract the rest on NumPy."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from tensorbn.engine.arithmetic import SPAN_LIMITS, Arithmetic, Table
from tensorbn.engine.semiring import LOG_SUM, SUM_PRODUCT, Array
from tensorbn.engine.walks import downward, upward
from tensorbn.errors import TooLarge
from tensorbn.inference.planner import case_plan
from tensorbn.inference.prune import constraints, relevant
from tensorbn.inference.settings import Settings
from tensorbn.inference.tensors import Question, Tensors
from tensorbn.planning.plan import Plan, Scope, peak_entries
from tensorbn.planning.search import plan_as_told

# The distributions asked for, and the logarithm of what normalised them. That is log P(evidence) for a
# question with no variable. If it is -inf, the evidence is impossible and there are no distributions.
Answer = tuple[list[Array], float]

_IMPOSSIBLE: Answer = [], -math.inf


class _Slicer:
    """Cuts tables and scopes down to the unobserved variables."""

    __slots__ = ("index", "observed", "symbols", "tensors")

    def __init__(self, tensors: Tensors, evidence: Mapping[str, int]) -> None:
        self.tensors = tensors
        self.observed = observed = {**tensors.constants, **evidence}
        self.index = tensors.whole_axes | observed
        self.symbols = symbols = tensors.same_symbols.copy()  # for str.translate
        for v in observed:
            symbols[ord(v)] = None

    def tables(self, wanted: Iterable[str]) -> list[Table]:
        index, symbols = self.index, self.symbols
        return [
            (values[axes(index)], scope.translate(symbols), span)
            for values, scope, span, axes in map(self.tensors.operands.__getitem__, wanted)
        ]

    def has_zero(self, table: str) -> bool:
        values, _, _, axes = self.tensors.operands[table]
        values = values[axes(self.index)]
        return bool(np.count_nonzero(values) < values.size if values.ndim else not values)

    def echo(self, scope: Scope, values: Array) -> Array:
        """A distribution over the scope's unobserved variables, with a point mass on each observed one."""
        whole = np.zeros([self.tensors.sizes[v] for v in scope])
        whole[tuple(map(self.index.__getitem__, scope))] = values
        return whole


def answer_case(
    tensors: Tensors, question: Question, evidence: Mapping[str, int], settings: Settings
) -> Answer:
    slicer = _Slicer(tensors, evidence)
    output, wanted = question.output.translate(slicer.symbols), question.wanted.translate(slicer.symbols)
    kept = relevant(tensors, question.output + question.wanted, evidence, slicer.observed)
    try:
        found, log_total = _contract(tensors, slicer.tables(sorted(kept)), output, wanted, settings)
    except TooLarge:
        if len(wanted) < 2:
            raise
        return _in_halves(tensors, question.wanted, evidence, settings)
    if log_total == -math.inf:
        return _IMPOSSIBLE
    if not tensors.with_zeros <= kept and (doubtful := constraints(tensors, evidence, kept, slicer.has_zero)):
        plain = settings if settings.optimize is None else Settings(memory_limit=settings.memory_limit)
        if _contract(tensors, slicer.tables(doubtful), "", "", plain)[1] == -math.inf:
            return _IMPOSSIBLE
    if question.wanted:
        marginals = dict(zip(wanted, found))
        found = [marginals[v] if v in marginals else slicer.echo(v, 1.0) for v in question.wanted]
    elif output != question.output:
        settings.require(8 * math.prod(tensors.sizes[v] for v in question.output), "The result")
        found = [slicer.echo(question.output, found[0] if output else 1.0)]
    return found, log_total


def _in_halves(tensors: Tensors, wanted: Scope, evidence: Mapping[str, int], settings: Settings) -> Answer:
    """Marginals that do not fit in one pass may in several, since each prunes the others' ancestors."""
    middle = len(wanted) // 2
    first, _ = answer_case(tensors, Question(wanted=wanted[:middle]), evidence, settings)
    second, log_total = answer_case(tensors, Question(wanted=wanted[middle:]), evidence, settings)
    return first + second, log_total


def _contract(
    tensors: Tensors, tables: Sequence[Table], output: Scope, wanted: Scope, settings: Settings
) -> Answer:
    inputs = tuple([table[1] for table in tables])
    if settings.optimize is None:
        plan = case_plan(tensors, inputs, output)
    else:
        plan = plan_as_told(tensors.einsum(inputs, output), settings.optimize)
    # No step holds more than four tables of its own size, so most plans need no closer look.
    if settings.allowance(bound := 32 * plan.flops) < bound:
        entries = list(map(plan.einsum.entries, plan.scopes))
        settings.require(8 * peak_entries(plan.steps, entries, downward=bool(wanted)), "This query")

    dtype = settings.dtype
    if tensors.widest_span <= SPAN_LIMITS[dtype]:
        cast = tables if dtype == "float64" else [(v.astype(dtype), scope, span) for v, scope, span in tables]
        arithmetic = Arithmetic(np, SUM_PRODUCT, dtype)
        answer = _walk(plan, cast, wanted, arithmetic)
        if not arithmetic.unsafe:
            return answer
    with np.errstate(divide="ignore"):
        logarithms = [(np.log(values), scope, 0.0) for values, scope, _ in tables]
    return _walk(plan, logarithms, wanted, Arithmetic(np, LOG_SUM, "float64"))


def _walk(plan: Plan, tables: Sequence[Table], wanted: Scope, arithmetic: Arithmetic) -> Answer:
    kept: dict[int, Table] | None = {} if wanted else None
    joint, log_total = arithmetic.normalise_case(upward(plan, tables.__getitem__, arithmetic, kept))
    if log_total == -math.inf:
        return _IMPOSSIBLE
    if kept is None:
        return [joint] if plan.einsum.output else [], log_total
    marginals = downward(plan, tables.__getitem__, arithmetic, kept, wanted)
    return [arithmetic.normalise_case(marginals[v])[0] for v in wanted], log_total

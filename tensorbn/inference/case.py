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

_ALL = slice(None)
_IMPOSSIBLE: tuple[list[Array], float] = [], -math.inf


def answer_case(
    tensors: Tensors, question: Question, evidence: Mapping[str, int], settings: Settings
) -> tuple[list[Array], float]:
    """The question's distributions, and the logarithm of what normalised them.

    That is log P(evidence) for a question with no variable. If it is -inf, there are no distributions.
    """
    observed = {**tensors.constants, **evidence} if tensors.constants else evidence
    dropped = dict.fromkeys(map(ord, observed))
    output, wanted = question.output.translate(dropped), question.wanted.translate(dropped)
    kept = relevant(tensors, question.output + question.wanted, evidence, observed)
    tables = _sliced(tensors, sorted(kept), observed, dropped)
    try:
        found, log_total = _contract(tensors, tables, output, wanted, settings)
    except TooLarge:
        if len(wanted) < 2:
            raise
        return _in_halves(tensors, question.wanted, evidence, settings)
    if log_total == -math.inf or not _is_possible(tensors, observed, dropped, kept, settings):
        return _IMPOSSIBLE
    if question.wanted:
        marginals = dict(zip(wanted, found))
        found = [marginals[v] if v in marginals else _echo(tensors, v, observed, 1.0) for v in question.wanted]
    elif output != question.output:
        settings.require(8 * math.prod(tensors.sizes[v] for v in question.output), "The result")
        found = [_echo(tensors, question.output, observed, found[0] if output else 1.0)]
    return found, log_total


def _sliced(
    tensors: Tensors, tables: Iterable[str], observed: Mapping[str, int], dropped: Mapping[int, None]
) -> list[Table]:
    values, scopes, spans, code = tensors.values, tensors.scopes, tensors.spans, observed.get
    return [
        (values[t][tuple([code(v, _ALL) for v in scopes[t]])], scopes[t].translate(dropped), spans[t])
        for t in tables
    ]


def _is_possible(
    tensors: Tensors, observed: Mapping[str, int], dropped: Mapping[int, None], kept: set[str], settings: Settings
) -> bool:
    """Whether the evidence has a chance in the part of the network that pruning dropped."""
    if not tensors.with_zeros:
        return True
    tables = []

    def has_zero(symbol: str) -> bool:
        (table,) = _sliced(tensors, symbol, observed, dropped)
        if np.count_nonzero(table[0]) == table[0].size:
            return False
        tables.append(table)
        return True

    if not constraints(tensors, observed, kept, has_zero):
        return True
    return _contract(tensors, tables, "", "", Settings(memory_limit=settings.memory_limit))[1] > -math.inf


def _in_halves(
    tensors: Tensors, wanted: Scope, evidence: Mapping[str, int], settings: Settings
) -> tuple[list[Array], float]:
    """Marginals that do not fit in one pass may in several, since each prunes the others' ancestors."""
    middle = len(wanted) // 2
    first, _ = answer_case(tensors, Question(wanted=wanted[:middle]), evidence, settings)
    second, log_total = answer_case(tensors, Question(wanted=wanted[middle:]), evidence, settings)
    return first + second, log_total


def _echo(tensors: Tensors, scope: Scope, observed: Mapping[str, int], values: Array) -> Array:
    """A distribution over the scope's unobserved variables, with a point mass on each observed one."""
    whole = np.zeros([tensors.sizes[v] for v in scope])
    whole[tuple([observed.get(v, _ALL) for v in scope])] = values
    return whole


def _contract(
    tensors: Tensors, tables: Sequence[Table], output: Scope, wanted: Scope, settings: Settings
) -> tuple[list[Array], float]:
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


def _walk(plan: Plan, tables: Sequence[Table], wanted: Scope, arithmetic: Arithmetic) -> tuple[list[Array], float]:
    kept: dict[int, Table] | None = {} if wanted else None
    joint, log_total = arithmetic.normalise_case(upward(plan, tables.__getitem__, arithmetic, kept))
    if log_total == -math.inf:
        return _IMPOSSIBLE
    if kept is None:
        return [joint] if plan.einsum.output else [], log_total
    marginals = downward(plan, tables.__getitem__, arithmetic, kept, wanted)
    return [arithmetic.normalise_case(marginals[v])[0] for v in wanted], log_total

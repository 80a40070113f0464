"""Walk a plan for one case on NumPy, in logarithms if scaling is not enough."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from tensorbn.engine.arithmetic import SPAN_LIMITS, Arithmetic, Table
from tensorbn.engine.kernel import aligned
from tensorbn.engine.question import Question
from tensorbn.engine.ranking import ranked
from tensorbn.engine.semiring import LOG_SUM, SUM_PRODUCT, Array
from tensorbn.engine.traceback import traceback
from tensorbn.engine.walks import downward, input_messages, upward
from tensorbn.planning.plan import Plan

# What was asked for, and the logarithm of the total, which is log P(evidence) where nothing is pruned.
# If that is -inf, the evidence is impossible and the list is empty. Otherwise the list has each
# distribution; or each input's slopes; or states with axes (decided, draws); or states with axes
# (decided, ranks) and the logarithm for each rank, the first of which is also the total.
Answer = tuple[list[Array], float]

IMPOSSIBLE: Answer = [], -math.inf


def contract_case(
    plan: Plan,
    tables: Sequence[Table],
    question: Question,
    uniforms: Mapping[str, Array],
    dtype: str,
    widest_span: float,
) -> Answer:
    """`uniforms` has each drawn variable's random numbers."""
    if widest_span <= SPAN_LIMITS[dtype]:
        cast = tables if dtype == "float64" else [(v.astype(dtype), scope, span) for v, scope, span in tables]
        if answer := _walk(plan, cast, question, uniforms, Arithmetic(np, SUM_PRODUCT, dtype)):
            return answer
    with np.errstate(divide="ignore"):
        logarithms = [(np.log(values), scope, 0.0) for values, scope, _ in tables]
    return _walk(plan, logarithms, question, uniforms, Arithmetic(np, LOG_SUM, "float64")) or IMPOSSIBLE


def _walk(
    plan: Plan,
    tables: Sequence[Table],
    question: Question,
    uniforms: Mapping[str, Array],
    arithmetic: Arithmetic,
) -> Answer | None:
    """None if something may have underflowed."""
    inputs = tables.__getitem__
    result, kept = upward(plan, inputs, arithmetic, question)
    if arithmetic.unsafe:
        return None
    joint, log_total = arithmetic.normalise_case(result)
    if log_total == -math.inf:
        return IMPOSSIBLE
    found = [joint] if question.output else []
    if question.wanted:
        marginals = downward(plan, inputs, arithmetic, kept, question.wanted)
        found = [arithmetic.normalise_case(marginals[scope])[0] for scope in question.wanted]
    elif question.slopes:
        messages = input_messages(plan, inputs, arithmetic, kept)
        found = [_slopes(*pair, arithmetic) for pair in zip(tables, messages)]
    elif question.draws:
        chances = np.array([uniforms[v] for v in question.decided]).reshape(-1, question.draws, 1)
        found = [traceback(plan, inputs, arithmetic, kept, question.decided, chances)[..., 0]]
    elif question.ranks:
        states, ratios = zip(*ranked(plan, tables, arithmetic, kept, question.decided, question.ranks))
        found = [np.array(states, np.int32).T, log_total + np.array(ratios)]
    return None if arithmetic.unsafe else (found, log_total)


def _slopes(table: Table, message: list[Table], arithmetic: Arithmetic) -> Array:
    """The message, scaled so that its product with the table sums to 1."""
    values, scope, _ = table
    slopes = aligned(*message[0][:2], scope) if message else np.asarray(arithmetic.semiring.one)
    with np.errstate(divide="ignore", over="ignore"):
        if arithmetic.semiring is SUM_PRODUCT:
            values, slopes = np.log(values), np.log(slopes)
        total = np.logaddexp.reduce(values + slopes, axis=None)
        return np.broadcast_to(np.exp(slopes - total), np.shape(values))

"""How a posterior probability moves with every CPT entry."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tensorbn.engine.question import Question
from tensorbn.engine.semiring import Array
from tensorbn.errors import EvidenceError, ImpossibleEvidence
from tensorbn.evidence.encode import Case
from tensorbn.inference.answer import answer_encoded, encoded, impossible_evidence
from tensorbn.inference.settings import Options
from tensorbn.inference.tensors import Tensors, of_cpts
from tensorbn.model.cpt import CPT
from tensorbn.model.names import Schema


def sensitivity(
    schema: Schema,
    cpts: Mapping[str, CPT],
    tensors: Tensors,
    variable: str,
    state: object,
    evidence: Any,
    options: Options,
) -> dict[str, Array]:
    """With A the total where the variable has the state and B that where it has not, p = A / (A + B).

    So dp = p (1 - p) (d log A - d log B), which keeps its digits however small p is.
    """
    target = schema.variables.position(variable)
    chosen = np.arange(len(schema.states[target].names)) == schema.states[target].position(state)
    case, settings = encoded(schema, evidence, options)
    if not isinstance(case, Case):
        raise EvidenceError("sensitivity takes one case, not a table. Call it for each row.")
    if len(tensors.symbols) > len(cpts):
        tensors = of_cpts(cpts, expanded=cpts)

    def slopes(weights: Array) -> tuple[list[Array], float]:
        weighted = case._replace(weights={**case.weights, target: weights * case.weights.get(target, 1.0)})
        try:
            return answer_encoded(
                schema, tensors, Question(slopes=True), weighted, replace(settings, dtype="float64")
            )[:2]
        except ImpossibleEvidence:
            return [], -math.inf

    (first, log_first), (second, log_second) = slopes(chosen), slopes(~chosen)
    if not first and not second:
        raise impossible_evidence(schema, case)
    # An impossible side has no logarithm. With it added to the other, the total is the same, and so
    # the difference of the two sides' slopes is dp itself.
    if first and second:
        scale = math.exp(log_first + log_second - 2 * np.logaddexp(log_first, log_second))
    else:
        both, scale = slopes(np.ones(len(chosen)))[0], 1.0
        first, second = first or both, second or both
    return {
        name: _along_rows(scale * (a - b), cpt.values)
        for (name, cpt), a, b in zip(cpts.items(), first, second)
    }


def _along_rows(slopes: Array, table: Array) -> Array:
    """Each entry's slope less the mean of the others in its row, weighted by their shares, or else evenly."""
    count = table.shape[-1]
    if count == 1:
        return np.zeros_like(slopes)
    rest = _of_others(table)
    shared = _of_others(table * slopes) / np.where(rest > 0, rest, 1)
    return slopes - np.where(rest > 0, shared, _of_others(slopes) / (count - 1))


def _of_others(values: Array) -> Array:
    """For each entry, the sum of the rest of its row, with no subtraction to lose digits."""
    sums = np.zeros_like(values)
    sums[..., 1:] += values[..., :-1].cumsum(axis=-1)
    sums[..., :-1] += values[..., :0:-1].cumsum(axis=-1)[..., ::-1]
    return sums

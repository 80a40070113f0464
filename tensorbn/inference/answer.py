"""From evidence as users give it to distributions: one case or a table."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from tensorbn.engine.semiring import Array
from tensorbn.errors import ImpossibleEvidence, ImpossibleRowsWarning
from tensorbn.evidence.encode import Case, encode
from tensorbn.evidence.frames import Origin
from tensorbn.inference.case import answer_case
from tensorbn.inference.planner import explicit_plan
from tensorbn.inference.settings import DEFAULTS, Options, checked
from tensorbn.inference.table import answer_table
from tensorbn.inference.tensors import Question, Tensors
from tensorbn.model.names import Schema, listed


def answer(
    schema: Schema, tensors: Tensors, question: Question, evidence: Any, options: Options
) -> tuple[list[Array], Any, Origin | None]:
    """The question's distributions, the logarithm of their normaliser, and for a table its origin."""
    settings = checked(options) if options else DEFAULTS
    encoded = encode(schema, evidence, settings.ignore, settings.nulls == "missing")
    symbols = tensors.symbols
    if settings.optimize is not None:
        # A path or an ordering is checked against the plan that `net.plan` shows for these variables.
        observed = [symbols[v] for v in (encoded if isinstance(encoded, dict) else encoded.variables)]
        settings = replace(settings, optimize=explicit_plan(tensors, question, observed, settings.optimize))

    if isinstance(encoded, dict):
        case = {symbols[variable]: code for variable, code in encoded.items()}
        if settings.backend == "jax":
            codes = np.array([case[v] for v in sorted(case)], np.int32).reshape(-1, 1)
            rows, log_totals = answer_table(tensors, question, "".join(sorted(case)), codes, settings)
            found, log_total = [values[0] for values in rows], log_totals[0]
        else:
            found, log_total = answer_case(tensors, question, case, settings)
        if log_total == -math.inf and question.results:
            raise _impossible(schema, encoded)
        return found, log_total, None

    columns = "".join(symbols[variable] for variable in encoded.variables)
    found, log_totals = answer_table(tensors, question, columns, encoded.codes, settings)
    if found and len(impossible := np.flatnonzero(log_totals == -math.inf)):
        warnings.warn(
            f"The evidence is impossible in {len(impossible):,} of {len(log_totals):,} rows, first in row "
            f"{impossible[0]}. Their probabilities are NaN, and .impossible marks them.",
            ImpossibleRowsWarning,
            stacklevel=3,
        )
    return found, log_totals, encoded.origin


def _impossible(schema: Schema, case: Case) -> ImpossibleEvidence:
    pairs = [f"{schema.variables.names[v]}={schema.states[v].names[code]}" for v, code in case.items()]
    return ImpossibleEvidence(
        f"The evidence ({listed(pairs)}) is impossible: the network gives it probability zero. "
        "Check the observations, or the zeros in the tables."
    )

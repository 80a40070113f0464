"""Stream a file of cases through a network."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow
import pyarrow.compute

from tensorbn import BayesianNetwork, FormatError, ImpossibleRowsWarning
from tensorbn.cli.cases import CaseFile
from tensorbn.engine.resources import in_parallel
from tensorbn.inference.progress import progress_bar
from tensorbn.inference.settings import Options
from tensorbn.io.tables import pieces, table_writer
from tensorbn.model.names import Schema

# What a probability adds to a row while it is written: the number, and its text.
PROBABILITY_BYTES = 40


class _Scored(NamedTuple):
    formatted: object
    rows: int
    impossible: list[int]  # the rows, numbered within the file
    blank: int  # how many rows have nothing in any column of evidence


def score_file(
    net: BayesianNetwork,
    data: Path,
    targets: Sequence[str],
    output: Path | None,
    ignore: Sequence[str],
    missing: Sequence[str],
    memory_limit: float | None,
) -> list[str]:
    """Write the table with a column added for each state of each target. Returns what to warn of."""
    targets = [net.variables[position] for position in Schema(net.states).positions(targets)]
    cases = CaseFile(net.states, data, ignore, missing, withheld=targets)
    file = cases.file
    added = [f"P({target}={state})" for target in targets for state in net.states[target]]
    if taken := set(added).intersection(file.schema.names):
        raise FormatError(f"{data} already has a column {min(taken)!r}. Rename or remove it.")
    fields = pyarrow.schema(
        [*file.schema, *((name, pyarrow.float64()) for name in added)], file.schema.metadata
    )

    options = Options(memory_limit=memory_limit, progress=False)

    def score(numbered: tuple[int, pyarrow.Table]) -> _Scored:
        start, piece = numbered
        evidence = cases.evidence(piece)
        with cases.locating(start):
            if len(targets) == 1:
                posteriors = [net.query(targets[0], evidence, **options)]
            else:
                posteriors = list(net.marginals(evidence, targets, **options).values())
        probabilities = [np.ascontiguousarray(column) for p in posteriors for column in p.values.T]
        table = pyarrow.table([*piece.columns, *probabilities], schema=fields)
        return _Scored(
            writer.format(table),
            len(table),
            (start + np.flatnonzero(posteriors[0].impossible)).tolist(),
            _blank_rows(piece.select(cases.columns.values())),
        )

    impossible, first, blank = 0, None, 0
    with (
        warnings.catch_warnings(),
        table_writer(output, fields) as writer,
        progress_bar(file.rows, None) as advance,
    ):
        warnings.simplefilter("ignore", ImpossibleRowsWarning)  # said once, for the whole file
        # Two pieces are scored while one is written and the next is read.
        for scored in in_parallel(score, pieces(file, PROBABILITY_BYTES * len(added)), workers=2):
            writer.write(scored.formatted)
            advance(scored.rows)
            first = scored.impossible[0] if first is None and scored.impossible else first
            impossible, blank = impossible + len(scored.impossible), blank + scored.blank
        # While the input is still there: the output may replace it.
        place = None if first is None else file.place(first)
    notes = []
    if impossible:
        notes.append(
            f"the evidence is impossible in {impossible:,} row(s), first at {place}. They are scored NaN."
        )
    if blank:
        notes.append(f"{blank:,} row(s) have no evidence, and got the prior. Check that they are cases.")
    return notes + writer.notes()


def _blank_rows(piece: pyarrow.Table) -> int:
    if not all(column.null_count for column in piece.columns):
        return 0
    blank = piece.column(0).is_null()
    for column in piece.columns[1:]:
        blank = pyarrow.compute.and_(blank, column.is_null())
    return int(pyarrow.compute.sum(blank).as_py())

"""Stream a file of cases through a network."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow
import pyarrow.compute

from tensorbn import BayesianNetwork, EvidenceError, FormatError, ImpossibleRowsWarning
from tensorbn.engine.resources import in_parallel
from tensorbn.evidence.columns import dictionary_encoded
from tensorbn.evidence.encode import CellError
from tensorbn.evidence.headers import match_headers
from tensorbn.inference.progress import progress_bar
from tensorbn.inference.settings import Options
from tensorbn.io.tables import open_table, pieces, table_writer
from tensorbn.io.text import MISSING_MARKS
from tensorbn.model.names import Names, Schema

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
    memory_limit: float | None,
) -> list[str]:
    """Write the table with a column added for each state of each target. Returns what to warn of."""
    schema = Schema(net.states)
    positions = schema.positions(targets)
    targets = [net.variables[position] for position in positions]
    file = open_table(data, lambda header: bool(set(schema.variables.fits(header)).difference(positions)))
    headers = file.schema.names
    earlier_scores = [header for header in headers if re.fullmatch(r"P\(.+=.+\)", header)]
    try:
        for label in ignore:
            if label not in headers and not schema.variables.fits(label):
                raise EvidenceError(f"--ignore {Names(headers, 'column').complaint(label)}")
        columns = match_headers(schema.variables, headers, [*ignore, *targets, *earlier_scores])
    except EvidenceError as error:
        raise EvidenceError(f"{data}: {error}") from None
    added = [f"P({target}={state})" for target in targets for state in net.states[target]]
    if taken := set(added).intersection(file.schema.names):
        raise FormatError(f"{data} already has a column {min(taken)!r}. Rename or remove it.")
    fields = pyarrow.schema(
        [*file.schema, *((name, pyarrow.float64()) for name in added)], file.schema.metadata
    )

    options = Options(memory_limit=memory_limit, progress=False)

    def score(numbered: tuple[int, pyarrow.Table]) -> _Scored:
        start, piece = numbered
        evidence = {net.variables[v]: unmarked(piece.column(i), schema.states[v]) for v, i in columns.items()}
        try:
            if len(targets) == 1:
                posteriors = [net.query(targets[0], evidence, **options)]
            else:
                posteriors = list(net.marginals(evidence, targets, **options).values())
        except CellError as error:
            raise EvidenceError(
                f"{data}, {file.place(start + error.row)}, column {error.column}: {error.problem}"
            ) from None
        probabilities = [np.ascontiguousarray(column) for p in posteriors for column in p.values.T]
        table = pyarrow.table([*piece.columns, *probabilities], schema=fields)
        return _Scored(
            writer.format(table),
            len(table),
            (start + np.flatnonzero(posteriors[0].impossible)).tolist(),
            _blank_rows(piece.select(columns.values())),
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


def unmarked(column: pyarrow.ChunkedArray, states: Names) -> pyarrow.Array:
    """The column with its marks for missing cells made null."""
    if pyarrow.types.is_nested(column.type):
        return column
    encoded = dictionary_encoded(column)
    values = encoded.dictionary.to_pylist()
    if not any(isinstance(value, str) for value in values):
        return encoded

    def meaning(value: str | None) -> str | None:
        if value is None or states.fits(value):
            return value
        # An earlier run may have guarded it against spreadsheets.
        if value.startswith("'") and states.fits(value[1:]):
            return value[1:]
        return None if value.strip().casefold() in MISSING_MARKS else value

    return pyarrow.DictionaryArray.from_arrays(
        encoded.indices, pyarrow.array(map(meaning, values), "string"), safe=False
    )


def _blank_rows(piece: pyarrow.Table) -> int:
    if not all(column.null_count for column in piece.columns):
        return 0
    blank = piece.column(0).is_null()
    for column in piece.columns[1:]:
        blank = pyarrow.compute.and_(blank, column.is_null())
    return int(pyarrow.compute.sum(blank).as_py())

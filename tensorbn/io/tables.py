"""Stream tables of cases in and out, by their files' extensions."""

import csv
import gzip
import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet

from tensorbn.errors import FormatError
from tensorbn.io.atomic import whole_file
from tensorbn.io.delimited import DelimitedFile
from tensorbn.io.parquet import ParquetFile
from tensorbn.io.text import extension

PARQUET = ("parquet", "pq")
SEPARATORS = {"csv": ",", "txt": ",", "": ",", "tsv": "\t", "tab": "\t"}
# A piece of the table is this large: enough rows to be worth a query, and little memory.
PIECE_BYTES = 2**23

# A spreadsheet would run text that starts like this, unless it is only a number or a sign.
_FORMULA_START = b"=+-@"
_FORMULA = r"^\s*[=+\-@]"
_HARMLESS = r"^\s*([=+\-@]|[+-]([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?%?)\s*$"

TableFile = DelimitedFile | ParquetFile


def open_table(path: Path, is_variable: Callable[[str], bool]) -> TableFile:
    if not path.is_file():
        raise FormatError(f"{path} is not a file. Give the path of a CSV, TSV or Parquet file.")
    return ParquetFile(path) if extension(path)[0] in PARQUET else DelimitedFile(path, is_variable)


def pieces(file: TableFile) -> Iterator[tuple[int, pyarrow.Table]]:
    """Consecutive parts of the table, each with the number of its first row."""
    batches, size, start = [], 0, 0
    for batch in file.batches():
        batches.append(batch)
        size += batch.nbytes
        if size >= PIECE_BYTES:
            yield start, (piece := pyarrow.Table.from_batches(batches))
            batches, size, start = [], 0, start + len(piece)
    if batches:
        yield start, pyarrow.Table.from_batches(batches)


class Writer(NamedTuple):
    """Any thread may format a piece. The results are then written in order."""

    format: Callable[[pyarrow.Table], Any]
    write: Callable[[Any], object]


@contextmanager
def table_writer(path: Path | None, schema: pyarrow.Schema) -> Iterator[Writer]:
    """With no path, CSV goes to standard output."""
    suffix, compressed = extension(path) if path else ("csv", False)
    if suffix not in SEPARATORS and (suffix not in PARQUET or compressed):
        raise FormatError(
            f"{path}: cannot write this format. End the name in .csv, .tsv, .csv.gz or .parquet."
        )
    with ExitStack() as stack:
        stream: Any = stack.enter_context(whole_file(path))
        if suffix in PARQUET:
            yield Writer(
                lambda piece: piece,
                stack.enter_context(pyarrow.parquet.ParquetWriter(stream, schema)).write_table,
            )
            return
        if compressed:
            stream = stack.enter_context(gzip.GzipFile("", "wb", compresslevel=3, fileobj=stream))
        header = io.StringIO()
        names = _as_text(pyarrow.array(schema.names)).to_pylist()
        csv.writer(header, delimiter=SEPARATORS[suffix]).writerow(names)
        stream.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
        yield Writer(lambda piece: _delimited(piece, SEPARATORS[suffix]), stream.write)


def _delimited(piece: pyarrow.Table, separator: str) -> pyarrow.Buffer:
    columns = []
    for name, column in zip(piece.column_names, piece.columns):
        try:
            numeric = pyarrow.types.is_floating(column.type) or pyarrow.types.is_integer(column.type)
            columns.append(
                column if numeric else pyarrow.chunked_array(map(_as_text, column.chunks), "string")
            )
        except pyarrow.ArrowException:
            problem = f"Column {name!r} has the type {column.type}, which text cannot hold."
            raise FormatError(f"{problem} Write a .parquet file instead.") from None

    def formatted(quoting: str) -> pyarrow.Buffer:
        sink = pyarrow.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
        pyarrow.csv.write_csv(pyarrow.table(columns, piece.column_names), sink, options)
        return sink.getvalue()

    try:
        return formatted("none")
    except pyarrow.ArrowInvalid:  # some cell needs quotes, and Arrow quotes either all text or none
        return formatted("needed")


def _as_text(cells: pyarrow.Array) -> pyarrow.Array:
    """With an apostrophe before each cell that a spreadsheet would take for a formula."""
    text = cells.cast(pyarrow.string())
    characters = bytes(text.buffers()[2] or b"")
    if not any(sign in characters for sign in _FORMULA_START):
        return text
    compute = pyarrow.compute
    risky = compute.and_not(
        compute.match_substring_regex(text, _FORMULA), compute.match_substring_regex(text, _HARMLESS)
    )
    return compute.if_else(risky, compute.binary_join_element_wise("'", text, ""), text)

"""Read CSV and TSV as people save them. Every cell stays text, so that none is retyped or lost."""

import csv
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow
import pyarrow.csv

from tensorbn.errors import FormatError
from tensorbn.io.text import extension, open_text

SEPARATORS = ",\t;|"
# The header must be among this many first lines.
HEAD_LINES = 100
# Arrow parses a block of this size at a time, and a row must fit in one.
MAX_ROW_BYTES = 2**21


class _Header(NamedTuple):
    known: int  # how many of its cells name a variable
    cells: list[str]
    separator: str
    lines: int  # up to its end


class DelimitedFile:
    """The header is the first line that names a variable, and shows the separator. Titles may precede it."""

    rows = None  # not known in advance

    def __init__(self, path: Path, is_variable: Callable[[str], bool]) -> None:
        self.path = path
        with open_text(path, "utf-8", newline="") as stream:
            head = list(itertools.islice(iter(lambda: stream.readline(MAX_ROW_BYTES), ""), HEAD_LINES))
        if any(len(line) == MAX_ROW_BYTES for line in head):
            raise FormatError(f"{path} has a line of more than {MAX_ROW_BYTES:,} bytes, the limit.")
        if any("\0" in line for line in head):
            raise FormatError(f"{path} is not UTF-8 text. Save it as UTF-8.")
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
        lines = [line.removeprefix("\ufeff") for line in head]
        candidates = [header for s in SEPARATORS if (header := _find_header(lines, s, is_variable))]
        if not candidates:
            raise FormatError(f"{path} is empty. It needs a header that names the network's variables.")
        self._header = max(candidates, key=lambda header: (header.known, len(header.cells)))
        self._offset = len("".join(head[: self._header.lines]).encode())
        self._has_rows = len(head) > self._header.lines or len(head) == HEAD_LINES
        self.schema = pyarrow.schema([(cell, pyarrow.string()) for cell in self._header.cells])

    def batches(self) -> Iterator[pyarrow.RecordBatch]:
        if not self._has_rows:
            return
        names = [str(position) for position in range(len(self.schema))]
        reading = pyarrow.csv.ReadOptions(column_names=names, block_size=MAX_ROW_BYTES)
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self._header.separator,
            newlines_in_values=True,
            # With one column, a blank line is how a missing cell is written.
            ignore_empty_lines=len(names) > 1,
            invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
        )
        converting = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pyarrow.string()), null_values=[""], strings_can_be_null=True
        )
        multiline = False
        try:
            with pyarrow.input_stream(str(self.path), "gzip" if extension(self.path)[1] else None) as stream:
                stream.read(self._offset)
                for batch in pyarrow.csv.open_csv(stream, reading, parsing, converting):
                    multiline = multiline or any(may_hold(column, b"\r\n") for column in batch.columns)
                    yield batch.rename_columns(self.schema.names)
        except (pyarrow.ArrowInvalid, OSError) as error:
            self._check_lines(strict=False)
            raise FormatError(f"{self.path} cannot be read: {error}") from None
        # Arrow lets a stray quote swallow the rows up to the next one.
        if multiline:
            self._check_lines(strict=True)

    def place(self, row: int) -> str:
        """Where a row is. Only an error needs this, so it reads the file again."""
        return f"line {next(itertools.islice(self._records(strict=False), row, None))[0]}"

    def _check_lines(self, strict: bool) -> None:
        width, separator = len(self.schema), self._header.separator
        for line, cells in self._records(strict):
            if cells and len(cells) != width:
                raise FormatError(
                    f"{self.path}, line {line}: it has {len(cells)} cells, but the header has {width}. "
                    f"Give each row as many, and quote any cell that holds {separator!r}."
                )
            lines = separator.join(cells).splitlines()
            if width > 1 and len(lines) > 1 and all(text.count(separator) == width - 1 for text in lines):
                raise FormatError(
                    f"{self.path}, line {line}: a quote joins {len(lines)} lines that each look like a row. "
                    "Remove the stray quote, or quote its cell and double it."
                )

    def _records(self, strict: bool) -> Iterator[tuple[int, list[str]]]:
        """Each row's first line and its cells."""
        skipped, line = self._header.lines, self._header.lines + 1
        with open_text(self.path, newline="") as stream:
            reader = csv.reader(
                itertools.islice(stream, skipped, None), delimiter=self._header.separator, strict=strict
            )
            try:
                for cells in reader:
                    if len(self.schema) == 1 or len(cells) > 1 or "".join(cells).strip():
                        yield line, cells
                    line = skipped + reader.line_num + 1
            except csv.Error as error:
                raise FormatError(
                    f"{self.path}, line {line}: {error}. Check that each quote is closed."
                ) from None


def may_hold(text: pyarrow.Array, characters: bytes) -> bool:
    """False if no cell has any of these ASCII characters: a quick search of the raw bytes."""
    raw = bytes(text.buffers()[2] or b"")
    return any(character in raw for character in characters)


def _find_header(lines: list[str], separator: str, is_variable: Callable[[str], bool]) -> _Header | None:
    """With no variable in sight, the first line that has text, so that the error can show it."""
    reader = csv.reader(lines, delimiter=separator)
    best = None
    try:
        for cells in reader:
            filled = [cell for cell in cells if cell.strip()]
            header = _Header(sum(map(is_variable, filled)), cells, separator, reader.line_num)
            # A line with one cell may be a title, even if that is a variable's name.
            if header.known and len(filled) > 1:
                return header
            if filled and (best is None or (header.known and not best.known)):
                best = header
    except csv.Error:
        pass  # a stray quote under this separator: the lines before it still count
    return best

"""Read Parquet a batch at a time."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow
import pyarrow.parquet

from tensorbn.errors import FormatError

# Cells in a batch, so that its memory does not depend on how wide the table is.
BATCH_CELLS = 2**20


class ParquetFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            # Buffered, so that a large row group is not read whole.
            self._file = pyarrow.parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False)
        except (pyarrow.ArrowException, OSError) as error:
            raise self._unreadable(error) from None
        self.schema = self._file.schema_arrow
        self.rows: int = self._file.metadata.num_rows

    def batches(self) -> Iterator[pyarrow.RecordBatch]:
        try:
            yield from self._file.iter_batches(max(1, BATCH_CELLS // len(self.schema)))
        except (pyarrow.ArrowException, OSError) as error:
            raise self._unreadable(error) from None

    def place(self, row: int) -> str:
        return f"row {row}"

    def _unreadable(self, error: Exception) -> FormatError:
        return FormatError(
            f"{self.path} is not a whole Parquet file ({error}). Check its extension, or export it again."
        )

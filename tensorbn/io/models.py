"""Open a model file and hand its text to the reader for its format."""

import os
from pathlib import Path

from tensorbn.errors import FormatError, ModelError
from tensorbn.io import bif
from tensorbn.io.text import extension, open_text
from tensorbn.model.cpt import CPT
from tensorbn.model.graph import checked_graph

READERS = {"bif": bif.parse}

# After decompression. The largest public networks are about 6 MB.
MAX_CHARACTERS = 2**28


def read_cpts(file: str | os.PathLike[str], format: str | None = None) -> list[CPT]:
    path = Path(file)
    format = (format or extension(path)[0]).lower()
    if format not in READERS:
        raise FormatError(
            f"{path}: {format!r} is not a model format that tensorbn reads ({', '.join(READERS)}). "
            "If the file is in one of these, give it that extension or pass format=."
        )
    with open_text(path) as stream:
        text = stream.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise FormatError(f"{path} holds more than {MAX_CHARACTERS:,} characters, the limit for a model.")
    try:
        return list(checked_graph(READERS[format](text)).values())
    except (FormatError, ModelError) as error:
        raise FormatError(f"{path}, {error}") from None

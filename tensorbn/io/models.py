"""Open a model file and hand its text to the reader for its format."""

import gzip
import os
import zlib
from pathlib import Path

from tensorbn.errors import FormatError, ModelError
from tensorbn.io import bif
from tensorbn.model.cpt import CPT
from tensorbn.model.graph import checked_graph

READERS = {"bif": bif.parse}

# After decompression. The largest public networks are about 6 MB.
MAX_CHARACTERS = 2**28


def extension(path: Path) -> tuple[str, bool]:
    """The extension that names the file's format, and whether `.gz` follows it."""
    name = path.name.lower()
    return Path(name.removesuffix(".gz")).suffix[1:], name.endswith(".gz")


def read_cpts(file: str | os.PathLike[str], format: str | None = None) -> list[CPT]:
    path = Path(file)
    suffix, compressed = extension(path)
    reader = READERS.get((format or suffix).lower())
    if reader is None:
        raise FormatError(
            f"{path}: {format or suffix!r} is not a model format that tensorbn reads ({', '.join(READERS)}). "
            "If the file is in one of these, give it that extension or pass format=."
        )
    try:
        with (gzip.open if compressed else open)(path, "rt", encoding="utf-8-sig") as stream:
            text = stream.read(MAX_CHARACTERS + 1)
        if len(text) > MAX_CHARACTERS:
            raise FormatError(f"it holds more than {MAX_CHARACTERS:,} characters, the limit.")
        return list(checked_graph(reader(text)).values())
    except UnicodeDecodeError:
        raise FormatError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FormatError(f"{path} is not a whole gzip file ({error}). Fetch or compress it again.") from None
    except (FormatError, ModelError) as error:
        raise FormatError(f"{path}, {error}") from None

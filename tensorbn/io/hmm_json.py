"""The JSON file of a hidden Markov model."""

import gzip
import json
from pathlib import Path
from typing import Any

from tensorbn.errors import FormatError
from tensorbn.io.atomic import whole_file
from tensorbn.io.text import extension

FORMAT, VERSION = "tensorbn-hmm", 1
FIELDS = ("states", "symbols", "initial", "transition", "emission")


def write(path: Path, fields: dict[str, Any]) -> None:
    suffix, compressed = extension(path)
    if suffix != "json":
        raise FormatError(f"{path}: an HMM is written as JSON. End the name in .json or .json.gz.")
    whole = {"format": FORMAT, "version": VERSION, **fields}
    text = "{\n" + ",\n".join(f' "{key}": {json.dumps(value)}' for key, value in whole.items()) + "\n}\n"
    with whole_file(path) as stream:
        stream.write(gzip.compress(text.encode()) if compressed else text.encode())


def parse(text: str) -> dict[str, Any]:
    """Each of `FIELDS`, or None where the file leaves it out."""
    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        raise FormatError(
            f"line {error.lineno}: it is not JSON ({error.msg}). Check that the file is whole."
        ) from None
    except (RecursionError, ValueError):
        raise FormatError("its nesting, or one of its numbers, is too large for a model.") from None
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise FormatError(f'it lacks "format": "{FORMAT}", so it is not a model that tensorbn wrote.')
    if data.get("version") != VERSION:
        raise FormatError(
            f"its version is {data.get('version')!r}, but this tensorbn reads {VERSION}. Upgrade tensorbn."
        )
    if unknown := data.keys() - {"format", "version", *FIELDS}:
        raise FormatError(f"{min(unknown)!r} is not one of a model's fields ({', '.join(FIELDS)}).")
    return {field: data.get(field) for field in FIELDS}

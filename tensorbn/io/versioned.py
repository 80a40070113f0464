"""JSON files that name their format and its version."""

import gzip
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorbn.errors import FormatError
from tensorbn.io.atomic import whole_file
from tensorbn.io.text import extension


@dataclass(frozen=True)
class Layout:
    format: str
    version: int
    fields: Sequence[str]
    kind: str  # what a file holds, as in "a plan"

    def check_name(self, path: Path) -> None:
        if extension(path)[0] != "json":
            raise FormatError(f"{path}: {self.kind} is written as JSON. End the name in .json or .json.gz.")

    def write(self, path: Path, fields: Mapping[str, Any]) -> None:
        """One line for each field."""
        self.check_name(path)
        whole = {"format": self.format, "version": self.version, **fields}
        text = "{\n" + ",\n".join(f' "{key}": {json.dumps(value)}' for key, value in whole.items()) + "\n}\n"
        with whole_file(path) as stream:
            stream.write(gzip.compress(text.encode()) if extension(path)[1] else text.encode())

    def parse(self, text: str) -> dict[str, Any]:
        """Each field, or None where the file leaves it out."""
        try:
            data = json.loads(text)
        except json.JSONDecodeError as error:
            raise FormatError(
                f"line {error.lineno}: it is not JSON ({error.msg}). Check that the file is whole."
            ) from None
        except (RecursionError, ValueError):
            raise FormatError(f"its nesting, or one of its numbers, is too large for {self.kind}.") from None
        if not isinstance(data, dict) or data.get("format") != self.format:
            raise FormatError(
                f'it lacks "format": "{self.format}", so it is not {self.kind} that tensorbn wrote.'
            )
        if (version := data.get("version")) != self.version:
            raise FormatError(
                f"its version is {version!r}, but this tensorbn reads {self.version}. Upgrade tensorbn."
            )
        if unknown := data.keys() - {"format", "version", *self.fields}:
            raise FormatError(
                f"{min(unknown)!r} is not one of {self.kind}'s fields ({', '.join(self.fields)})."
            )
        return {field: data.get(field) for field in self.fields}

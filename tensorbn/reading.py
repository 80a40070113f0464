"""Open a model file, and build the model that its format holds."""

import os
from pathlib import Path
from typing import Any

from tensorbn.errors import FormatError, ModelError
from tensorbn.io import bif, hmm_json
from tensorbn.io.text import extension, open_text
from tensorbn.network import BayesianNetwork, MarkovNetwork

# After decompression. The largest public networks are about 6 MB.
MAX_CHARACTERS = 2**28


def _hmm(text: str) -> Any:
    fields = hmm_json.parse(text)
    from tensorbn.hmm import HMM, conversions  # which import JAX

    emission = fields.pop("emission")
    return HMM(emission=None if emission is None else conversions.emission_from(emission), **fields)


def _uai(text: str) -> Any:
    from tensorbn.io import uai

    found = uai.parse(text)
    return BayesianNetwork(found.values()) if isinstance(found, dict) else MarkovNetwork(*found)


READERS = {"bif": lambda text: BayesianNetwork(bif.parse(text)), "uai": _uai, "json": _hmm}


def read(path: str | os.PathLike[str], format: str | None = None) -> Any:
    """A `BayesianNetwork` from BIF, or an `HMM` from JSON.

    The format is `format`, or else the extension's, which `.gz` may follow.
    """
    file = Path(path)
    format = (format or extension(file)[0]).lower()
    if format not in READERS:
        raise FormatError(
            f"{file}: {format!r} is not a model format that tensorbn reads ({', '.join(READERS)}). "
            "If the file is in one of these, give it that extension or pass format=."
        )
    with open_text(file) as stream:
        text = stream.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise FormatError(f"{file} holds more than {MAX_CHARACTERS:,} characters, the limit for a model.")
    try:
        return READERS[format](text)
    except (FormatError, ModelError) as error:
        raise FormatError(f"{file}, {error}") from None

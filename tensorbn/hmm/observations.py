"""Check observations, and encode them for an emission."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from tensorbn.engine.semiring import Array
from tensorbn.errors import EvidenceError
from tensorbn.evidence.columns import factorise
from tensorbn.evidence.names import Names, is_null, shown
from tensorbn.hmm.emissions import Categorical, Emission, Scores
from tensorbn.hmm.sequences import Sequences, unpack

_UNKNOWN = -1


def encode(
    emission: Emission, states: int, symbols: Names | None, obs: Any, lengths: Any, unknown: object
) -> Sequences:
    if not isinstance(emission, Categorical):
        width = states if isinstance(emission, Scores) else emission.expected().shape[1]
        return _numbers(emission, unpack(obs, lengths, width), width)
    sequences = unpack(obs, lengths, 1, is_text_batch(obs, symbols))
    return replace(sequences, data=_codes(sequences, emission.probabilities.shape[1], symbols, unknown))


def is_text_batch(obs: Any, symbols: Names | None) -> bool:
    """A list of strings is one sequence of symbols, unless symbols are letters and some string is not."""
    return (
        isinstance(obs, list | tuple)
        and isinstance(next(iter(obs), None), str)
        and (symbols is None or all(len(name) == 1 for name in symbols.names))
        and all(isinstance(item, str) for item in obs)
        and any(len(item.strip()) != 1 and len(item) != 1 for item in obs)
    )


def distinct(steps: Any) -> tuple[Array, list[Any]]:
    """For each step a position among the values, or -1 for a null; and the values."""
    if not len(steps):
        return np.empty(0, np.intp), []
    if isinstance(steps, str):
        points = np.frombuffer(steps.encode("ascii"), np.uint8) if steps.isascii() else None
        if points is not None:
            return points, list(map(chr, range(128)))
        steps = np.frombuffer(steps.encode("utf-32-le"), "U1")
    positions, values = factorise(steps, len(steps))
    return positions, list(values)


def _codes(sequences: Sequences, count: int, symbols: Names | None, unknown: object) -> Array:
    steps, kind = sequences.data, np.min_scalar_type(-count - 1)
    plain = symbols is None and type(steps) is np.ndarray and steps.dtype.kind in "iu"
    # As unsigned, a negative code is large, so one pass checks both ends.
    if plain and steps.view(steps.dtype.str.replace("i", "u")).max(initial=0) < min(
        count, np.iinfo(steps.dtype).max
    ):
        return steps.astype(kind)

    def code(value: object) -> int:
        if is_null(value):
            return count
        if symbols:
            fits = symbols.fits(value)
            return fits[0] if len(fits) == 1 else _UNKNOWN
        number = (
            isinstance(value, Real | np.bool_) and 0 <= float(value) < count and float(value).is_integer()
        )
        return int(float(value)) if number else _UNKNOWN  # type: ignore[arg-type]

    def complaint(value: object) -> str:
        if symbols:
            return symbols.complaint(value)
        return f"{shown(value)} is not a symbol's code, from 0 to {count - 1}. Names need symbols=."

    substitute = _UNKNOWN if unknown is None else count if unknown == "missing" else code(unknown)
    if unknown is not None and substitute == _UNKNOWN:
        raise EvidenceError(f'unknown= must be "missing" or a symbol: {complaint(unknown)}')
    positions, values = distinct(steps)
    # Where an unknown word is allowed, "Bush" is one, and not a loose match for "bush".
    # Letters still match in either case, as in a soft-masked genome.
    strict = symbols is not None and unknown is not None and any(len(name) > 1 for name in symbols.names)
    exact = symbols.exact if symbols else {}
    recoding = np.array(
        [exact.get(v, _UNKNOWN) if isinstance(v, str) and (strict or v in exact) else code(v) for v in values]
        + [count],
        kind,
    )
    recoding[recoding == _UNKNOWN] = substitute
    codes = recoding[positions]
    if codes.min(initial=0) == _UNKNOWN:
        step = int(codes.argmin())
        raise EvidenceError(
            f'{sequences.place(step)}: {complaint(values[positions[step]])} Or pass unknown="missing".'
        )
    return codes


def _numbers(emission: Emission, sequences: Sequences, width: int) -> Sequences:
    steps = sequences.data
    try:
        if np.ma.isMaskedArray(steps):
            steps = np.ma.filled(steps.astype(float), np.nan)
        data = np.asarray(steps)
        if data.dtype == object:
            data = np.array([np.nan if is_null(cell) else cell for cell in data.flat])
        data = data.astype(data.dtype if data.dtype == np.float32 else float, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        raise EvidenceError(
            f"Observations for {type(emission).__name__} must be numbers, or None or NaN."
        ) from None
    data = data.reshape(-1, width)
    invalid, wanted = emission.invalid(data)
    if invalid.any():
        step, dimension = np.argwhere(invalid)[0]
        raise EvidenceError(f"{sequences.place(step)}: {data[step, dimension]} is not {wanted}.")
    return replace(sequences, data=data if isinstance(emission, Scores) else data.astype(float, copy=False))

"""Match a value to a name: exactly, or else as a spreadsheet or a CSV reader may have retyped it."""

import difflib
import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import cached_property

import numpy as np

from tensorbn.errors import EvidenceError

# The code of an unobserved cell.
MISSING = -1
# How alike a column and a variable must be to suggest a slip. "date" and "Late" score 0.75.
MISSPELLING = 0.8
# More names than this would bury the rest of a message.
LISTED = 12

_NUMBER = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:e[+-]?[0-9]{1,4})?")


def is_null(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


def listed(names: Sequence[object]) -> str:
    rest = f" and {len(names) - LISTED:,} more" if len(names) > LISTED else ""
    return ", ".join(map(str, names[:LISTED])) + rest


def shown(value: object) -> str:
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= 80 else text[:77] + "..."


def _folded(value: object) -> str:
    return unicodedata.normalize("NFC", str(value)).strip().casefold()


def _loose(value: object) -> Hashable:
    """What survives a change of case, outer spaces, and a trip through a boolean or a number."""
    text = _folded(value)
    return Decimal(text) if _NUMBER.fullmatch(text) else text


class Names:
    """A variable's states, or a network's variables. `kind` completes "... is not a "."""

    def __init__(self, names: Sequence[str], kind: str) -> None:
        self.names = names
        self.kind = kind
        self.exact = {name: position for position, name in enumerate(names)}

    @cached_property
    def _by_loose(self) -> Mapping[Hashable, list[int]]:
        positions: dict[Hashable, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(_loose(name), []).append(position)
        return positions

    def fits(self, value: object) -> Sequence[int]:
        """The positions of the names that the value may stand for. A null stands for none, not for "None"."""
        if isinstance(value, str) and value in self.exact:
            return (self.exact[value],)
        return () if is_null(value) else self._by_loose.get(_loose(value), ())

    def position(self, value: object) -> int:
        fits = self.fits(value)
        if len(fits) != 1:
            raise EvidenceError(self.complaint(value))
        return fits[0]

    def complaint(self, value: object) -> str:
        """Why the value matches no single name, and what to do."""
        if fits := self.fits(value):
            rivals = " or ".join(repr(self.names[position]) for position in fits)
            return f"{shown(value)} could be the {self.kind} {rivals}. Give it as text, spelled exactly."
        if isinstance(value, bytes):
            return "it holds bytes or Python objects, not text. Convert it to strings."
        folded = {_folded(name): name for name in self.names}
        nearest = difflib.get_close_matches(_folded(value)[:200], folded, n=1, cutoff=0.5)
        remedy = f"Did you mean {folded[nearest[0]]!r}?" if nearest else "Use one of these names."
        return f"{shown(value)} is not a {self.kind} ({listed(self.names)}). {remedy}"


def misspelled(labels: Iterable[object], names: Iterable[str]) -> tuple[object, str] | None:
    """The first label that looks like a slip for one of the names, with that name."""

    def letters(value: object) -> str:
        return "".join(filter(str.isalnum, _folded(value)[:200]))

    known = {letters(name): name for name in names}
    for label in labels:
        if text := letters(label):
            swaps = (text[:i] + text[i + 1] + text[i] + text[i + 2 :] for i in range(len(text) - 1))
            near = [s for s in swaps if s in known] or difflib.get_close_matches(text, known, 1, MISSPELLING)
            if near:
                return label, known[near[0]]
    return None


class Schema:
    """The names in a network."""

    def __init__(self, states: Mapping[str, Sequence[str]]) -> None:
        self.variables = Names(tuple(states), "variable of the network")
        self.states = [Names(names, f"state of {variable}") for variable, names in states.items()]

    def positions(self, variables: object) -> list[int]:
        """The positions of one variable or of several, none of them twice."""
        if isinstance(variables, str) or not isinstance(variables, Iterable):
            return [self.variables.position(variables)]
        positions = [self.variables.position(variable) for variable in variables]
        if len(set(positions)) < len(positions):
            twice = next(p for i, p in enumerate(positions) if p in positions[:i])
            raise EvidenceError(f"{self.variables.names[twice]} is asked for twice. List it once.")
        return positions

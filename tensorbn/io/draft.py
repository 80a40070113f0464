"""What every reader does with the variables and tables that it finds: check them, and build the CPTs."""

import graphlib
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from tensorbn.errors import ModelError
from tensorbn.io.source import Fault
from tensorbn.model.checks import checked_names, first_bad_entry
from tensorbn.model.cpt import CPT, ROUNDING, SUM_TOLERANCE, RowError
from tensorbn.model.factor import Factor
from tensorbn.model.graph import MAX_VARIABLES, checked_graph
from tensorbn.model.names import listed, shown

# A short file can declare tables of any size. This is 1 GB, 200 times any public network.
MAX_ENTRIES = 2**27
# A table has an axis for each parent and one more, and NumPy's iterators take 32.
MAX_PARENTS = 31
# Some formats declare states by their number alone, and each becomes a string.
MAX_STATES = 2**22

_UNDECODED = re.compile("[\ud800-\udfff]")

Names = tuple[str, ...]
Table = TypeVar("Table", CPT, Factor)
# The line, or other place, of a row given by its number. None stands for the table's own place.
RowPlace = Callable[[int], Any]


class Factors(NamedTuple):
    """The makings of a Markov network."""

    factors: list[Factor]
    states: dict[str, Names]


class NotDistribution(Fault):
    """A row of a table is not a probability distribution."""


class Draft:
    """A network as its file is read: first every variable, then the tables.

    A `place` is whatever the reader wants to find in a `Fault` about that part of the file.
    """

    def __init__(self) -> None:
        self.states: dict[str, Names] = {}
        self._places: dict[str, Any] = {}
        self._families: dict[str, tuple[Any, Names, tuple[int, ...]]] = {}
        self._built: dict[str, CPT] = {}
        self._written: dict[str, RowPlace | None] = {}
        self._numbers: list[Any] = []
        self._state_count = self._entry_count = 0

    def declare(self, place: Any, variable: str, states: Sequence[str]) -> None:
        if variable in self.states:
            raise Fault(place, f"{variable} is declared twice. Remove one declaration.")
        if not (variable and states) or "" in states or len(set(states)) < len(states):
            checked(place, checked_names, [variable], "The variables")
            checked(place, checked_names, states, f"The states of {variable}")
            raise Fault(place, f"{variable} has no states. List them.")
        if not (variable + "".join(states)).isascii():
            _check_decoded(place, [variable, *states])
        if len(self.states) == MAX_VARIABLES:
            raise Fault(place, f"there are more than {MAX_VARIABLES:,} variables, the limit.")
        self.states[variable] = tuple(states)
        self._places[variable] = place

    def count_states(self, place: Any, count: int) -> None:
        """Make room for states that the file does not spell out."""
        self._state_count += count
        if self._state_count > MAX_STATES:
            raise Fault(place, f"the variables have more than {MAX_STATES:,} states in all, the limit.")

    def count_entries(self, place: Any, owner: str, shape: Sequence[int]) -> None:
        """Make room for a table, before it is built."""
        if len(shape) > MAX_PARENTS + 1:
            raise Fault(place, f"{owner} has more than {MAX_PARENTS} parents, the limit.")
        self._entry_count += math.prod(shape)
        if self._entry_count > MAX_ENTRIES:
            raise Fault(place, f"with {owner}, the tables hold more than {MAX_ENTRIES:,} entries, the limit.")

    def family(self, place: Any, variable: str, parents: Sequence[str], full: bool = True) -> tuple[int, ...]:
        """Begin a variable's table, and give its shape. One that is not `full` stays factorised."""
        states = self.states
        try:
            shape = (*[len(states[parent]) for parent in parents], len(states[variable]))
        except KeyError as error:
            raise Fault(place, f"{error.args[0]} is not declared. Declare it, or correct the name.") from None
        if variable in self._families:
            raise Fault(place, f"{variable} has a second table. Remove one.")
        if parents and len({variable, *parents}) < len(shape):
            checked(place, checked_names, [*parents, variable], f"{variable} and its parents")
        if full:
            self.count_entries(place, variable, shape)
        self._families[variable] = place, tuple(parents), shape
        return shape

    def fill(self, variable: str, numbers: Sequence[Any], row_place: RowPlace | None = None) -> None:
        """Give a begun table its numbers, or their text, with the axes (*parents, variable) flattened."""
        place, _, shape = self._families[variable]
        if len(numbers) != math.prod(shape):
            problem = f"{variable} needs {math.prod(shape)} numbers, not {len(numbers)}."
            raise Fault(place, f"{problem} Check its states and parents. Decimals take a point.")
        self._numbers += numbers
        self._written[variable] = row_place

    def put(self, cpt: CPT) -> None:
        """Give a begun table as a finished CPT."""
        self._built[cpt.variable] = cpt

    def build(self, variable: str, values: NDArray[np.float64], row_place: RowPlace | None = None) -> None:
        """Give a begun table as an array."""
        place, parents, shape = self._families[variable]
        try:
            self.put(CPT(variable, values.reshape(shape), parents, self.states[variable]))
        except RowError as error:
            if row_place and parents:
                place = row_place(int(np.ravel_multi_index(error.row, shape[:-1])))
            raise NotDistribution(place, str(error)) from None

    def finish(self) -> dict[str, CPT]:
        """The CPTs of an acyclic graph, in the order in which their variables were declared."""
        if self._written:
            self._build_written()
        try:
            cpts = {variable: self._built[variable] for variable in self.states}
        except KeyError as error:
            (variable,) = error.args
            problem = f"{variable} has no table. Add one, or check that the file is whole."
            raise Fault(self._places[variable], problem) from None
        self._check_acyclic(cpts)
        return cpts

    def _build_written(self) -> None:
        """All tables are checked in one array: one by one, NumPy's overhead would outweigh the parsing."""
        families = [self._families[variable] for variable in self._written]
        starts: list[int] = []
        ends = [0]
        for _, _, shape in families:
            ends.append(ends[-1] + math.prod(shape))
            starts += range(ends[-2], ends[-1], shape[-1])
        try:
            values = np.array(self._numbers, np.float64)
            sound = _normalised(values, starts)
        except (ValueError, OverflowError):
            sound = False
        if not sound:
            # The checks of each CPT say what is wrong.
            for (variable, row_place), family, start, end in zip(
                self._written.items(), families, ends, ends[1:]
            ):
                self.build(
                    variable, _converted(variable, family, self._numbers[start:end], row_place), row_place
                )
            return
        values.flags.writeable = False
        for variable, (_, parents, shape), start, end in zip(self._written, families, ends, ends[1:]):
            self._built[variable] = unchecked(
                CPT,
                variable=variable,
                values=values[start:end].reshape(shape),
                parents=parents,
                states=self.states[variable],
            )

    def _check_acyclic(self, cpts: dict[str, CPT]) -> None:
        children: dict[str, list[str]] = {variable: [] for variable in cpts}
        waiting = {}
        for variable, cpt in cpts.items():
            waiting[variable] = len(cpt.parents)
            for parent in cpt.parents:
                children[parent].append(variable)
        placed = [variable for variable, count in waiting.items() if not count]
        for variable in placed:
            for child in children[variable]:
                waiting[child] -= 1
                if not waiting[child]:
                    placed.append(child)
        if len(placed) < len(cpts):
            try:
                checked_graph(cpts.values())
            except ModelError as error:
                assert isinstance(error.__context__, graphlib.CycleError)
                raise Fault(self._families[error.__context__.args[1][0]][0], str(error)) from None


def unchecked(kind: type[Table], **fields: Any) -> Table:
    """A table from fields that have passed its checks already."""
    table = object.__new__(kind)
    table.__dict__.update(fields)
    return table


def checked(place: Any, build: Callable[..., Any], *arguments: Any) -> Any:
    """The result of a call into the model, whose complaint becomes a fault at this place."""
    try:
        return build(*arguments)
    except ModelError as error:
        raise Fault(place, str(error)) from None


def floats(place: Any, owner: str, words: Sequence[Any]) -> NDArray[np.float64]:
    try:
        return np.array(words, np.float64)
    except (ValueError, OverflowError) as error:
        raise Fault(place, f"{owner}: {str(error)[:120]}. Only numbers may stand here.") from None


def not_a_state(place: Any, name: str, variable: str, states: Sequence[str]) -> Fault:
    return Fault(place, f"{shown(name)} is not a state of {variable} ({listed(states)}).")


def _check_decoded(place: Any, names: list[str]) -> None:
    for name in filter(_UNDECODED.search, names):
        problem = f"the name {_UNDECODED.sub('?', name)!r} is not UTF-8 text."
        raise Fault(place, f"{problem} Save the file as UTF-8, or give its encoding, such as 'latin-1'.")


def _converted(
    variable: str, family: tuple[Any, Names, tuple[int, ...]], words: list[Any], row_place: RowPlace | None
) -> NDArray[np.float64]:
    place, _, shape = family
    try:
        return floats(place, variable, words)
    except Fault:
        for row, start in enumerate(range(0, len(words), shape[-1]) if row_place else ()):
            floats(row_place and row_place(row), variable, words[start : start + shape[-1]])
        raise


def _normalised(values: NDArray[np.float64], starts: list[int]) -> bool:
    """Whether the rows that begin at `starts` are distributions. If so, they are scaled as in a CPT."""
    if first_bad_entry(values) is not None or values.max() > 2:
        return False
    sums = np.add.reduceat(values, starts)
    misses = abs(sums - 1)
    worst = misses.max()
    if ROUNDING < worst <= SUM_TOLERANCE:
        sums[misses <= ROUNDING] = 1
        values /= np.repeat(sums, np.diff(starts, append=len(values)))
    return bool(worst <= SUM_TOLERANCE)

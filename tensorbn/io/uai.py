"""The UAI competitions' files of models, evidence and queries.

    BAYES or MARKOV
    the number of variables, then each one's number of states
    the number of tables, then each one's scope: its length, then its variables
    for each table its number of entries, then the entries, with the scope's last variable varying fastest

Variables and states are known only by their positions. In BAYES a scope ends with the table's own variable.
"""

import itertools
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType

import numpy as np
from numpy.typing import NDArray

from tensorbn.errors import FormatError
from tensorbn.io.draft import Draft, Factors, Names, NotDistribution, unchecked
from tensorbn.io.source import Fault, Result, content, decoded, line_at
from tensorbn.model.checks import first_bad_entry
from tensorbn.model.cpt import CPT
from tensorbn.model.factor import Factor
from tensorbn.model.names import shown

_COMMENT = re.compile(r"#[^\n]*+")
_WORD = re.compile(r"\S++")


class _Words:
    """A file's words, taken in turn. A fault's place is the number of a word."""

    def __init__(self, text: str) -> None:
        self.text = _COMMENT.sub(" ", text) if "#" in text else text
        self.commented = "#" in text
        self.words = self.text.split()
        self.at = 0

    def take(self, count: int, what: str) -> list[str]:
        start, self.at = self.at, self.at + count
        if self.at > len(self.words):
            raise Fault(len(self.words), f"the file ends before {what} is complete. Check that it is whole.")
        return self.words[start : self.at]

    def integers(self, count: int, what: str) -> list[int]:
        words = self.take(count, what)
        for place, word in enumerate(words, self.at - count):
            if not word.isdecimal() or len(word) > 18:
                raise Fault(place, f"expected a whole number in {what}, but found {shown(word)}.")
        return list(map(int, words))

    def integer(self, what: str) -> int:
        return self.integers(1, what)[0]

    def end(self, what: str) -> None:
        if self.at < len(self.words):
            raise Fault(self.at, f"{shown(self.words[self.at])} follows {what}. Check the counts before it.")

    def read(self, interpret: Callable[["_Words"], Result]) -> Result:
        try:
            return interpret(self)
        except Fault as fault:
            place = min(fault.place, len(self.words) - 1)
            word = next(itertools.islice(_WORD.finditer(self.text), max(place, 0), None), None)
            raise fault.on_line(line_at(self.text, word.start() if word else 0)) from None


def parse(text: str) -> dict[str, CPT] | Factors:
    """CPTs for a BAYES file whose rows are distributions, and otherwise the factors as they stand."""
    return _Words(text).read(lambda words: _model(words, agrum=False))


def parse_agrum(text: str) -> dict[str, CPT] | Factors:
    """As `parse`, for aGrUM's files, in which the first parent varies fastest, not the last."""
    return _Words(text).read(lambda words: _model(words, agrum=True))


def _model(words: _Words, agrum: bool) -> dict[str, CPT] | Factors:
    kind = words.take(1, "the header")[0]
    if kind.upper() not in ("BAYES", "MARKOV"):
        feature = "a credal network, with sets of tables" if "CREDAL" in kind.upper() else "not supported"
        raise Fault(0, f"the model's type {shown(kind)} is {feature}. tensorbn reads BAYES and MARKOV.")
    directed = kind.upper() == "BAYES"
    draft = Draft()
    _declare(words, draft)
    scopes = _scopes(words, list(draft.states))
    if words.commented and not agrum:
        _check_unambiguous(scopes, directed)
    tables = []
    for number, (place, scope) in enumerate(scopes):
        owner = f"table {number}"
        if agrum:
            scope = scope[-2::-1] + scope[-1:] if directed else scope[::-1]
        shape = [len(draft.states[variable]) for variable in scope]
        draft.count_entries(place, owner, shape)
        if (size := words.integer(owner)) != math.prod(shape):
            problem = f"{owner} declares {size} entries, but its scope calls for {math.prod(shape)}."
            raise Fault(words.at - 1, f"{problem} Check it, and the table before it.")
        tables.append((scope, words.at, words.take(size, owner)))
    words.end("the last table")
    if directed and (cpts := _cpts(words, draft, scopes, tables)):
        return cpts
    return _factors(words, draft.states, tables)


def _declare(words: _Words, draft: Draft) -> None:
    sizes = words.integers(words.integer("the number of variables"), "the list of state counts")
    if not sizes:
        raise Fault(1, "the model has no variables.")
    draft.count_states(2, sum(sizes))
    names = {size: tuple(map(str, range(size))) for size in set(sizes)}
    for variable, size in enumerate(sizes):
        draft.declare(2 + variable, str(variable), names[size])


def _scopes(words: _Words, variables: list[str]) -> list[tuple[int, Names]]:
    scopes = []
    for number in range(words.integer("the number of tables")):
        what, place = f"the scope of table {number}", words.at
        scope = words.integers(words.integer(what), what)
        if scope and (max(scope) >= len(variables) or len(set(scope)) < len(scope)):
            raise Fault(place, f"{what} must list different variables, from 0 to {len(variables) - 1}.")
        scopes.append((place, tuple([variables[position] for position in scope])))
    return scopes


def _check_unambiguous(scopes: list[tuple[int, Names]], directed: bool) -> None:
    for place, scope in scopes:
        if len(scope) > 1 + directed:
            raise Fault(
                place,
                "the order of this table's entries is in doubt. The file has # comments, as aGrUM's do, and "
                "aGrUM orders tables against the standard. If aGrUM wrote it, give the format as "
                "'uai-agrum'. If not, remove the comments.",
            )


_Tables = list[tuple[Names, int, list[str]]]  # of each: its scope, the place of its entries, the entries


def _cpts(
    words: _Words, declared: Draft, scopes: list[tuple[int, Names]], tables: _Tables
) -> dict[str, CPT] | None:
    """None if some row is not a distribution."""
    if not all(scope for scope, _, _ in tables):
        return None
    draft = Draft()
    draft.states, draft._places = declared.states, declared._places
    try:
        for (place, _), (scope, start, entries) in zip(scopes, tables):
            size = draft.family(place, scope[-1], scope[:-1])[-1]
            draft.fill(scope[-1], entries, range(start, start + len(entries), size).__getitem__)
        return draft.finish()
    except NotDistribution:
        return None
    except Fault as fault:
        _factors(words, draft.states, tables)
        raise Fault(fault.place, f"{fault.problem} For a product of tables, begin with MARKOV.") from None


def _factors(words: _Words, states: dict[str, Names], tables: _Tables) -> Factors:
    first = tables[0][1] if tables else len(words.words)
    values = _numbers(words.words, first)
    factors = []
    for scope, start, entries in tables:
        own = {variable: states[variable] for variable in scope}
        table = values[start - first : start - first + len(entries)].reshape([*map(len, own.values())])
        factors.append(unchecked(Factor, variables=scope, values=table, states=MappingProxyType(own)))
    return Factors(factors, states)


def _numbers(words: list[str], first: int) -> NDArray[np.float64]:
    """The words from `first` on, which must be numbers fit for a factor."""
    try:
        values = np.array(words[first:], np.float64)
    except ValueError:
        values = np.array([_number_or_nan(word) for word in words[first:]])
    if values.size and (bad := first_bad_entry(values)):
        place = first + bad[0]
        raise Fault(
            place, f"{shown(words[place])} cannot be an entry. It must be a finite number, 0 or more."
        )
    values.flags.writeable = False
    return values


def _number_or_nan(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return math.nan


def read_evidence(path: str | os.PathLike[str], states: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """One case, from a count and then pairs of positions. A sample count of 1 may come first."""

    def interpret(words: _Words) -> dict[str, str]:
        # Without the sample count there is an odd number of words.
        if len(words.words) % 2 == 0 and words.words[:1] == ["1"]:
            words.at = 1
        variables = list(states)
        evidence: dict[str, str] = {}
        for _ in range(words.integer("the count") if words.words else 0):
            variable = _named(words, variables, "variable")
            state = _named(words, states[variable], f"state of {variable}")
            if evidence.setdefault(variable, state) != state:
                raise Fault(words.at - 1, f"{variable} is observed in two states. Keep one.")
        words.end("the evidence, which must be one case")
        return evidence

    return _read(path, interpret)


def read_query(path: str | os.PathLike[str], states: Mapping[str, Sequence[str]]) -> list[str]:
    """The variables, in the file's order, from a count and then their positions."""

    def interpret(words: _Words) -> list[str]:
        variables = list(states)
        asked: dict[str, None] = {}
        for _ in range(words.integer("the count")):
            if (variable := _named(words, variables, "variable")) in asked:
                raise Fault(words.at - 1, f"{variable} is asked for twice. List it once.")
            asked[variable] = None
        words.end("the query")
        return list(asked)

    return _read(path, interpret)


def _named(words: _Words, names: Sequence[str], kind: str) -> str:
    if (position := words.integer("the list")) >= len(names):
        problem = f"{position} is not a {kind}: these run from 0 to {len(names) - 1}."
        raise Fault(words.at - 1, f"{problem} Check that the file belongs to this model.")
    return names[position]


def _read(path: str | os.PathLike[str], interpret: Callable[[_Words], Result]) -> Result:
    data = content(path)
    try:
        return _Words(decoded(data)).read(interpret)
    except FormatError as error:
        raise FormatError(f"{path}, {error}") from None

"""The Bayesian Interchange Format (BIF).

    network NAME { }
    variable NAME { type discrete [ N ] { STATE, ... }; }
    probability ( NAME | PARENT, ... ) { (STATE, ...) P, ...;  default P, ...;  table P, ...; }

Commas and the bar are optional, names may be quoted, and comments are C's. `property ...;` is passed over.
"""

import itertools
import math
import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tensorbn.errors import FormatError, ModelError
from tensorbn.model.cpt import CPT, RowError

# A `default` row lets a short file declare tables of any size. This is 1 GB, 200 times any public network.
MAX_ENTRIES = 2**27
# A table has an axis for each parent and one more, and NumPy's iterators take 32.
MAX_PARENTS = 31

# Every repetition is possessive, so that no input makes a pattern backtrack.
_QUOTED = r'"[^"\n]*+"'
_NAME = rf'(?:{_QUOTED}|[^\s,|;(){{}}"]++)'
_PROPERTIES = rf'(?:\s*+property\b(?:[^;"{{}}]++|{_QUOTED}|\{{[^{{}};]*+\}})*+;)*+\s*+'
_IN_PARENTHESES = rf'\(((?:[^()"{{}};]++|{_QUOTED})*+)\)'


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


# Quoted text and the slashes of an address are not comments.
_COMMENT = re.compile(rf"({_QUOTED}|://)|//[^\n]*+|/\*(?:[^*]++|\*(?!/))*+(\*/)?")
_NETWORK = _pattern(rf'\s*+network\b(?:[^{{}}"]++|{_QUOTED})*+\{{{_PROPERTIES}(\}})?')
_VARIABLE = _pattern(
    rf"\s*+variable\s*+({_NAME})\s*+\{{{_PROPERTIES}type\s++discrete\s*+\[\s*+([0-9]{{1,9}})\s*+\]\s*+"
    rf'\{{((?:[^{{}}";]++|{_QUOTED})*+)\}}\s*+;?{_PROPERTIES}\}}'
)
_VARIABLE_START = _pattern(rf"\s*+variable\s*+({_NAME})\s*+\{{{_PROPERTIES}")
_PROBABILITY = _pattern(rf"\s*+probability\s*+{_IN_PARENTHESES}\s*+\{{{_PROPERTIES}")
_ENTRY = _pattern(rf"(?:{_IN_PARENTHESES}|(table|default)\b)([^;(){{}}]*+);{_PROPERTIES}")
_NAMES = re.compile(r'"([^"\n]*+)"|([^\s,|"]++)')
_SPACE = re.compile(r"\s*+")


@dataclass
class _Block:
    """A probability block, not yet interpreted: its variables may be declared further down."""

    position: int
    variable: str
    parents: list[str]
    entries: list[re.Match[str]]  # groups: the row's key, or else the keyword; the numbers


class _Fault(Exception):
    """The arguments are a position in the text and what is wrong there."""


def parse(text: str) -> list[CPT]:
    """The CPTs, in the order in which their variables are declared."""
    try:
        if "//" in text or "/*" in text:
            text = _COMMENT.sub(_blank, text)
        return _interpret(*_scan(text))
    except _Fault as fault:
        position, problem = fault.args
        line = text.count("\n", 0, _skip_space(text, position)) + 1
        raise FormatError(f"line {line}: {problem}") from None


def _blank(match: re.Match[str]) -> str:
    """What stands in for a comment: its line breaks, so that lines keep their numbers."""
    if match[0].startswith("/*") and not match[2]:
        raise _Fault(match.start(), "this comment is never closed. End it with */.")
    return match[1] or " " + "\n" * match[0].count("\n")


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _names(text: str) -> list[str]:
    if '"' in text:
        return [quoted or bare for quoted, bare in _NAMES.findall(text)]
    return text.replace(",", " ").replace("|", " ").split()


def _unexpected(text: str, position: int, wanted: str) -> _Fault:
    start = _skip_space(text, position)
    found = text[start : start + 50].partition("\n")[0]
    return _Fault(position, f"expected {wanted}, but " + (f"found {found!r}." if found else "the file ends."))


def _scan(text: str) -> tuple[dict[str, tuple[int, list[str]]], dict[str, _Block]]:
    """Each variable's position and states, and each variable's block."""
    declared: dict[str, tuple[int, list[str]]] = {}
    blocks: dict[str, _Block] = {}
    header = _NETWORK.match(text)
    position = header.end() if header else 0
    while True:
        if match := _VARIABLE.match(text, position):
            name, states = match[1].strip('"'), _names(match[3])
            if name in declared:
                raise _Fault(position, f"{name} is declared twice. Remove one declaration.")
            if len(states) != int(match[2]):
                problem = f"{name} declares {match[2]} states but lists {len(states)}."
                raise _Fault(match.start(2), f"{problem} Correct the count, or quote names that hold spaces.")
            declared[name] = position, states
            position = match.end()
        elif (match := _PROBABILITY.match(text, position)) and (family := _names(match[1])):
            if family[0] in blocks:
                raise _Fault(position, f"{family[0]} has a second probability block. Remove one.")
            block = blocks[family[0]] = _Block(position, family[0], family[1:], [])
            position = match.end()
            while entry := _ENTRY.match(text, position):
                block.entries.append(entry)
                position = entry.end()
            if not text.startswith("}", position):
                raise _unexpected(
                    text, position, f"'(STATE, ...) P, ...;', 'table P, ...;' or '}}' for {family[0]}"
                )
            position += 1
        elif match := _VARIABLE_START.match(text, position):
            wanted = f"'type discrete [ N ] {{ STATE, ... }};' and then '}}' for {match[1]}"
            raise _unexpected(text, match.end(), wanted)
        else:
            break
    # Some tools put everything inside the network's braces.
    if text[position:].strip() != ("}" if header and not header[1] else "") or not declared:
        wanted = "'variable NAME { type discrete [ N ] { STATE, ... }; }' or 'probability ( NAME ) { ... }'"
        raise _unexpected(text, position, wanted)
    return declared, blocks


def _interpret(declared: dict[str, tuple[int, list[str]]], blocks: dict[str, _Block]) -> list[CPT]:
    total = 0
    for block in blocks.values():
        family = [*block.parents, block.variable]
        for name in family:
            if name not in declared:
                raise _Fault(block.position, f"{name} is not declared. Add a variable block for it.")
        if len(block.parents) > MAX_PARENTS:
            raise _Fault(block.position, f"{block.variable} has more than {MAX_PARENTS} parents, the limit.")
        total += math.prod(len(declared[name][1]) for name in family)
        if total > MAX_ENTRIES:
            problem = f"with {block.variable}, the tables hold more than {MAX_ENTRIES:,} entries, the limit."
            raise _Fault(block.position, problem)
    cpts = []
    for name, (position, states) in declared.items():
        if name not in blocks:
            raise _Fault(
                position, f"{name} has no probability block. Add one, or check that the file is whole."
            )
        cpts.append(_cpt(blocks[name], states, [declared[parent][1] for parent in blocks[name].parents]))
    return cpts


def _cpt(block: _Block, states: list[str], parent_states: list[list[str]]) -> CPT:
    shape = [len(names) for names in parent_states]
    count = math.prod(shape)
    sources: dict[int, re.Match[str]] = {}
    if any(entry[2] and entry[2].lower() == "table" for entry in block.entries):
        if len(block.entries) > 1:
            raise _Fault(
                block.entries[1].start(), f"{block.variable} has a table and more entries. Keep one."
            )
        # In a table the variable itself varies slowest.
        rows = _numbers(block, block.entries, count * len(states)).reshape(len(states), count).T
    else:
        sources = _keyed(block, parent_states)
        given = _numbers(block, list(sources.values()), len(states))
        if _DEFAULT in sources:
            rows = np.tile(given[list(sources).index(_DEFAULT)], (count + 1, 1))
        elif len(sources) == count:
            rows = np.empty((count + 1, len(states)))
        else:
            key = next(key for row, key in enumerate(itertools.product(*parent_states)) if row not in sources)
            raise _Fault(block.position, f"{block.variable} has no row for ({', '.join(key)}). Add it.")
        rows[list(sources)] = given
    try:
        return CPT(block.variable, rows[:count].reshape(*shape, len(states)), block.parents, states)
    except ModelError as error:
        source = None
        if isinstance(error, RowError) and shape:
            source = sources.get(int(np.ravel_multi_index(error.row, shape)))
        raise _Fault(source.start() if source else block.position, str(error)) from None


_DEFAULT = -1  # the row that holds the default: one past the end of the table


def _keyed(block: _Block, parent_states: list[list[str]]) -> dict[int, re.Match[str]]:
    """The block's entries by row number, the last parent varying fastest."""
    offsets: list[dict[str, int]] = []
    stride = 1
    for names in reversed(parent_states):
        offsets.insert(0, {name: i * stride for i, name in enumerate(names)})
        stride *= len(names)
    sources: dict[int, re.Match[str]] = {}
    for entry in block.entries:
        row = _DEFAULT
        if not entry[2]:
            key = _names(entry[1])
            if len(key) != len(offsets):
                problem = f"this row must name a state for each of ({', '.join(block.parents)})."
                raise _Fault(entry.start(), problem)
            try:
                row = sum(map(dict.__getitem__, offsets, key))
            except KeyError:
                parent, known, state = next(t for t in zip(block.parents, offsets, key) if t[2] not in t[1])
                problem = f"{state!r} is not a state of {parent} ({', '.join(known)})."
                raise _Fault(entry.start(), problem) from None
        if row in sources:
            raise _Fault(entry.start(), f"{block.variable} has this row twice. Correct or remove one.")
        sources[row] = entry
    return sources


def _numbers(block: _Block, entries: list[re.Match[str]], length: int) -> NDArray[np.float64]:
    """The entries' numbers, with axes (entries, length)."""
    numbers: list[float] = []
    for entry in entries:
        words = entry[3].replace(",", " ").split()
        try:
            numbers += map(float, words)
        except ValueError as error:
            raise _Fault(entry.start(), f"{block.variable}: {error}. Only numbers may stand here.") from None
        if len(words) != length:
            problem = f"{block.variable} needs {length} numbers here, not {len(words)}."
            raise _Fault(entry.start(), f"{problem} Decimals take a point, and a ';' ends the row.")
    return np.array(numbers).reshape(len(entries), length)

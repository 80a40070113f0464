"""A network as einsum operands, with what all its queries share."""

import itertools
import string
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

from tensorbn.engine.arithmetic import span_of
from tensorbn.engine.semiring import Array
from tensorbn.inference.cache import Cache
from tensorbn.inference.implied import Rule, rules_of
from tensorbn.model.cpt import CPT
from tensorbn.planning.plan import Einsum, Plan, Scope
from tensorbn.planning.search import HEURISTICS

# The first symbols are letters that einsum takes as they are. The rest start past the row axis's.
LATER_SYMBOLS = 0xC0
# A step of a cached plan takes about 300 bytes.
CACHED_STEPS = 20_000
# For the programs that answer tables.
CACHED_BYTES = 2**28


class Question(NamedTuple):
    """The joint over `output`, or the marginal of each `wanted` variable, or with neither P(evidence)."""

    output: Scope = ""
    wanted: Scope = ""

    @property
    def results(self) -> list[Scope]:
        """The scope of each distribution in the answer."""
        return [self.output] if self.output else list(self.wanted)


class Operand(NamedTuple):
    values: Array
    scope: Scope
    span: float
    axes: Callable[[Mapping[str, Any]], Any]  # picks the scope's entries out of a mapping, as an index


class Tensors:
    """Everything is keyed by symbol. A variable's symbol also stands for its CPT."""

    def __init__(self, cpts: Mapping[str, CPT]) -> None:
        symbols = itertools.chain(sorted(string.ascii_letters), map(chr, itertools.count(LATER_SYMBOLS)))
        self.symbols = list(itertools.islice(symbols, len(cpts)))
        self.names = dict(zip(self.symbols, cpts))
        symbol = dict(zip(cpts, self.symbols))
        tables = dict(zip(self.symbols, cpts.values()))
        self.scopes = {
            v: "".join([symbol[parent] for parent in cpt.parents]) + v for v, cpt in tables.items()
        }
        self.sizes = {v: len(cpt.states) for v, cpt in tables.items()}
        self.cpts = {
            v: Operand(cpt.values, self.scopes[v], span_of(cpt.values), itemgetter(*self.scopes[v]))
            for v, cpt in tables.items()
        }
        self.widest_span = max(operand.span for operand in self.cpts.values())
        self.with_zeros = {v for v, cpt in tables.items() if not cpt.values.all()}
        # A variable with one state is treated as observed, so that it takes no axis.
        self.constants = {v: 0 for v, size in self.sizes.items() if size == 1}
        self.holders: dict[str, list[str]] = {v: [] for v in self.symbols}
        for table, scope in self.scopes.items():
            for v in scope:
                self.holders[v].append(table)
        # What one case starts from when it slices arrays and scopes: with nothing observed.
        self.whole_axes: dict[str, slice | int] = dict.fromkeys(self.symbols, slice(None))
        self.same_symbols: dict[int, int | None] = {ord(v): ord(v) for v in self.symbols}
        self.plans: Cache[Plan] = Cache(CACHED_STEPS)
        self.batches: Cache[Any] = Cache(CACHED_BYTES)

    def code_symbol(self, v: str) -> str:
        """A symbol of its own for the code in a variable's column."""
        return chr(ord(v) + ord(self.symbols[-1]) + LATER_SYMBOLS)

    def einsum(self, inputs: Iterable[Scope], output: Scope) -> Einsum:
        return Einsum(tuple(inputs), output, self.sizes, self.names)

    @cached_property
    def rules(self) -> Mapping[str, list[Rule]]:
        return rules_of(self.cpts[table][:2] for table in sorted(self.with_zeros))

    @cached_property
    def rank(self) -> dict[str, int]:
        """One elimination ordering of the whole network. Any query can start from it, with no search."""
        ordering = HEURISTICS["weighted-min-fill"].ordering(self.einsum(self.scopes.values(), ""))
        return {v: place for place, v in enumerate(ordering)}

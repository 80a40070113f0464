"""Elimination heuristics, as opt_einsum optimisers."""

import heapq
import math
import random
from collections.abc import Collection, Container, Iterable, Mapping, Sequence

from opt_einsum.paths import PathOptimizer

from tensorbn.planning.buckets import from_ordering
from tensorbn.planning.plan import Einsum

# No machine holds a table of 2**64 entries. Past that, a careful ordering only delays the refusal.
HOPELESS_BITS = 64
# A seeded search scales each variable's score by up to this much either way: enough to reorder near ties.
NOISE = 0.35


class MinFill(PathOptimizer):  # type: ignore[misc]
    """Eliminate next the variable that joins the fewest pairs of its neighbours for the first time.

    With `weighted`, a pair counts for the product of its sizes. Ties go to the smaller table, then to
    the variable met first. A `seed` perturbs the scores, for restarts.
    """

    def __init__(self, weighted: bool = False, seed: int | None = None) -> None:
        self.weighted = weighted
        self.seed = seed

    def __call__(
        self,
        inputs: Sequence[Collection[str]],
        output: Collection[str],
        size_dict: Mapping[str, int],
        memory_limit: int | None = None,
    ) -> list[tuple[int, ...]]:
        einsum = Einsum(tuple("".join(sorted(scope)) for scope in inputs), "".join(output), size_dict, {})
        return from_ordering(einsum, self.ordering(einsum)).path

    def ordering(self, einsum: Einsum, last: Container[str] = ()) -> list[str]:
        """The symbols to eliminate, in order. Those in `last` come after all the others."""
        symbols = list(dict.fromkeys("".join(einsum.inputs)))
        number = {symbol: i for i, symbol in enumerate(symbols)}
        sizes = [einsum.sizes[symbol] for symbol in symbols]
        graph = _Graph(sizes, sizes if self.weighted else [1] * len(sizes))
        for scope in {*einsum.inputs, einsum.output}:
            graph.connect([number[symbol] for symbol in scope])
        noise = [1.0] * len(symbols)
        if self.seed is not None:
            generator = random.Random(self.seed)
            noise = [1 + NOISE * generator.uniform(-1, 1) for _ in symbols]

        fill, entries = graph.fill, graph.entries
        late = [symbol in last for symbol in symbols]
        scores = {
            v: (late[v], fill[v] * noise[v], entries[v], v)
            for s, v in number.items()
            if s not in einsum.output
        }
        heap = sorted(scores.values())
        ordering: list[str] = []
        while scores:
            score = heapq.heappop(heap)
            variable = score[3]
            if scores.get(variable) is not score:
                continue
            if math.log2(score[2]) > HOPELESS_BITS:
                return ordering + [symbols[v] for *_, v in sorted(scores.values())]
            del scores[variable]
            ordering.append(symbols[variable])
            for v in graph.eliminate(variable):
                if v in scores:
                    scores[v] = score = (late[v], fill[v] * noise[v], entries[v], v)
                    heapq.heappush(heap, score)
        return ordering


class _Graph:
    """An undirected graph that keeps each vertex's fill-in up to date, so that a hub costs little."""

    def __init__(self, sizes: list[int], weights: list[int]) -> None:
        self.sizes = sizes
        self.weights = weights
        self.neighbours: list[set[int]] = [set() for _ in sizes]
        self.around = [0] * len(sizes)  # the neighbours' total weight
        self.fill = [0] * len(sizes)  # the weight of the pairs of neighbours that have no edge
        self.entries = list(sizes)  # of a table over the vertex and its neighbours

    def connect(self, clique: Iterable[int]) -> set[int]:
        """Join the vertices pairwise. Returns those whose scores may have changed."""
        neighbours, weights, around, fill = self.neighbours, self.weights, self.around, self.fill
        rest = set(clique)
        changed = rest.copy()
        while rest:
            a = rest.pop()
            for b in rest - neighbours[a]:
                common = neighbours[a] & neighbours[b]
                changed |= common
                shared, edge = 0, weights[a] * weights[b]
                for c in common:
                    fill[c] -= edge
                    shared += weights[c]
                for near, far in (a, b), (b, a):
                    fill[near] += weights[far] * (around[near] - shared)
                    around[near] += weights[far]
                    self.entries[near] *= self.sizes[far]
                    neighbours[near].add(far)
        return changed

    def eliminate(self, vertex: int) -> set[int]:
        """Join the vertex's neighbours and remove it. Returns those whose scores may have changed."""
        clique, weights, around = self.neighbours[vertex], self.weights, self.around
        changed = self.connect(clique) if self.fill[vertex] else clique
        for near in clique:
            around[near] -= weights[vertex]
            self.fill[near] -= weights[vertex] * (around[near] - around[vertex] + weights[near])
            self.entries[near] //= self.sizes[vertex]
            self.neighbours[near].remove(vertex)
        return changed

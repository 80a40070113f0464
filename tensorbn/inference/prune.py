"""Which tables a question needs."""

from collections.abc import Callable, Collection, Container, Iterable

from tensorbn.engine.question import Question
from tensorbn.inference.tensors import Tensors


def ancestral(tensors: Tensors, variables: Iterable[str]) -> set[str]:
    """The variables and their ancestors. Every other table sums to 1."""
    found = set(variables)
    frontier, scope = found, tensors.scopes.__getitem__
    while frontier:
        frontier = set("".join(map(scope, frontier))) - found
        found |= frontier
    return found


def needed(tensors: Tensors, question: Question, evidence: Iterable[str], sliced: Container[str]) -> set[str]:
    """The tables that a posterior depends on; for any other question, those that its total does.

    `evidence` has each variable that some row observes. Only those in `sliced`, which every row observes,
    block a path.
    """
    targets = question.output + "".join(question.wanted)
    involved = [*targets, *question.decided, *evidence]
    candidates = ancestral(tensors, involved) if tensors.directed else set(tensors.scopes)
    if question.total or not targets:
        return candidates
    holders, scopes = tensors.holders, tensors.scopes
    reached = [v for v in dict.fromkeys(targets) if v not in sliced]
    seen, unreached = set(reached), candidates.copy()
    for variable in reached:
        for table in holders[variable]:
            if table in unreached:
                unreached.remove(table)
                for v in scopes[table]:
                    if v not in seen and v not in sliced:
                        seen.add(v)
                        reached.append(v)
    return candidates - unreached


def constraints(
    tensors: Tensors, evidence: Iterable[str], kept: Collection[str], has_zero: Callable[[str], bool]
) -> list[str]:
    """The tables beyond those `kept` that could make the evidence impossible.

    Pruning drops a constant factor, which is right only if that is not zero. A table with no zero rules
    nothing out, and nor does that of an unobserved variable that no other constraint involves.
    """
    suspects = tensors.with_zeros.difference(kept)
    pending = sorted(suspects.intersection(evidence) if tensors.directed else suspects)
    suspects.difference_update(pending)
    found = []
    for table in pending:
        if has_zero(table):
            found.append(table)
            for v in tensors.scopes[table]:
                if v in suspects:
                    suspects.remove(v)
                    pending.append(v)
    return found

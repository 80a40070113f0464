"""Which tables a question needs."""

from collections.abc import Callable, Collection, Iterable

from tensorbn.engine.question import Question
from tensorbn.inference.tensors import Tensors

# Both searches take a whole frontier in each operation on sets, which keeps them out of the interpreter.
_union = set[str]().union


def ancestral(tensors: Tensors, variables: Iterable[str]) -> set[str]:
    """The variables and their ancestors. Every other table sums to 1."""
    found = set(variables)
    frontier, members = found, tensors.members.__getitem__
    while frontier := _union(*map(members, frontier)) - found:
        found |= frontier
    return found


def needed(tensors: Tensors, question: Question, evidence: Iterable[str], sliced: Iterable[str]) -> set[str]:
    """The tables that a posterior depends on; for any other question, those that its total does.

    `evidence` has each variable that some row observes. Only those in `sliced`, which every row observes,
    block a path.
    """
    targets = question.output + "".join(question.wanted)
    involved = [*targets, *question.decided, *evidence]
    candidates = ancestral(tensors, involved) if tensors.directed else set(tensors.scopes)
    if question.total or not targets:
        return candidates
    holders, members = tensors.holders.__getitem__, tensors.members.__getitem__
    kept, seen, frontier = set[str](), set(sliced), set(targets)
    while frontier := frontier - seen:
        seen |= frontier
        tables = candidates.intersection(_union(*map(holders, frontier))) - kept
        kept |= tables
        frontier = _union(*map(members, tables))
    return kept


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
    found, members = [], tensors.members
    for table in pending:
        if has_zero(table):
            found.append(table)
            for v in members[table]:
                if v in suspects:
                    suspects.remove(v)
                    pending.append(v)
    return sorted(found)

"""Share marginals out among several passes, where that is cheaper than one.

A pass needs only the ancestors of its own variables and of the evidence. Many unobserved effects join all
their causes in one pass, but a few of them at a time join only a few.
"""

from collections.abc import Iterable, Sequence

from tensorbn.inference.planner import first_plan
from tensorbn.inference.prune import ancestral
from tensorbn.inference.slicer import Slicer
from tensorbn.planning.plan import Scope

# A pass of up to this many flops takes hundredths of a second, so others are not worth pricing.
ONE_PASS_FLOPS = 10**7
# The interpreter's time for each table of a pass, in flops.
TABLE_FLOPS = 5_000
# Passes are priced without a search, which helps a wide one the most. So they must gain this much.
GAIN = 4
# Each attempt has this many times the passes of the one before.
GROWTH = 4


def shared_out(
    slicer: Slicer, informed: Iterable[str], wanted: Sequence[Scope], flops: int
) -> list[Sequence[Scope]]:
    """The marginals for each pass, in order. `flops` is for all of them in one."""
    tensors = slicer.tensors

    def cost(part: Sequence[Scope]) -> int:
        keys = sorted(ancestral(tensors, [*informed, *"".join(part)]))
        einsum = tensors.einsum([table[1] for table in slicer.tables(keys)], "")
        return TABLE_FLOPS * len(keys) + first_plan(tensors, einsum, fuse=True).flops

    best, lowest, length = [wanted], flops // GAIN, len(wanted)
    while length > 1:
        length = -(-length // GROWTH)
        parts, total = [wanted[start : start + length] for start in range(0, len(wanted), length)], 0
        for part in parts:
            if (total := total + cost(part)) >= lowest:
                break
        if total < lowest:
            best, lowest = parts, total
        elif len(best) > 1:
            break
    return best

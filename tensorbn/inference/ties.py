"""One rule for ties between explanations, whatever the plan or the route.

Each state after a variable's first bears a handicap, far below any difference that the tables' numbers can
mean but above the rounding of a product. The weights differ by variable, so that sums of them do not tie.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tensorbn.engine.semiring import Array
from tensorbn.inference.tensors import Operand, Tensors
from tensorbn.planning.plan import Scope

# In the logarithm of a probability: for each state that a variable lies past its first, times 1 to 3.
HANDICAP = 1e-12
# A variable with more states than this spreads the same total over them.
STATES = 8


class Handicapped(NamedTuple):
    operands: Mapping[str, Operand]
    weights: Array  # (decided,): a state's handicap is its position times this


def handicapped(tensors: Tensors, decided: Scope) -> Handicapped:
    found: Handicapped | None = tensors.batches.get(decided)
    if found is None:
        operands, weights = dict(tensors.operands), np.empty(len(decided))
        places = {v: place for place, v in enumerate(tensors.symbols, 3)}
        for number, v in enumerate(decided):
            # Falls over the first ten variables, and then as good as random.
            weights[number] = (
                HANDICAP * (2 + math.cos(places[v] ** 2 / 50)) * min(1, STATES / tensors.sizes[v])
            )
            values, scope, *_ = operand = operands[tensors.own_table(v)]
            shape = [-1 if u == v else 1 for u in scope]
            shares = np.exp(-weights[number] * np.arange(tensors.sizes[v])).reshape(shape)
            operands[tensors.own_table(v)] = operand._replace(values=values * shares)
        found = Handicapped(operands, weights)
        weight = sum(operands[tensors.own_table(v)].values.nbytes + 200 for v in decided) + 100 * len(
            operands
        )
        tensors.batches.put(decided, found, weight)
    return found

"""Networks whose best orderings are known."""

import numpy as np

import tensorbn as tbn


def star(n, hub="Z"):
    noisy = [[0.9, 0.1], [0.2, 0.8]]
    arms = [
        tbn.CPT(f"{child}{i}", noisy, [parent])
        for i in range(1, n + 1)
        for child, parent in (("X", hub), ("Y", f"X{i}"))
    ]
    return tbn.BayesianNetwork([tbn.CPT(hub, [0.5, 0.5]), *arms])


def strip(length, width):
    """Each variable depends on the last and the one `width` before, so the declared order has that width."""
    parents = ([f"V{j}" for j in (i - 1, i - width) if j >= 0] for i in range(length))
    return tbn.BayesianNetwork(
        tbn.CPT(f"V{i}", np.full([2] * (len(given) + 1), 0.5), given) for i, given in enumerate(parents)
    )

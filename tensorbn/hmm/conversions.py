"""An HMM's numbers to and from other forms: plain data, hmmlearn's models, and CPTs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorbn.errors import ModelError
from tensorbn.hmm.emissions import Categorical, Emission, Poisson, Scores
from tensorbn.hmm.gaussian import Gaussian
from tensorbn.hmm.solver import Solver
from tensorbn.model.cpt import CPT

KINDS: Mapping[str, Any] = {kind.__name__.lower(): kind for kind in (Categorical, Gaussian, Poisson, Scores)}


def emission_data(emission: Emission) -> dict[str, Any]:
    return {"kind": type(emission).__name__.lower()} | {
        p: getattr(emission, p).tolist() for p in emission.parameters
    }


def emission_from(data: Any) -> Emission:
    kind = KINDS.get(str(data.get("kind"))) if isinstance(data, dict) else None
    if kind is None or data.keys() != {"kind", *kind.parameters}:
        wanted = "; ".join(
            f"{name} with {', '.join(k.parameters) or 'nothing else'}" for name, k in KINDS.items()
        )
        raise ModelError(f"emission must have one of these kinds: {wanted}.")
    emission: Emission = kind(*(data[parameter] for parameter in kind.parameters))
    return emission


def hmmlearn_emission(model: Any) -> Emission:
    kinds = {kind.__name__ for kind in type(model).__mro__}
    if not hasattr(model, "transmat_"):
        raise ModelError("This hmmlearn model has no parameters yet. Fit it, or set them.")
    if "CategoricalHMM" in kinds:
        return Categorical(model.emissionprob_)
    if "PoissonHMM" in kinds:
        return Poisson(model.lambdas_)
    if "GaussianHMM" not in kinds:
        raise ModelError(
            f"A {type(model).__name__} cannot be converted: only CategoricalHMM, GaussianHMM and PoissonHMM."
        )
    # `covars_` needs a fitted model, and repeats a spherical variance once for each dimension.
    means, stored = np.asarray(model.means_), np.asarray(model._covars_)
    if model.covariance_type in ("full", "tied"):
        return Gaussian(means, np.broadcast_to(stored, (*means.shape, means.shape[1])))
    return Gaussian(means, np.broadcast_to(stored.reshape(len(means), -1), means.shape))


def unrolled(
    model: Solver, steps: int, states: Sequence[str], symbols: Sequence[str] | None, emits: bool
) -> list[CPT]:
    """State0, State1, ..., and if the model `emits`, Observation0, Observation1, ..."""
    if not isinstance(model.emission, Categorical):
        raise ModelError("Only a model with categorical emissions unrolls to a discrete network.")
    cpts = []
    for t in range(steps):
        table, parents = (model.transition, [f"State{t - 1}"]) if t else (model.initial, [])
        cpts.append(CPT(f"State{t}", table, parents, states))
        if emits:
            cpts.append(CPT(f"Observation{t}", model.emission.probabilities, [f"State{t}"], symbols))
    return cpts

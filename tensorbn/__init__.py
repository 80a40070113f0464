"""Exact inference in discrete Bayesian networks, as tensor contractions."""

from tensorbn.errors import (
    EvidenceError,
    FormatError,
    ImpossibleEvidence,
    ImpossibleRowsWarning,
    ModelError,
    TensorBNError,
    TooLarge,
)
from tensorbn.examples import example
from tensorbn.inference.posterior import Posterior
from tensorbn.model.cpt import CPT
from tensorbn.model.factor import Factor
from tensorbn.network import BayesianNetwork, read
from tensorbn.planning.heuristics import MinFill
from tensorbn.planning.plan import Plan

__version__ = "0.1.0"

__all__ = [
    "CPT",
    "BayesianNetwork",
    "EvidenceError",
    "Factor",
    "FormatError",
    "ImpossibleEvidence",
    "ImpossibleRowsWarning",
    "MinFill",
    "ModelError",
    "Plan",
    "Posterior",
    "TensorBNError",
    "TooLarge",
    "example",
    "read",
]

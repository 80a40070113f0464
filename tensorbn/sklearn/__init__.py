"""scikit-learn estimators that answer with a Bayesian network."""

import importlib.util

if importlib.util.find_spec("sklearn") is None:
    raise ModuleNotFoundError(
        "The estimators need scikit-learn: pip install 'tensorbn[sklearn]'.", name="sklearn"
    )

from tensorbn.sklearn.classifier import BayesianNetworkClassifier
from tensorbn.sklearn.imputer import BayesianNetworkImputer

__all__ = ["BayesianNetworkClassifier", "BayesianNetworkImputer"]

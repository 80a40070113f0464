"""Hidden Markov models. Importing this package imports JAX."""

from tensorbn.hmm.emissions import Categorical, Poisson, Scores
from tensorbn.hmm.functional import forward, smooth, viterbi
from tensorbn.hmm.gaussian import Gaussian
from tensorbn.hmm.model import HMM

__all__ = ["HMM", "Categorical", "Gaussian", "Poisson", "Scores", "forward", "smooth", "viterbi"]

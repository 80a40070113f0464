"""Everything that tensorbn raises or warns of."""


class TensorBNError(ValueError):
    """The base of all tensorbn's errors, and the error for a bad argument."""


class ModelError(TensorBNError):
    """A table or a graph is not a valid model."""


class FormatError(TensorBNError):
    """A file cannot be read or written in its format."""


class EvidenceError(TensorBNError):
    """Evidence, or a query, names something that the model does not have."""


class ImpossibleEvidence(EvidenceError):
    """The evidence has probability zero, so it has no posterior."""


class TooLarge(TensorBNError):
    """A query needs more memory or more operations than it may use."""


class ImpossibleRowsWarning(UserWarning):
    """Some rows of a table have probability zero. Their posteriors are NaN."""

"""Pictures. They need matplotlib, which the extra "plot" installs."""

from tensorbn.plot.sequences import decoding

__all__ = ["decoding"]

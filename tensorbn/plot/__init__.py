"""Pictures. They need matplotlib, which the extra "plot" installs."""

from tensorbn.plot.plans import contraction_tree, table_sizes
from tensorbn.plot.sequences import decoding

__all__ = ["contraction_tree", "decoding", "table_sizes"]

"""Make a matplotlib figure, and save one."""

import os
from pathlib import Path
from typing import Any

from tensorbn.errors import FormatError, TensorBNError
from tensorbn.io.atomic import whole_file

# Dots to the inch of a PNG: sharp on a screen, at a modest size.
RESOLUTION = 150


def new_figure(width: float, height: float, layout: str | None = "constrained") -> Any:
    """A figure of so many inches. pyplot does not know of it, so it opens no window and needs no closing."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise TensorBNError("A plot needs matplotlib. Install it, or tensorbn's extra 'plot'.") from None
    return Figure(figsize=(width, height), layout=layout)


def picture_format(path: str | os.PathLike[str]) -> str:
    """The format that the extension names. A command checks this before its work, to fail early."""
    suffix = Path(path).suffix[1:].lower()
    if suffix not in ("png", "svg", "pdf"):
        raise FormatError(f"{path}: cannot draw this format. End the name in .png, .svg or .pdf.")
    return suffix


def save(figure: Any, path: str | os.PathLike[str], resolution: float = RESOLUTION) -> None:
    """Write the figure, whole or not at all, in the format of the extension."""
    suffix = picture_format(path)
    with whole_file(Path(path)) as stream:
        figure.savefig(stream, format=suffix, dpi=resolution)

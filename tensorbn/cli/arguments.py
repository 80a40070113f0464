"""What the commands share."""

from pathlib import Path

import click

from tensorbn import BayesianNetwork, FormatError, example, read
from tensorbn.examples import EXAMPLES

memory_limit_option = click.option(
    "--memory-limit",
    type=float,
    metavar="BYTES",
    help="Most working memory, such as 2e9. Default: half of what is free.",
)


def load(model: str) -> BayesianNetwork:
    if model in EXAMPLES:
        return example(model)
    if not Path(model).exists():
        raise FormatError(f"{model} is neither a file nor an example ({', '.join(EXAMPLES)}).")
    return read(model)

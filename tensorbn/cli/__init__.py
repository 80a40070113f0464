"""The `tensorbn` command."""

import errno
from typing import Any

import click

from tensorbn import TensorBNError, __version__
from tensorbn.cli.decode import decode
from tensorbn.cli.info import info
from tensorbn.cli.query import query
from tensorbn.cli.score import score


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Bad input gets its message, not a traceback."""
        try:
            return super().invoke(ctx)
        except TensorBNError as error:
            raise click.ClickException(str(error)) from None
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise  # click exits quietly
            raise click.ClickException(
                f"{error.filename}: {error.strerror}." if error.filename else str(error)
            ) from None


@click.group(
    cls=_Commands,
    commands=[query, score, info, decode],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="tensorbn")
def main() -> None:
    """Exact inference in discrete Bayesian networks and hidden Markov models.

    A network's MODEL is a BIF file, gzipped or not, or an example: burglary, traffic, weather or dentist.
    """

"""The `tensorbn` command."""

import atexit
import errno
import gc
import importlib
from typing import Any

import click

from tensorbn import TensorBNError, __version__

# Each is a function in the module of the same name, which is imported only when it is needed.
COMMANDS = ("query", "score", "mpe", "fit", "decode", "orderings", "solve", "info", "convert")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        return getattr(importlib.import_module(f"tensorbn.cli.{cmd_name}"), cmd_name)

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


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="tensorbn")
def main() -> None:
    """Exact inference in discrete Bayesian networks and hidden Markov models.

    A network's MODEL is a model file, gzipped or not, or an example: burglary, traffic, weather or dentist.
    """
    # Python's last search for cycles, through every module, takes longer than a small query.
    atexit.register(gc.freeze)

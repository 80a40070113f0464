"""The `tensorbn` command."""

import errno
import importlib.util
from typing import Any

import click

from tensorbn import TensorBNError, __version__

# Each is a function in the module of the same name, which is imported only when it is needed.
COMMANDS = ("query", "score", "mpe", "fit", "decode", "orderings", "solve", "info", "convert")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name in COMMANDS if importlib.util.find_spec(f"tensorbn.cli.{name}")]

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

"""`tensorbn score`."""

import signal
import sys
import threading
from functools import partial
from pathlib import Path

import click

from tensorbn.cli.arguments import load, memory_limit_option


@click.command()
@click.argument("model")
@click.argument("data", type=click.Path(path_type=Path))
@click.option(
    "--target", "-t", "targets", required=True, multiple=True, metavar="VARIABLE", help="May be repeated."
)
@click.option("--output", "-o", type=click.Path(path_type=Path), help="Default: CSV on standard output.")
@click.option(
    "--ignore", multiple=True, metavar="COLUMN", help="Keep a column, but not as evidence. May be repeated."
)
@memory_limit_option
def score(
    model: str,
    data: Path,
    targets: tuple[str, ...],
    output: Path | None,
    ignore: tuple[str, ...],
    memory_limit: float | None,
) -> None:
    """Add the target's posterior to each row of a table.

    DATA and the output are CSV, TSV or Parquet. A target's own column is never evidence.
    """
    from tensorbn.cli.scoring import score_file  # Arrow would slow the start of the other commands

    if threading.current_thread() is threading.main_thread():
        # As exceptions, so that the unfinished output is removed. nohup's choice to ignore one stands.
        for number in (n for n in signal.Signals if n.name in ("SIGTERM", "SIGHUP")):
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, lambda received, _: sys.exit(128 + received))
                click.get_current_context().call_on_close(partial(signal.signal, number, signal.SIG_DFL))
    output = None if output == Path("-") else output
    for note in score_file(load(model), data, targets, output, ignore, memory_limit):
        click.echo(f"Warning: {note}", err=True)

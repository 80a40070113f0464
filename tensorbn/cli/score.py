"""`tensorbn score`."""

from pathlib import Path
from typing import Any

import click

from tensorbn.cli.arguments import clean_exit_on_signals, load
from tensorbn.cli.options import ignore_option, missing_option, output_option, query_options


@click.command()
@click.argument("model")
@click.argument("data", type=click.Path(path_type=Path))
@click.option(
    "--target", "-t", "targets", required=True, multiple=True, metavar="VARIABLE", help="May be repeated."
)
@output_option
@ignore_option
@missing_option
@query_options
def score(model: str, **arguments: Any) -> None:
    """Add the target's posterior to each row of a table.

    DATA and the output are CSV, TSV or Parquet. A target's own column is never evidence.
    """
    from tensorbn.cli.scoring import score_file  # Arrow would slow the start of the other commands

    clean_exit_on_signals()
    for note in score_file(load(model), **arguments):
        click.echo(f"Warning: {note}", err=True)

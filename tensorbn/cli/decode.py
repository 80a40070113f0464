"""`tensorbn decode`."""

from pathlib import Path
from typing import Any

import click

from tensorbn.cli.arguments import clean_exit_on_signals
from tensorbn.cli.options import missing_option, output_option


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("data", type=click.Path(path_type=Path))
@click.option(
    "--column",
    "-c",
    "columns",
    multiple=True,
    help="A table's column of observations; one for each dimension.",
)
@click.option("--sequence", metavar="COLUMN", help="A table's column that says which sequence a row is in.")
@click.option(
    "--unknown", metavar="SYMBOL", help="What an unknown symbol stands for: 'missing', or a symbol."
)
@missing_option
@click.option("--segments", is_flag=True, help="A row for each run of one state, not for each step.")
@click.option("--posteriors", is_flag=True, help="Add each state's posterior at each step.")
@output_option
@click.option(
    "--plot", type=click.Path(path_type=Path), help="Draw the first sequence, as .png, .svg or .pdf."
)
def decode(**arguments: Any) -> None:
    """Find the most probable states of a hidden Markov model.

    MODEL is JSON. DATA is FASTA, a table (.csv, .tsv, .parquet), or text with a sequence on each line.
    """
    if arguments["segments"] and arguments["posteriors"]:
        raise click.UsageError("--posteriors are for each step, so they cannot go with --segments.")
    from tensorbn.cli.decoding import decode_file  # JAX and Arrow would slow the other commands

    clean_exit_on_signals()
    for note in decode_file(**arguments):
        click.echo(f"Warning: {note}", err=True)

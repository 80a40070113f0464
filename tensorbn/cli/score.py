"""`tensorbn score`."""

from pathlib import Path

import click

from tensorbn.cli.arguments import clean_exit_on_signals, load, memory_limit_option
from tensorbn.cli.options import ignore_option, missing_option


@click.command()
@click.argument("model")
@click.argument("data", type=click.Path(path_type=Path))
@click.option(
    "--target", "-t", "targets", required=True, multiple=True, metavar="VARIABLE", help="May be repeated."
)
@click.option("--output", "-o", type=click.Path(path_type=Path), help="Default: CSV on standard output.")
@ignore_option
@missing_option
@memory_limit_option
def score(
    model: str,
    data: Path,
    targets: tuple[str, ...],
    output: Path | None,
    ignore: tuple[str, ...],
    missing: tuple[str, ...],
    memory_limit: float | None,
) -> None:
    """Add the target's posterior to each row of a table.

    DATA and the output are CSV, TSV or Parquet. A target's own column is never evidence.
    """
    from tensorbn.cli.scoring import score_file  # Arrow would slow the start of the other commands

    clean_exit_on_signals()
    output = None if output == Path("-") else output
    for note in score_file(load(model), data, targets, output, ignore, missing, memory_limit):
        click.echo(f"Warning: {note}", err=True)

"""`tensorbn fit`."""

from pathlib import Path
from typing import Any

import click

from tensorbn.cli.arguments import clean_exit_on_signals, load, memory_limit_option
from tensorbn.cli.options import ignore_option, missing_option


@click.command()
@click.argument("model")
@click.argument("data", type=click.Path(path_type=Path))
@click.option("--output", "-o", required=True, type=click.Path(path_type=Path), help="The fitted network.")
@click.option("--weights", metavar="COLUMN", help="The column that has each row's weight.")
@click.option("--prior", default=0.0, show_default=True, help="Added to every count.")
@click.option("--keep-zeros", is_flag=True, help="A probability of zero in MODEL stays zero.")
@click.option("--iterations", default=100, show_default=True, help="Most updates in a run of EM.")
@click.option("--tolerance", default=1e-4, show_default=True, help="EM ends once an update gains less.")
@click.option("--restarts", default=0, show_default=True, help="Further runs of EM, from random tables.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@ignore_option
@missing_option
@memory_limit_option
def fit(
    model: str,
    data: Path,
    output: Path,
    weights: str | None,
    ignore: tuple[str, ...],
    missing: tuple[str, ...],
    **settings: Any,
) -> None:
    """Learn a network's tables from a table of cases.

    DATA is CSV, TSV or Parquet. Missing cells, and variables with no column, are handled by EM.
    """
    from tensorbn.cli.fitting import fit_file  # Arrow would slow the start of the other commands

    clean_exit_on_signals()
    click.echo(fit_file(load(model), data, output, weights, ignore, missing, settings))

"""Options that several commands share."""

import click

ignore_option = click.option(
    "--ignore", multiple=True, metavar="COLUMN", help="A column that is not evidence. May be repeated."
)
missing_option = click.option(
    "--missing",
    multiple=True,
    metavar="MARK",
    help="What marks a missing value, besides an empty cell, NA, NaN and ?. May be repeated.",
)

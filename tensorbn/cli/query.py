"""`tensorbn query`."""

import itertools
import json
from typing import Any

import click

from tensorbn.cli.arguments import load, memory_limit_option


@click.command()
@click.argument("model")
@click.argument("variables", nargs=-1, required=True, metavar="VARIABLE...")
@click.option("--given", "-g", multiple=True, metavar="NAME=STATE", help="An observation. May be repeated.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every digit.")
@memory_limit_option
def query(
    model: str, variables: tuple[str, ...], given: tuple[str, ...], as_json: bool, memory_limit: float | None
) -> None:
    """Print the posterior of a variable, or the joint of several."""
    evidence: dict[str, str] = {}
    for observation in given:
        name, equals, state = observation.partition("=")
        if not equals:
            raise click.BadParameter(f"{observation!r} must be NAME=STATE.", param_hint="--given")
        if evidence.setdefault(name, state) != state:
            raise click.BadParameter(f"{name} is given twice. Keep one.", param_hint="--given")
    posterior = load(model).query(variables, evidence, memory_limit=memory_limit)
    states = list(posterior.states.values())
    if as_json:
        nested = _nested(states, posterior.values.tolist())
        click.echo(json.dumps({"variables": posterior.variables, "evidence": evidence, "posterior": nested}))
        return
    widths = [max(map(len, [variable, *names])) for variable, names in posterior.states.items()]
    numbers = (f"{value:.9g}" for value in posterior.values.flat)
    for cells, last in itertools.chain(
        [(posterior.variables, "probability")], zip(itertools.product(*states), numbers)
    ):
        click.echo("  ".join([*map(str.ljust, cells, widths), last]))


def _nested(states: list[tuple[str, ...]], values: Any) -> Any:
    return {state: _nested(states[1:], part) for state, part in zip(states[0], values)} if states else values

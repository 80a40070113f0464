"""`tensorbn info`."""

import click

from tensorbn.cli.arguments import load
from tensorbn.inference.settings import readable


@click.command()
@click.argument("model")
def info(model: str) -> None:
    """Print a network's size, its cost to contract, and its variables."""
    net = load(model)
    plan = net.plan(prune=False)
    arcs = sum(map(len, net.parents.values()))
    entries = sum(cpt.values.size for cpt in net.cpts.values())
    click.echo(f"{len(net.variables)} variables, {arcs} arcs, {entries} table entries")
    click.echo(
        f"Summing out everything: {plan.flops:,} flops, width {plan.width}, {readable(plan.peak_bytes)}\n"
    )
    width = max(map(len, net.variables))
    for name in net.variables:
        parents = f"  <- {', '.join(net.parents[name])}" if net.parents[name] else ""
        click.echo(f"{name:{width}}  {{{', '.join(net.states[name])}}}{parents}")

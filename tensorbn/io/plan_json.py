"""The JSON file of a plan."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from opt_einsum import get_symbol

from tensorbn.errors import FormatError, TensorBNError
from tensorbn.io.source import content, decoded
from tensorbn.io.versioned import Layout
from tensorbn.model.names import shown
from tensorbn.planning.paths import enumeration, from_path
from tensorbn.planning.plan import Einsum, Plan, Scope
from tensorbn.planning.reuse import check_model, own_sizes

FIELDS = ("variables", "auxiliary", "inputs", "output", "path", "order", "enumerates")
LAYOUT = Layout("tensorbn-plan", 1, FIELDS, "a plan")
# Each variable's symbol is a character, and Unicode has room for this many of each kind.
MOST_VARIABLES = 500_000


def write(path: str | os.PathLike[str], plan: Plan) -> None:
    if not isinstance(plan, Plan):
        raise TensorBNError(f"{shown(plan)} is not a Plan. Make one with net.plan.")
    einsum = plan.einsum
    auxiliary = {name: einsum.sizes[s] for s, name in einsum.names.items() if s in einsum.auxiliary}
    values = own_sizes(einsum), auxiliary, plan.inputs, plan.output, plan.path, plan.order, plan.enumerates
    LAYOUT.write(Path(path), dict(zip(FIELDS, values)))


def read(
    path: str | os.PathLike[str], states: Mapping[str, Sequence[str]], model: Einsum | None = None
) -> Plan:
    """The plan, checked against these variables and, given any einsum of the `model`, against its tables."""
    data = content(path)
    try:
        fields = LAYOUT.parse(decoded(data))
        einsum = _einsum(fields)
        check_model(einsum, model or _over({name: len(names) for name, names in states.items()}, {}))
        return _plan(einsum, fields)
    except TensorBNError as error:
        raise FormatError(f"{path}: {error}") from None


def _over(own: Mapping[str, int], auxiliary: Mapping[str, int]) -> Einsum:
    """An empty einsum that has a symbol for each variable."""
    sizes = {**own, **auxiliary}
    names = {get_symbol(number): name for number, name in enumerate(sizes)}
    extra = {symbol for symbol, name in names.items() if name in auxiliary}
    return Einsum((), "", {symbol: sizes[name] for symbol, name in names.items()}, names, extra)


def _einsum(fields: Mapping[str, Any]) -> Einsum:
    for field in "variables", "auxiliary":
        counts = fields[field]
        is_sound = isinstance(counts, dict) and all(type(n) is int and n > 0 for n in counts.values())
        _require(is_sound and len(counts) <= MOST_VARIABLES, field, "give each name its number of states")
    einsum = _over(fields["variables"], fields["auxiliary"])
    symbols = _symbols(einsum)
    _require(isinstance(fields["inputs"], list), "inputs", "be a list")
    inputs = tuple(_scope(names, symbols, "inputs") for names in fields["inputs"])
    output = _scope(fields["output"], symbols, "output")
    _require(set(output) <= set("".join(inputs)), "output", "have only variables that the inputs have")
    return einsum._replace(inputs=inputs, output=output)


def _plan(einsum: Einsum, fields: Mapping[str, Any]) -> Plan:
    path, ordering = fields["path"], _scope(fields["order"], _symbols(einsum), "order")
    summed = set("".join(einsum.inputs)).difference(einsum.output)
    _require(set(ordering) == summed, "order", "list just the variables that are summed out")
    is_sound = isinstance(path, list) and all(isinstance(entry, list) for entry in path)
    _require(is_sound and all(type(p) is int for e in path for p in e), "path", "hold lists of positions")
    _require(isinstance(fields["enumerates"], bool), "enumerates", "be true or false")
    if fields["enumerates"]:
        return enumeration(einsum, ordering)
    return replace(from_path(einsum, path), ordering=ordering)


def _symbols(einsum: Einsum) -> dict[str, str]:
    return {name: symbol for symbol, name in einsum.names.items()}


def _scope(names: Any, symbols: Mapping[str, str], field: str) -> Scope:
    _require(isinstance(names, list), field, "hold lists of variables")
    for name in names:
        if not isinstance(name, str) or name not in symbols:
            _require(False, field, f"name the plan's variables, and {shown(name)} is not one")
    _require(len(set(names)) == len(names), field, "name no variable twice in a list")
    return "".join(map(symbols.__getitem__, names))


def _require(holds: bool, field: str, demand: str) -> None:
    if not holds:
        raise FormatError(f'"{field}" must {demand}. Save the plan again.')

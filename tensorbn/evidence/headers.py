"""Decide which column of a table belongs to which variable."""

from collections.abc import Collection, Sequence

from tensorbn.errors import EvidenceError
from tensorbn.evidence.names import Names, listed, misspelled, shown


def match_headers(variables: Names, headers: Sequence[object], ignore: Collection[object]) -> dict[int, int]:
    """The position of each variable's column, by the variable's position, in the network's order."""
    ignored = set(map(str, ignore))
    # A variable that is ignored is not evidence, however its column is spelled.
    dropped = {variables.fits(label)[0] for label in ignore if len(variables.fits(label)) == 1}
    exact = {header for header in headers if isinstance(header, str) and header in variables.exact}
    columns: dict[int, int] = {}
    others = []
    for column, header in enumerate(headers):
        if str(header) in ignored:
            continue
        if not variables.fits(header):
            others.append(header)
            continue
        variable = variables.position(header)
        if variable in dropped or (variables.names[variable] in exact and header not in exact):
            continue
        if variable in columns:
            raise EvidenceError(
                f"Columns {shown(headers[columns[variable]])} and {shown(header)} both stand for "
                f"{variables.names[variable]}. Rename or drop one."
            )
        columns[variable] = column
    if others:
        absent = [n for v, n in enumerate(variables.names) if v not in columns and v not in dropped]
        if slip := misspelled(others, absent):
            raise EvidenceError(
                f"Column {shown(slip[0])} looks like a misspelling of {slip[1]}, which has no column. "
                "Rename it, or list it in ignore= (--ignore on the command line)."
            )
    if not columns:
        raise EvidenceError(
            f"No column of the table ({listed(headers)}) is evidence on a variable of the network "
            f"({listed(variables.names)}). Name the columns after the variables."
        )
    return dict(sorted(columns.items()))

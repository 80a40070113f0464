"""Which state each label of `y` stands for, though scikit-learn may have replaced the labels by codes."""

from contextlib import suppress
from typing import Any

import numpy as np

from tensorbn.engine.semiring import Array
from tensorbn.errors import EvidenceError
from tensorbn.model.names import Names, listed, shown
from tensorbn.sklearn.labels import labels_like, may_be_codes


def matched_classes(states: Names, y: Any, seen: Array, classes: Any) -> tuple[Array, Array]:
    """The sorted labels, and the position of each one's state. `seen` has the distinct values of `y`."""
    declared = None if classes is None else _declared(states, classes)
    count = len(states.names if declared is None else declared)
    if may_be_codes(y, count) and (order := _decoded(states, seen, declared)) is not None:
        return np.arange(count), order
    named = {states.position(label) for label in seen}
    labels, order = _sorted_labels(states, seen, declared)
    if spare := named.difference(order.tolist()):
        raise EvidenceError(f"y has the class {states.names[min(spare)]!r}, which classes= lacks. Add it.")
    return labels, order


def _declared(states: Names, classes: Any) -> dict[int, Any]:
    """The labels in sorted order, by the positions of their states."""
    if np.ndim(classes) != 1 or not len(classes):
        raise EvidenceError(f"classes={shown(classes)} must list the labels, as np.unique(y) does.")
    labels = np.unique(np.asarray(classes)).tolist()
    if len(declared := {states.position(label): label for label in labels}) < len(labels):
        raise EvidenceError(f"classes= names a state twice ({listed(labels)}). Spell its labels alike.")
    return declared


def _decoded(states: Names, seen: Array, declared: dict[int, Any] | None) -> Array | None:
    """The state of each code, or None if the integers are names. Raises unless all readings agree."""
    orders = _sorted_orders(states) if declared is None else {tuple(declared)}
    order = np.array(min(orders))
    if declared is None:
        # Codes count the labels of the whole of y. Only the highest shows that those are all the states.
        certain = len(orders) == 1 and seen[-1] == len(order) - 1
        named = all(states.fits(value) for value in seen)
        remedy = "Pass classes=np.unique(y), from the labels before any splitting or encoding."
    else:
        certain, named = True, set(seen.tolist()) <= set(declared.values())
        remedy = "Convert both y and classes= to text."
    if certain and (not named or all([*states.fits(code)] == [order[code]] for code in seen)):
        return None if named else order
    raise EvidenceError(
        f"y has the integers {listed(seen.tolist())}, and it is unclear which {states.kind} "
        f"({listed(states.names)}) each stands for: cross_val_predict and scikit-learn's ensembles replace "
        f"the labels by their ranks, which depend on their type and on which of them occur. {remedy}"
    )


def _sorted_orders(states: Names) -> set[tuple[int, ...]]:
    """How labels for all the states may sort: as spelled, in another letter case, or as numbers."""
    keys: list[list[Any]] = [[*map(retype, states.names)] for retype in (str, str.lower, str.upper)]
    with suppress(ValueError):
        keys.append([*map(float, states.names)])
    return {tuple(sorted(range(len(key)), key=key.__getitem__)) for key in keys}


def _sorted_labels(states: Names, seen: Array, declared: dict[int, Any] | None) -> tuple[Array, Array]:
    """A label for every class, in the terms of those that `y` has."""
    labels = labels_like(states, seen.tolist() or (declared or {}).values())
    if spare := [label for label in seen.tolist() if label not in labels]:
        twin = labels[states.position(spare[0])]
        raise EvidenceError(
            f"y has both {shown(twin)} and {shown(spare[0])} for one state. Spell them alike."
        )
    kept = np.array([*(declared or range(len(labels)))])
    labels = [labels[position] for position in kept]
    texts = [label for label in labels if isinstance(label, str)]
    if 0 < len(texts) < len(labels):
        raise EvidenceError(f"y is not text, so it cannot name the class {texts[0]!r}. Convert it to text.")
    classes = np.array(labels, object if texts else None)
    order = classes.argsort()
    return classes[order], kept[order]

"""Decides which column of which source plays each role, also where the user has named none."""

import re
from dataclasses import dataclass, field
from typing import Any

from logscore.bulk.files.batch import Reading
from logscore.bulk.files.names import as_list, folded, listing
from logscore.bulk.files.sources import Source, Tables, Tensors

LOOKS_LIKE_ID = re.compile(r"(?i:(^|[_ .-])id|^index|^row)$|[a-z]I[dD]$")
SAVED_INDEX = re.compile(r"|Unnamed: \d+|__index_level_\d+__|__null_dask_index__")  # as pandas, R and Dask write it
CHECK = "check "  # the prefix of a role that only shows whether two tables have their rows in the same order


@dataclass
class Cast:
    """A source, and for each role that it plays a column's name, a list of names, or None for a nameless array."""

    source: Source
    roles: dict[str, Any] = field(default_factory=dict)


def _is_number(text: object) -> bool:
    try:
        float(str(text))
    except ValueError:
        return False
    return True


def _unclaimed(source: Source, claimed: list[Any]) -> list[Any]:
    taken = set(map(folded, [*claimed, *(source.first.partition if isinstance(source, Tables) else ())]))
    return [name for name in source.names.all if folded(name) not in taken and not SAVED_INDEX.fullmatch(str(name))]


def _only(source: Source, left: list[Any], wanted: str, keyword: str) -> Any:
    if isinstance(source, Tensors) and not source.names.all:
        return None
    if len(left) != 1:
        noun, names = source.names.noun, listing(source.names.all)
        raise ValueError(f"{source.name}: name the {wanted} with {keyword}=; the {noun}s are {names}")
    return left[0]


def _predictions(source: Source, claimed: list[Any], label: list[Any]) -> Any:
    """Every column that has no other role. `label` names the truth's labels, and may name the predictions too."""
    left = _unclaimed(source, claimed + label) or _unclaimed(source, claimed)
    if isinstance(source, Tensors) or len(left) < 2:
        return _only(source, left, "predictions", "pred")
    for name in left:
        if LOOKS_LIKE_ID.search(str(name)):
            cure = "name it with ids= or on=, or the predictions with pred="
            raise ValueError(f"{source.name}: column {name!r} looks like an id and not like a class; {cure}")
    # p0, p1, p2 keep their order however the file arranges them.
    numbered = [re.fullmatch(r"(\D*)(\d+)", str(name)) for name in left]
    if all(numbered) and len({folded(match[1]) for match in numbered if match}) == 1:
        return sorted(left, key=lambda name: int(re.sub(r"\D", "", str(name))))
    return left


def _in_order_of(labels: tuple[Any, ...] | None, columns: Any, source: Source) -> Any:
    """Columns that nobody listed have no order of their own, so those that are named like the labels take theirs."""
    if labels is None or not isinstance(columns, list):
        return columns
    known, present = set(map(folded, labels)), set(map(folded, columns))
    if known.isdisjoint(present):
        return columns
    if unknown := [name for name in columns if folded(name) not in known]:
        raise ValueError(f"{source.name}: the classes are {listing(labels)}, and not {listing(unknown)}")
    return [source.names.find(label) for label in labels]


def _labels(truth: Source, claimed: list[Any], classes: Any) -> Any:
    """The truth's columns of the same names as the predictions, or else its only column without a role."""
    if not isinstance(truth, Tensors) and all(name in truth.names for name in as_list(classes)):
        extra = [name for name in _unclaimed(truth, claimed + as_list(classes)) if folded(name) != "usage"]
        if extra:
            raise ValueError(f"{truth.name}: name the labels with y=; the predictions have no {listing(extra)}")
        return classes
    return _only(truth, [name for name in _unclaimed(truth, claimed) if folded(name) != "usage"], "labels", "y")


def assign(
    models: list[Source],
    truth: Source | None,
    preds: dict[str, Any],
    others: dict[str, Any],
    labels: tuple[Any, ...] | None,
) -> list[Cast]:
    """`others` names the columns of the roles that are not predictions. The first cast sets the order of the rows."""
    casts = [Cast(source) for source in [*models, *([truth] if truth else [])]]
    label = as_list(others["y"]) if "y" in others else []
    claimed = [name for role, name in others.items() if role != "y"] + ([] if truth else label)
    for at, (role, spec) in enumerate(preds.items()):
        cast = casts[min(at, len(models) - 1)]
        if spec is None and len(preds) > len(models):
            raise ValueError("name both models' columns with pred= and pred_b=, or give each model a file of its own")
        if spec is None:
            spec = _in_order_of(labels, _predictions(cast.source, claimed, label), cast.source)
        elif isinstance(spec, str) and "," in spec and spec not in cast.source.names:
            spec = spec.split(",")
        cast.roles[role] = spec
    classes = casts[0].roles[next(iter(preds))]
    if len(models) > 1 and isinstance(classes, list):
        theirs = as_list(casts[1].roles["pred_b"])
        if sorted(map(folded, classes)) == sorted(map(folded, theirs)):
            casts[1].roles["pred_b"] = classes
    if truth:
        casts[-1].roles["y"] = others["y"] if label else _labels(truth, claimed, classes)
    # The truth is asked first, so that a submission cannot choose its own weights.
    asked = [casts[-1], *casts[:-1]] if truth else casts
    for role, name in others.items():
        if role == "on":
            for cast in casts:
                if isinstance(cast.source, Tensors):
                    raise ValueError(f"{cast.source.name}: a tensor has no ids to join on; leave out on=")
                cast.roles[role] = name
        elif not (truth and role == "y"):
            holders = [cast for cast in asked if all(each in cast.source.names for each in as_list(name))]
            (holders or [cast for cast in asked if cast.source.names.all] or asked)[0].roles[role] = name
    if "on" not in others:
        for cast in casts[1:]:
            _add_order_checks(casts[0], cast, claimed, is_truth=cast.source is truth)
    return casts


def _add_order_checks(lead: Cast, other: Cast, claimed: list[Any], is_truth: bool) -> None:
    """Tables that are paired by position must agree in the columns that identify a row."""
    if isinstance(lead.source, Tensors) or isinstance(other.source, Tensors):
        return
    predicted = [name for role, spec in lead.roles.items() if role.startswith("pred") for name in as_list(spec)]
    named = set(map(folded, claimed))
    for name in _unclaimed(lead.source, predicted):
        if name in other.source.names and (is_truth or folded(name) in named or LOOKS_LIKE_ID.search(str(name))):
            lead.roles[f"{CHECK}{name}"] = other.roles[f"{CHECK}{name}"] = name


def readings(casts: list[Cast], labels: tuple[Any, ...] | None) -> dict[str, Reading]:
    """How each role's cells are parsed in a CSV file."""
    numbers = ("pred", "pred_a", "pred_b", "sample_weight")
    found: dict[str, Reading] = {role: "number" if role in numbers else "text" for c in casts for role in c.roles}
    classes = casts[0].roles.get("pred", casts[0].roles.get("pred_a"))
    for cast in casts:
        if "y" in cast.roles and not _labels_are_text(cast, classes, labels):
            found["y"] = "label"
    return found


def _labels_are_text(cast: Cast, classes: Any, labels: tuple[Any, ...] | None) -> bool:
    name = cast.roles["y"]
    if isinstance(name, list) or not isinstance(cast.source, Tables):
        return False
    if labels is not None:
        return any(isinstance(label, str) for label in labels)
    if not isinstance(classes, list) or all(map(_is_number, classes)):
        return False
    names, cells = set(map(folded, classes)), list(map(folded, cast.source.first.sample(name)))
    return any(cell in names for cell in cells) or not any(_is_number(c) or c in ("true", "false") for c in cells)

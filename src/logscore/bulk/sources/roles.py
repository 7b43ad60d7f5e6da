"""Decides which column of which source plays each role, also where the user has named none."""

import re
from dataclasses import dataclass, field
from itertools import combinations, pairwise
from typing import Any, Literal, NamedTuple

from logscore._errors import BadInput, Option, listing
from logscore._inputs.classes import class_columns, folded
from logscore.bulk.sources.names import LOOKS_LIKE_ID, SAVED_INDEX, as_list
from logscore.bulk.sources.predictions import check_lone_column, class_columns_among
from logscore.bulk.sources.rows import WITNESS
from logscore.bulk.sources.sources import Frame, Source, Tables, Tensors
from logscore.bulk.summary.options import Options

RANDOM_NAME = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")


@dataclass
class Assignment:
    """A source, and for each role that it plays a column's name, a list of names, or None for a nameless array."""

    source: Source
    roles: dict[str, Any] = field(default_factory=dict)


class Witness(NamedTuple):
    """A column that two tables share, which can show that their rows are not in the same order."""

    roles: tuple[str | range, str | range]  # under which each is read, or the index that pandas saved in no column
    name: Any  # to join on, if it looks fit for that
    weight: Literal["must agree", "describes rows", "may be an output"]


def _unclaimed(source: Source, claimed: list[Any]) -> list[Any]:
    taken = {name for wanted in claimed for name in source.names.matches(wanted)}
    if isinstance(source, Tables):
        taken.update(source.first.partition)
    return [name for name in source.names.all if name not in taken and not SAVED_INDEX.fullmatch(str(name))]


def candidate_columns(source: Source, claimed: list[Any]) -> list[Any]:
    """For a role that the user has named no column for."""
    return _unclaimed(source, claimed + (source.index_names if isinstance(source, Frame) else []))


def only_column(source: Source, left: list[Any], wanted: str, role: str) -> Any:
    if isinstance(source, Tensors) and not source.names.all:
        return None
    if len(left) != 1:
        noun, names = source.names.noun, listing(source.names.all)
        raise BadInput(f"{source.name}: name the {wanted} with ", Option(role), f"; the {noun}s are {names}")
    return left[0]


def _labels(truth: Source, claimed: list[Any], classes: Any) -> Any:
    """The truth's columns that spell the predictions' classes, or else its only column without a role."""
    left = [name for name in candidate_columns(truth, claimed) if folded(name) != "usage"]
    if isinstance(truth, Tensors):
        return only_column(truth, left, "labels", "y")
    if all(name in truth.names for name in as_list(classes)):
        named = set(map(folded, as_list(classes)))
        if extra := [name for name in left if folded(name) not in named]:
            cause = f"; the predictions have no {listing(extra)}"
            raise BadInput(f"{truth.name}: name the labels with ", Option("y"), cause)
        return classes
    ours, theirs = class_columns(as_list(classes)), class_columns(left)
    order = ours and theirs and ours.order_in(theirs)
    return [left[at] for at in order] if order else only_column(truth, left, "labels", "y")


def _check_two_models(source: Source, specs: list[Any]) -> None:
    a, b = (source.names.find_all(spec) for spec in specs)
    if set(a) == set(b):
        cure = "; to compare two files in the same column, give its name only as "
        raise BadInput(f"{source.name}: both models would be read from {listing(a)}{cure}", Option("pred_a"))


def assign(
    models: list[Source], truth: Source | None, preds: dict[str, Any], others: dict[str, Any], options: Options
) -> list[Assignment]:
    """`others` names the columns of the roles that are not predictions. The first source sets the order of the rows."""
    assignments = [Assignment(source) for source in [*models, *([truth] if truth else [])]]
    label = as_list(others["y"]) if "y" in others else []
    claimed = [name for role, name in others.items() if role != "y"] + ([] if truth else label)
    if None in preds.values() and len(preds) > len(models):
        both = (Option("pred_a"), " and ", Option("pred_b"))
        raise BadInput("name both models' columns with ", *both, ", or give each model a file of its own")
    holders = {role: assignments[min(at, len(models) - 1)] for at, role in enumerate(preds)}
    for role, spec in preds.items():
        source = holders[role].source
        if spec is None:
            # `label` names the truth's labels, and may name the predictions too.
            left = candidate_columns(source, claimed + label) or candidate_columns(source, claimed)
            is_one = isinstance(source, Tensors) or len(left) < 2 or options.kind == "loglik"
            spec = only_column(source, left, "predictions", role) if is_one else left
            if isinstance(source, Tables):
                source.allow_only(claimed + label)
        elif isinstance(spec, str) and "," in spec and spec not in source.names:
            spec = spec.split(",")
        if isinstance(spec, list) and options.kind == "loglik":
            raise BadInput(Option(role), " must be one column under ", Option("kind", "loglik"))
        holders[role].roles[role] = spec
    if len(preds) > len(models) and preds["pred_a"] != preds["pred_b"]:  # the very same name is no accident
        _check_two_models(models[0], [assignments[0].roles[role] for role in preds])
    # The truth is asked first, so that a submission cannot choose its own weights.
    asked = [assignments[-1], *assignments[:-1]] if truth else assignments
    for role, name in others.items():
        if role == "on":
            for each in assignments:
                if isinstance(each.source, Tensors):
                    raise BadInput(f"{each.source.name}: a tensor has no ids to join on; leave out ", Option("on"))
                each.roles[role] = name
        elif not (truth and role == "y"):
            having = [each for each in asked if all(one in each.source.names for one in as_list(name))]
            (having or [each for each in asked if each.source.names.all] or asked)[0].roles[role] = name
    _settle_classes(holders, preds, asked, claimed, others.get("y") if truth else False, options)
    return assignments


def _settle_classes(
    holders: dict[str, Assignment],
    preds: dict[str, Any],
    asked: list[Assignment],
    claimed: list[Any],
    truth_labels: Any,
    options: Options,
) -> None:
    """Checks the predictions' columns, and finds the truth's. `truth_labels` is False if there is no truth."""
    truth = asked[0]
    first_role = next(iter(preds))
    fault = None
    if truth_labels is not False:
        try:
            truth.roles["y"] = truth_labels or _labels(truth.source, claimed, holders[first_role].roles[first_role])
        except BadInput as error:  # a stray column among the predictions would be the cause
            fault = error
    labelled = next(((each.source, each.roles["y"]) for each in asked if "y" in each.roles), None)
    for role, holder in holders.items():
        source, spec = holder.source, holder.roles[role]
        if isinstance(source, Tensors) or options.kind == "loglik":
            continue
        if not isinstance(spec, list):
            taken = [name for each in holder.roles.values() for name in as_list(each)]
            check_lone_column(source, role, source.names.find(spec), taken, options)
        elif preds[role] is None:
            holder.roles[role] = class_columns_among(source, role, spec, labelled, options)
    if fault:
        raise fault
    if truth_labels is None and isinstance(truth.source, Tables):
        truth.source.allow_only(claimed)


def _index_of(source: Tables | Frame) -> list[Any]:
    """The saved index's column or its range, or nothing."""
    saved = [name for name in source.names.all if SAVED_INDEX.fullmatch(str(name)) and source.can_compare(name)]
    return saved[:1] or ([] if source.unnamed_index is None else [source.unnamed_index])


def _shared_columns(pair: tuple[Assignment, Assignment], named: dict[str, Any], is_truth: bool) -> list[Any]:
    """Each as the two columns, its name and its weight."""
    first, second = (each.source for each in pair)
    assert not isinstance(first, Tensors) and not isinstance(second, Tensors)
    predicted = [name for each in pair for role, spec in each.roles.items() if "pred" in role for name in as_list(spec)]
    names = [name for name in _unclaimed(first, predicted) if first.can_compare(name) and second.can_compare(name)]
    roles = {folded(name): role for role, spec in named.items() for name in as_list(spec)}
    if "ids" in named and folded(named["ids"]) in map(folded, names):
        return [(name, name, name, "must agree") for name in names if roles.get(folded(name)) in ("ids", "y")]
    found: list[Any] = []
    for name in names:
        if folded(name) in roles:
            found.append((name, name, name, "must agree"))
        elif is_truth or LOOKS_LIKE_ID.search(str(name)):
            found.append((name, name, name, "describes rows"))
        elif first.holds(name) != "floats":
            found.append((name, name, name if first.holds(name) == "text" else None, "may be an output"))
    indexes = _index_of(first) + _index_of(second)
    return found + [(*indexes, None, "may be an output")] * (
        len(indexes) == 2 and not (isinstance(indexes[0], range) and indexes[0] == indexes[1])
    )


def _refuse_random_order(sources: list[Source]) -> None:
    """Parts that differ first in a random name stand in no order, unless every source has those names."""
    found = [[match for file in each.files if (match := RANDOM_NAME.search(file.name))] for each in sources]
    for matches in found if len({tuple(match[0] for match in each) for each in found}) > 1 else ():
        for a, b in pairwise(matches):
            if a[0] != b[0] and a.string[: a.start()] == b.string[: b.start()]:
                cause = f"{a.string} and {b.string}: their names do not show which rows come first"
                raise BadInput(
                    cause, ", so they cannot be paired with another table's; join on an id with ", Option("on")
                )


def add_witnesses(assignments: list[Assignment], others: dict[str, Any], has_truth: bool) -> list[Witness]:
    """For tables that are paired by position. Gives their shared columns a role, so that they are read."""
    tables = [each for each in assignments if not isinstance(each.source, Tensors) and "on" not in each.roles]
    named = {role: spec for role, spec in others.items() if not (has_truth and role == "y")}
    shared = [
        (pair, column)
        for pair in combinations(tables, 2)
        for column in _shared_columns(pair, named, has_truth and pair[1] is assignments[-1])
    ]
    witnesses = []
    for number, (pair, (*columns, name, weight)) in enumerate(shared):
        roles = [
            column if isinstance(column, range) else f"{WITNESS}{number} {side}" for side, column in enumerate(columns)
        ]
        for each, role, column in zip(pair, roles, columns, strict=True):
            each.roles |= {role: column} if isinstance(role, str) else {}
        witnesses.append(Witness((roles[0], roles[1]), name, weight))
    if not any(each.weight in ("must agree", "describes rows") for each in witnesses) and "on" not in others:
        _refuse_random_order([each.source for each in assignments])
    return witnesses

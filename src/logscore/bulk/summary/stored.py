"""A summary as a version number and plain data, which is what it pickles as. Every later release must read this."""

from typing import Any

from logscore.bulk.summary.accumulator import Layout
from logscore.bulk.summary.clusters import Clusters
from logscore.bulk.summary.moments import Moments
from logscore.bulk.summary.named_classes import NamedClasses
from logscore.bulk.summary.options import Options
from logscore.bulk.summary.totals import Totals

VERSION = 1


def state_of(options: Options, totals: Totals | None) -> dict[str, Any]:
    state: dict[str, Any] = {"version": VERSION, "options": vars(options).copy(), "totals": None}
    if totals is not None:
        state["totals"] = {
            "form": totals.layout.form._asdict(),
            "seen": totals.seen,
            "rows": totals.rows,
            "positioned": totals.positioned,
            "groups": list(totals.groups.keys),
            "classes": totals.classes and totals.classes._asdict(),
            "inputs": totals.inputs,
            "accumulators": {name: each.state() for name, each in totals.accumulators.items()},
        }
    return state


def totals_from(state: dict[str, Any], layout: Layout) -> Totals:
    stored, keys = Totals(layout), list(state["groups"])
    stored.seen, stored.positioned, stored.inputs = int(state["seen"]), state["positioned"], dict(state["inputs"])
    stored.rows = None if state["rows"] is None else int(state["rows"])
    stored.classes = state["classes"] and NamedClasses(**state["classes"])
    if stored.classes and sorted(stored.classes.slots) != list(range(layout.form.classes)):
        raise ValueError(f"its classes are not {layout.form.classes}")
    if keys and not layout.form.grouped:
        raise ValueError("it has groups, but no `by`")
    # An older state lacks the accumulators of newer figures, but no result can do without these two.
    gathered = {Moments.name, Clusters.name, *state["accumulators"]}
    stored.accumulators = {name: each for name, each in stored.accumulators.items() if name in gathered}
    for name, accumulator in stored.accumulators.items():
        accumulator.restore(state["accumulators"][name], len(keys))
    stored.groups.number(keys)
    if len(stored.groups) == len(keys):
        return stored
    stored.groups.keys = keys  # some are equal by value, and a merge joins those
    joined = Totals(layout)
    joined.merge(stored, 1)
    return joined

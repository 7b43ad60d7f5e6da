"""Opens the pickles of logscore 0.1.0, which name its private classes. Nothing else may keep those names alive."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from logscore.bulk.summary import moments
from logscore.bulk.summary.accumulator import Form
from logscore.bulk.summary.clusters import CLUSTERED
from logscore.bulk.summary.keys import SUM_SCALE, unpaired
from logscore.bulk.summary.tally import ENTRY, SAMPLE, cells_of
from logscore.bulk.summary.worst import Notes


class _Record:
    """Holds whatever state an old object had."""

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _arguments(*arguments: Any) -> tuple[Any, ...]:
    return arguments


def register_old_names(evaluator: type, comparer: type) -> None:
    """Pickle imports `logscore.bulk` before it looks for any of these."""
    old: dict[str, dict[str, Any]] = {
        "bulk.evaluator": {"Evaluator": evaluator},
        "bulk.comparer": {"Comparer": comparer},
        "bulk.options": {"Options": _Record},
        "bulk.totals": {"Totals": _Record, "Form": Form},
        "bulk.keys": {"Groups": _Record, "KeyedSums": _Record},
        "_kernels.tally": {"restore": _arguments},
        "_kernels.numbering": {"Numbering": _arguments},
    }
    for name, contents in old.items():
        module = sys.modules[f"logscore.{name}"] = ModuleType(f"logscore.{name}")
        vars(module).update(contents)


def _keyed_sums(record: _Record, names: list[str]) -> tuple[Any, dict[str, Any]]:
    (keys,), (weights, *sums) = record.state["numbering"], record.state["_sums"].T
    return keys, {"weight": weights} | {name: each * SUM_SCALE for name, each in zip(names, sums, strict=True)}


def _contents(rows: Any, details: list[Any]) -> moments.Contents:
    """Each group, or else all together, had its sketches as (value, weight) pairs, and its worst samples."""
    entries, samples = [], []
    for group, (sketches, worst) in enumerate(details):
        for number, (values, weights) in enumerate(pairs.T for pairs in sketches):
            entries.append(np.rec.fromarrays([np.full(len(values), group), cells_of(values, number), weights], ENTRY))
        fields = [worst[name] for name in SAMPLE.names[1:]]
        samples.append(np.rec.fromarrays([np.full(len(worst), group), *fields], SAMPLE))
    is_pooled = len(details) < len(rows)
    return moments.Contents(rows, np.concatenate(entries), np.concatenate(samples), (is_pooled, is_pooled))


def migrated(state: tuple[_Record, _Record | None], roles: Callable[[str, Form], dict[str, int]]) -> dict[str, Any]:
    """`roles` names the tally's values, for a kind of prediction and a form."""
    options, totals = state[0].state, state[1]
    return {
        "version": 1,
        "options": options,
        "totals": totals and _totals(totals, roles(options["kind"], totals.state["form"])),
    }


def _totals(record: _Record, roles: dict[str, int]) -> dict[str, Any]:
    old = record.state
    *_, rows, details = old["tally"]
    keys, counts = _keyed_sums(old["classes"], [])
    label_counts = dict(zip(("group", "slot"), unpaired(keys), strict=True)) | counts
    serials = sorted(old["ids"])
    ids = np.fromiter(map(old["ids"].get, serials), object, len(serials))
    notes = [Notes(np.array(serials), None, {"id": ids}, {}, None)._asdict()] if serials else []
    accumulators = {
        "moments": moments.state_of(roles, _contents(rows, details)) | {"notes": notes, "weighted": old["weighted"]},
        "label_counts": label_counts,
        "hard_labels": {"are_hard": True},  # not recorded; if they were soft, an interval errs on the wide side
    }
    if old["form"].clustered:
        names = [name for name in CLUSTERED if name in roles]
        (identities, overall), (keys, in_groups) = (
            _keyed_sums(old[n], names) for n in ("clusters", "clusters_in_groups")
        )
        accumulators["clusters"] = {
            "overall": {"identity": identities} | overall,
            "in_groups": dict(zip(("group", "cluster"), unpaired(keys), strict=True)) | in_groups,
            "has_repr_digests": True,
            "has_value_digests": False,
        }
    plain = {"form": old["form"]._asdict(), "seen": old["seen"], "rows": None, "positioned": old["positioned"]}
    return plain | {"groups": old["groups"].state[0], "classes": None, "inputs": {}, "accumulators": accumulators}

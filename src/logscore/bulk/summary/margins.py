"""The groups of some of the `by` columns, found by merging those of them all."""

from operator import itemgetter
from typing import Any

import numpy as np

from logscore._inputs.keys import key_values
from logscore.bulk.summary.accumulator import Placement
from logscore.bulk.summary.totals import Totals


def regrouped(totals: Totals, keys: list[Any], values: list[Any], names: tuple[str, ...], threads: int) -> Totals:
    """Each group takes a new key. Those with one value merge, under the first one's key."""
    first = dict(zip(reversed(values), reversed(keys), strict=True))
    numbers = {value: number for number, value in enumerate(dict.fromkeys(values))}
    merged = Totals(totals.layout._replace(form=totals.layout.form._replace(by_names=names)))
    merged.groups.number([first[value] for value in numbers])
    groups = np.fromiter(map(numbers.__getitem__, values), np.int32, len(keys))
    merged.accumulators = {name: merged.accumulators[name] for name in totals.accumulators}
    for name, accumulator in merged.accumulators.items():
        accumulator.merge(totals.accumulators[name], Placement(groups, len(numbers), None, 0, 0, threads))
    merged.seen, merged.rows, merged.classes, merged.inputs = totals.seen, totals.rows, totals.classes, totals.inputs
    return merged


def margin_of(totals: Totals, names: tuple[str, ...], threads: int) -> Totals:
    keys = list(map(itemgetter(*map(totals.layout.form.by_names.index, names)), totals.groups.keys))
    return regrouped(totals, keys, key_values(keys), names, threads)

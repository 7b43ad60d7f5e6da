"""The groups of some of the `by` columns, found by merging those of them all."""

from operator import itemgetter

import numpy as np

from logscore._inputs.keys import key_values
from logscore.bulk.summary.accumulator import Placement
from logscore.bulk.summary.totals import Totals


def margin_of(totals: Totals, names: tuple[str, ...], threads: int) -> Totals:
    form = totals.layout.form
    keys = list(map(itemgetter(*map(form.by_names.index, names)), totals.groups.keys))
    values = key_values(keys)
    first = dict(zip(reversed(values), reversed(keys), strict=True))
    margin = Totals(totals.layout._replace(form=form._replace(by_names=names)))
    margin.groups.number([first[value] for value in dict.fromkeys(values)])
    groups = np.fromiter(map(margin.groups.numbers.__getitem__, values), np.int32, len(keys))
    margin.accumulators = {name: margin.accumulators[name] for name in totals.accumulators}
    for name, accumulator in margin.accumulators.items():
        accumulator.merge(totals.accumulators[name], Placement(groups, len(margin.groups), None, 0, 0, threads))
    margin.seen, margin.classes, margin.inputs = totals.seen, totals.classes, totals.inputs
    return margin

"""A new figure is one accumulator, as docs/architecture.md describes it."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from summaries import clicks

import logscore as ls
from logscore.bulk.summary import evaluator, totals
from logscore.bulk.summary.accumulator import Accumulator, stored_column
from logscore.bulk.summary.keys import SUM_SCALE, KeyedSums


class HighLosses(Accumulator):
    name = "high_losses"

    def __init__(self, layout):
        self.sums = KeyedSums(1)

    @classmethod
    def applies(cls, layout):
        return "log_loss" in layout.roles

    def add(self, scored):
        high = (scored.kept(scored.scores.values["log_loss"]) > 1).astype(float)
        self.sums.add(np.zeros(len(high), int) if scored.groups is None else scored.groups, [high], scored.weights)

    def merge(self, other, placement):
        self.sums.absorb(placement.groups[other.sums.keys], other.sums.sums)

    def state(self):
        return {"group": self.sums.keys, "weight": self.sums.sums[:, 0], "high": self.sums.sums[:, 1]}

    def restore(self, state, group_count):
        groups = stored_column(state["group"], len(state["group"]), np.int64, max(group_count, 1))
        self.sums.absorb(groups, np.stack([stored_column(state[name], len(groups)) for name in ("weight", "high")], 1))

    def figures(self, group_count):
        sums = np.concatenate([self.sums.sums.sum(0, keepdims=True), self.sums.sums[np.argsort(self.sums.keys)]])
        return lambda number: {"high_losses": sums[number, 1] / SUM_SCALE / sums[number, 0]}


@dataclass(frozen=True, kw_only=True, repr=False)
class Report(ls.Report):
    high_losses: float | None = None


@pytest.mark.parametrize("grouped", [False, True])
def test_a_new_figure(grouped, monkeypatch):
    y, p = clicks(100_000)
    high, by = ls.log_loss(y, p, reduction="none") > 1, np.arange(len(y)) % 3 if grouped else None
    older = pickle.dumps(ls.Evaluator().update(y, p, by=by))
    monkeypatch.setattr(totals, "ACCUMULATORS", [*totals.ACCUMULATORS, HighLosses])
    monkeypatch.setattr(evaluator, "Report", Report)
    running = pickle.loads(pickle.dumps(ls.Evaluator().update(y, p, by=by))).merge(ls.Evaluator().update(y, p, by=by))
    assert running.result().to_dict()["high_losses"] == pytest.approx(high.mean())
    assert not grouped or running.result().groups[2].high_losses == pytest.approx(high[2::3].mean())
    assert pickle.loads(older).result().high_losses is running.merge(pickle.loads(older)).result().high_losses is None

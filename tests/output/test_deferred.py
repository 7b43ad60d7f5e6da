"""A group's result finds its costly fields late, which nothing but the clock should show."""

import copy
import pickle
from dataclasses import asdict, fields, replace

import numpy as np
import pytest

import logscore as ls
from logscore.bulk.summary.statistics import Statistics

Y, P, BY = [1, 0, 1, 0, 1, 0], [0.9, 0.2, 0.6, 0.3, 0.5, 0.1], list("aaabbb")


def test_numbers_are_read_without_the_whole_report(monkeypatch):
    groups = ls.evaluate(Y, P, by=BY).groups
    monkeypatch.setattr(Statistics, "result", lambda *_: pytest.fail("the whole report was made"))
    assert (groups["b"].count, groups["b"].log_loss) == (3, pytest.approx(-np.log([0.7, 0.5, 0.9]).mean()))


@pytest.mark.parametrize(
    "read",
    [vars, asdict, *(lambda group, made=made: vars(made(group)) for made in (copy.copy, copy.deepcopy, replace))],
)
def test_every_way_of_reading_sees_every_field(read):
    found = read(ls.evaluate(Y, P, by=BY).groups["a"])
    assert set(found) == {each.name for each in fields(ls.Report)}
    assert (found["accuracy"], found["worst"][0]["index"]) == (1, 2)


def test_a_pickled_group_leaves_the_other_groups_behind():
    pickled = pickle.dumps(ls.compare(Y, P, P[::-1], by=BY).groups["b"])
    assert b"Statistics" not in pickled
    assert pickle.loads(pickled).worst[0]["index"] == 5


def test_a_later_batch_does_not_change_a_group_that_is_unread():
    running = ls.Evaluator().update(Y, P, by=BY)
    group = running.result().groups["a"]
    running.update([1], [0.01], by=["a"])
    assert (group.accuracy, group.worst[0]["index"], group.quantiles[1.0]) == (1, 2, pytest.approx(-np.log(0.6)))

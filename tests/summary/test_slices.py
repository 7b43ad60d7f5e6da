"""Several `by` columns, their margins, clusters in a report, and the figures of all the groups at once."""

import copy
import datetime
import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from summaries import assert_same, binary_rows, check_report, clicks, close, nudged, stderr, tokens

import logscore as ls
from logscore.bulk.summary import batch

COUNT = 3000
RNG = np.random.default_rng(11)
Y, P = clicks(COUNT)
Q, WEIGHTS, USERS = nudged(P), RNG.integers(4, size=COUNT), RNG.integers(200, size=COUNT)
BY = {
    "country": RNG.choice(np.array(["jp", "fr", None]), COUNT),
    "hour": RNG.integers(-2, 2, COUNT).astype(np.int8),
    "day": np.datetime64("2026-12-30") + RNG.integers(3, size=COUNT).astype("m8[D]"),
}


def test_each_combination_is_a_group():
    report = ls.evaluate(Y, P, by=BY, sample_weight=WEIGHTS)
    days = [datetime.date(2026, 12, 30) + datetime.timedelta(at) for at in range(3)]
    assert report.by_names == ("country", "hour", "day")
    assert list(report.groups) == [(c, h, d) for c in ("fr", "jp", None) for h in range(-2, 2) for d in days]
    for key, group in report.groups.items():
        kept = np.all([column == own for column, own in zip(BY.values(), key, strict=True)], 0)
        check_report(group, Y, binary_rows(P), WEIGHTS, kept, binary=True)


@pytest.mark.parametrize("names", [*permutations(BY, 1), ("day", "country"), ("hour", "day", "country")])
@pytest.mark.parametrize("preds", [(P,), (P, Q)], ids=["evaluate", "compare"])
def test_a_margin_is_what_another_pass_gives(preds, names):
    def run(by):
        options = {"sample_weight": WEIGHTS, "cluster": USERS, "ids": np.arange(COUNT) * 3}
        return (ls.evaluate if len(preds) == 1 else ls.compare)(Y, *preds, by=by, **options)

    assert_same(run(BY).by(*names), run({name: BY[name] for name in names}), 1e-9)


def test_margins_of_classes_and_of_margins():
    y, logits, _ = tokens((COUNT,), 5)
    report = ls.evaluate(y, logits, kind="logits", by=pd.DataFrame(BY))
    check_report(report.by("hour", "day").by("Hour").groups[-2], y, logits, kept=BY["hour"] == -2)
    assert (report.by().groups, report.by().log_loss) == ({}, report.log_loss)
    for stored in (pickle.loads(pickle.dumps(report)), copy.deepcopy(report)):
        assert_same(stored.by("day"), report.by("day"))


def test_a_margin_of_very_many_groups_has_no_details_but_right_ones():
    count = 70_000
    (y, p), side = clicks(count), np.arange(count) % 2
    margin = ls.evaluate(y, p, by={"row": np.arange(count), "side": side}).by("side")
    check_report(margin, y, binary_rows(p), binary=True)
    for key, group in margin.groups.items():
        check_report(group, y, binary_rows(p), kept=side == key, binary=True, detailed=bool(group.worst))


@pytest.mark.parametrize("scale", [1, 2**20, 2**40, 2**61], ids=["small", "64 bits", "too wide", "extreme"])
def test_integer_keys_of_any_range(scale):
    a, b = RNG.integers(-2, 3, (2, COUNT)) * scale + [[2**33], [0]]
    report = ls.evaluate(Y, P, by={"a": a, "b": b, "country": BY["country"]})
    expected = (
        pd.DataFrame({"a": a, "b": b, "c": pd.Series(BY["country"]).fillna("none")}).groupby(["a", "b", "c"]).size()
    )
    assert [((a, b, c or "none"), each.count) for (a, b, c), each in report.groups.items()] == list(expected.items())


def test_columns_broadcast_to_tokens():
    y, logits, _ = tokens((6, 5), 4)
    report = ls.evaluate(y, logits, kind="logits", by={"document": np.arange(6)[:, None] % 2, "position": range(5)})
    check_report(report.groups[1, 3], y, logits, kept=(np.arange(6)[:, None] % 2 == 1) & (np.arange(5) == 3))


def part(rows):
    return {
        "y": Y[rows],
        "pred": P[rows],
        "by": {name: each[rows] for name, each in BY.items()},
        "cluster": USERS[rows],
    }


@pytest.mark.parametrize("merges", [False, True])
def test_a_result_stays_as_it_was_while_the_summary_goes_on(merges):
    first, rest = part(slice(1000)), part(slice(1000, None))
    running = pickle.loads(pickle.dumps(ls.Evaluator().update(**first)))
    early = [running.result(), running.result().by("hour", "day")]
    running.merge(ls.Evaluator().update(**rest)) if merges else running.update(**rest)
    for result in early:
        assert_same(result.by("hour"), ls.evaluate(**first).by("hour"))
    assert_same(running.result().by("hour"), ls.evaluate(Y, P, by={"hour": BY["hour"]}, cluster=USERS))


def test_the_names_of_a_single_column():
    for by, names in [(None, ()), (list(BY["hour"]), ("group",)), (pl.Series("h", BY["hour"]), ("h",))]:
        assert ls.evaluate(Y, P, by=by).by_names == names
    report = ls.evaluate(Y, P, by={"hour": BY["hour"]})
    assert report.by("hour") is report and list(report.groups) == [-2, -1, 0, 1]


def test_what_is_refused():
    running = ls.Evaluator().update(Y, P, by=BY)
    for call, message in [
        (lambda: running.update(Y, P, by={"hour": BY["hour"]}), r"with by \['hour'\].*earlier.*'country', 'hour'"),
        (lambda: running.update(Y, P, by=BY | {"day": [1, 2]}), r"by\[day\] has shape \(2,\)"),
        (lambda: running.update(Y, P, by={}), "no columns"),
        (lambda: running.result().by("device"), "'device' is not among .*'country', 'hour', 'day'"),
        (lambda: running.result().by("day", "day"), "twice"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert running.result().count == COUNT


@pytest.mark.parametrize("count", [COUNT, 70_000])
def test_a_report_with_clusters(count):
    (y, p), users = clicks(count), np.arange(count) % 97
    report = ls.evaluate(y, p, cluster=users)
    assert (report.clusters, ls.evaluate(y, p).clusters) == (97, None)
    assert report.stderr == close(stderr(-np.log(np.where(y, p, 1 - p)), np.ones(count), users))


@pytest.mark.parametrize("classes", [0, 4])
@pytest.mark.parametrize("call", ["evaluate", "compare", "divergence"])
def test_columns_hold_every_number_of_every_group(call, classes):
    y, a, b = tokens((COUNT,), classes) if classes else (Y, P, Q)
    options = {"by": BY, "cluster": USERS, "sample_weight": WEIGHTS, "kind": "logits", "base": 2}
    result = (
        ls.evaluate(y, a, **options)
        if call == "evaluate"
        else ls.compare(y if call == "compare" else None, a, b, **options)
    )
    columns, groups = result.groups.columns(), list(result.groups.values())
    numbers = {name for name, value in vars(groups[0]).items() if isinstance(value, int | float)}
    assert set(columns) == numbers - {"base", "classes"} | ({"interval"} if call == "compare" else set())
    for name, column in columns.items():
        np.testing.assert_allclose(column, [getattr(group, name) for group in groups], 1e-12, err_msg=name)


def test_the_models_names():
    table = pd.DataFrame({"y": Y, "prod": P, "new": Q})
    assert ls.compare(Y, P, Q).names == ls.compare(Y, table["new"], table["new"]).names == ("a", "b")
    assert ls.compare(Y, table["prod"], table["new"], by=Y).groups[0].names == ("prod", "new")
    assert ls.compare("y", "prod", "new", data=table, names=["x", "y"]).names == ("x", "y")
    assert pickle.loads(pickle.dumps(ls.Comparer(names=("x", "y")).update(Y, P, Q))).result().names == ("x", "y")
    for names in ("xy", ["x"], ["x", "x"], [1, 2], 3):
        with pytest.raises(ValueError, match="two different texts"):
            ls.compare(Y, P, Q, names=names)
    with pytest.raises(ValueError, match="two models"):
        ls.Evaluator(names=("x", "y"))


def test_columns_that_are_read_on_threads(monkeypatch):
    expected = ls.evaluate(Y, P, by=BY, threads=1).to_dict()
    monkeypatch.setattr(batch, "MANY_KEYS", 1)
    assert ls.evaluate(Y, P, by=BY, threads=2).to_dict() == expected
    with pytest.raises(ValueError, match=r"by\[short\] has shape \(2,\)"):
        ls.evaluate(Y, P, by=BY | {"short": [1, 2]}, threads=2)

"""Files with many groups or clusters take other routes to a summary, which must give what NumPy gives."""

import json

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx

import logscore as ls
from logscore.bulk.sources import many_groups, parts
from logscore.bulk.summary import clusters, keys

ROWS = 60_000
RNG = np.random.default_rng(5)
P, W, USER = RNG.uniform(0.01, 0.9, ROWS), RNG.integers(3, size=ROWS), RNG.integers(50_000, size=ROWS) * 7919
Y = (RNG.random(ROWS) < P).astype(np.int8)
LOSS = -np.log(np.where(Y, P, 1 - P))
# The parts in the middle have few groups, and those at the ends have many.
KEY = np.where(np.arange(ROWS) // 20_000 == 1, RNG.integers(2, size=ROWS), RNG.integers(200, size=ROWS))
FRAME = pl.DataFrame({"y": Y, "p": P, "w": W, "user": USER, "key": KEY}).with_row_index("id")


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "LEAST_BYTES", 150_000)
    FRAME.write_parquet(tmp_path / "a.parquet", row_group_size=5000)
    return tmp_path / "a.parquet"


def counting(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(arguments) or function(*arguments))
    return calls


def test_parts_with_few_rows_for_their_groups_have_no_summary(path, monkeypatch):
    summaries, batches = counting(monkeypatch, parts, "summarised"), counting(monkeypatch, parts.Outcome, "add")
    reports = [ls.evaluate("y", "p", by="key", data=path, threads=1, per_sample=path.with_suffix(".npy"))]
    assert 0 < len(summaries) < len({id(outcome) for outcome, *_ in batches}) < len(batches)
    assert np.load(path.with_suffix(".npy")) == approx(LOSS)
    reports.append(ls.evaluate("y", "p", by="key", data=path, threads=3))
    assert reports[0].to_dict() == reports[1].to_dict()
    for key, group in reports[0].groups.items():
        assert group.log_loss == approx(LOSS[key == KEY].mean(), rel=1e-12)
        assert group.worst[0]["index"] == group.worst[0]["position"][0] == np.argmax(LOSS * (key == KEY))


@pytest.mark.parametrize(("orders", "has_summaries"), [(1, True), (100, False)])
def test_widely_spread_losses_fill_one_summary_alone(tmp_path, monkeypatch, orders, has_summaries):
    monkeypatch.setattr(parts, "LEAST_BYTES", 400_000)
    p = 10 ** -np.random.default_rng(1).uniform(0.1, orders, 120_000)
    frame = pl.DataFrame({"p": p, "key": np.arange(len(p)) % 70}).with_columns(y=0)
    frame.write_parquet(tmp_path / "a.parquet", row_group_size=60_000)
    summaries = counting(monkeypatch, parts, "summarised")
    report = ls.evaluate("y", "p", by="key", data=tmp_path / "a.parquet")
    assert len(summaries) == 2 * has_summaries
    assert report.groups[3].log_loss == approx(-np.log1p(-p[3::70]).mean(), rel=1e-12)


def test_a_bad_row_among_rows_that_are_handed_on_is_named(path):
    FRAME.with_columns(p=FRAME["p"].clone().scatter([45_001, 59_000], 1.5)).write_parquet(path, row_group_size=5000)
    with pytest.raises(ValueError, match=r"row 45001 \(from 0\), column 'p'"):
        ls.evaluate("y", "p", by="key", data=path)


@pytest.mark.parametrize("most_waiting", [1, clusters.MOST_WAITING])
def test_clusters_that_seldom_repeat(path, monkeypatch, most_waiting):
    monkeypatch.setattr(clusters, "MOST_WAITING", most_waiting)
    monkeypatch.setattr(clusters, "FEW_REPEATS", 256)
    monkeypatch.setattr(many_groups, "ROWS_PER_OCTAVE", 0)
    monkeypatch.setattr(parts, "LEAST_BYTES", 400_000)
    waited = counting(monkeypatch, clusters.Samples, "copied")
    report = ls.evaluate("y", "p", by="key", cluster="user", sample_weight="w", data=path)
    assert waited
    for result, kept in ((report, W > 0), (report.groups[1], (W > 0) & (KEY == 1))):
        users, mean = np.unique(USER[kept], return_inverse=True)[1], np.average(LOSS[kept], weights=W[kept])
        sums = np.bincount(users, (W * (LOSS - mean))[kept]) / W[kept].sum()
        assert result.clusters == len(sums)
        assert result.stderr == approx(np.sqrt(sums @ sums * len(sums) / (len(sums) - 1)), rel=1e-10)


@pytest.mark.parametrize("by", ["id", ["key", "id"]])
def test_too_many_groups_are_refused_before_they_are_made(path, monkeypatch, by):
    monkeypatch.setattr(keys, "MOST_GROUPS", ROWS - 2)
    numbered = counting(monkeypatch, keys.Groups, "number")
    with pytest.raises(ValueError, match="by has more than 59,998 different values"):
        ls.evaluate("y", "p", by=by, data=path)
    assert len(numbered[-1][0]) < ROWS // 4


def test_rows_that_are_left_out_do_not_count_towards_too_many_groups(path, monkeypatch):
    monkeypatch.setattr(keys, "MOST_GROUPS", ROWS // 2)
    counts = counting(monkeypatch, keys, "check_codes_ahead")
    FRAME.with_columns(w=pl.col("id") < ROWS // 2).write_parquet(path, row_group_size=5000)
    assert len(ls.evaluate("y", "p", by="id", sample_weight="w", data=path).groups) == ROWS // 2
    assert len(counts) == 1


@pytest.mark.parametrize("found", [[2**63 + 1, 2**63 + 2], [7, None], [1, 2**64 - 1], [1, 1.5]])
@pytest.mark.parametrize("step", [1, -1])
def test_json_keys_that_the_first_rows_do_not_foretell(tmp_path, found, step):
    first, last = found[::step]
    rows = ({"y": 1, "p": 0.5, "of": {"key": key}} for key in [first] * 2000 + [last])
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    groups = ls.evaluate("y", "p", by="of.key", data=tmp_path / "a.jsonl").groups
    assert {key: each.count for key, each in groups.items()} == {first: 2000, last: 1}


@pytest.mark.parametrize(
    "cells",
    [
        ["1.0", "1.10", "1", "1.1"],
        ["2026-01-01", "2026-01-01 01:00:00", "2026-01-01T00:00:00.000000", "2026-01-02"],
        [
            "2026-01-01 05:00:00.500+00:00",
            "2026-01-01 05:00:00.05",
            "2026-01-01T05:00:00.500000Z",
            "2026-01-01 05:00:00",
        ],
        [
            "2026-01-01 05:00:00+01:00",
            "2026-01-01 05:00:00+01:30",
            "2026-01-01T05:00:00.000+0100",
            "2026-01-01 05:00:00",
        ],
        ["true", "False", "True", "unknown"],
    ],
)
def test_csv_keys_that_writers_spell_in_two_ways(tmp_path, cells):
    for at in range(2):
        rows = (f"1,0.{row + 1},{cells[row]},x\n" for row in (2 * at, 2 * at + 1))
        (tmp_path / f"{at}.csv").write_text("y,p,key,other\n" + "".join(rows))
    report = ls.evaluate("y", "p", by="key", cluster="key", data=tmp_path)
    assert report.clusters == 3 and set(report.groups) == {cells[0], cells[1], cells[3]}
    assert report.groups[cells[0]].log_loss == approx(-np.log([0.1, 0.3]).mean())
    assert [each["index"] for each in report.groups[cells[0]].worst] == [0, 2]
    assert ls.evaluate("y", "p", by=["other", "key"], data=tmp_path).groups["x", cells[0]].count == 2


@pytest.mark.parametrize("encode", [pa.Array.dictionary_encode, lambda keys: keys], ids=["dictionary", "plain"])
@pytest.mark.parametrize("beside", [False, True])
def test_many_text_keys_keep_their_groups_from_batch_to_batch(encode, beside):
    numbers = np.random.default_rng(2).integers(3000, size=(4, ROWS)) + 500 * np.arange(4)[:, None]
    running = ls.Evaluator()
    for own in numbers:
        keys = encode(pa.array([f"one of the users, {each}, of the shop" if each % 999 else None for each in own]))
        by = {"user": keys, "shop": np.zeros(ROWS, int)} if beside else keys
        with pytest.raises(ValueError, match="pred at sample"):
            running.update(Y, P * 2, by=by)
        running.update(Y, P, by=by)
    groups = (running.result().by("user") if beside else running.result()).groups
    assert len(groups) == len(np.unique(numbers[numbers % 999 > 0])) + 1
    for key, kept in ((None, numbers % 999 == 0), ("one of the users, 2000, of the shop", numbers == 2000)):
        assert groups[key].log_loss == approx(np.tile(LOSS, (4, 1))[kept].mean(), rel=1e-12)


def test_large_keys_in_either_byte_order():
    running = ls.Evaluator()
    for order in "<>":
        running.update([1, 0], [0.9, 0.2], by=np.array([2**63 + 5, 7], f"{order}u8"))
    assert list(running.result().groups) == [7, 2**63 + 5]


@pytest.mark.parametrize("route", ["by too", "joined", "where"])
def test_spellings_of_clusters_on_every_route(tmp_path, route):
    (tmp_path / "y.csv").write_text("id,y,user\n1,1,7\n2,1,7.0\n3,1,8\n")
    (tmp_path / "p.csv").write_text("id,p,y,user\n3,0.5,1,8\n2,0.5,1,7.0\n1,0.5,1, 7\n")
    options = {
        "by too": {"by": "user"},
        "joined": {"truth": tmp_path / "y.csv", "on": "id"},
        "where": {"where": "user > 0"},
    }
    assert ls.evaluate("y", "p", cluster="user", data=tmp_path / "p.csv", **options[route]).clusters == 2

"""Results as JSON, tables and pictures."""

import json

import numpy as np
import pytest
from summaries import clicks, nudged

import logscore as ls

Y, P = clicks(600)
NAMES = ["$\\frac{$", "a\x1b[2J\nb", "\u202eevil", " padded", "x" * 500, None]
BY = [NAMES[i % 6] for i in range(600)]


def test_strict_json():
    report = ls.evaluate([1, 0, 0], [0, 0.5, 0.5], by=["null", None, 7], ids=np.array([1, 2, 3], "M8[D]"))
    plain = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert plain == report.to_dict()
    assert (plain["count"], plain["log_loss"], plain["stderr"], plain["quantiles"]["1"]) == (3, "inf", None, "inf")
    assert plain["worst"][0] == {"index": 0, "id": "1970-01-02", "value": "inf"}
    assert list(plain["groups"]) == ["null", "7", "null (NoneType)"] and plain["groups"]["7"]["calibration"] is None
    plain = json.loads(json.dumps(ls.compare([1, 1], [0, 0.5], [0.5, 0.5]).to_dict(), allow_nan=False))
    assert (plain["difference"], plain["interval"]) == ("-inf", [None, None])


def test_tables_show_the_figures():
    report, result = ls.evaluate(Y, P, base=2), ls.compare(Y, P, nudged(P) / 9, cluster=np.arange(600) // 3)
    assert f"{report.log_loss:#.6g} +/- {report.stderr:#.3g} bits" in str(report)
    assert "600 in 200 clusters" in str(result) and f"{result.interval[1]:+#.4g} (b is worse)" in str(result)
    assert "log loss" not in str(ls.compare(None, P, P / 2, by=Y))
    assert "and 70 more" in str(ls.evaluate(Y, P, by=np.arange(600) % 100))


def test_names_stay_text_in_tables():
    for result in (ls.evaluate(Y, P, by=BY, ids=BY), ls.compare(Y, P, P / 2, by=BY, ids=BY)):
        lines = str(result).split("\n")
        assert all(line.isprintable() and len(line) < 160 for line in lines)
        for start in ("$\\frac{$ ", "a\\x1b[2J\\nb ", "\\u202eevil ", '" padded" ', "(missing) "):
            assert any(line.startswith(start) for line in lines)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "make",
    [
        lambda: ls.evaluate(Y, P.round(1), by=BY),
        lambda: ls.compare(Y, P, P.round(1), by=BY),
        lambda: ls.compare(None, P, P, by=BY),
    ],
)
def test_names_stay_text_in_plots(make, tmp_path):
    pytest.importorskip("matplotlib")
    figure = make().plot(tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert "$\\frac{$ (100)" in [label.get_text() for label in figure.axes[-1].get_yticklabels()]


def test_the_bars_are_the_histogram_of_the_losses():
    pytest.importorskip("matplotlib")
    y, p = clicks(50_000)
    heights, edges, _ = ls.evaluate(y, p).plot().axes[0].patches[0].get_data()
    counts = np.histogram(ls.log_loss(y, p, reduction="none").clip(edges[0], None), edges)[0]
    np.testing.assert_allclose(heights, counts / 500, atol=0.05)


@pytest.mark.parametrize("clustered", [False, True])
def test_the_groups_that_are_shown_are_the_worst(clustered):
    y, p = clicks(20_000)
    segment = np.minimum(np.arange(len(y)) // 520, 35)
    segment[-30:] = 36 + np.arange(30)  # single samples, whose differences are large and prove nothing
    broken = np.isin(segment, (3, 17, 34)) | (segment > 35)
    clusters = np.arange(len(y)) // 4 if clustered else None
    result = ls.compare(y, p, np.where(broken, 1 - p, p), by=[f"seg{k}" for k in segment], cluster=clusters)
    lines = str(result).split("\ngroup")[1].splitlines()
    assert {line.split()[0] for line in lines[1:4]} == {"seg3", "seg17", "seg34"}
    assert "the 30 worst groups are shown, and 36 more are not" in lines[31] and "worse in none of them" in lines[33]
    pytest.importorskip("matplotlib")
    figure = result.plot()
    assert {label.get_text().split()[0] for label in figure.axes[-1].get_yticklabels()[1:4]} == {
        "seg3",
        "seg17",
        "seg34",
    }
    assert "46 more are not" in figure.get_supxlabel()


def test_what_was_cut_is_told():
    by = np.repeat(np.arange(40), 10)
    b = 0.5 - (by + 1) / 100
    text = str(ls.compare(np.ones(400), 0.5, b, by=by))
    assert f"100 samples, and their highest b - a is {np.log(0.5 / 0.4):#.4g}\nb is clearly worse in 10 of" in text
    assert f"highest log loss is {-np.log(0.4):#.4g}" in str(ls.evaluate(np.ones(400), b, by=by))

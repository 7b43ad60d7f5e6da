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

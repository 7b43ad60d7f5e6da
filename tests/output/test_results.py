"""Results as JSON and as text."""

import json
from dataclasses import replace

import numpy as np
import pytest
from summaries import clicks, nudged, tokens

import logscore as ls

Y, P = clicks(600)
NAMES = ["$\\frac{$", "a\x1b[2J\nb", "\u202eevil", " padded", "x" * 500, None]
BY = [NAMES[i % 6] for i in range(600)]


def test_strict_json():
    report = ls.evaluate([1, 0, 0], [0, 0.5, 0.5], by=["null", None, 7], ids=np.array([1, 2, 3], "M8[D]"))
    plain = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert plain == report.to_dict()
    assert (plain["count"], plain["log_loss"], plain["stderr"], plain["quantiles"]["1"]) == (3, "inf", None, "inf")
    assert plain["worst"][0] == {"index": 0, "position": [0], "id": "1970-01-02", "label": 1, "top": 0, "value": "inf"}
    assert list(plain["groups"]) == ["null", "7", "null (NoneType)"] and plain["groups"]["7"]["calibration"] is None
    plain = json.loads(json.dumps(ls.compare([1, 1], [0, 0.5], [0.5, 0.5]).to_dict(), allow_nan=False))
    assert (plain["difference"], plain["interval"]) == ("-inf", [None, None])


def test_tables_show_the_figures():
    report, result = ls.evaluate(Y, P, base=2), ls.compare(Y, P, nudged(P) / 9, cluster=np.arange(600) // 3)
    assert f"{report.log_loss:#.6g} +/- {report.stderr:#.3g} bits" in str(report)
    assert "600 in 200 clusters" in str(result) and f"to {result.interval[1]:+#.4g}\n" in str(result)
    assert "log loss" not in str(ls.compare(None, P, P / 2, by=Y))
    assert "and 70 more" in str(ls.evaluate(Y, P, by=np.arange(600) % 100))


def test_names_stay_text_in_tables():
    for result in (ls.evaluate(Y, P, by=BY, ids=BY), ls.compare(Y, P, P / 2, by=BY, ids=BY)):
        lines = str(result).split("\n")
        assert all(line.isprintable() and len(line) < 160 for line in lines)
        for start in ("$\\frac{$ ", "a\\x1b[2J\\nb ", "\\u202eevil ", '" padded" ', "(missing) "):
            assert any(line.startswith(start) for line in lines)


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
    assert {label.get_text().split()[0] for label in figure.axes[0].get_yticklabels()[1:4]} == {
        "seg3",
        "seg17",
        "seg34",
    }
    assert "46 more are not" in figure.axes[0].get_xlabel()


def test_what_was_cut_is_told():
    by = np.repeat(np.arange(40), 1000)
    b = 0.5 - (by + 21) / 200
    text = str(ls.compare(np.ones(len(by)), 0.5, b, by=by))
    assert f"10,000 samples, and their highest b - a is {np.log(0.5 / 0.35):#.4g}\nb is clearly worse in 10 of" in text
    assert f"highest log loss is {-np.log(0.35):#.4g}" in str(ls.evaluate(np.ones(len(by)), b, by=by))


def planted():
    y, p = clicks(20_000)
    by = {"country": np.array(["fr", "jp"])[np.arange(len(y)) % 2], "device": np.arange(len(y)) % 5 > 0}
    by["country"][:2] = "is"
    b = np.where((by["country"] == "jp") & ~by["device"], p / 4, p)
    return ls.compare(y, nudged(p), b, by=by, names=("prod", "new"))


def test_the_verdict_and_the_names_come_first():
    result = planted()
    first, _, worse, untested = str(result).splitlines()[:4]
    assert first == "overall, new (b) is worse than prod (a); b is worse in 1 group"
    assert worse.endswith("1 of 6 groups: country=jp, device=False") and "2 of 6 groups: country=is" in untested
    assert list(result.to_dict().items())[:5] == [
        ("verdict", "worse"), ("names", ["prod", "new"]), ("margin", 0), ("regressions", ["jp,False"]),
        ("untested", ["is,False", "is,True"]),
    ]  # fmt: skip


def test_a_margin_changes_the_verdict_in_every_form():
    result = planted()
    plain = result.to_dict(margin=1)
    assert (plain["verdict"], plain["regressions"]) == ("unclear", [])
    assert "b is worse beyond the margin of 90% in no group" in result.to_markdown(margin="90%")
    assert result.to_frame()["regression"].sum() == 1 and not result.to_frame(margin=1)["regression"].any()
    with pytest.raises(ValueError, match="margin= needs a comparison"):
        ls.evaluate(Y, P).to_markdown(margin=1)


def test_each_margin_is_shown():
    result = planted()
    headers = [section.split("samples")[0].split()[:2] for section in str(result).split("\n\n")[2:5]]
    assert headers == [["country", "b"], ["device", "b"], ["country", "device"]]
    plain = result.to_dict()
    assert plain["by"]["country"]["jp"]["count"] == 9999 and plain["groups"]["jp,False"]["key"] == ["jp", False]


def test_keys_that_are_spelled_alike_stay_apart():
    groups = ls.evaluate([1, 1], [0.5, 0.5], by={"x": ["a,b", "a"], "y": ["c", "b,c"]}).to_dict()["groups"]
    assert [each["key"] for each in groups.values()] == [["a", "b,c"], ["a,b", "c"]]


@pytest.mark.parametrize(
    "keys",
    [
        [2, 9, 10, None],
        ["-1", "9", "10.5", "100"],
        ["2026-09", "2026-09-02", "2026-10-01T09:00+09:00", "2026-10-01T01:00Z"],
        list(np.array([5, 60, 700, 8000], "m8[s]")),
    ],
)
def test_dates_and_positions_stand_in_their_own_order(keys):
    by = [key for count, key in zip((2, 4, 1, 3), keys, strict=True) for _ in range(count)]
    lines = str(ls.evaluate([1] * 10, [0.5] * 10, by=by)).split("\ngroup")[1].splitlines()
    assert [line.split()[-5] for line in lines[1:5]] == ["2", "4", "1", "3"]


@pytest.mark.parametrize(("classes", "shown"), [(0, "n"), (2, "n"), (5, "np"), (300, "p")])
def test_the_figures_suit_the_job(classes, shown):
    y, a, b = tokens((50,), classes) if classes else (Y, P, -P)
    report, result = ls.evaluate(y, a, kind="logits"), ls.compare(y, a, b, kind="logits")
    assert ("normalized entropy" in str(report)) == ("n" in shown)
    assert ("perplexity" in str(report)) == ("perplexity" in str(result)) == ("p" in shown)
    assert report.to_dict()["perplexity"] and report.to_dict()["normalized_entropy"]
    assert "classes" not in report.to_dict()


def test_the_split_of_the_loss_is_shown():
    figures = {"uncertainty": 0.5, "discrimination": 0.25, "miscalibration": 0.125, "accuracy": 0.75, "ece": 0.0625}
    report = replace(ls.evaluate(Y, P), reliability=[{"count": 600, "predicted": 0.2, "observed": 0.1}], **figures)
    words = " ".join(str(report).split())
    assert "= uncertainty 0.500000 - discrimination 0.250000 + miscalibration 0.125000" in words
    assert "accuracy 75.000% ECE 0.06250" in words and "0.2000 0.1000 600" in words


def test_a_drift_shows_the_bins_that_moved_most():
    a = [f"k{number:02}" for number in range(40)] * 10
    drift = ls.drift(a, a + ["k37"] * 50)
    text = str(drift)
    assert text.startswith(f"drift from a to b: PSI {drift.psi:#.4g}\nmoved most: k37")
    assert "\nk37 " in text and "10 more add" in text

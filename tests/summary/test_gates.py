"""The gates' false alarms and power. benchmarks/gates.py does the same at length."""

import numpy as np
import pytest
from scipy import special, stats
from summaries import clicks, close, nudged, tokens

import logscore as ls
from logscore.bulk.summary.student import tails


def break_even(a, b):
    """The click rate at which both models have the same expected loss."""
    return (np.log1p(-a) - np.log1p(-b)) / (special.logit(b) - special.logit(a))


@pytest.mark.parametrize(("a", "count"), [(0.001, 1000), (0.001, 8000), (0.001, 25_000), (0.05, 100), (0.3, 10)])
def test_exact_rates_of_the_overall_gate(a, count):
    """With constant predictions only the number of clicks matters, and that is binomial."""
    chances = stats.binom.pmf(np.arange(min(count + 1, 70)), count, break_even(a, 1.5 * a))
    results = [ls.compare(np.arange(count) < k, np.full(count, a), 1.5 * a) for k in range(len(chances))]
    assert chances @ [each.verdict() == "worse" for each in results] <= 0.025
    assert chances @ [each.interval[0] <= 0 <= each.interval[1] for each in results] >= 0.95


def rare_clicks(data, runs, rows, rng, rate=0.002):
    """Equal models, with one group for each run."""
    a = rate * rng.lognormal(-0.3, 0.5, runs * rows)
    truth, options = break_even(a, 1.5 * a), {"by": np.arange(len(a)) // rows}
    if data == "users":
        options["cluster"] = np.arange(len(a)) // 50
        truth *= rng.gamma(1 / 9, 9, len(a) // 50).repeat(50)
    y = rng.random(len(a)) < truth
    if data == "uneven":
        options["sample_weight"] = rng.lognormal(0, 1, len(a))
    if data == "downsampled":
        options["sample_weight"] = np.where(y, 1, 20 * (rng.random(len(a)) < 0.05))
    return y, a, 1.5 * a, options


@pytest.mark.parametrize("data", ["plain", "uneven", "downsampled", "users"])
def test_few_clicks_raise_no_alarm_where_a_t_test_does(data):
    *arrays, options = rare_clicks(data, 600, 1500, np.random.default_rng(0))
    result = ls.compare(*arrays, **options)
    figures = result.groups.columns()
    assert np.mean(figures["difference"] > 2.1 * figures["stderr"]) > 0.05
    assert np.mean(figures["interval"][:, 0] > 0) <= 0.025
    assert result.regressions() == [] and len(result.untested()) > 550


@pytest.mark.parametrize("data", ["plain", "uneven", "downsampled", "users"])
@pytest.mark.parametrize("factor", [3.6, 0.09])
def test_a_group_that_is_18_percent_worse_is_found(data, factor):
    y, a, b, options = rare_clicks(data, 6, 100_000, np.random.default_rng(1))
    truth, planted = break_even(a, b), options["by"] == 4
    result = ls.compare(y, np.where(planted, truth, a), np.where(planted, truth * factor, b), **options)
    assert (result.regressions(), result.regressions("50%"), result.untested()) == ([4], [], [])
    assert result.groups.ranking(1).shown[0][0] == 4


def test_holms_steps_on_large_groups():
    """Each group has the same noise, turned into its own shift, so that its p-value is chosen."""
    wanted = {
        "strong": 1e-9,
        "first": 0.004,
        "second": 0.007,
        "stops": 0.02,
        "after": 0.022,
    }  # limits 0.025 / 5, / 4, ...
    count, noise = 5000, np.tile([-0.05, 0.05], 2500)
    differences = np.concatenate([noise + stats.t.isf(p, count - 1) * stats.sem(noise) for p in wanted.values()])
    # Soft labels leave nothing but Student's t. Their loss is log 2 + log cosh(z / 2).
    a, b = (2 * np.arccosh(np.exp(0.1 + each)) for each in (0 * differences, differences))
    result = ls.compare(np.full(len(a), 0.5), a, b, kind="logits", by=np.repeat(list(wanted), count))
    assert result.regressions() == ["strong", "first", "second"]
    assert {each.verdict() for each in result.groups.values()} == {"worse"}


def test_tails():
    ratios, freedoms = (each.ravel() for each in np.meshgrid([0, 1, 2, 4, 7], [1, 2, 5, 50, 299, 300, 10**7]))
    assert tails(ratios, freedoms) == pytest.approx(stats.t.sf(ratios, freedoms), rel=1e-3, abs=1e-15)


def test_ordinary_samples_keep_students_interval():
    (y, p), (words, a, b) = clicks(5000), tokens((500,), 300)
    rare = p / 200
    many = np.tile(rare, 200)
    for labels, pair, kind in [
        (y, (p, nudged(p)), "probs"),
        (y, (p, np.full(len(p), 0.2)), "probs"),
        (np.random.default_rng(2).random(len(many)) < many, (many, many * 0.9), "probs"),
        (p, (p, nudged(p)), "probs"),
        (words, (a, b), "logits"),
        (special.softmax(a, -1), (a, b), "logits"),
    ]:
        losses = [ls.log_loss(labels, pred, kind=kind, reduction="none") for pred in reversed(pair)]
        expected = tuple(stats.ttest_rel(*losses).confidence_interval())
        assert ls.compare(labels, *pair, kind=kind).interval == close(expected, 1e-8)


@pytest.mark.parametrize("base", [None, 2])
def test_margins_are_in_nats_or_of_the_own_loss(base):
    y, p = clicks(60_000)
    q, by = special.expit(special.logit(p) + 1), np.where(p < 0.05, "low", "high")
    nats, result = (ls.compare(y, p, q, by=by, base=each) for each in (None, base))
    low, share = nats.interval[0], 100 * nats.interval[0] / nats.log_loss_a
    assert [result.verdict(margin) for margin in (0.99 * low, 1.01 * low)] == ["worse", "unclear"]
    assert [result.verdict(f"{margin}%") for margin in (0.95 * share, 1.01 * share)] == ["worse", "unclear"]
    assert (result.regressions(), result.regressions(0.04)) == (["high", "low"], ["high"])
    assert result.regressions("10%") == ["high", "low"] and 0.1 * nats.log_loss_a > nats.groups["low"].difference
    assert ls.compare(y, q, p, base=base).verdict() == "better"


def test_verdicts_at_the_edges():
    y, p = clicks(200)
    assert ls.compare(y, p, p).verdict() == "unclear"
    assert ls.compare(y, p, p, cluster=0 * y).verdict() == ls.compare(y, 0 * p, p).verdict() == "untested"
    assert ls.compare(None, p, p).verdict() is None
    assert ls.compare([1, 1, 0], [0.5] * 3, [0.5, 0, 0.6], by=list("abc")).regressions("5%") == ["b"]
    # Overwhelming evidence needs no ten events, and a prediction of 0 that costs nothing hides no regression.
    assert ls.compare(y[:30], p[:30], np.where(y[:30], 0.001, 0.999), by=[0] * 30).regressions() == [0]
    y, p = clicks(5000)
    assert ls.compare(y, p, np.where((p < 0.01) & (y == 0), 0, p / 4), by=0 * y).regressions() == [0]


def test_what_is_refused():
    y, p = clicks(50)
    for margin in (-1, "much", "%", np.nan, None):
        with pytest.raises(ValueError, match="margin= must be 0 or more"):
            ls.compare(y, p, p).verdict(margin)
    with pytest.raises(ValueError, match="no groups"):
        ls.compare(y, p, p).regressions()
    with pytest.raises(ValueError, match="needs labels"):
        ls.compare(None, p, p, by=y).regressions()

"""Every statistic of a Report and a Comparison, against an independent calculation."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from summaries import binary_rows, check_comparison, check_quantiles, check_report, clicks, close, nudged, tokens

import logscore as ls
from logscore.bulk.summary.student import critical_value


def some_weights(shape, weighted):
    rng = np.random.default_rng(5)
    return rng.exponential(size=shape) * (rng.random(shape) < 0.9) if weighted else None


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", ["probs", "logits"])
@pytest.mark.parametrize("count", [2, 37, 70_001])
def test_binary_report(count, kind, weighted):
    (y, p), w = clicks(count), some_weights(count, weighted)
    report = ls.evaluate(y, p if kind == "probs" else special.logit(p), kind=kind, sample_weight=w)
    check_report(report, y, binary_rows(p), w, binary=True)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [3, 200])
def test_token_report_and_comparison(classes, weighted):
    (y, a, b), w = tokens((7, 90), classes), some_weights((7, 90), weighted)
    y[:, 80:], a[:, 80:] = -100, np.nan
    options = {"kind": "logits", "ignore_index": -100, "sample_weight": w}
    check_report(ls.evaluate(y, a, **options), y, a, w, y >= 0)
    check_comparison(ls.compare(y, a, b, **options), y, a, b, w, y >= 0)
    documents = np.arange(7)[:, None]
    result = ls.compare(y, a.swapaxes(1, 2), b.swapaxes(1, 2), axis=1, cluster=documents, **options)
    check_comparison(result, y, a, b, w, y >= 0, np.broadcast_to(documents, y.shape))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("groups", [1, 40, 3000, 30_000])
def test_groups_and_clusters_that_span_them(groups, weighted):
    count = 70_000
    (y, p), w, rng = clicks(count), some_weights(count, weighted), np.random.default_rng(3)
    by, users, q = (
        rng.integers(groups, size=count) * 7 - 9,
        rng.integers(-(2**62), 2**62, 900)[rng.integers(900, size=count)],
        nudged(p),
    )
    y[by == -9] = 0
    report = ls.evaluate(y, p, by=by, sample_weight=w)
    result = ls.compare(y, p, q, by=by, cluster=users, sample_weight=w)
    a, b = binary_rows(p), binary_rows(q)
    check_report(report, y, a, w, binary=True)
    check_comparison(result, y, a, b, w, clusters=users)
    assert list(report.groups) == list(result.groups) == np.unique(by if w is None else by[w > 0]).tolist()
    for key in list(report.groups)[:: max(1, groups // 6)]:
        check_report(report.groups[key], y, a, w, by == key, binary=True, detailed=groups <= 9000)
        check_comparison(result.groups[key], y, a, b, w, by == key, users, groups <= 9000, is_large=groups == 1)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("order", ["random", "group", "loss"])
@pytest.mark.parametrize("groups", [3, 1500])
def test_groups_over_many_batches_in_any_order(groups, order, weighted):
    """The losses span more octaves as the batches go on, so the sketches grow while they are in use."""
    count, rng = 200_000, np.random.default_rng(8)
    z = rng.normal(0, np.linspace(0.1, 12, count))
    y, by, w = rng.integers(2, size=count), rng.integers(groups, size=count), some_weights(count, weighted)
    places = np.argsort({"random": np.arange(count), "group": by, "loss": z * (1 - 2 * y)}[order])
    y, z, by = y[places], z[places], by[places]
    running = ls.Evaluator(kind="logits")
    for part in np.array_split(np.arange(count), 4):
        running.update(y[part], z[part], by=by[part], sample_weight=w if w is None else w[part])
    report, rows = running.result(), np.stack([np.zeros(count), z], -1)
    check_report(report, y, rows, w, binary=True)
    for key in (0, groups - 1):
        check_report(report.groups[key], y, rows, w, by == key, binary=True, detailed=groups <= 9000)


def test_a_large_group_among_many_is_summed_without_drift():
    by = np.where(np.arange(300_000) % 300, 0, np.arange(300_000) // 300)
    assert losses_report(np.full(len(by), 100.1), by=by).groups[0].log_loss == close(100.1, 2e-14)


@pytest.mark.parametrize("one_hot", [False, True])
def test_each_group_has_its_own_label_frequencies(one_hot):
    (y, a, _), w = tokens((900,), 6), some_weights(900, True)
    by = np.where(y == 2, "twos", np.array(["x", "y"])[np.arange(900) % 2])
    given = np.eye(6)[y] * 1.01 if one_hot else y
    check_report(ls.evaluate(given, a, kind="logits", sample_weight=w), y, a, w)
    report = ls.evaluate(given, a, kind="logits", by=by, sample_weight=w)
    check_report(report, y, a, w)
    for key in ("twos", "x", "y"):
        check_report(report.groups[key], y, a, w, by == key)


def test_plain_errors_are_scipys():
    y, p = clicks(2500)
    q = nudged(p)
    a, b = (ls.log_loss(y, pred, reduction="none") for pred in (p, q))
    assert ls.evaluate(y, p).stderr == close(stats.sem(a))
    assert ls.compare(y, p, q).interval == close(tuple(stats.ttest_rel(b, a).confidence_interval()))


def test_critical_values():
    for freedom in [*range(1, 40), 299, 300, 301, 10**4, 10**12]:
        assert critical_value(freedom) == close(stats.t.ppf(0.975, freedom), 1e-9)


def test_soft_binary_labels():
    report = ls.evaluate([0.2, 0.6], [0.5, 0.5])
    assert (report.calibration, report.normalized_entropy) == close((1.25, math.log(2) / stats.entropy([0.4, 0.6])))


def test_base_changes_only_what_has_a_unit():
    y, a, b = tokens((300,), 50)
    nats, bits = (ls.compare(y, a, b, kind="logits", base=base) for base in (None, 2))
    for name in ("log_loss_a", "difference", "stderr", "kl", "kl_stderr"):
        assert getattr(bits, name) == close(getattr(nats, name) / math.log(2))
    assert (bits.perplexity_ratio, bits.delta_p["rms"]) == close((nats.perplexity_ratio, nats.delta_p["rms"]))
    nats, bits = (ls.evaluate(y, a, kind="logits", base=base) for base in (None, 2))
    assert (bits.perplexity, bits.normalized_entropy) == close((nats.perplexity, nats.normalized_entropy))
    assert bits.log_loss == close(nats.log_loss / math.log(2))


def test_divergence_alone():
    y, a, b = tokens((300,), 5)
    options = {"kind": "logits", "cluster": np.arange(300) // 7}
    alone, full = ls.compare(None, a, b, **options), ls.compare(y, a, b, **options)
    for name in ("kl", "kl_stderr", "kl_quantiles", "same_top"):
        assert getattr(alone, name) == getattr(full, name)
    assert [each | {"label": y[each["index"]]} for each in alone.worst] == full.worst
    assert alone.difference is alone.interval is alone.delta_p is None
    assert ls.compare(None, [0.5, 0.5], [0.25, 0.75]).kl == close(math.log(4 / 3) / 2)


def losses_report(losses, **options):
    """A binary logit below -40 costs its own size, to the last bit."""
    return ls.evaluate(np.ones(len(losses), int), -np.asarray(losses, float), kind="logits", **options)


@pytest.mark.parametrize("groups", [None, 5, 1500])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_tiny_spread_about_a_large_mean_does_not_cancel(groups, weighted):
    rng = np.random.default_rng(0)
    x = 1e6 + rng.normal(0, 1e-3, 6000)
    w = rng.integers(1, 9, len(x)) if weighted else np.ones(len(x), int)
    exact = [(Fraction(value), int(weight)) for value, weight in zip(x, w, strict=True)]
    mean = sum(value * weight for value, weight in exact) / int(w.sum())
    squares = sum((weight * (value - mean)) ** 2 for value, weight in exact)
    by = groups and np.arange(len(x)) % groups
    report = losses_report(x, sample_weight=w if weighted else None, by=by)
    assert report.stderr == close(math.sqrt(squares * len(x) / (len(x) - 1)) / w.sum(), 1e-8)


@pytest.mark.parametrize("scale", [1e-250, 1e250])
def test_the_scale_of_the_weights_does_not_matter(scale):
    (y, p), w = clicks(3000), some_weights(3000, True)
    check_report(ls.evaluate(y, p, sample_weight=w * scale), y, binary_rows(p), w, binary=True)
    users, q = np.arange(3000) % 50, nudged(p)
    result = ls.compare(y, p, q, sample_weight=w * scale, cluster=users)
    check_comparison(result, y, binary_rows(p), binary_rows(q), w, clusters=users)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.floats(1e-300, 1) | st.sampled_from([1.0, 0.5, 1 - 1e-16]), min_size=1, max_size=60), st.booleans())
def test_quantiles_of_any_losses(probabilities, weighted):
    p = np.array(probabilities)
    w = 1 + np.arange(len(p)) % 3.0 if weighted else None
    check_quantiles(ls.evaluate(np.ones(len(p)), p, sample_weight=w).quantiles, -np.log(p), w)


def test_quantiles_of_losses_over_the_whole_range_of_float64():
    logits = np.random.default_rng(0).permutation(np.r_[np.linspace(0, 680, 3000), -np.logspace(0, 300, 3000)])
    check_quantiles(ls.evaluate(np.ones(6000), logits, kind="logits").quantiles, np.logaddexp(0, -logits))


def test_equal_losses_and_equal_models():
    report = ls.evaluate(np.ones(5000), np.full(5000, 0.3), worst=3)
    assert report.stderr == 0 and set(report.quantiles.values()) == {report.worst[0]["value"]}
    assert [record["index"] for record in report.worst] == [0, 1, 2]
    y, a, _ = tokens((50,), 300)
    result = ls.compare(y, a, a, kind="logits")
    assert (result.difference, result.interval, result.kl, result.same_top) == (0, (0, 0), 0, 1)
    assert set(result.delta_p["quantiles"].values()) == set(result.kl_quantiles.values()) == {0}


def test_one_unit_has_no_error():
    assert math.isnan(ls.evaluate([1], [0.5]).stderr)
    result = ls.compare([1, 0], [0.5, 0.4], [0.6, 0.1], cluster=["u", "u"])
    assert math.isnan(result.stderr) and np.isnan(result.interval).all()


def test_infinite_losses_are_counted():
    y, p = clicks(3000)
    y[[5, 2500]], p[[5, 2500]] = 1, 0
    report = ls.evaluate(y, p, by=np.arange(3000) // 1000)
    assert (report.log_loss, report.impossible, report.quantiles[1.0]) == (math.inf, 2, math.inf)
    assert math.isnan(report.stderr) and math.isfinite(report.quantiles[0.99])
    assert [group.impossible for group in report.groups.values()] == [1, 0, 1]
    assert [record["index"] for record in report.worst[:2]] == [5, 2500]
    assert "2 samples have an infinite loss" in str(report) and "--eps" in str(report)
    assert ls.evaluate(y, p, eps=1e-15).log_loss == close(ls.log_loss(y, p, eps=1e-15))


@pytest.mark.parametrize(
    ("a", "b", "difference", "delta_p"), [(0.5, 0, math.inf, -0.5), (0, 0.5, -math.inf, 0.5), (0, 0, math.nan, 0)]
)
def test_which_model_is_infinite(a, b, difference, delta_p):
    result = ls.compare([1, 1], [a, 0.5], [b, 0.5])
    assert (result.impossible_a, result.impossible_b, result.kl_infinite) == (a == 0, b == 0, a > b)
    assert (result.difference, result.delta_p["mean"]) == close((difference, delta_p / 2))
    assert np.isnan(result.interval).all()


@pytest.mark.parametrize("count", [0, 1, 500, 9000])
@pytest.mark.parametrize("order", [1, -1])
def test_any_number_of_worst_samples_in_sorted_data(count, order):
    x = np.arange(100.0, 5100)[::order]
    assert [record["value"] for record in losses_report(x, worst=count).worst] == sorted(x, reverse=True)[:count]

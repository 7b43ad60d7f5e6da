"""A figure that is finite is found, however large or small the sums on the way to it."""

import math
import pickle

import mpmath
import numpy as np
import pytest
from pytest import approx
from summaries import stderr

import logscore as ls

LARGEST = np.finfo(float).max


def mean_and_error(values, weights, clusters=None):
    with mpmath.workdps(40):
        x, w = (np.array(list(map(mpmath.mpf, each))) for each in (values, weights))
        mean = (x * w).sum() / w.sum()
        deviations = w * (x - mean)
        if clusters is not None:
            deviations = np.array([deviations[clusters == key].sum() for key in np.unique(clusters)])
        units = len(deviations)
        return approx(
            (float(mean), float(mpmath.sqrt((deviations**2).sum() * units / (units - 1)) / w.sum())), rel=1e-11
        )


@pytest.mark.parametrize("groups", [None, 3, 9000])
@pytest.mark.parametrize(
    ("huge", "scale"), [(LARGEST, None), (1e200, None), (1e20, 1e300), (LARGEST, 1e300), (3, 1e-310)]
)
def test_a_report(groups, huge, scale, rng):
    count = 18_000 if groups == 9000 else 3000
    losses = (
        np.where(np.arange(count) % 1500 < 4, huge, rng.uniform(50, 60, count))
        if huge > 3
        else np.full(count, 50.0) + np.arange(count) % 2
    )
    weights = None if scale is None else rng.integers(1, 4, count) * scale
    by = None if groups is None else np.arange(count) % groups
    running = ls.Evaluator(kind="logits").update(np.zeros(count), losses, sample_weight=weights, by=by)
    report, weights = pickle.loads(pickle.dumps(running)).result(), np.ones(count) if scale is None else weights
    assert (report.log_loss, report.stderr) == mean_and_error(losses, weights)
    assert (report.impossible, report.quantiles[1.0]) == (0, losses.max())
    for key in range(2 * bool(groups)):
        group = report.groups[key]
        assert (group.log_loss, group.stderr) == mean_and_error(losses[by == key], weights[by == key])


def test_a_large_binary_batch_and_an_infinite_loss_beside_it():
    logits = np.full(100_000, LARGEST)
    running = ls.Evaluator(kind="logits").update(np.zeros(len(logits)), logits)
    assert (running.result().log_loss, running.result().stderr) == (LARGEST, 0)
    report = running.update([0], [np.inf]).result()
    assert (report.log_loss, report.impossible) == (np.inf, 1)


@pytest.mark.parametrize("clustered", [False, True])
def test_a_comparison_with_huge_losses_on_both_sides(clustered):
    a, b = np.full((2, 100), 50.0)
    a[:3], b[3:80] = LARGEST, LARGEST
    clusters = np.arange(100) // 5 if clustered else None
    result = ls.compare(np.zeros(100), a, b, kind="logits", cluster=clusters)
    assert (result.difference, result.stderr) == mean_and_error(b - a, np.ones(100), clusters)
    assert result.log_loss_b == approx(LARGEST * 0.77, rel=1e-12)


STEPS = np.arange(120_000)
NOISE = np.random.default_rng(0).normal(size=len(STEPS))


@pytest.mark.parametrize("weights", [None, 1 + STEPS % 5, 1e-20 * (1 + STEPS % 5), np.exp(3 * NOISE[::-1])])
@pytest.mark.parametrize(
    "losses",
    [
        1e6 + 1e-3 * NOISE,
        100 + STEPS * 1e-7,
        np.full(len(STEPS), 0.1),
        np.where(STEPS < 9000, 1e9 + NOISE, 50 + NOISE),
        np.where(STEPS < 9000, 50 + NOISE, 1e9 + NOISE),
    ],
    ids=["steady", "rising", "constant", "falls", "leaps"],
)
def test_groups_keep_their_digits_whatever_came_first(losses, weights):
    by = np.where(STEPS > 100_000, STEPS % 9, STEPS % 3)
    report = ls.evaluate(np.zeros(len(STEPS)), losses, kind="logits", by=by, sample_weight=weights)
    for key in (0, 8):
        x = ls.log_loss(np.zeros(len(STEPS)), losses, kind="logits", reduction="none")[by == key]
        w = np.ones(len(x)) if weights is None else weights[by == key]
        mean = math.fsum(w * x) / math.fsum(w)
        assert report.groups[key].log_loss == pytest.approx(mean, rel=1e-14)
        # Each deviation is taken from a rounded mean.
        expected = stderr(x - x[0], w)
        assert report.groups[key].stderr == pytest.approx(
            expected, rel=1e-12, abs=1e-15 * mean * math.hypot(*w / w.sum())
        )

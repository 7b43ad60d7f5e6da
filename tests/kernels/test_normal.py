import math

import ml_dtypes
import mpmath
import numpy as np
import pandas as pd
import pytest
import scipy.stats

from logscore.continuous.normal import normal_kl_divergence, normal_log_loss

BOUNDS = {np.float64: (1e-12, 1e-300), np.float32: (1e-5, 1e-35)}


def exact_loss(y, mean, std):
    """The loss, and the size of its terms."""
    terms = [((y - mean) / std) ** 2 / 2, mpmath.log(std), mpmath.log(2 * mpmath.pi) / 2]
    return sum(terms), sum(map(abs, terms))


def exact_kl(mean_p, std_p, mean_q, std_q):
    ratio = std_p / std_q
    value = ((ratio**2 - 1) / 2 - mpmath.log(ratio)) + ((mean_p - mean_q) / std_q) ** 2 / 2
    return value, value


def assert_exact(function, exact, *arguments, dtype):
    values = function(*arguments, reduction="none")
    assert values.dtype == dtype
    relative, absolute = BOUNDS[dtype]
    with mpmath.workdps(80):
        for value, *sample in zip(values, *np.broadcast_arrays(*arguments), strict=True):
            expected, size = exact(*(mpmath.mpf(float(number)) for number in sample))
            if expected > np.finfo(dtype).max:
                assert value == np.inf, sample
            else:
                assert abs(float(value) - expected) <= max(relative * size, absolute), sample


def draw_normals(dtype, spread, closeness, count=300):
    """Pairs whose scales span 10^+-spread, and which differ by about `closeness`."""
    rng = np.random.default_rng([spread, int(-math.log10(closeness) + 9)])
    std = 10 ** rng.uniform(-spread, spread, count)
    mean = std * rng.standard_normal(count) * rng.choice([0, 1, 100], count)
    steps = closeness * rng.standard_normal((2, count))
    return [
        a.astype(dtype) for a in (mean, std, mean + std * steps[0] * rng.choice([0, 1], count), std * np.exp(steps[1]))
    ]


@pytest.mark.parametrize("closeness", [2, 0.3, 1e-3, 1e-7, 1e-15])
@pytest.mark.parametrize(("dtype", "spread"), [(np.float64, 1), (np.float64, 300), (np.float32, 1), (np.float32, 33)])
def test_accuracy(dtype, spread, closeness):
    mean_p, std_p, mean_q, std_q = draw_normals(dtype, spread, closeness)
    assert_exact(normal_kl_divergence, exact_kl, mean_p, std_p, mean_q, std_q, dtype=dtype)
    assert_exact(normal_log_loss, exact_loss, mean_p, mean_q, std_q, dtype=dtype)


@pytest.mark.parametrize("dtype", BOUNDS)
def test_the_ends_of_the_range(dtype):
    info = np.finfo(dtype)
    stds = np.array([info.smallest_subnormal, info.tiny, info.tiny * 1e7, 1e-9, 1, 3, info.max / 1e7, info.max], dtype)
    means = np.array([-info.max, 0, info.smallest_subnormal, 1, info.max], dtype)
    mean_p, std_p, mean_q, std_q = (grid.ravel() for grid in np.meshgrid(means, stds, means, stds))
    assert_exact(normal_kl_divergence, exact_kl, mean_p, std_p, mean_q, std_q, dtype=dtype)
    assert_exact(normal_log_loss, exact_loss, mean_p, mean_q, std_q, dtype=dtype)


def test_closed_forms():
    assert normal_kl_divergence(0, 1, 1, 2) == pytest.approx(0.4431471805599453, rel=1e-14)
    assert normal_kl_divergence(1000, 1, 1001, 1, base=2) == pytest.approx(0.5 / math.log(2), rel=1e-14)
    mean, std, y, _ = draw_normals(np.float64, 2, 1, count=100_003)
    assert not normal_kl_divergence(mean, std, mean, std, reduction="none").any()
    assert normal_log_loss(y, mean, std) == pytest.approx(-scipy.stats.norm.logpdf(y, mean, std).mean(), rel=1e-12)
    assert normal_log_loss(y, mean, std, threads=1) == normal_log_loss(y, mean, std, threads=3)


def test_targets_and_python_numbers_keep_their_digits_but_do_not_widen_the_result():
    mean, std = np.float32([1e6, 0.1]), np.float32([1e-3, 0.7])
    assert_exact(normal_log_loss, exact_loss, np.array([1e6 + 0.01, 0.1]), mean, std, dtype=np.float32)
    assert_exact(normal_kl_divergence, exact_kl, mean, std, 0, 1, dtype=np.float32)
    assert_exact(normal_kl_divergence, exact_kl, mean, std, 0.1, 0.7, dtype=np.float32)
    assert_exact(normal_kl_divergence, exact_kl, mean, std.astype(np.float64), 0, 1, dtype=np.float64)
    assert_exact(normal_log_loss, exact_loss, mean, 0, 3, dtype=np.float64)
    for half in (np.float16, ml_dtypes.bfloat16):
        assert_exact(normal_kl_divergence, exact_kl, std.astype(half), std.astype(half), 0, 1, dtype=np.float32)


def test_broadcasting_weights_and_out():
    rng = np.random.default_rng(1)
    y, mean, std = rng.random((700, 3)).T[::-1], rng.random((1, 3, 1)), rng.random(700) + 0.01
    weights = rng.integers(0, 3, (3, 700))
    expected = -scipy.stats.norm.logpdf(y, mean, std) * weights
    out = np.empty((1, 3, 700))
    assert normal_log_loss(y, mean, std, sample_weight=weights, reduction="none", out=out) is out
    np.testing.assert_allclose(out, expected, rtol=1e-12, atol=1e-13)
    assert normal_log_loss(y, mean, std, sample_weight=weights) == pytest.approx(expected.sum() / weights.sum())
    with pytest.raises(ValueError, match="out overlaps"):
        normal_log_loss(0, 0, std, reduction="none", out=std)
    with pytest.raises(ValueError, match=r"y has shape \(700, 1\) and mean has shape \(700,\)"):
        normal_log_loss(std[:, None], std, 1)


def test_huge_weights_on_losses_of_both_signs():
    y, std = np.array([0, 0, 9.0]), np.array([1e-9, 1e-9, 1])
    expected = -scipy.stats.norm.logpdf(y, 0, std).mean()
    assert normal_log_loss(y, 0, std, sample_weight=[5e307] * 3) == pytest.approx(expected, rel=1e-12)


def test_frames_are_matched_by_name():
    y, mean = pd.DataFrame({"a": [1.0], "b": [5.0]}), pd.DataFrame({"b": [5.0], "a": [1.0]})
    assert normal_log_loss(y, mean, 1) == pytest.approx(math.log(2 * math.pi) / 2)


@pytest.mark.parametrize("dtype", BOUNDS)
@pytest.mark.parametrize(
    ("function", "names"),
    [(normal_log_loss, ["y", "mean", "std"]), (normal_kl_divergence, ["mean_p", "std_p", "mean_q", "std_q"])],
)
def test_a_bad_value_is_named_unless_its_weight_is_zero(function, names, dtype):
    weights = np.arange(70_000) != 66_001
    for name in names:
        for bad in [np.nan, np.inf, -np.inf] + [0, -1] * name.startswith("std"):
            arguments = {other: np.ones(70_000, dtype) for other in names}
            clean = function(**arguments)
            arguments[name][66_001] = bad
            with pytest.raises(ValueError, match=f"^{name} at sample 66001 is"):
                function(**arguments)
            assert function(**arguments, sample_weight=weights) == pytest.approx(clean)

"""What each option means."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import assert_close
from samples import FORMS, awkward_layouts, every_form, full_floats, problem, probs_and_logits

import logscore as ls

hard_label_forms = pytest.mark.parametrize("form", ["log_loss", "binary_log_loss"])


@every_form
@full_floats
def test_reductions(form, dtype):
    score, arguments = problem(form, (4, 6), dtype=dtype)
    values, mean, total = score(*arguments, reduction="none"), score(*arguments), score(*arguments, reduction="sum")
    assert (values.shape, values.dtype) == ((4, 6), dtype)
    assert type(mean) is type(total) is float
    assert_close([mean, total], [values.mean(dtype=float), values.sum(dtype=float)], dtype)


@every_form
def test_options_are_keyword_only(form):
    with pytest.raises(TypeError):
        FORMS[form][0](*problem(form)[1], "probs")


@every_form
def test_no_samples(form):
    score, arguments = problem(form)
    empty = [x[:0] for x in arguments]
    assert score(*empty, reduction="sum") == 0
    assert score(*empty, reduction="none").shape == (0,)


def test_a_single_row_has_no_sample_axis():
    value = ls.entropy([0.5, 0.5], reduction="none")
    assert np.shape(value) == ()
    assert_close(value, math.log(2))


def test_binary_scalars():
    assert_close(ls.binary_log_loss(1, 0.25), math.log(4))
    assert_close(ls.binary_kl_divergence(1.0, 0.25), math.log(4))


@every_form
@pytest.mark.parametrize("base", [2, 10, 1.5])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_base(form, base, reduction):
    score, arguments = problem(form)
    nats = score(*arguments, reduction=reduction)
    assert_close(score(*arguments, reduction=reduction, base=base), nats / math.log(base))


@probs_and_logits
def test_perplexity(rng, kind):
    _, (y, pred) = problem("log_loss", kind=kind)
    options = {"kind": kind, "sample_weight": rng.random(50), "ignore_index": 2, "eps": 0.1}
    expected = math.exp(ls.log_loss(y, pred, **options))
    assert_close(ls.perplexity(y, pred, **options), expected)
    assert_close(ls.perplexity(y, pred, base=2, **options), expected)


def test_perplexity_overflows_to_infinity():
    assert ls.perplexity([0], [[0.0, 1000.0]], kind="logits") == math.inf
    assert ls.perplexity([0], [[0.0, 1.0]]) == math.inf


def test_kind_is_never_guessed():
    assert_close(ls.log_loss([0], [[1.0, 0.0]], kind="logits"), math.log1p(math.exp(-1)))


@every_form
@full_floats
@pytest.mark.parametrize("weight_type", ["f8", "f4", "f2", "i8", "u1", "?"])
def test_weights(rng, form, dtype, weight_type):
    score, arguments = problem(form, (5, 30), dtype=dtype)
    weights = (rng.integers(4, size=(5, 30)) * 1.1).astype(weight_type)
    weighted = score(*arguments, reduction="none") * weights.astype(float)
    values = score(*arguments, sample_weight=weights, reduction="none")
    assert values.dtype == dtype
    assert_close(values, weighted, dtype)
    assert_close(score(*arguments, sample_weight=weights, reduction="sum"), weighted.sum(), dtype)
    assert_close(score(*arguments, sample_weight=weights), weighted.sum() / weights.sum(dtype=float), dtype)


@every_form
@full_floats
@pytest.mark.parametrize("scale", [5e-324, 1e-310, 1e-60, 1e60, 1e307])
def test_the_scale_of_the_weights_leaves_the_mean_alone(rng, form, dtype, scale):
    score, arguments = problem(form, (300,), dtype=dtype)
    weights = rng.integers(1, 9, size=300)
    assert_close(score(*arguments, sample_weight=weights * scale), score(*arguments, sample_weight=weights), dtype)


@full_floats
def test_the_smallest_weight_keeps_an_infinite_loss(dtype):
    assert ls.log_loss([1, 1], np.array([0, 0.5], dtype), sample_weight=[5e-324, 1]) == math.inf


@every_form
@probs_and_logits
@full_floats
@pytest.mark.parametrize("junk", [np.nan, np.inf, -np.inf, -7.0, 0.0])
def test_samples_of_weight_zero_may_hold_anything(rng, form, kind, dtype, junk):
    score, arguments = problem(form, (300,), kind=kind, dtype=dtype)
    weights = rng.integers(3, size=300)
    expected = score(*arguments, reduction="none") * weights
    for argument in arguments:
        argument[weights == 0] = junk if argument.dtype.kind == "f" else 2**40
    assert_close(score(*arguments, sample_weight=weights, reduction="none"), expected, dtype)
    assert_close(score(*arguments, sample_weight=weights), expected.sum() / weights.sum(), dtype)


@hard_label_forms
@probs_and_logits
@pytest.mark.parametrize("ignored, label_type", [(-100, "i8"), (-100, "i1"), (-100, "f4"), (255, "u1"), (0, "i4")])
def test_ignored_samples_may_hold_anything(rng, form, kind, ignored, label_type):
    score, (y, pred) = problem(form, (600,), kind=kind)
    losses, weights = score(y, pred, reduction="none"), rng.random(600)
    y = np.where(rng.random(600) < 0.3, ignored, y).astype(label_type)
    kept = y != ignored
    pred[~kept] = np.nan
    assert_close(score(y, pred, ignore_index=ignored, reduction="none"), losses * kept)
    assert_close(score(y, pred, ignore_index=ignored), losses[kept].mean())
    expected = np.average(losses, weights=weights * kept)
    assert_close(score(y, pred, ignore_index=ignored, sample_weight=weights), expected)
    assert_close(score(y, pred, ignore_index=ignored, sample_weight=np.where(kept, weights, np.nan)), expected)


def test_eps_applies_after_rescaling():
    assert_close(ls.log_loss([0], [[1, 999]], kind="counts", eps=0.01), -math.log(0.01))
    assert_close(ls.kl_divergence([1, 0], [0, 1], eps=0.25), math.log(5))
    assert_close(ls.log_loss([0, 1], [1.0, 0.0], eps=1e-20), -math.log(1e-20))


@every_form
@probs_and_logits
def test_unchecked_valid_input_scores_the_same(form, kind):
    score, arguments = problem(form, kind=kind)
    assert_close(score(*arguments, check=False, reduction="none"), score(*arguments, reduction="none"))


def test_unchecked_log_loss_reads_one_value_and_does_not_rescale():
    assert_close(ls.log_loss([0, 1], [[0.5, np.nan], [7, 0.25]], check=False, reduction="none"), np.log([2, 4]))


def test_unchecked_rows_are_taken_to_sum_to_one():
    assert_close(ls.entropy([0.25, 0.25], check=False), math.log(2))
    assert_close(ls.cross_entropy([0.5, 0.5], [0.25, 0.25], check=False), math.log(4))


def test_unchecked_counts_are_still_rescaled():
    assert_close(ls.log_loss([0], [[1, 3]], kind="counts", check=False), math.log(4))


@every_form
@full_floats
@pytest.mark.parametrize("shape", [(300,), (7, 40)])
def test_out(form, dtype, shape):
    score, arguments = problem(form, shape, dtype=dtype)
    expected = score(*arguments, reduction="none")
    for name, out in awkward_layouts(np.zeros(shape, dtype)):
        if name in ("fortran", "sliced", "padded", "reversed"):
            out[...] = -1
            assert score(*arguments, reduction="none", out=out) is out
            assert_array_equal(out, expected, err_msg=name)


def test_strided_out_leaves_the_gaps_alone():
    score, arguments = problem("binary_log_loss")
    buffer = np.full(120, -1.0)
    score(*arguments, reduction="none", out=buffer[:100:2])
    assert (buffer[1::2] == -1).all()
    assert (buffer[100:] == -1).all()


def test_out_may_be_a_memory_map(tmp_path):
    score, arguments = problem("log_loss")
    out = np.lib.format.open_memmap(tmp_path / "losses.npy", "w+", float, (50,))
    assert score(*arguments, reduction="none", out=out) is out
    out.flush()
    assert_array_equal(np.load(tmp_path / "losses.npy"), score(*arguments, reduction="none"))


def test_show_config(capsys):
    config = ls.show_config(mode="dicts")
    assert set(config) == {"version", "isa", "available_isas", "openmp", "threads"}
    assert config["isa"] in config["available_isas"]
    assert "baseline" in config["available_isas"]
    assert not capsys.readouterr().out
    ls.show_config()
    printed = capsys.readouterr().out
    assert all(str(config[key]) in printed for key in ("version", "isa", "threads"))


@pytest.mark.parametrize("bits", [1, 2])
def test_fair_coins_cost_whole_bits(bits):
    uniform = np.full(2**bits, 2.0**-bits)
    assert ls.entropy(uniform, base=2) == ls.cross_entropy(uniform, uniform, base=2) == bits
    assert ls.log_loss([0, 1], [uniform] * 2, base=2) == bits


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_the_widest_integers_round_as_numpy_rounds_them(rng, dtype):
    weights = rng.integers(0, np.iinfo(dtype).max, 999, dtype) >> rng.integers(64, size=999).astype(dtype)
    losses = ls.log_loss(np.ones(999), np.full(999, 0.5), sample_weight=weights, reduction="none", base=2)
    np.testing.assert_array_equal(losses, weights.astype(np.float64))
    with pytest.raises(ValueError, match="must be finite and non-negative"):
        ls.log_loss([1], [0.5], sample_weight=np.int64([-1]))

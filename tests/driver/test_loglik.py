"""kind="loglik": each element is the log-probability of what happened."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import assert_close, output_type
from samples import awkward_layouts, every_float

import logscore as ls


@every_float
def test_values_in_every_layout(rng, dtype):
    logs = -rng.exponential(3, (37, 41)).astype(dtype)
    exact = -logs.astype(float)
    assert_close(ls.perplexity(None, logs, kind="loglik"), math.exp(math.fsum(exact.flat) / exact.size))
    for name, array in awkward_layouts(logs):
        values = ls.log_loss(None, array, kind="loglik", reduction="none")
        assert values.dtype == output_type(logs)
        assert_array_equal(values, exact, name)


def test_options():
    logs, out = [0.0, -1.0, -np.inf, 5.0], np.empty(4)
    options = {"kind": "loglik", "sample_weight": [1, 3, 1, 0]}
    assert ls.log_loss(None, logs, **options) == np.inf
    ls.log_loss(None, logs, eps=0.25, base=2, reduction="none", out=out, **options)
    assert_close(out, [0, 3 / math.log(2), 2, 0])
    assert not np.signbit(out).any()


@pytest.mark.parametrize(
    ("y", "logs", "options", "words"),
    [
        (None, [[-1, -2], [-3, 1e-7]], {}, r"pred at sample \(1, 1\) is 1e-07, .* at most 0; if that is rounding"),
        (None, [3.0, 0.5], {}, "losses, negate them$"),
        (None, [-3.0, 0.5], {}, "if these are logits"),
        (None, [-1, np.nan], {}, "sample 1 is a NaN"),
        ([0, 1], [-1, -2], {}, "y must be None"),
        (None, [-1, -2], {"ignore_index": -100}, "ignore_index= cannot act"),
        (None, [-1, -2], {"temperature": 2}, "divides logits"),
        (None, [[-1, -2]], {"classes": 2}, "element by element"),
        (None, [[-1, -2]], {"axis": 0}, "axis= cannot act"),
    ],
)
def test_errors(y, logs, options, words):
    with pytest.raises(ValueError, match=words):
        ls.log_loss(y, logs, kind="loglik", **options)


def test_other_measures_refuse_it():
    with pytest.raises(ValueError, match="is for log_loss"):
        ls.kl_divergence([-1.0], [-1.0], kind="loglik")


def test_ragged_lists_are_named():
    with pytest.raises(ValueError, match=r"pred has 1 values in row 1, but 2 in those before it; .* evaluate"):
        ls.perplexity(None, [[-1.0, -2.0], [-3.0]], kind="loglik")

"""Batches whose length is around a vector, a tile or a block, and long sums."""

import math

import numpy as np
import pytest
import reference
from samples import FORMS, every_form, full_floats, problem, probs_and_logits

COUNTS = [1, 2, *(n + step for n in (4, 8, 16, 32, 64, 256, 512, 16384, 32768) for step in (-1, 0, 1))]


def seven_exact_samples(form, kind, dtype):
    score, arguments = problem(form, (7,), 3, kind, dtype)
    return score, arguments, reference.evaluate(FORMS[form][0].__name__, *arguments, kind=kind)


@every_form
@probs_and_logits
@full_floats
def test_every_sample_is_scored_once(rng, form, kind, dtype):
    score, arguments, exact = seven_exact_samples(form, kind, dtype)
    for count in COUNTS:
        picks, weights = rng.integers(7, size=count), rng.random(count)
        batch, expected = [x[picks] for x in arguments], exact[picks]
        reference.assert_close(score(*batch, reduction="none"), expected, dtype)
        reference.assert_close(score(*batch, reduction="sum"), expected.sum(), dtype)
        reference.assert_close(score(*batch), expected.mean(), dtype)
        reference.assert_close(score(*batch, sample_weight=weights), np.average(expected, weights=weights), dtype)


@pytest.mark.parametrize("form", ["binary_log_loss", "binary_kl_divergence", "log_loss"])
@full_floats
def test_long_sums_do_not_drift(form, dtype):
    score, arguments, exact = seven_exact_samples(form, "probs", dtype)
    repeats = 300_000
    batch = [np.repeat(x, repeats, axis=0) for x in arguments]
    reference.assert_close(score(*batch, reduction="sum"), math.fsum(exact) * repeats, dtype)

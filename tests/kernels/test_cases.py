"""Known answers, most of them inputs on which the textbook formula fails."""

from math import inf

import numpy as np
import pytest
import reference

import logscore as ls

# name: (measure, kind, dtype, arguments, value of each sample)
CASES = {
    "ll_plain": (
        "log_loss",
        "probs",
        "float64",
        [[0, 2], [[0.5, 0.25, 0.25], [0.1, 0.2, 0.7]]],
        [0.6931471805599453, 0.3566749439387324],
    ),
    "ll_tiny_prob": (
        "log_loss",
        "probs",
        "float64",
        [[1, 1, 1], [1e-30, 5e-324, 0.0]],
        [69.07755278982137, 744.4400719213812, inf],
    ),
    "ll_one_minus_p": ("log_loss", "probs", "float64", [[0, 0], [1e-20, 1e-12]], [1e-20, 1.0000000000005e-12]),
    "ll_single_class": (
        "log_loss",
        "probs",
        "float64",
        [[1, 1], [0.75, 0.5]],
        [0.2876820724517809, 0.6931471805599453],
    ),
    "ll_confident_binary": (
        "log_loss",
        "logits",
        "float64",
        [[0, 1], [-46.0, 46.0]],
        [1.0530617357553812e-20, 1.0530617357553812e-20],
    ),
    "ll_confident_multi": (
        "log_loss",
        "logits",
        "float64",
        [[0, 0], [[46.0, 0.0, 0.0], [25.0, 0.0, 0.0]]],
        [2.1061234715107623e-20, 2.777588772954229e-11],
    ),
    "ll_confident_wrong_f32": ("log_loss", "logits", "float32", [[1], [[120.0, 0.0, 0.0]]], [120.0]),
    "ll_infinite_binary_logit": (
        "log_loss",
        "logits",
        "float64",
        [[0, 1, 1, 0], [-inf, inf, -inf, inf]],
        [0.0, 0.0, inf, inf],
    ),
    "ll_masked_classes": (
        "log_loss",
        "logits",
        "float64",
        [[2, 0], [[-inf, 0.0, 1.0], [-inf, 0.0, 1.0]]],
        [0.3132616875182228, inf],
    ),
    "ce_shared_zero": (
        "cross_entropy",
        "probs",
        "float64",
        [[[0.25, 0.75, 0.0]], [[0.5, 0.5, 0.0]]],
        [0.6931471805599453],
    ),
    "ce_shared_mask": (
        "cross_entropy",
        ("logits", "logits"),
        "float64",
        [[[0.0, 1.0, -inf]], [[1.0, 0.0, -inf]]],
        [1.0443202661482278],
    ),
    "h_one_hot": ("entropy", "probs", "float64", [[[0.0, 1.0, 0.0]]], [0.0]),
    "h_subnormal_f32": ("entropy", "probs", "float32", [[[1.0, 1.0000002153053333e-39]]], [9.080083796136294e-38]),
    "h_masked": ("entropy", "logits", "float64", [[[3.0, -inf, 3.0]]], [0.6931471805599453]),
    "kl_plain": ("kl_divergence", "probs", "float64", [[[0.75, 0.25]], [[0.25, 0.75]]], [0.5493061443340549]),
    "kl_near_equal": (
        "kl_divergence",
        "probs",
        "float64",
        [
            [[0.375, 0.5, 0.125], [0.375, 0.5, 0.125]],
            [[0.3750000009313226, 0.4999999990686774, 0.125], [0.3750000000000284, 0.4999999999999716, 0.125]],
        ],
        [2.023844054468563e-18, 1.884851656208047e-27],
    ),
    "kl_sum_off_by_rounding_f32": (
        "kl_divergence",
        "probs",
        "float32",
        [[[0.25, 0.75]], [[0.25, 0.7500000596046448]]],
        [5.921188915664708e-16],
    ),
    "kl_ratio_overflows": ("kl_divergence", "probs", "float64", [[[0.5, 0.5]], [[1.0, 1e-310]]], [356.20754223351713]),
    "kl_zeros": (
        "kl_divergence",
        "probs",
        "float64",
        [[[0.25, 0.75, 0.0], [0.25, 0.5, 0.25]], [[0.5, 0.5, 0.0], [0.5, 0.5, 0.0]]],
        [0.13081203594113697, inf],
    ),
    "kl_logits_near_equal": (
        "kl_divergence",
        "logits",
        "float64",
        [[[0.5, -1.25, 2.0]], [[0.5000000009313226, -1.2500000009313226, 2.0]]],
        [8.075295151381837e-20],
    ),
    "kl_logits_near_equal_f32": (
        "kl_divergence",
        "logits",
        "float32",
        [
            [[0.5, -1.25, 2.0], [0.5, -1.25, 2.0]],
            [[0.5078125, -1.2578125, 2.0], [0.50006103515625, -1.25006103515625, 2.0]],
        ],
        [5.687367421699263e-06, 3.4683361129678835e-10],
    ),
    "kl_logits_shifted": (
        "kl_divergence",
        "logits",
        "float64",
        [
            [[0.5, -1.25, 2.0], [0.5, -1.25, 2.0]],
            [[1024.5, 1022.75, 1026.0], [1024.5000009536743, 1022.7499990463257, 1026.0]],
        ],
        [0.0, 8.467561574896995e-14],
    ),
    "kl_logits_masks": (
        "kl_divergence",
        "logits",
        "float64",
        [[[0.0, 1.0, -inf], [0.0, 1.0, -inf], [0.0, 1.0, 0.0]], [[1.0, 0.0, -inf], [1.0, 0.0, 0.0], [1.0, 0.0, -inf]]],
        [0.46211715726000974, 0.7003001836738381, inf],
    ),
    "kl_logits_underflowed_p_masked_q": ("kl_divergence", "logits", "float64", [[[0.0, -800.0]], [[0.0, -inf]]], [inf]),
    "kl_logits_underflowed_p_large_q": (
        "kl_divergence",
        "logits",
        "float64",
        [[[0.0, -2000.0]], [[0.0, 0.0]]],
        [0.6931471805599453],
    ),
    "js_plain": ("js_divergence", "probs", "float64", [[[0.75, 0.25]], [[0.25, 0.75]]], [0.13081203594113697]),
    "js_disjoint": ("js_divergence", "probs", "float64", [[[1.0, 0.0, 0.0]], [[0.0, 1.0, 0.0]]], [0.6931471805599453]),
    "js_midpoint_underflows": (
        "js_divergence",
        "probs",
        "float64",
        [[[0.25, 0.75, 5e-324]], [[0.5, 0.5, 0.0]]],
        [0.03382207556860523],
    ),
    "js_logits_near_equal": (
        "js_divergence",
        "logits",
        "float64",
        [[[0.5, -1.25, 2.0]], [[0.5000000009313226, -1.2500000009313226, 2.0]]],
        [2.018823787948732e-20],
    ),
    "ll_rounded_row": (
        "log_loss",
        "probs",
        "float64",
        [[0, 1], [[0.33, 0.33, 0.33], [0.34, 0.34, 0.33]]],
        [1.0986122886681098, 1.0887599922250981],
    ),
    "js_near_equal": (
        "js_divergence",
        "probs",
        "float64",
        [[[0.375, 0.5, 0.125]], [[0.3750000009313226, 0.4999999990686774, 0.125]]],
        [5.059610136694977e-19],
    ),
    "kl_logits_p_underflows_q_does_not": (
        "kl_divergence",
        "logits",
        "float64",
        [[[0, -800.0]], [[0, -40.0]]],
        [4.248354255291589e-18],
    ),
    "kl_correction_cancels_f32": (
        "kl_divergence",
        "probs",
        "float32",
        [[[1, 1e-20]], [[0.9999999403953552, 2e-20]]],
        [3.06852869306889e-21],
    ),
}


def arrays(measure, dtype, arguments):
    if measure == "log_loss":
        return [np.array(arguments[0]), np.array(arguments[1], dtype)]
    return [np.array(argument, dtype) for argument in arguments]


@pytest.mark.parametrize("name", CASES)
def test_known_answer(name):
    measure, kind, dtype, arguments, expected = CASES[name]
    function, arguments = getattr(ls, measure), arrays(measure, dtype, arguments)
    values = function(*arguments, kind=kind, reduction="none")
    assert values.dtype == dtype
    reference.assert_close(values, expected, dtype)
    reference.assert_close(function(*arguments, kind=kind), np.mean(expected), dtype)
    reference.assert_close(function(*arguments, kind=kind, reduction="sum"), np.sum(expected), dtype)


@pytest.mark.parametrize("name", CASES)
def test_reference_gives_known_answer(name):
    measure, kind, dtype, arguments, expected = CASES[name]
    values = reference.evaluate(measure, *arrays(measure, dtype, arguments), kind=kind)
    np.testing.assert_allclose(values, expected, rtol=1e-15, atol=0)

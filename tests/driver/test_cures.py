"""Whatever an error advises gives the right value for the input at hand."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special, stats

import logscore as ls
from logscore._errors import BadInput, Option

RNG = np.random.default_rng(0)
P, ROWS, OTHER_ROWS = RNG.uniform(0.02, 0.98, 60), *RNG.dirichlet(np.ones(3), (2, 60))
Y, CLASS = (RNG.random(60) < P).astype(int), np.arange(60) % 3
BINARY, CATEGORICAL = -np.log(np.where(Y, P, 1 - P)), -np.log(ROWS[np.arange(60), CLASS])
KL = stats.entropy(ROWS, OTHER_ROWS, axis=1).mean()
KEPT = np.arange(60) % 7 > 0
scorers = pytest.mark.parametrize("score", [ls.log_loss, lambda *a, **k: ls.evaluate(*a, **k).log_loss])


def advice(function, *arguments, **options):
    """The message, and the options with a value that it offers."""
    with pytest.raises(BadInput) as error:
        function(*arguments, **options)
    words = error.value.words()
    return str(error.value), [
        {word.name: word.value} for word in words if isinstance(word, Option) and word[1] is not None
    ]


@scorers
@pytest.mark.parametrize(
    ("y", "pred", "expected"),
    [
        (2 * Y - 1, P, BINARY),
        (2.0 * Y - 1, P, BINARY),
        (Y + 1, P, BINARY),
        (CLASS + 1, ROWS, CATEGORICAL),
        (np.where(KEPT, Y, -1), P, BINARY[KEPT]),
        (np.where(KEPT, Y, 9), P, BINARY[KEPT]),
        (np.where(KEPT & (CLASS < 2), CLASS, -100), ROWS, CATEGORICAL[KEPT & (CLASS < 2)]),
        (np.where(KEPT, CLASS, 255), ROWS, CATEGORICAL[KEPT]),
        (Y, special.logit(P), BINARY),
        (CLASS, np.log(ROWS), CATEGORICAL),
        (CLASS, np.log(ROWS) + 1, CATEGORICAL),
        (CLASS, ROWS * 0.7, CATEGORICAL),
        (CLASS[:3], ROWS[:3].T, CATEGORICAL[:3]),
    ],
)
def test_the_one_cure_that_is_offered(score, y, pred, expected):
    (options,) = advice(score, y, pred)[1]
    assert score(y, pred, **options) == approx(expected.mean(), rel=1e-12)


@pytest.mark.parametrize("y", [255 * Y, CLASS - 1])
def test_a_label_that_may_be_a_class_or_a_marker_gets_both_with_their_conditions(y):
    pred, expected = (P, BINARY) if y.max() == 255 else (ROWS, CATEGORICAL)
    message, (as_class, as_marker) = advice(ls.log_loss, y, pred)
    assert "if the classes are these" in message and "if it marks" in message and "ignore_index" in as_marker
    assert ls.log_loss(y, pred, **as_class) == approx(expected.mean(), rel=1e-12)


@scorers
@pytest.mark.parametrize(
    ("pred", "words"),
    [
        (100 * P, "divide percentages by 100"),
        (np.append(P[1:], 1 + 1e-7), "rounding, clip"),
        (np.append(ROWS[1:], [[0.5, 0.5, -1e-17]], axis=0), "rounding, clip"),
        (pd.DataFrame({"old": P / 2, "new": P / 3}), "just one as pred="),
    ],
)
def test_what_no_kind_cures(score, pred, words):
    message, options = advice(score, Y, pred)
    assert words in message and not options and "kind=" not in message


@pytest.mark.parametrize(("y", "shape"), [(Y, -1), (None, -1), (CLASS[:6], (6, 10))])
def test_log_probabilities_are_pointed_to_loglik(y, shape):
    logs = -BINARY.reshape(shape)
    for kind in "probs", "logprobs":
        assert {"kind": "loglik"} in advice(ls.log_loss, y, logs, kind=kind)[1]
    assert ls.log_loss(None, logs, kind="loglik") == approx(BINARY.mean(), rel=1e-12)
    assert "for those of label 1, take their exp" in advice(ls.log_loss, Y, np.log(P))[0]


@pytest.mark.parametrize("p", [ROWS, np.log(ROWS)])
def test_each_side_of_a_divergence_keeps_its_own_kind(p):
    q = np.log(OTHER_ROWS)
    (options,) = advice(ls.kl_divergence, p, q)[1]
    assert ls.kl_divergence(p, q, **options) == approx(KL, rel=1e-12)
    assert ls.cross_entropy(p, q, **options) == approx(KL + stats.entropy(ROWS, axis=1).mean(), rel=1e-12)


def test_classes_along_another_axis():
    assert "pass axis=0" in advice(ls.kl_divergence, ROWS.T, OTHER_ROWS.T)[0]
    assert ls.kl_divergence(ROWS.T, OTHER_ROWS.T, axis=0) == approx(KL, rel=1e-12)


@pytest.mark.parametrize("y", [CLASS, None])
def test_two_models_share_one_kind(y):
    message, options = advice(ls.compare, y, ROWS, np.log(OTHER_ROWS))
    assert "pred_b" in message and "of one kind" in message and not options
    (options,) = advice(ls.compare, y, np.log(ROWS), np.log(OTHER_ROWS))[1]
    assert ls.compare(y, np.log(ROWS), np.log(OTHER_ROWS), **options).kl == approx(KL, rel=1e-12)


@pytest.mark.parametrize(
    "call",
    [
        lambda: ls.compare(None, ROWS, OTHER_ROWS, ignore_index=-100),
        lambda: ls.compare(None, "a", "b", data=pd.DataFrame({"a": P, "b": P}), ignore_index=-100),
        lambda: ls.compare(None, ROWS, OTHER_ROWS, labels=["a", "b", "c"]),
        lambda: ls.log_loss(CLASS, ROWS, ignore_index="2"),
        lambda: ls.evaluate(CLASS, ROWS, ignore_index="2"),
    ],
)
def test_an_option_that_cannot_act(call):
    with pytest.raises(ValueError, match="ignore_index=|labels= has no effect"):
        call()


@pytest.mark.parametrize("labels", [None, ["no", "yes"]])
def test_two_models_under_text_labels(labels):
    message, options = advice(ls.evaluate, np.where(Y, "yes", "no"), pd.DataFrame({"old": P, "new": P}), labels=labels)
    assert "just one as pred=" in message and not options

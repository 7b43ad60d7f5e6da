"""Scores two real classifiers, compares them, and then times 100 million predictions beside NumPy."""

import time
from collections.abc import Callable

import numpy as np
from sklearn import metrics
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import logscore as ls


def score_digits() -> None:
    images, digits = load_digits(return_X_y=True)
    x_train, x_test, y_train, y = train_test_split(images / 16, digits, random_state=0)
    a, b = (LogisticRegression(alpha=c, max_iter=1000).fit(x_train, y_train).predict_proba(x_test) for c in (0.1, 1))

    losses, mean, expected = ls.log_loss(y, a, reduction="none"), ls.log_loss(y, a), metrics.log_loss(y, a)
    each = [metrics.log_loss([label], [row], labels=range(10)) for label, row in zip(y, a, strict=True)]
    np.testing.assert_allclose(losses, each, rtol=1e-12, atol=1e-15)  # scikit-learn rounds tiny losses
    np.testing.assert_allclose(mean, expected, rtol=1e-12)

    print(f"\nLogistic regression on {len(y)} handwritten digits")
    print(f"  mean log loss  {mean:.12f} (scikit-learn: {expected:.12f})")
    print(f"  per sample     {losses[:3]} ...; worst {losses.max():.3f}, for image {losses.argmax()}")
    print(f"  KL to a more regularised model  {ls.kl_divergence(a, b):.6f} nats")


def best_of_three(score: Callable[[], float]) -> tuple[float, float]:
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        value = score()
        seconds.append(time.perf_counter() - start)
    return value, min(seconds)


def score_many(count: int = 100_000_000) -> None:
    rng = np.random.default_rng(0)
    pred = rng.random(count, dtype=np.float32).clip(1e-6, 1 - 1e-6)
    y = rng.random(count, dtype=np.float32) < pred
    ours, our_time = best_of_three(lambda: ls.log_loss(y, pred))
    theirs, their_time = best_of_three(lambda: -np.log(np.abs(pred - ~y)).mean(dtype=np.float64))
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)

    print(f"\n{count:,} binary float32 predictions")
    print(f"  logscore  {ours:.6f} in {our_time * 1e3:6.1f} ms, with every value checked")
    print(f"  NumPy     {theirs:.6f} in {their_time * 1e3:6.1f} ms, {their_time / our_time:.0f} times as long")


if __name__ == "__main__":
    ls.show_config()
    score_digits()
    score_many()

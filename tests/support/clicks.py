"""A small click log, and its scores by plain NumPy."""

import numpy as np
import polars as pl


def clicks(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    p = rng.uniform(0.01, 0.99, rows)
    return pl.DataFrame(
        {
            "id": [f"{number:05}" for number in rng.permutation(rows)],
            "click": (rng.random(rows) < p).astype(np.int8),
            "p": p,
            "p_new": np.clip(p + rng.normal(0, 0.2, rows), 0.01, 0.99),
            "w": rng.uniform(0, 2, rows),
            "country": rng.choice(["Österreich", "Peru", "Korea, Rep."], rows),
            "user": rng.integers(0, 50, rows),
        }
    )


def losses(frame, pred="p"):
    p = frame[pred].to_numpy()
    return -np.log(np.where(frame["click"].to_numpy() == 1, p, 1 - p))


def log_softmax(logits):
    logits = logits.astype(np.float64)
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def token_losses(logits, tokens):
    return -np.take_along_axis(log_softmax(logits), tokens[..., None], -1)[..., 0]

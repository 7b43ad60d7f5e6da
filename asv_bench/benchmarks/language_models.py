"""The calls that score language models: a temperature, padded vocabularies, log-probabilities and top-k rows."""

from functools import partial

import numpy as np

import logscore as ls
from logscore.bench.workloads import VOCABULARY

TOKENS, K, PADDING = 80, 256, 47


def log_softmax(logits: np.ndarray) -> np.ndarray:
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


def kl(log_p: np.ndarray, log_q: np.ndarray) -> float:
    return float((np.exp(log_p) * (log_p - log_q)).sum(-1).mean())


def with_tail(listed: np.ndarray) -> np.ndarray:
    return np.column_stack([listed, np.log1p(-np.exp(listed).sum(-1))])


class LanguageModels:
    param_names = ["call", "dtype"]
    params = [["temperature", "classes", "loglik", "top_k", "KL from a TopK"], ["float32", "float16"]]
    version = "1"

    def setup(self, call: str, dtype: str) -> None:
        rng = np.random.default_rng(0)
        a, b = np.tile(2 * rng.standard_normal((2, 2, VOCABULARY)), (1, TOKENS // 2, 1)).astype(dtype)
        wide_a, wide_b = a[:2].astype(float), b[:2].astype(float)  # every other row repeats these
        order = np.argsort(-wide_a, kind="stable")[:, :K]
        p, q = (with_tail(np.take_along_axis(log_softmax(each), order, -1)) for each in (wide_a, wide_b))
        divergence = partial(ls.kl_divergence, kind="logits")
        self.call, expected = {
            "temperature": (
                partial(divergence, a, b, temperature=2),
                kl(log_softmax(wide_a / 2), log_softmax(wide_b / 2)),
            ),
            "classes": (
                partial(divergence, a, b, classes=VOCABULARY - PADDING),
                kl(log_softmax(wide_a[:, :-PADDING]), log_softmax(wide_b[:, :-PADDING])),
            ),
            "loglik": (partial(ls.log_loss, None, -np.abs(a), kind="loglik"), np.abs(wide_a).mean()),
            "top_k": (lambda: ls.top_k(a, K).tail[:2], p[:, -1]),
            "KL from a TopK": (partial(divergence, ls.top_k(a, K), b), kl(p, q)),
        }[call]
        np.testing.assert_allclose(self.call(), expected, rtol=1e-5)

    def time_call(self, call: str, dtype: str) -> None:
        self.call()

    def peakmem_call(self, call: str, dtype: str) -> None:
        self.call()

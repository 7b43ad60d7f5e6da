"""Values with their gradients, and temperature scaling."""

from functools import partial

import numpy as np

import logscore as ls
from logscore import gradient

VALUES = 4_000_000


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits.astype(float))
    return weights / weights.sum(-1, keepdims=True)


class Gradients:
    param_names = ["call", "classes", "dtype"]
    params = [["labels", "soft labels", "binary", "KL"], [8, 50_000], ["float32", "float16"]]
    version = "1"

    def setup(self, call: str, classes: int, dtype: str) -> None:
        rng = np.random.default_rng(0)
        teacher, logits = rng.standard_normal((2, VALUES // classes, classes), np.float32).astype(dtype)
        y, soft = teacher.argmax(-1), softmax(teacher).astype(np.float32)
        function, first, expected = {
            "labels": (gradient.log_loss, y, softmax(logits[0]) - (np.arange(classes) == y[0])),
            "soft labels": (gradient.log_loss, soft, softmax(logits[0]) - soft[0]),
            "binary": (
                gradient.binary_log_loss,
                teacher > 0,
                1 / (1 + np.exp(-logits[0].astype(float))) - (teacher[0] > 0),
            ),
            "KL": (gradient.kl_divergence, teacher, softmax(logits[0]) - softmax(teacher[0])),
        }[call]
        self.call = partial(function, first, logits, reduction="sum")
        np.testing.assert_allclose(self.call()[1][0], expected, rtol=np.finfo(dtype).eps, atol=1e-6)

    def time_call(self, *_: object) -> None:
        self.call()

    def peakmem_call(self, *_: object) -> None:
        self.call()


class FitTemperature:
    version = "1"

    def setup(self) -> None:
        rng = np.random.default_rng(0)
        logits = 2 * rng.standard_normal((VALUES // 10, 10), np.float32)
        self.call = partial(ls.fit_temperature, (logits + rng.gumbel(size=logits.shape)).argmax(1), 1.5 * logits)
        np.testing.assert_allclose(self.call(), 1.5, rtol=0.01)

    def time_call(self) -> None:
        self.call()

"""Reports and comparisons of arrays."""

import math

import numpy as np

import logscore as ls

SAMPLES = 2_000_000


def _check(found: float, expected: float) -> None:
    if not math.isclose(found, expected, rel_tol=1e-5):
        raise AssertionError(f"{found} is not {expected}")


class Clicks:
    param_names = ["samples", "groups"]
    params = [[100, SAMPLES], [None, 200, 100_000]]
    version = "1"

    def setup(self, samples: int, groups: int | None) -> None:
        rng = np.random.default_rng(0)
        self.p = rng.uniform(0.001, 0.2, samples)
        self.y = rng.random(samples) < self.p
        self.by = None if groups is None else rng.integers(groups, size=samples)
        expected = -np.log(np.where(self.y, self.p, 1 - self.p)).mean()
        _check(ls.evaluate(self.y, self.p, by=self.by).log_loss, expected)
        _check(ls.compare(self.y, 0.1, self.p, cluster=self.by).log_loss_b, expected)

    def time_evaluate(self, samples: int, groups: int | None) -> None:
        ls.evaluate(self.y, self.p, by=self.by)

    def time_compare_by_cluster(self, samples: int, groups: int | None) -> None:
        ls.compare(self.y, 0.1, self.p, cluster=self.by)


class Tokens:
    param_names = ["classes"]
    params = [10, 50_257]
    version = "1"

    def setup(self, classes: int) -> None:
        rng = np.random.default_rng(0)
        self.a, noise = rng.standard_normal((2, SAMPLES // classes, classes), np.float32)
        self.b, self.y = self.a + noise / 10, rng.integers(classes, size=len(self.a))
        _check(ls.compare(self.y, self.a, self.b, kind="logits").kl, ls.kl_divergence(self.a, self.b, kind="logits"))

    def time_compare(self, classes: int) -> None:
        ls.compare(self.y, self.a, self.b, kind="logits")

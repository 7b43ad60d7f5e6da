"""The normal kernels, and the integrals over SciPy's distributions."""

from functools import partial

import numpy as np

from logscore import continuous

# Raise this when the data changes. asv's own version is a hash of the source, which any edit would reset.
VERSION = "1"


class NormalKernels:
    param_names = ["dtype"]
    params = ["float32", "float64"]
    version = VERSION

    def setup(self, dtype: str) -> None:
        m, a, n, b = values = np.random.default_rng(0).uniform(0.5, 2, (4, 2_000_000))
        mean_p, std_p, mean_q, std_q = values.astype(dtype)
        self.log_loss = partial(continuous.normal_log_loss, mean_p, mean_q, std_q)
        self.divergence = partial(continuous.normal_kl_divergence, mean_p, std_p, mean_q, std_q)
        loss = np.mean(((m - n) / b) ** 2 / 2 + np.log(b * np.sqrt(2 * np.pi)))
        divergence = np.mean(((m - n) ** 2 + a**2) / (2 * b**2) + np.log(b / a) - 0.5)
        np.testing.assert_allclose([self.log_loss(), self.divergence()], [loss, divergence], rtol=1e-5)

    def time_log_loss(self, dtype: str) -> None:
        self.log_loss()

    def time_kl_divergence(self, dtype: str) -> None:
        self.divergence()


class Integrals:
    param_names = ["family", "pairs"]
    params = [["gamma", "poisson"], [1, 1000]]
    version = VERSION

    def setup(self, family: str, pairs: int) -> None:
        try:
            from scipy import special, stats
        except ImportError:
            raise NotImplementedError("the integrals need SciPy") from None  # asv's signal to skip
        a, b = np.random.default_rng(0).uniform([[0.5], [6]], [[5], [50]], (2, pairs))
        self.call = partial(continuous.kl_divergence, getattr(stats, family)(a), getattr(stats, family)(b))
        gamma = (a - b) * special.digamma(a) - special.gammaln(a) + special.gammaln(b)
        np.testing.assert_allclose(self.call(), gamma if family == "gamma" else special.kl_div(a, b), rtol=1e-8)

    def time_kl_divergence(self, family: str, pairs: int) -> None:
        self.call()

"""Drift between two arrays."""

import numpy as np

import logscore as ls


class Drift:
    param_names = ["values", "shape"]
    params = [[100, 2_000_000], ["smooth", "mostly zero", "integers"]]
    version = "1"

    def setup(self, values: int, shape: str) -> None:
        p = np.random.default_rng(0).random((2, values))
        self.a, self.b = {"smooth": p, "mostly zero": p * (p > 0.9), "integers": (p * 1e12).astype(np.int64)}[shape]
        last = ls.drift(self.a, self.b).bins[-1]
        if last["low"] != np.quantile(self.a, 0.95, method="higher") or last["count_b"] != np.sum(
            self.b >= last["low"]
        ):
            raise AssertionError(f"{last} is not the last twentieth")

    def time_drift(self, values: int, shape: str) -> None:
        ls.drift(self.a, self.b)

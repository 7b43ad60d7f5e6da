"""The drop-in functions, small and large."""

from functools import partial
from importlib import import_module

import numpy as np

from logscore import compat

UPSTREAM = {
    "log_loss": "sklearn.metrics",
    "d2_log_loss_score": "sklearn.metrics",
    "entropy": "scipy.stats",
    "jensenshannon": "scipy.spatial.distance",
    "rel_entr": "scipy.special",
}


class Compat:
    param_names = ["function", "values"]
    params = [list(UPSTREAM), [100, 1_000_000]]
    version = "1"

    def setup(self, name: str, values: int) -> None:
        try:
            theirs = getattr(import_module(UPSTREAM[name]), name)
        except ImportError as error:
            raise NotImplementedError(f"the check needs {error.name}") from None
        p, q = np.random.default_rng(0).uniform(0.01, 0.99, (2, values))
        first = (p < q).astype(np.int64) if "log_loss" in name else p
        self.call = partial(getattr(compat, name), first, q)
        np.testing.assert_allclose(self.call(), theirs(first, q), rtol=1e-9)

    def time_call(self, name: str, values: int) -> None:
        self.call()

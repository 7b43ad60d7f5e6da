"""Instructions for each value, which a busy machine does not change. scripts/check_instructions.py holds CI to them."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

import logscore as ls
from logscore.bench.case import Case
from logscore.bench.workloads import LARGE, OTHER_MEASURES, VOCABULARY, Workload
lazy from logscore import gradient

from . import callgrind

VALUES = 8 * VOCABULARY


def arguments(measure: str, kind: str, dtype: str, classes: int | None = None, seed: int = 0) -> list[np.ndarray]:
    return Case(Workload(measure, kind, dtype, classes), VALUES, seed).arguments


def clicks(seed: int = 0) -> list[np.ndarray]:
    """Binary labels and probabilities."""
    return arguments("log_loss", "probs", "float64", seed=seed)


def labelled(classes: int | None, dtype: str = "float32") -> list[np.ndarray]:
    """Labels and logits."""
    return arguments("log_loss", "logits", dtype, classes)


def two_models(classes: int, dtype: str = "float32") -> list[np.ndarray]:
    return arguments("kl_divergence", "logits", dtype, classes)


def keys(groups: int) -> np.ndarray:
    return np.random.default_rng(0).integers(groups, size=VALUES)


def measure(workload: Workload) -> Callable[[], object]:
    return Case(workload, VALUES).logscore_call()


on_logits = partial(partial, kind="logits")

# A case makes a call on VALUES values. Only that call is counted, and not the making of its arguments.
CASES: dict[str, Callable[[], Callable[[], object]]] = {
    **{str(workload): partial(measure, workload) for workload in LARGE + OTHER_MEASURES},
    "KL at a temperature": lambda: on_logits(ls.kl_divergence, *two_models(VOCABULARY), temperature=2),
    "top_k": lambda: partial(ls.top_k, labelled(VOCABULARY)[1], 256),
    "gradient of binary log loss": lambda: partial(gradient.log_loss, *labelled(None)),
    "gradient of log loss K=7": lambda: partial(gradient.log_loss, *labelled(7)),
    "gradient of log loss K=50257": lambda: partial(gradient.log_loss, *labelled(VOCABULARY)),
    "gradient of log loss bfloat16": lambda: partial(gradient.log_loss, *labelled(VOCABULARY, "bfloat16")),
    "gradient of cross-entropy": lambda: partial(gradient.cross_entropy, *two_models(100), kind=("logits", "logits")),
    "gradient of KL bfloat16": lambda: on_logits(gradient.kl_divergence, *two_models(VOCABULARY, "bfloat16")),
    "gradient of JS K=100": lambda: on_logits(gradient.js_divergence, *two_models(100)),
    "evaluate binary": lambda: partial(ls.evaluate, *clicks()),
    "evaluate binary by 200 groups": lambda: partial(ls.evaluate, *clicks(), by=keys(200)),
    "evaluate K=20": lambda: on_logits(ls.evaluate, *labelled(20)),
    "compare binary": lambda: partial(ls.compare, *clicks(), clicks(1)[1]),
    "compare binary in 50,000 clusters": lambda: partial(ls.compare, *clicks(), clicks(1)[1], cluster=keys(50_000)),
    "compare K=20": lambda: on_logits(ls.compare, labelled(20)[0], *two_models(20)),
    "compare K=50257": lambda: on_logits(ls.compare, labelled(VOCABULARY)[0], *two_models(VOCABULARY)),
    "drift": lambda: partial(ls.drift, clicks()[1], clicks(1)[1]),
}


def per_value(calls: dict[str, Callable[[], object]]) -> dict[str, dict[str, float]]:
    return {
        name: {"own": round(own / VALUES, 3), "total": round(total / VALUES, 3)}
        for name, (own, total) in callgrind.count(calls).items()
    }


class Instructions:
    param_names = ["case"]
    params = [list(CASES)]
    unit = "instructions for each value"
    version = "1"

    def setup_cache(self) -> dict[str, dict[str, float]]:
        """One run of Valgrind serves every case, since starting Python there takes longer than the calls."""
        calls = {}
        for name, make in CASES.items() if shutil.which("valgrind") else ():
            with suppress(AttributeError, ImportError):  # an older commit may lack the function
                calls[name] = make()
        return per_value(calls) if calls else {}

    setup_cache.timeout = 600

    def setup(self, counts: dict[str, dict[str, float]], case: str) -> None:
        if case not in counts:
            raise NotImplementedError("needs Valgrind, and a commit that has this call")  # asv's signal to skip

    def track_own(self, counts: dict[str, dict[str, float]], case: str) -> float:
        return counts[case]["own"]

    def track_total(self, counts: dict[str, dict[str, float]], case: str) -> float:
        return counts[case]["total"]

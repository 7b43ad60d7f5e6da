"""Times logscore.compat beside the functions that it replaces. `--write` saves docs/benchmarks/compat.md."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import machine
import numpy as np
import pandas as pd
import scipy
import sklearn
from scipy import special, stats
from scipy.spatial import distance
from sklearn import metrics
from tables import table_lines

import logscore
from logscore import compat
from logscore.bench.timing import format_time, least_times

PAGE = Path(__file__).resolve().parent.parent / "docs/benchmarks/compat.md"
SIZES = [100, 10_000, 1_000_000]
Workload = tuple[str, Callable[..., Any], tuple[Any, ...], dict[str, Any]]


def rows(rng: np.random.Generator, values: int, classes: int, dtype: type = np.float64) -> np.ndarray:
    weights = rng.random((max(values // classes, 2), classes)) + 0.01
    return (weights / weights.sum(axis=1, keepdims=True)).astype(dtype)


def sklearn_workloads(rng: np.random.Generator, values: int) -> Iterator[Workload]:
    p = rng.uniform(0.01, 0.99, values)
    y = (rng.random(values) < p).astype(np.int64)
    text = np.array(["ham", "spam"])[y]
    ten = rows(rng, values, 10)
    digits = rng.permutation(np.arange(len(ten)) % 10)
    wide = rows(rng, values, min(1000, values // 10), np.float32)
    classes = np.arange(wide.shape[1])
    for function in (metrics.log_loss, metrics.d2_log_loss_score):
        yield "binary, int64 labels", function, (y, p), {}
        yield (
            "binary, float32, int8 labels, weights",
            function,
            (y.astype(np.int8), p.astype("f")),
            {"sample_weight": p},
        )
        yield "10 classes", function, (digits, ten), {}
        yield "10 classes, one-hot", function, (np.eye(10, dtype=np.int64)[digits], ten), {}
    yield "binary, labels -1 and 1", metrics.log_loss, (2 * y - 1, p), {}
    yield "binary, two columns", metrics.log_loss, (y[: values // 2], rows(rng, values, 2)), {}
    yield "binary, text labels", metrics.log_loss, (text, p), {}
    yield "10 classes, categorical and a frame", metrics.log_loss, (pd.Categorical(digits), pd.DataFrame(ten)), {}
    yield "up to 1,000 classes, float32", metrics.log_loss, (rng.choice(classes, len(wide)), wide), {"labels": classes}


def scipy_workloads(rng: np.random.Generator, values: int) -> Iterator[Workload]:
    for dtype in (np.float64, np.float32):
        p, q = rows(rng, values, 10, dtype), rows(rng, values, 10, dtype)
        for shape, arrays, options in (("one row", (p.ravel(), q.ravel()), {}), ("rows of 10", (p, q), {"axis": 1})):
            yield f"{shape}, {dtype.__name__}", stats.entropy, arrays[:1], options
            yield f"with qk, {shape}, {dtype.__name__}", stats.entropy, arrays, options
            yield f"{shape}, {dtype.__name__}", distance.jensenshannon, arrays, options
        yield dtype.__name__, special.entr, (p,), {}
        yield dtype.__name__, special.rel_entr, (p, q), {}
        yield dtype.__name__, special.kl_div, (p, q), {}
    mask = {"where": rng.random(values) < 0.5, "out": np.zeros(values)}
    yield "`where=` a random half", special.entr, (rng.random(values),), mask
    counts = rng.poisson(3, (100, values // 100))
    yield "3 values down each column", stats.entropy, (rng.random((3, values // 3)),), {}
    yield "100 int64 counts down each column", stats.entropy, (counts,), {}
    yield "100 int64 counts down each column", distance.jensenshannon, (counts, rng.poisson(3, counts.shape)), {}


def measure(sizes: list[int], only: str) -> dict[str, list[str]]:
    table: dict[str, list[str]] = {}
    for values in sizes:
        rng = np.random.default_rng(0)
        for source in (sklearn_workloads, scipy_workloads):
            for label, theirs, arguments, options in source(rng, values):
                name = f"`{theirs.__name__}` | {label}"
                if only not in name:
                    continue
                calls = {
                    "ours": partial(getattr(compat, theirs.__name__), *arguments, **options),
                    "theirs": partial(theirs, *arguments, **options),
                }
                np.testing.assert_allclose(
                    np.copy(calls["ours"]()), calls["theirs"](), rtol=1e-4, atol=1e-6, err_msg=name
                )
                times = least_times(calls, rounds=3, pause=0.005, budget=0.08)
                table.setdefault(name, []).append(
                    f"{times['theirs'] / times['ours']:.1f}x ({format_time(times['ours'])})"
                )
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, help="from 100 up")
    parser.add_argument("--only", default="", help="a part of the workloads' names")
    options = parser.parse_args()
    cells = measure(options.sizes, options.only)
    rows = ([name, *cells[name]] for name in sorted(cells, key=lambda name: name.split()[0]))
    lines = list(table_lines(["Function", "Input", *(f"{size:,} values" for size in options.sizes)], rows, 2))
    print("\n".join(lines))
    if options.write:
        config = logscore.show_config(mode="dicts")
        method = (
            f"How many times faster `logscore.compat` is than scikit-learn {sklearn.__version__} and SciPy "
            f"{scipy.__version__}, with its own time in brackets.\nEach time is the least of up to three turns, taken "
            "in alternation, after the two answers were compared.\nA size counts the values of one array of "
            f"probabilities, which are float64 unless stated.\n\n{machine.cpu_name()}, {config['isa']}, "
            f"{config['threads']} threads (the upstream functions use one), NumPy {np.__version__}.\n"
            "Command: `python benchmarks/compat.py --write`."
        )
        PAGE.write_text(f"# The drop-in functions\n\n{method}\n\n" + "\n".join(lines) + "\n")


if __name__ == "__main__":
    main()

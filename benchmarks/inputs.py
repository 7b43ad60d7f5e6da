"""What it costs to pass a tensor, a frame or text labels in place of bare NumPy arrays.

python benchmarks/inputs.py [--values N] [--only WORD] [--write]
"""

import argparse
import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import torch
from machine import cpu_name
from tables import table_lines

import logscore as ls
from logscore.bench.timing import format_time, least_times

PAGE = Path(__file__).parents[1] / "docs/benchmarks/inputs.md"
CHUNK_ROWS = 122_880  # as Parquet row groups commonly are
WORDS = ["cat", "dog", "horse", "goldfish", "guinea pig", "budgerigar", "bearded dragon", "rabbit", "ferret", "rat"]

Call = Callable[[], float]
Group = tuple[str, Call, dict[str, Call]]


def chunked(array: pa.Array) -> pa.ChunkedArray:
    return pa.chunked_array(
        [pa.concat_arrays([array[start : start + CHUNK_ROWS]]) for start in range(0, len(array), CHUNK_ROWS)]
    )


def columns(rng: np.random.Generator, values: int) -> Group:
    y, pred = rng.integers(2, size=values, dtype=np.int8), rng.random(values, np.float32) * 0.98 + 0.01
    pred = pred.astype(np.float64)
    makers = {
        "pandas": partial(pd.Series, copy=False),
        "pandas nullable": lambda array: pd.Series(pd.array(array)),
        "Polars": pl.Series,
        "Arrow": pa.array,
        "Arrow, chunked": lambda array: chunked(pa.array(array)),
        "Polars, chunked": lambda array: pl.from_arrow(chunked(pa.array(array)), rechunk=False),
    }
    calls = {name: partial(ls.log_loss, make(y), make(pred)) for name, make in makers.items()}
    calls["Polars, Boolean labels"] = partial(ls.log_loss, pl.Series(y == 1), pl.Series(pred))
    return "Binary, float64, int8 labels", partial(ls.log_loss, y, pred), calls


def tensors(rng: np.random.Generator, values: int, dtype: str) -> Group:
    shape = (2, max(2, values // 2000), 1000)
    logits = rng.standard_normal(shape, np.float32).astype(getattr(ml_dtypes, dtype, dtype))
    y = rng.integers(1000, size=shape[:2])
    tensor = torch.from_numpy(logits.view(f"i{logits.itemsize}")).view(getattr(torch, dtype)).requires_grad_()
    score = partial(ls.log_loss, kind="logits")
    calls = {
        "PyTorch, shifted, requires_grad": partial(score, torch.from_numpy(y)[:, 1:], tensor[:, :-1]),
        "JAX": partial(score, jnp.asarray(y[:, 1:]), jnp.asarray(logits[:, :-1])),
    }
    return f"Logits, {dtype}, 1,000 classes", partial(score, y[:, 1:], logits[:, :-1]), calls


def frames(rng: np.random.Generator, values: int, classes: int) -> Group:
    pred = np.asfortranarray(rng.dirichlet(np.ones(classes), max(1, values // classes)))
    y = rng.integers(classes, size=len(pred))
    apart = {f"p{i}": column.copy() for i, column in enumerate(pred.T)}
    held = {
        "pandas, one block": pd.DataFrame(pred, columns=list(apart), copy=False),
        "pandas, separate columns": pd.DataFrame(apart, copy=False),
        "Polars": pl.DataFrame(apart),
        "Arrow, chunked": pa.table({name: chunked(pa.array(column)) for name, column in apart.items()}),
    }
    calls = {name: partial(ls.log_loss, y, frame) for name, frame in held.items()}
    return f"Frame, float64, {classes} classes", partial(ls.log_loss, y, pred), calls


def lists(rng: np.random.Generator, values: int) -> Group:
    pred = rng.dirichlet(np.ones(10), values // 10)
    y, fixed = rng.integers(10, size=len(pred)), pa.FixedSizeListArray.from_arrays(pred.ravel(), 10)
    held = {
        "Polars Array": pl.Series(fixed),
        "Arrow list": fixed.cast(pa.list_(pa.float64())),
        "Arrow fixed-size list, chunked": chunked(fixed),
    }
    calls = {name: partial(ls.log_loss, y, column) for name, column in held.items()}
    return "Lists, float64, 10 classes", partial(ls.log_loss, y, pred), calls


def text(rng: np.random.Generator, values: int, classes: int) -> Group:
    words = WORDS[:classes][::-1]
    pred = rng.random(values) if classes == 2 else rng.dirichlet(np.ones(classes), values // classes)
    y = rng.integers(classes, size=len(pred), dtype=np.int8)
    column = pl.Series(words).gather(y)
    held = {
        "NumPy objects, shared": np.array(words, object)[y],
        "NumPy objects, each its own": column.to_numpy(),
        "pandas str": column.to_pandas(),
        "pandas category": column.to_pandas().astype("category"),
        "Polars String": column,
        "Polars Categorical": column.cast(pl.Categorical),
        "Polars Enum": column.cast(pl.Enum(words)),
    }
    calls = {name: partial(ls.log_loss, labels, pred, labels=words) for name, labels in held.items()}
    return f"Text labels, {classes} classes", partial(ls.log_loss, y, pred), calls


GROUPS = {
    "columns": [columns],
    "tensors": [partial(tensors, dtype=dtype) for dtype in ("float32", "bfloat16")],
    "frames": [partial(frames, classes=classes) for classes in (3, 10, 100)],
    "lists": [lists],
    "text": [partial(text, classes=classes) for classes in (2, 10)],
}


def rows(values: int, only: str | None) -> Iterator[list[str]]:
    for make in GROUPS[only] if only else [make for makers in GROUPS.values() for make in makers]:
        workload, bare, calls = make(np.random.default_rng(0), values)
        expected = bare()
        for name, call in calls.items():
            if not math.isclose(call(), expected, rel_tol=1e-12):
                raise SystemExit(f"{workload}, {name}: {call()} is not {expected}")
        times = least_times({"bare": bare, **calls}, pause=0.005, budget=0.25)
        for name in calls:
            cells = format_time(times[name]), format_time(times["bare"]), f"{times[name] / times['bare']:.2f}"
            yield [workload, name, *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--values", type=int, default=10_000_000)
    parser.add_argument("--only", choices=GROUPS)
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    lines = []
    for line in table_lines(
        ["Workload", "Held as", "Time", "Bare arrays", "Ratio"], rows(options.values, options.only), 2
    ):
        print(line, flush=True)
        lines.append(line)
    if options.write:
        config = ls.show_config(mode="dicts")
        versions = ", ".join(f"{module.__name__} {module.__version__}" for module in (np, pd, pl, pa, torch))
        PAGE.write_text(
            "# The cost of each kind of input\n\n"
            f"Mean `log_loss` of {options.values:,} predicted values, against the same call on NumPy arrays with "
            "integer labels.\nEach time is the least of interleaved runs, after the answer was checked. "
            f"A chunk has {CHUNK_ROWS:,} rows.\n\n"
            f"{cpu_name()}, {config['threads']} threads; {versions}.\n"
            f"Command: `python benchmarks/inputs.py --values {options.values} --write`.\n\n" + "\n".join(lines) + "\n"
        )


if __name__ == "__main__":
    main()

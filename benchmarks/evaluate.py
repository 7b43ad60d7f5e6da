"""Times `evaluate` and `compare` on arrays, beside the one measure or query that each would replace."""

import argparse
import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from file_sweep import loss
from machine import cpu_name
from scipy import special
from tables import table_lines

import logscore as ls
from logscore.bench.timing import format_time, least_times

PAGE = Path(__file__).resolve().parent.parent / "docs" / "benchmarks" / "evaluate.md"
VALUES, CHECKED_VALUES = 20_000_000, 200_000

METHOD = f"""\
Each input has {VALUES:,} values unless its row says otherwise. Each time is the least of up to four turns, taken in
alternation. Before that, the summary's mean is checked against the bare measure's, and its standard error on a part of
the data against NumPy's. The baseline is the mean `log_loss`, the mean KL, or Polars finding only each key's mean
or sum.
A target is the most that the ratio should be."""


class Row(NamedTuple):
    name: str
    y: Any
    preds: tuple[Any, ...]
    options: dict[str, Any]  # that the bare measure takes too
    keys: dict[str, Any]
    target: float | None


def rows() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    z = rng.normal(-3, 1.5, VALUES)
    p = special.expit(z)
    y, logits = (rng.random(VALUES) < p).astype(np.int8), {"kind": "logits"}
    yield Row("binary, float64", y, (p,), {}, {}, 4)
    yield Row("binary, float32", y, (p.astype(np.float32),), {}, {}, 4)
    yield Row("binary, float64, weighted", y, (p,), {"sample_weight": rng.random(VALUES)}, {}, 4)
    yield Row("binary logits, float64", y, (z,), logits, {}, 4)
    yield Row("binary, 100 values", y[:100], (p[:100],), {}, {}, None)
    for groups in (20, 300, 10_000, 1_000_000):
        keys = {"by": rng.integers(groups, size=VALUES)}
        yield Row(f"binary, {groups:,} groups", y, (p,), {}, keys, 0.33 if groups == 300 else None)
    pair = p, p * 0.9
    yield Row("binary", y, pair, {}, {}, 10)
    yield Row("binary, 1,000,000 users", y, pair, {}, {"cluster": rng.integers(1_000_000, size=VALUES)}, 0.5)
    a = z.astype(np.float32)
    b = a + a[::-1] / 20
    for classes, targets in ((20, (3, 2)), (50_257, (None, 1.5))):
        pair = tuple(each[: VALUES // classes * classes].reshape(-1, classes) for each in (a, b))
        labels = rng.integers(classes, size=VALUES // classes)
        for preds, target in zip((pair[:1], pair), targets, strict=True):
            yield Row(f"logits, float32, {classes:,} classes", labels, preds, logits, {}, target)


def baseline(row: Row) -> tuple[str, Callable[[], Any]]:
    if not row.keys:
        is_kl = len(row.preds) == 2 and row.preds[0].ndim > 1
        return (
            ("KL", contenders(row)["bare"])
            if is_kl
            else ("log loss", partial(ls.log_loss, row.y, row.preds[0], **row.options))
        )
    (keys,) = row.keys.values()
    frame = pl.LazyFrame({"y": row.y, "key": keys, **dict(zip("pq", row.preds, strict=False))})
    sums = [loss("p").mean()] if len(row.preds) == 1 else [(loss("q") - loss("p")).sum(), pl.len()]
    return "Polars", partial(frame.group_by("key").agg(sums).collect, engine="streaming")


def contenders(row: Row) -> dict[str, Callable[..., Any]]:
    if len(row.preds) == 1:
        summary, bare = ls.evaluate, partial(ls.log_loss, row.y)
    else:
        summary, bare = ls.compare, ls.kl_divergence if row.preds[0].ndim > 1 else ls.binary_kl_divergence
    return {
        "summary": partial(summary, row.y, *row.preds, **row.options, **row.keys),
        "bare": partial(bare, *row.preds, **row.options),
    }


def check(row: Row) -> None:
    mean, stderr = ("log_loss", "stderr") if len(row.preds) == 1 else ("kl", "kl_stderr")
    whole, count = contenders(row), max(2, CHECKED_VALUES // row.preds[0][0].size)
    options = {name: value for name, value in row.options.items() if name == "kind"}
    part = contenders(Row("", row.y[:count], tuple(pred[:count] for pred in row.preds), options, {}, None))
    values = part["bare"](reduction="none").astype(float)
    for found, expected in (
        (getattr(whole["summary"](), mean), whole["bare"]()),
        (getattr(part["summary"](), stderr), values.std(ddof=1) / math.sqrt(len(values))),
    ):
        if not math.isclose(found, expected, rel_tol=1e-12 if row.preds[0].itemsize == 8 else 1e-4):
            raise SystemExit(f"{row.name}: {found} is not {expected}")


def measured(row: Row) -> list[str]:
    check(row)
    name, other = baseline(row)
    summary, bare = least_times({"ours": contenders(row)["summary"], name: other}, rounds=4, pause=0).values()
    verdict = f"{row.target}x, {'met' if summary <= row.target * bare else 'missed'}" if row.target else ""
    call = "`evaluate`" if len(row.preds) == 1 else "`compare`"
    return [call, row.name, name, format_time(summary), format_time(bare), f"{summary / bare:.2f}x", verdict]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="save the table in the docs")
    options = parser.parse_args()
    threads = ls.show_config(mode="dicts")["threads"]
    lines = []
    for line in table_lines(
        ["Call", "Input", "Baseline", "Time", "Its time", "Ratio", "Target"], map(measured, rows()), 3
    ):
        print(line, flush=True)
        lines.append(line)
    if options.write:
        machine = f"{cpu_name()}, {threads} threads, {ls.show_config(mode='dicts')['isa']} kernels"
        heading = f"# Reports and comparisons of arrays\n\n{machine}. Made by `python benchmarks/evaluate.py --write`."
        PAGE.write_text("\n\n".join([heading, METHOD, "\n".join(lines)]) + "\n")


if __name__ == "__main__":
    main()

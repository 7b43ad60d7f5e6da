"""Times `drift` on arrays and files, beside what a user would write with NumPy or Polars."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from machine import cpu_name
from tables import table_lines

import logscore as ls
from logscore.bench.timing import format_time, least_times

PAGE = Path(__file__).resolve().parent.parent / "docs" / "benchmarks" / "drift.md"
VALUES, CSV_VALUES = 20_000_000, 5_000_000
LEVELS, TARGET = np.linspace(0, 1, 21), 3

METHOD = f"""\
Each sample has {VALUES:,} values unless its row says otherwise, and there are 20 bins. Each time is the least of up to
five turns, taken in alternation. For numbers the peer is `numpy.quantile` of the first sample and `numpy.histogram` of
both, after Polars or `numpy.load` has read any files whole. For text it is Polars' `value_counts` of both. The files
are in the page cache. The second sample's counts are first checked against NumPy's or Polars'."""


class Row(NamedTuple):
    name: str
    a: Any
    b: Any
    read: Callable[[Any], Any] = np.asarray
    target: float | None = None


def _written(folder: Path, suffix: str, pair: Any) -> Iterator[Path]:
    for name, values in zip("ab", pair, strict=True):
        path = folder / f"{name}.{suffix}"
        np.save(path, values) if suffix == "npy" else getattr(pl.DataFrame({"p": values}), f"write_{suffix}")(path)
        yield path


def rows(folder: Path) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    z = rng.standard_normal((2, VALUES))
    p = 1 / (1 + np.exp(3 - z))
    yield Row("probabilities, float64", *p, target=TARGET)
    yield Row("probabilities, float32", *p.astype(np.float32), target=TARGET)
    yield Row("normal, sorted", *np.sort(z), target=TARGET)
    yield Row("90% zeros", *np.where(z > 1.2816, p, 0), target=TARGET)
    yield Row("int64, 1 to 10¹²", *rng.integers(1, 10**12, z.shape), target=TARGET)
    for size in (100, 10_000, 1_000_000):
        yield Row(f"probabilities, {size:,} values", *p[:, :size])
    words = pl.Series([f"country {at}" for at in range(200)])
    yield Row("text, 200 categories", *(words.gather(rng.integers(200, size=VALUES)) for _ in "ab"), pl.Series)
    yield Row(".npy", *_written(folder, "npy", p), np.load)
    yield Row("Parquet", *_written(folder, "parquet", p), lambda path: pl.read_parquet(path)["p"].to_numpy())
    pair = _written(folder, "csv", p[:, :CSV_VALUES])
    yield Row(f"CSV, {CSV_VALUES:,} values", *pair, lambda path: pl.read_csv(path)["p"].to_numpy())


def peer(row: Row) -> list[Any]:
    a, b = row.read(row.a), row.read(row.b)
    if isinstance(a, pl.Series):
        return [each.value_counts() for each in (a, b)]
    edges = np.quantile(a, LEVELS)
    return [np.histogram(each, edges) for each in (a, b)]


def check(row: Row) -> None:
    bins, b = ls.drift(row.a, row.b, progress=False).bins, row.read(row.b)
    if isinstance(b, pl.Series):
        expected = b.value_counts().sort(b.name)["count"].to_list()
    else:
        edges = [np.nextafter(each["high"], np.inf) if each["kind"] == "value" else each["high"] for each in bins[:-1]]
        expected = np.histogram(b, [-np.inf, *edges, np.inf])[0].tolist()
    if [each["count_b"] for each in bins] != expected:
        raise SystemExit(f"{row.name}: the counts are not {expected}")


def measured(row: Row) -> list[str]:
    check(row)
    calls = {"drift": partial(ls.drift, row.a, row.b, progress=False), "peer": partial(peer, row)}
    ours, theirs = least_times(calls).values()
    verdict = f"{row.target}x, {'met' if theirs >= row.target * ours else 'missed'}" if row.target else ""
    return [row.name, format_time(ours), format_time(theirs), f"{theirs / ours:.2f}x", verdict]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="save the table in the docs")
    options = parser.parse_args()
    threads, lines = ls.show_config(mode="dicts")["threads"], []
    with tempfile.TemporaryDirectory() as folder:
        for line in table_lines(["Input", "`drift`", "Peer", "Speed-up", "Target"], map(measured, rows(Path(folder)))):
            print(line, flush=True)
            lines.append(line)
    if options.write:
        machine = f"{cpu_name()}, {threads} threads, NumPy {np.__version__}, Polars {pl.__version__}"
        heading = f"# Drift\n\n{machine}. Made by `python benchmarks/drift.py --write`."
        PAGE.write_text("\n\n".join([heading, METHOD, "\n".join(lines)]) + "\n")


if __name__ == "__main__":
    main()

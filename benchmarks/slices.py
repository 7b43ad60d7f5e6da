"""Times the seven slicings of three columns, beside DuckDB's CUBE of the mean loss."""

import argparse
import math
import tempfile
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from machine import cpu_name
from pyarrow import parquet
from tables import table

import logscore as ls
from logscore.bench.timing import format_time, least_times

PAGE = Path(__file__).resolve().parent.parent / "docs" / "benchmarks" / "slices.md"
ROWS, BY = 10_000_000, ("country", "device", "day")
QUERY = "select country, device, day, avg(-ln(if(click, p, 1 - p))) from {} group by cube (country, device, day)"

METHOD = f"""\
The table has {ROWS:,} rows in random order, with 30 countries and 4 devices as text, and 7 days as integers. logscore
evaluates it by all three columns, takes the six margins, and reads every group's `columns()`. DuckDB finds only the
means, which are checked against logscore's. Each time is the least of four turns, taken in alternation."""


def logs() -> pa.Table:
    rng = np.random.default_rng(0)
    p, sizes = rng.beta(1, 20, ROWS), {"country": 30, "device": 4}
    keys = {
        name: pa.array([f"{name} {at}" for at in range(n)]).take(rng.integers(n, size=ROWS))
        for name, n in sizes.items()
    }
    return pa.table({"click": rng.random(ROWS) < p, "p": p, **keys, "day": rng.integers(7, size=ROWS)})


def slicings(data: Any) -> list[float]:
    report = ls.evaluate("click", "p", by=BY, data=data, progress=False)
    margins = [report.by(*names) for count in (1, 2, 3) for names in combinations(BY, count)]
    return [report.log_loss, *(loss for each in margins for loss in each.groups.columns()["log_loss"])]


def measured(name: str, data: Any, database: Any, source: str) -> list[str]:
    def cube() -> list[float]:
        return [row[-1] for row in database.sql(QUERY.format(source)).fetchall()]

    if not all(map(math.isclose, sorted(slicings(data)), sorted(cube()), strict=True)):
        raise SystemExit(f"{name}: the means differ")
    ours, theirs = least_times({"ours": partial(slicings, data), "theirs": cube}, rounds=4, pause=0).values()
    return [name, format_time(ours), format_time(theirs), f"{theirs / ours:.1f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="save the table in the docs")
    writes, threads, in_memory = parser.parse_args().write, ls.show_config(mode="dicts")["threads"], logs()
    database = duckdb.connect(config={"threads": threads})
    database.sql("create table own as from in_memory")
    with tempfile.TemporaryDirectory() as folder:
        parquet.write_table(in_memory, path := f"{folder}/logs.parquet")
        rows = [
            measured("Parquet", path, database, f"'{path}'"),
            measured("In memory: Arrow, and DuckDB's own table", in_memory, database, "own"),
        ]
    print(text := table(["Source", "logscore", f"DuckDB {duckdb.__version__}", "Speed-up"], rows))
    if writes:
        heading = f"# Seven slicings\n\n{cpu_name()}, {threads} threads. Made by `python benchmarks/slices.py --write`."
        PAGE.write_text("\n\n".join([heading, METHOD, text]) + "\n")


if __name__ == "__main__":
    main()

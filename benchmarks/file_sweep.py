"""Times `evaluate` and `compare` on files of random layouts, against Polars and DuckDB finding the mean alone.

    python benchmarks/file_sweep.py --seed 7 [--cases 24] [--write]

Each seed gives other layouts. Tune on some, and report on a new one.
"""

import argparse
import math
import statistics
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np
import polars as pl
import pyarrow.parquet as pq
from machine import cpu_name
from tables import table_lines

import logscore as ls
from logscore.bench.timing import format_time, least_times
from logscore.cli import positive_int

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks" / "file-sweep.md"
HEADER = ["Layout", "Job", "logscore", "Polars", "DuckDB", "Decoding", "PyArrow", "Lead", "Over decoding", "Target"]
PARTS = 16
JOBS = ("plain", "by", "by", "cluster")


@dataclass
class Case:
    form: str  # zstd, snappy or csv
    writer: str
    rows: int
    files: int
    group_rows: int
    job: str
    keys: int
    key_type: str

    def cells(self) -> list[str]:
        layout = f"{self.rows / 1e6:.1f}M rows, {self.files:,} x {self.form}, {self.writer}"
        groups = f", groups of {min(self.group_rows, self.rows // self.files):,}" * (self.form != "csv")
        return [layout + groups, self.job + f" {self.keys:,} {self.key_type}" * (self.job != "plain")]


def random_case(rng: np.random.Generator, number: int, rows: int) -> Case:
    def spread(least: float, most: float) -> int:
        return round(math.exp(rng.uniform(math.log(least), math.log(most))))

    form, job = ("zstd", "snappy", "csv")[number % 3], JOBS[number % len(JOBS)]
    return Case(
        form=form,
        writer=str(rng.choice(["Polars", "DuckDB"] if form == "csv" else ["Polars", "PyArrow", "DuckDB"])),
        rows=spread(rows / 2, rows) // (3 if form == "csv" else 1),
        files=1 if rng.random() < 0.4 else spread(4, 2000),
        group_rows=spread(10_000, 10_000_000),
        job=job,
        keys=spread(10_000, 1_000_000) if job == "cluster" else spread(5, 1000),
        key_type=str(rng.choice(["text", "integers"] + ["categories"] * (form != "csv" and job == "by"))),
    )


def write(case: Case, rng: np.random.Generator, folder: Path) -> None:
    p, codes = rng.beta(1, 8, case.rows), rng.integers(0, case.keys, case.rows)
    keys = pl.Series([f"key-{code:07}" for code in range(case.keys)]).gather(codes)
    keys = {"text": keys, "integers": pl.Series(codes * 7919)}.get(case.key_type, keys)
    whole = pl.DataFrame({"y": (rng.random(case.rows) < p).astype(np.int32), "p": p, "key": keys})
    whole = whole.with_columns(q=pl.Series(p * rng.uniform(0.9, 1, case.rows))) if case.job == "cluster" else whole
    whole = whole.cast({"key": pl.Categorical}) if case.key_type == "categories" else whole
    for at, frame in enumerate(whole.iter_slices(-(-case.rows // case.files))):
        path = folder / f"part-{at}.{'csv' if case.form == 'csv' else 'parquet'}"
        if case.writer == "DuckDB":
            options = "" if case.form == "csv" else f"(COMPRESSION {case.form}, ROW_GROUP_SIZE {case.group_rows})"
            duckdb.sql(f"COPY frame TO '{path}' {options}")
        elif case.form == "csv":
            frame.write_csv(path)
        elif case.writer == "Polars":
            frame.write_parquet(path, compression=case.form, row_group_size=case.group_rows)
        else:
            pq.write_table(frame.to_arrow(), path, compression=case.form, row_group_size=case.group_rows)


def loss(name: str) -> pl.Expr:
    return -pl.when(pl.col("y") == 1).then(pl.col(name)).otherwise(1 - pl.col(name)).log()


def sql_loss(name: str) -> str:
    return f"-ln(CASE WHEN y = 1 THEN {name} ELSE 1 - {name} END)"


def decode_with_pyarrow(folder: Path, columns: list[str], coded: list[str]) -> None:
    """As logscore asks it to: each thread has its own row groups, and verifies their pages."""

    def decode(part: tuple[Path, Any, Any]) -> None:
        path, metadata, groups = part
        file = pq.ParquetFile(
            path, metadata=metadata, read_dictionary=coded, pre_buffer=False, page_checksum_verification=True
        )
        for run in ([group] for group in groups) if groups and coded else [groups]:
            sum(map(len, file.iter_batches(1 << 18, run, columns, use_threads=False)))

    paths = sorted(folder.iterdir())
    parts = [(path, None, None) for path in paths]
    if len(paths) < PARTS:
        footers = {path: pq.read_metadata(path) for path in paths}
        parts = [
            (path, footer, groups.tolist())
            for path, footer in footers.items()
            for groups in np.array_split(range(footer.num_row_groups), min(PARTS, footer.num_row_groups))
        ]
    with ThreadPoolExecutor(ls.show_config(mode="dicts")["threads"]) as pool:
        list(pool.map(decode, parts))


def race(case: Case, folder: Path) -> dict[str, float]:
    """Each call gives its means, which must agree. Clustered, the peers find each cluster's sum and count first."""
    files = str(folder / ("*.csv" if case.form == "csv" else "*.parquet"))
    scan = (pl.scan_csv if case.form == "csv" else pl.scan_parquet)(files)
    columns = ["y", "p", "key", "q"][: {"plain": 2, "by": 3, "cluster": 4}[case.job]]
    if case.job == "cluster":
        sums = scan.group_by("key").agg(total=(loss("q") - loss("p")).sum(), rows=pl.len())
        query = sums.select(pl.col("total").sum() / pl.col("rows").sum())
        inner = f"SELECT sum({sql_loss('q')} - ({sql_loss('p')})) total, count(*) n FROM '{files}' GROUP BY key"
        sql = f"SELECT sum(total) / sum(n) FROM ({inner})"
    else:
        query = (
            scan.group_by("key").agg(loss("p").mean()).drop("key")
            if case.job == "by"
            else scan.select(loss("p").mean())
        )
        sql = f"SELECT avg({sql_loss('p')}) FROM '{files}'" + " GROUP BY key" * (case.job == "by")

    def ours() -> list[float]:
        if case.job == "cluster":
            return [ls.compare("y", "p", "q", cluster="key", data=folder).difference]
        report = ls.evaluate("y", "p", by="key" if case.job == "by" else None, data=folder)
        return [each.log_loss for each in report.groups.values() or [report]]

    calls = {
        "logscore": ours,
        "Polars": lambda: query.collect(engine="streaming").to_series().to_list(),
        "DuckDB": lambda: [mean for (mean,) in duckdb.sql(sql).fetchall()],
    }
    expected, *others = (sorted(call()) for call in calls.values())
    for answer in others:
        np.testing.assert_allclose(answer, expected, rtol=1e-8)
    calls["floor"] = lambda: sum(map(len, scan.select(columns).collect_batches()))
    if case.form != "csv":
        coded = ["key"] * (case.job == "by" and case.key_type != "integers")
        calls["PyArrow"] = lambda: decode_with_pyarrow(folder, columns, coded)
    return least_times(calls, rounds=3, budget=1)


def sweep(seed: int, cases: int, rows: int, only: list[int], leads: list[float]):
    for number in only or range(cases):
        rng = np.random.default_rng([seed, number])
        case = random_case(rng, number, rows)
        with TemporaryDirectory() as folder:
            write(case, rng, Path(folder))
            times = race(case, Path(folder))
        lead, over = min(times["Polars"], times["DuckDB"]) / times["logscore"], times["logscore"] / times["floor"]
        is_met = (
            times["DuckDB"] >= 1.25 * times["logscore"] if case.form == "csv" else lead >= (1 if over <= 1.3 else 2)
        )
        leads.append(lead)
        figures = [*map(format_time, times.values()), *[""] * (case.form == "csv")]
        figures += [f"{lead:.2f}x", f"{over:.2f}x", "met" if is_met else "missed"]
        yield case.cells() + figures


def method(seed: int) -> str:
    threads = ls.show_config(mode="dicts")["threads"]
    versions = ", ".join(f"{name} {version(name)}" for name in ("polars", "duckdb", "pyarrow"))
    return f"""# A sweep over file layouts

Written by `python benchmarks/file_sweep.py --seed {seed} --write` on {threads} cores of an {cpu_name()},
with {versions}.

The files hold an int32 label, float64 probabilities and a key, and are in the page cache. Times are the least of up to
three interleaved runs in one process, after the answers have been checked. Polars and DuckDB find the mean alone;
logscore checks every value and gives its whole report. "Decoding" is Polars streaming the same columns to nowhere.
"PyArrow" is the same for the Parquet decoder that logscore uses, since it can verify pages and survives a fork.
"Lead" is over the faster peer. The target for Parquet is a lead of 2x, or of 1x within 1.3x of decoding. For CSV it
is 1.25x DuckDB, which also finds the dialect and refuses bad rows.
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--cases", type=positive_int, default=24)
    parser.add_argument("--rows", type=positive_int, default=24_000_000, help="at most; a third of it for CSV")
    parser.add_argument("--only", type=int, nargs="+", default=[], metavar="CASE")
    parser.add_argument("--write", action="store_true", help=f"save {PAGE.name}")
    arguments, lines, leads = parser.parse_args(), [], []
    for line in table_lines(HEADER, sweep(arguments.seed, arguments.cases, arguments.rows, arguments.only, leads), 2):
        lines.append(line)
        print(line, flush=True)
    lines += ["", f"The geometric mean of the leads is {statistics.geometric_mean(leads):.2f}x."]
    print(lines[-1])
    if arguments.write:
        PAGE.write_text("\n".join([method(arguments.seed), *lines, ""]))


if __name__ == "__main__":
    main()

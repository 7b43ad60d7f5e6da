"""Times the scoring of files against Polars' and DuckDB's own queries, and measures its peak memory.

    python benchmarks/files.py --folder SCRATCH [--write]

The folder needs about 4 GB. Its files and each part's results are kept there, so `--parts` can run a few at a time.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from importlib.metadata import version
from pathlib import Path

import duckdb
import ml_dtypes
import numpy as np
import polars as pl
import pyarrow.parquet as pq
from machine import cpu_name
from safetensors.numpy import save_file
from tables import table_lines

import logscore as ls
from logscore.bench.timing import format_time, least_times
from logscore.cli import positive_int

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks" / "files.md"
LINKS = 10
VOCABULARY = 50_257
LOSS = -pl.when(pl.col("click") == 1).then(pl.col("p")).otherwise(1 - pl.col("p")).log()
SQL_LOSS = "avg(-ln(CASE WHEN click = 1 THEN p ELSE 1 - p END))"
WRITERS = {"zstd.parquet": "Polars' defaults (zstd)", "snappy.parquet": "PyArrow's defaults (Snappy)"}
# VmHWM counts mapped pages too, and unlike ru_maxrss it starts afresh in a new program.
MEASURED = """
import sys
from logscore.cli import main
status = main(sys.argv[1:])
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")), file=sys.stderr)
sys.exit(status)
"""


def clicks(rows: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    p = rng.beta(1, 8, rows)
    countries = pl.Series([f"c{number:03}" for number in range(200)]).gather(rng.integers(0, 200, rows, np.uint8))
    return pl.DataFrame({"click": (rng.random(rows) < p).astype(np.int8), "p": p, "country": countries})


def make(rows: int) -> list[str]:
    frame = clicks(rows)
    Path("answer").write_text(str(frame.select(LOSS.mean()).item()))
    frame.write_parquet("zstd.parquet")
    pq.write_table(frame.to_arrow(), "snappy.parquet")
    frame.write_csv("clicks.csv")
    link_many(*WRITERS, "clicks.csv")
    return []


def make_others(rows: int) -> list[str]:
    rng, tokens = np.random.default_rng(0), 10 * max(rows // 100_000, 1)
    frame, order = pl.read_parquet("snappy.parquet", columns=["click", "p"]), rng.permutation(rows)
    ids = ("user-" + (pl.col("id") + 10**10).cast(pl.String)).alias("id")
    solution = frame.with_row_index("id").cast({"id": pl.Int64})
    solution.lazy().select(ids, "click").sink_parquet("solution.parquet", compression="snappy")
    solution[order].lazy().select(ids, "p").sink_parquet("submission.parquet", compression="snappy")
    logits = np.tile((rng.normal(0, 3, (10, VOCABULARY))).astype(ml_dtypes.bfloat16), (tokens // 10, 1))
    save_file({"logits": logits}, "logits.safetensors")
    np.save("tokens.npy", rng.integers(0, VOCABULARY, tokens))
    link_many("logits.safetensors", "tokens.npy")
    return []


def link_many(*names: str) -> None:
    for name in names:
        folder = Path(f"many-{name}")
        folder.mkdir(exist_ok=True)
        for link in (folder / f"{number}-{name}" for number in range(LINKS)):
            link.unlink(missing_ok=True)
            os.link(name, link)


def check(found: float, expected: float, tolerance: float = 1e-9) -> None:
    if not math.isclose(found, expected, rel_tol=tolerance):
        raise SystemExit(f"wrong answer: {found}, not {expected}")


def race(calls: dict[str, Callable[[], dict]], floor: Callable[[], object]) -> dict[str, float]:
    """Each call gives the log loss of each group."""
    expected, *others = (call() for call in calls.values())
    for answer in others:
        for key in expected.keys() | answer.keys():
            check(answer[key], expected[key])
    return least_times(calls | {"floor": floor}, rounds=3, budget=2)


def scored(path: str, by: list[str]) -> dict:
    report = ls.evaluate("click", "p", by=by or None, data=path)
    return {key: group.log_loss for key, group in report.groups.items()} if by else {0: report.log_loss}


def contenders(path: str, scan: Callable[[str], pl.LazyFrame], by: list[str]) -> dict[str, float]:
    query = scan(path).group_by(by).agg(LOSS.mean()) if by else scan(path).select(pl.lit(0), LOSS.mean().alias("loss"))
    sql = f"SELECT {by[0] if by else 0}, {SQL_LOSS} FROM '{path}'" + " GROUP BY 1" * bool(by)
    calls = {
        "logscore": lambda: scored(path, by),
        "Polars": lambda: dict(query.collect(engine="streaming").rows()),
        "DuckDB": lambda: dict(duckdb.sql(sql).fetchall()),
    }
    return race(calls, lambda: sum(map(len, scan(path).select("click", "p", *by).collect_batches())))


def speed_row(name: str, times: dict[str, float]) -> list[str]:
    lead = min(times["Polars"], times["DuckDB"]) / times["logscore"]
    return [name, *map(format_time, times.values()), f"{lead:.2f}x", f"{times['logscore'] / times['floor']:.2f}x"]


SPEED = ["File", "logscore", "Polars", "DuckDB", "Decoding alone", "Lead over the faster", "Time over decoding"]


def parquet(by: list[str]) -> Iterable[str]:
    return table_lines(
        SPEED, [speed_row(name, contenders(path, pl.scan_parquet, by)) for path, name in WRITERS.items()]
    )


def csv(rows: int) -> Iterable[str]:
    return table_lines(SPEED, [speed_row("CSV", contenders("clicks.csv", pl.scan_csv, []))])


def command(line: str) -> tuple[dict, str, str]:
    """The result, the time and the peak memory of a fresh process."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", MEASURED, *line.split(), "--json"], capture_output=True, check=True)
    return json.loads(done.stdout), f"{time.perf_counter() - start:.1f} s", f"{int(done.stderr) * 1024 / 1e6:,.0f} MB"


def growth(name: str, line: str) -> Iterable[str]:
    (one, _, small), (many, _, large) = (command(line.format(prefix)) for prefix in ("", "many-"))
    check(many["count"], LINKS * one["count"])
    check(many["log_loss"], one["log_loss"])
    return table_lines(
        ["Job", "Rows", "Peak", f"Peak at {LINKS} times the rows"], [[name, f"{one['count']:,}", small, large]]
    )


def join(rows: int) -> Iterable[str]:
    report, seconds, peak = command("score submission.parquet --truth solution.parquet --on id --label click")
    check(report["log_loss"], float(Path("answer").read_text()))
    return table_lines(["Rows", "Time", "Peak"], [[f"{report['count']:,}", seconds, peak]])


def start_up(rows: int) -> list[str]:
    line = [sys.executable, "-m", "logscore", "--help"]
    times = least_times({"help": lambda: subprocess.run(line, capture_output=True, check=True)})
    return [f"`logscore --help` takes {format_time(times['help'])}."]


CLICKS = "--label click --pred p"
MEMORY = {
    "zstd": ("Parquet, zstd", f"score {{0}}zstd.parquet {CLICKS}"),
    "snappy": ("Parquet, Snappy", f"score {{0}}snappy.parquet {CLICKS}"),
    "segments": ("Parquet, Snappy, by 200 segments", f"score {{0}}snappy.parquet {CLICKS} --by country"),
    "csv": ("CSV", f"score {{0}}clicks.csv {CLICKS}"),
    "logits": (
        f"bfloat16 logits, {VOCABULARY:,} wide",
        "score {0}logits.safetensors --truth {0}tokens.npy --kind logits",
    ),
}
PARTS: dict[str, tuple[str, Callable[[int], Iterable[str]]]] = {
    "make": ("", make),
    "make-others": ("", make_others),
    "parquet": ("Parquet", lambda rows: parquet([])),
    "segments": ("Parquet, by 200 segments", lambda rows: parquet(["country"])),
    "csv": ("CSV", csv),
    **{f"memory-{part}": ("Memory", lambda rows, job=job: growth(*job)) for part, job in MEMORY.items()},
    "join": ("A join on shuffled ids of 16 characters, in Parquet", join),
    "help": ("Starting", start_up),
}


def method(rows: int) -> str:
    threads = ls.show_config(mode="dicts")["threads"]
    versions = ", ".join(f"{name} {version(name)}" for name in ("polars", "duckdb", "pyarrow"))
    return f"""# Files

Written by `python benchmarks/files.py --folder SCRATCH --write` on {threads} cores of an {cpu_name()}, with {versions}.

Each table file has {rows:,} rows of an int8 label, a float64 probability and a text segment, and is in the page cache.
Times are the least of up to three interleaved runs in one process, after every answer has been checked. Polars and
DuckDB compute the mean alone and check no value; `evaluate` checks every value, and also finds the standard error,
calibration, quantiles and worst rows. "Decoding alone" is Polars streaming the same columns to nowhere. Peak memory
is that of a whole `logscore score` process, mapped pages included; the larger set is {LINKS} hard links to the smaller.
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--rows", type=positive_int, default=50_000_000)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=list(PARTS))
    parser.add_argument("--write", action="store_true", help=f"save {PAGE.name} from every part's last results")
    arguments, page = parser.parse_args(), PAGE.resolve()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    os.chdir(arguments.folder)
    for name in arguments.parts:
        title, run = PARTS[name]
        text = "\n".join([f"## {title}", "", *run(arguments.rows), ""])
        if title:
            Path(f"{name}.md").write_text(text)
            print(text, flush=True)
    if arguments.write:
        sections = [Path(f"{name}.md").read_text() for name, (title, _) in PARTS.items() if title]
        # Parts with one title are rows of one table.
        for at in reversed(range(1, len(sections))):
            if sections[at].partition("\n")[0] == sections[at - 1].partition("\n")[0]:
                sections[at - 1] += sections.pop(at).split("\n", 4)[4]
        page.write_text("\n".join([method(arguments.rows), *sections]))


if __name__ == "__main__":
    main()

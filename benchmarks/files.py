"""Times a full report on a file against the same figures from Polars and DuckDB, and measures peak memory.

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
SQL_LOSS = "-ln(CASE WHEN click = 1 THEN p ELSE 1 - p END)"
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
    link_many("zstd.parquet", "snappy.parquet", "clicks.csv")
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


def report_times(path: str, by: list[str]) -> list[str]:
    """The peers' quantiles are their approximate ones where they have any, as ours are."""
    loss, click, levels = LOSS.alias("loss"), pl.col("click"), [0.01, 0.05, 0.1, 0.5, 0.9, 0.95, 0.99, 0.999]
    figures = [loss.mean(), loss.std(), pl.col("p").mean(), click.mean(), loss.min(), loss.top_k(10).implode()]
    figures += [loss.quantile(level) for level in levels]
    figures = [figure.alias(str(at)) for at, figure in enumerate(figures)]
    query = pl.scan_parquet(path).group_by(by).agg(figures).drop(by) if by else pl.scan_parquet(path).select(figures)
    sums = f"avg(loss), stddev(loss), avg(p), avg(click), min(loss), max(loss, 10), approx_quantile(loss, {levels})"
    sql = f"SELECT {sums} FROM (SELECT *, {SQL_LOSS} loss FROM '{path}')" + "".join(f" GROUP BY {name}" for name in by)

    def ours() -> list[float]:
        report = ls.evaluate("click", "p", by=by or None, data=path)
        return [each.log_loss for each in report.groups.values() or [report]]

    calls = {
        "logscore": ours,
        "Polars": lambda: query.collect(engine="streaming").to_series().to_list(),
        "DuckDB": lambda: [row[0] for row in duckdb.sql(sql).fetchall()],
    }
    expected, *others = (sorted(call()) for call in calls.values())
    for answer in others:
        np.testing.assert_allclose(answer, expected, rtol=1e-9)
    times = least_times(calls, rounds=2, budget=2)
    return [*map(format_time, times.values()), f"{min(times['Polars'], times['DuckDB']) / times['logscore']:.1f}x"]


def same_report(rows: int) -> Iterable[str]:
    jobs = {"Overall": [], "By 200 segments": ["country"]}
    lines = ([name, *report_times("zstd.parquet", by)] for name, by in jobs.items())
    return table_lines(["Report", "logscore", "Polars", "DuckDB", "Lead over the faster"], lines)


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
    "report": ("The same full report, from zstd Parquet", same_report),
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
Times are the least of up to two interleaved runs in one process, after every mean has been checked. The peers find the
mean, spread, calibration, quantiles and ten largest losses, but check no value and do not say where those losses are.
Polars' quantiles are exact, and DuckDB's approximate. [The sweep](file-sweep.md) times their bare mean. Peak memory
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

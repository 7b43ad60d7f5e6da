"""Shows the comparison: rows for the terminal, and a Markdown page with a chart."""

import platform
from importlib.metadata import distributions
from pathlib import Path

from machine import cpu_name
from peers import PACKAGES, PEERS
from results import OF_FLOOR, OVER_PEER, SMALL_OVER_NUMPY, Result, geometric_means, verdict
from tables import table

import logscore
from logscore.bench.timing import format_time

COLUMNS = ("Workload", "logscore", "Floor", "Time / floor", "Fastest peer", "Speed-up", "Over NumPy", "Target")
TERMINAL_ROW = "{:<76}{:>10}{:>10}{:>14}{:>25}{:>10}{:>12}{:>8}"

METHOD = f"""\
Each time is the least of several interleaved turns, with a pause before each turn so that the last contender's threads
stop spinning; a very slow contender is timed only once or twice. Every contender is warmed up, has its data in its own
format already, and has its answer checked against a float64 NumPy twin before it is timed: logscore to about 1e-11 in
float64 and 1e-5 in float32, the peers to 1e-9 and 1%. logscore
runs with its value checks on; of the peers only scikit-learn checks values. NumPy, SciPy and scikit-learn are serial,
and Numba gets float32 in place of bfloat16. `LOGSCORE_ISA` binds logscore alone: the peers use what the CPU offers.

The floor is the time for all threads to read the inputs once and write a fresh output. K is the number of classes.
A large workload meets its target at {OVER_PEER}x the speed of the fastest peer, or within {OF_FLOOR}x of the floor.
A small call must beat NumPy by {" and ".join(f"{ratio}x at {size:,}" for size, ratio in SMALL_OVER_NUMPY.items())} \
values."""


def _ratio(ratio: float | None) -> str:
    return f"{ratio:.2f}x" if ratio else ""


def summary_cells(result: Result) -> list[str]:
    fastest = result.fastest_peer
    return [
        result.name,
        format_time(result.logscore),
        format_time(result.floor) if result.floor else "",
        _ratio(result.over_floor),
        f"{fastest} {format_time(result.peers[fastest])}" if fastest else "",
        _ratio(result.speedup(fastest)),
        _ratio(result.speedup("NumPy")),
        verdict(result.met),
    ]


def peer_cells(result: Result) -> dict[str, str]:
    return {peer: format_time(time) for peer, time in result.peers.items()} | dict.fromkeys(result.wrong, "wrong")


def _draw_chart(results: list[Result], title: str, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1.5 + 0.26 * len(results)), layout="constrained")
    axes = figure.subplots()
    names = [result.name for result in results]
    for label, marker, colour, seconds in (
        ("floor", "|", "black", [result.floor for result in results]),
        ("NumPy", "x", "grey", [result.peers.get("NumPy", float("nan")) for result in results]),
        ("fastest peer", "s", "tab:orange", [result.peers[result.fastest_peer] for result in results]),
        ("logscore", "o", "tab:blue", [result.logscore for result in results]),
    ):
        axes.plot([1e3 * time for time in seconds], names, marker, color=colour, label=label)
    axes.set(xscale="log", xlabel="milliseconds (less is better)", title=title)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower right", ncols=4, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "logscore"}):  # a small file with stable ids
        figure.savefig(path, metadata={"Date": None})


def write_page(results: list[Result], threads: int, values: int, folder: Path) -> Path:
    config = logscore.show_config(mode="dicts")
    title = f"{config['isa']}, {threads} thread{'s' * (threads > 1)}"
    page = folder / f"{config['isa']}-{threads}-threads.md"
    chart = page.with_suffix(".svg")
    command = f"LOGSCORE_ISA={config['isa']} python benchmarks/compare.py --threads {threads} --values {values} --write"
    found = {package: next(iter(distributions(name=package)), None) for package in PACKAGES}
    versions = ", ".join(f"{package} {each.version if each else 'not installed'}" for package, each in found.items())
    sections = [
        f"# Benchmarks: {title}",
        f"{cpu_name()}, {platform.system()} {platform.machine()}, {values:,} values an input. This page is written by",
        f"```\n{command}\n```",
        "As a geometric mean over the large workloads, logscore is at:",
        "\n".join(f"- {line}" for line in geometric_means(results)),
        f"![Times of logscore, the fastest peer, NumPy and the floor]({chart.name})",
        "## Against the targets",
        table(list(COLUMNS), [summary_cells(result) for result in results]),
        "## Every peer",
        'A blank means that the peer was not timed on the workload; "wrong" that its answer failed the check.',
        table(
            ["Workload", *PEERS],
            [[result.name, *(peer_cells(result).get(peer, "") for peer in PEERS)] for result in results],
        ),
        "## Method",
        METHOD,
        f"Versions: logscore {config['version']}, Python {platform.python_version()}, {versions}.",
    ]
    folder.mkdir(parents=True, exist_ok=True)
    _draw_chart([result for result in results if not result.small], title, chart)
    page.write_text("\n\n".join(sections) + "\n")
    return page

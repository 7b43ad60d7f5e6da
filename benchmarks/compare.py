"""Times logscore beside every peer and the memory floor. Needs the `peers` dependency group."""

import argparse
import sys
from pathlib import Path

from floor import floor_call
from machine import use_threads
from peers import PEERS
from report import COLUMNS, TERMINAL_ROW, peer_cells, summary_cells, write_page
from results import Result, geometric_means

from logscore.bench.case import Case, WrongAnswer
from logscore.bench.timing import least_times
from logscore.bench.workloads import LARGE, SMALL, SMALL_SIZES
from logscore.cli import positive_int

PAGES = Path(__file__).resolve().parent.parent / "docs" / "benchmarks"


def compare(case: Case, small: bool, peers: list[str], threads: int, rounds: int) -> Result:
    calls = {"logscore": case.logscore_call(None if small else threads)}  # a small call is serial anyway
    case.check(calls["logscore"]())
    if not small:
        calls["floor"] = floor_call(case)
    wrong = []
    for peer in peers:
        if call := PEERS[peer](case, threads):
            try:
                case.check(call(), strict=False)
                calls[peer] = call
            except WrongAnswer as error:
                print(f"{peer} is wrong, so it is left out: {error}", file=sys.stderr)
                wrong.append(peer)
    times = least_times(calls, rounds=rounds, budget=0.4)
    return Result(case.workload, case.arguments[-1].size, times.pop("logscore"), times.pop("floor", None), times, wrong)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="SUBSTRING", help='of the name, or "small" or "large"')
    parser.add_argument("--threads", type=positive_int, help="for logscore, the peers and the floor (default: all)")
    parser.add_argument("--values", type=positive_int, default=20_000_000, help="in a large input (default: 2e7)")
    parser.add_argument("--no-peers", action="store_true", help="only logscore, the floor, and NumPy on small calls")
    parser.add_argument("--write", nargs="?", const=PAGES, type=Path, metavar="FOLDER", help="default: docs/benchmarks")
    options = parser.parse_args()
    if options.write and (options.only or options.no_peers):
        parser.error("--write needs a full run, without --only or --no-peers")
    rows = [(workload, options.values, False) for workload in LARGE]
    rows += [(workload, values, True) for values in SMALL_SIZES for workload in SMALL]
    rows = [row for row in rows if options.only in f"{row[0]}, {row[1]:,} values {'small' if row[2] else 'large'}"]
    if not rows:
        parser.error(f"no workload's name contains {options.only!r}")

    threads = use_threads(options.threads)
    print(TERMINAL_ROW.format(*COLUMNS))
    results = []
    for workload, values, small in rows:
        peers = (["NumPy"] if small else []) if options.no_peers else list(PEERS)
        try:
            result = compare(Case(workload, values), small, peers, threads, 3 if small else 5)
        except WrongAnswer as error:
            print(f"logscore is WRONG: {error}")
            continue
        results.append(result)
        print(TERMINAL_ROW.format(*summary_cells(result)), flush=True)
        if not options.no_peers:
            print("    " + ", ".join(f"{peer} {cell}" for peer, cell in peer_cells(result).items()), flush=True)
    for line in geometric_means(results):
        print(f"Geometric mean: {line}")
    if len(results) < len(rows):
        return 1
    if options.write:
        print(f"Wrote {write_page(results, threads, options.values, options.write)}")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())

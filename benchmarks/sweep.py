"""Looks for cliffs: draws fresh cases from a seed, and lists those farthest from the memory floor."""

import argparse
import math
from typing import TypeVar

import numpy as np
from compare import compare
from floor import floor_call
from machine import use_threads
from report import COLUMNS, TERMINAL_ROW, summary_cells

from logscore.bench.case import Case, WrongAnswer
from logscore.bench.timing import format_time, least_times
from logscore.bench.workloads import LABELLED_MEASURES, Workload
from logscore.cli import positive_int

T = TypeVar("T")

# The main measures come twice, to be drawn more often.
MEASURES = (
    *("log_loss", "kl_divergence") * 2,
    *("perplexity", "entropy", "cross_entropy", "js_divergence", "binary_log_loss", "binary_kl_divergence"),
)
LABEL_DTYPES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64")
MAX_CLASSES, MAX_SAMPLES = 250_000, 100_000_000
CALL_ALLOWANCE = 20e-6  # seconds added to the floor, or the fixed cost of a call would put tiny cases on top
ROW = "{:>5}{:>9}{:>11}{:>11}{:>10}{:>13}  {}"
COMPILING_PEERS = ["torch.compile", "jax.jit", "Numba", "NumKong"]  # the others are never the fastest on large inputs
HEADER = ROW.format("case", "distance", "logscore", "floor", "ns/value", "samples", "workload")


def _holds(dtype: str, lowest: int, highest: int) -> bool:
    return dtype.startswith("float") or np.iinfo(dtype).min <= lowest and highest <= np.iinfo(dtype).max


def draw_case(seed: int, number: int, max_values: int) -> Case:
    """Each case has a generator of its own, so that it can be rerun alone."""
    rng = np.random.default_rng([seed, number])

    def pick(*choices: T) -> T:
        return choices[rng.integers(len(choices))]

    def chance(probability: float) -> bool:
        return bool(rng.random() < probability)

    def log_uniform(low: float, high: float) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    measure = pick(*MEASURES)
    labelled = measure in LABELLED_MEASURES
    binary = measure.startswith("binary") or labelled and chance(0.2)
    # Narrow and mid-sized rows are the commonest and the hardest, so they get half of the draws.
    classes = None if binary else log_uniform(2, max(2, min(pick(200, MAX_CLASSES), max_values)))
    ignore_index = labelled and chance(0.25)
    label_dtypes = [dtype for dtype in LABEL_DTYPES if _holds(dtype, -100 * ignore_index, (classes or 2) - 1)]
    workload = Workload(
        measure,
        kind=pick("probs", "logits") if binary else pick("probs", "probs", "logits", "logits", "counts"),
        dtype=pick("float64", "float64", "float32", "float32", "float16", "bfloat16"),
        classes=classes,
        label_dtype=pick(*label_dtypes, *["bool"] * (binary and not ignore_index)),
        reduction="mean" if measure == "perplexity" else pick("mean", "none"),
        layout=pick("C", "C", "sliced", "C" if binary else "Fortran"),
        weights=chance(0.25),
        ignore_index=ignore_index,
        zeros=chance(0.25),
        nearly_equal=measure.endswith("divergence") and chance(0.3),
    )
    most = max(1, min(MAX_SAMPLES, max_values // (classes or 1)))
    samples = log_uniform(pick(1, max(1, most / 10)), most)  # half of the cases are near the largest size
    return Case(workload, samples * (classes or 1), seed=int(rng.integers(2**32)))


def measure_case(case: Case, number: int, threads: int) -> tuple[float, str]:
    """The case's distance from the floor and its row. A failure is infinitely far."""
    call = case.logscore_call(threads)
    try:
        case.check(call())
    except (WrongAnswer, ValueError) as error:
        return math.inf, ROW.format(number, "FAILED", "", "", "", f"{case.samples:,}", f"{case.workload}\n    {error}")
    ours, floor = least_times({"logscore": call, "floor": floor_call(case)}, rounds=2, pause=0.01).values()
    distance = ours / (floor + CALL_ALLOWANCE)
    per_value = 1e9 * ours / case.arguments[-1].size
    cells = f"{distance:.1f}x", format_time(ours), format_time(floor), f"{per_value:.2f}", f"{case.samples:,}"
    return distance, ROW.format(number, *cells, case.workload)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=positive_int, default=100, help="how many to draw (default: 100)")
    parser.add_argument("--case", type=int, metavar="N", help="rerun one case of the same --seed and --max-values")
    parser.add_argument("--max-values", "--values", type=positive_int, default=20_000_000, help="default: 2e7")
    parser.add_argument("--threads", type=positive_int, help="for logscore and the floor (default: all)")
    parser.add_argument("--worst", type=positive_int, default=15, help="how many to list at the end (default: 15)")
    parser.add_argument("--peers", action="store_true", help="time the peers on the worst cases (seconds for each)")
    options = parser.parse_args()

    threads = use_threads(options.threads)
    print(f"The distance is logscore's time over the floor's plus {format_time(CALL_ALLOWANCE)}.\n{HEADER}")
    outcomes = []
    for number in range(options.cases) if options.case is None else [options.case]:
        outcomes.append((*measure_case(draw_case(options.seed, number, options.max_values), number, threads), number))
        print(outcomes[-1][1], flush=True)
    outcomes.sort(reverse=True)
    if len(outcomes) > 1:
        print(f"\nThe worst cases of seed {options.seed}:\n{HEADER}")
        print("\n".join(row for _, row, _ in outcomes[: options.worst]))
    if options.peers and math.isfinite(outcomes[0][0]):
        print(f"\nThe same beside the peers:\n{TERMINAL_ROW.format(*COLUMNS)}")
        for *_, number in outcomes[: options.worst]:
            result = compare(draw_case(options.seed, number, options.max_values), False, COMPILING_PEERS, threads, 3)
            print(TERMINAL_ROW.format(*summary_cells(result)), flush=True)
    return int(math.isinf(outcomes[0][0]))


if __name__ == "__main__":
    raise SystemExit(main())

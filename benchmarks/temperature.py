"""Times fit_temperature beside scikit-learn's temperature scaling."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import sklearn
from machine import cpu_name
from sklearn.calibration import _TemperatureScaling
from tables import table

import logscore as ls
from logscore.bench.timing import format_time, least_times

PAGE = Path(__file__).resolve().parent.parent / "docs" / "benchmarks" / "temperature.md"
HEADER = ["Type", "Rows", "Classes", "logscore", "scikit-learn", "Lead", "Temperatures differ by"]
CASES = [("float32", 10**6, 3), ("float32", 10**6, 10), ("float64", 10**6, 10), ("float32", 50_000, 1000)]
METHOD = """\
The logits are 1.7 times too large for their labels. scikit-learn is timed on the calibrator inside
`CalibratedClassifierCV(method="temperature")`, which is serial. Each time is the least of three turns. The target is
10x on a million rows."""


def measure(dtype: str, rows: int, classes: int) -> list[str]:
    rng = np.random.default_rng(0)
    logits = 2 * rng.standard_normal((rows, classes), np.float32)
    y, logits = (logits + rng.gumbel(size=logits.shape)).argmax(1), (1.7 * logits).astype(dtype)
    calls = {"ours": partial(ls.fit_temperature, y, logits), "peer": partial(_TemperatureScaling().fit, logits, y)}
    gap = abs(calls["ours"]() * float(calls["peer"]().beta_) - 1)
    ours, peer = least_times(calls, rounds=3).values()
    return [
        dtype,
        f"{rows:,}",
        f"{classes:,}",
        format_time(ours),
        format_time(peer),
        f"{peer / ours:.0f}x",
        f"{gap:.0e}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="save the table in the docs")
    arguments, config = parser.parse_args(), ls.show_config(mode="dicts")
    machine = f"{cpu_name()}, {config['isa']}, {config['threads']} threads, scikit-learn {sklearn.__version__}"
    parts = ["# Temperature scaling", f"{machine}. Made by `python benchmarks/temperature.py --write`.", METHOD]
    page = "\n\n".join([*parts, table(HEADER, (measure(*case) for case in CASES))])
    print(page)
    if arguments.write:
        PAGE.write_text(page + "\n")


if __name__ == "__main__":
    main()

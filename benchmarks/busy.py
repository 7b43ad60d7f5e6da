"""Times the default threads beside threads=1, while other work wants the same cores."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from machine import cpu_name
from tables import table

import logscore as ls

PAGE = Path(__file__).resolve().parent.parent / "docs" / "benchmarks" / "busy.md"
CALLERS = 4
SPIN = "print(flush=True)\nwhile True: pass"
SCORE = """import logscore, numpy
rows = numpy.ones((20_000, 10))
print(flush=True)
while True: logscore.entropy(rows, kind="logits")"""

METHOD = f"""\
Each figure is the time of a call with the default threads over its time with `threads=1`, so lower is better. The two
take turns, and each time is the mean of all the calls, so that every stall counts. Their results are checked to be
equal. Other processes either spin in Python or call logscore with its default threads. In the last column, {CALLERS}
Python threads make the same call at once on idle cores."""


def calls() -> dict[str, Callable[..., float]]:
    rng = np.random.default_rng(0)
    p, by = rng.beta(1, 9, 4_000_000), rng.integers(200, size=1_000_000)
    y, logits = rng.random(len(p)) < p, rng.standard_normal((2, 4_000_000), np.float32)
    kl = partial(ls.kl_divergence, kind="logits")
    return {
        "Binary log loss, 50,000 values": partial(ls.log_loss, y[:50_000], p[:50_000]),
        "Binary log loss, 4 million": partial(ls.log_loss, y, p),
        "KL, 300 rows of 1,000 logits": partial(kl, *logits[:, :300_000].reshape(2, 300, -1)),
        "KL, 80 rows of 50,000": partial(kl, *logits.reshape(2, 80, -1)),
        "KL, one row of 200,000": partial(kl, *logits[:, :200_000]),
        "`evaluate`, a million by 200 groups": lambda **o: ls.evaluate(y[: len(by)], p[: len(by)], by=by, **o).log_loss,
    }


@contextmanager
def beside(program: str, processes: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(processes):
            other = stack.enter_context(subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE))
            stack.callback(other.kill)
            other.stdout.readline()
        yield


def repeated(call: Callable[[], float], end: float) -> int:
    count = 0
    while time.perf_counter() < end:
        call()
        count += 1
    return count


def ratio(call: Callable[..., float], callers: int, turns: int, turn: float = 0.1) -> float:
    if call() != call(threads=1):
        raise SystemExit("the number of threads changed a result")
    seconds, counts = np.zeros(2), np.zeros(2)
    with ThreadPoolExecutor(callers) as pool:
        for side, threads in list(enumerate([None, 1])) * turns:
            start = time.perf_counter()
            work = partial(repeated, partial(call, threads=threads), start + turn)
            others = [pool.submit(work) for _ in range(callers - 1)]
            counts[side] += work() + sum(other.result() for other in others)
            seconds[side] += time.perf_counter() - start
    default, alone = seconds / counts
    return default / alone


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=8, help="of a tenth of a second, for each time")
    parser.add_argument("--write", action="store_true", help="save the table in the docs")
    options, cores, cases = parser.parse_args(), ls.show_config(mode="dicts")["threads"], calls()
    loads = {
        "Idle": (SPIN, 0, 1),
        **{f"{count} spinning": (SPIN, count, 1) for count in (max(1, cores // 2), cores, 3 * cores)},
        f"{cores} scoring": (SCORE, cores, 1),
        f"{CALLERS} callers": (SPIN, 0, CALLERS),
    }
    columns = []
    for program, processes, callers in loads.values():
        with beside(program, processes):
            columns.append([f"{ratio(call, callers, options.turns):.2f}" for call in cases.values()])
    print(text := table(["Call", *loads], zip(cases, *columns, strict=True)))
    if options.write:
        heading = f"# Busy cores\n\n{cpu_name()}, {cores} cores. Made by `python benchmarks/busy.py --write`."
        PAGE.write_text("\n\n".join([heading, METHOD, text]) + "\n")


if __name__ == "__main__":
    main()

"""Times contenders side by side."""

import math
import time
from collections.abc import Callable, Mapping
from timeit import Timer

TURN = 0.015  # seconds of calls in a row, so that sleeping threads and a slow clock rate have woken up
BATCH = 0.0003  # shorter calls are timed in batches, to hide the cost of reading the clock


def least_times(
    calls: Mapping[str, Callable[[], object]], *, rounds: int = 5, pause: float = 0.03, budget: float = 0.6
) -> dict[str, float]:
    """The least seconds that each call took.

    Contenders take turns, so that a busy spell of the machine hits all alike. The `pause` before a turn lets the
    last contender's idle threads stop spinning. One that has used up `budget` seconds sits out the remaining rounds.
    """
    least = dict.fromkeys(calls, math.inf)
    spent = dict.fromkeys(calls, 0.0)
    for _ in range(rounds):
        for name, call in calls.items():
            if spent[name] > budget:
                continue
            timer = Timer(call)
            time.sleep(pause)
            turn_end = spent[name] + TURN
            while spent[name] < turn_end:
                number = 1 + int(BATCH / max(least[name], 1e-7))
                seconds = timer.timeit(number)
                least[name] = min(least[name], seconds / number)
                spent[name] += seconds
    return least


def format_time(seconds: float) -> str:
    value, unit = (seconds * 1e6, "us") if seconds < 1e-3 else (seconds * 1e3, "ms")
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"

"""Interrupts calls that would take from many seconds to days, and prints the seconds that each took to stop.

python tests/process/long_calls.py [forked]
"""

import json
import math
import os
import signal
import sys
import time

import numpy as np

import logscore as ls


def spread(values, *shape):
    return np.broadcast_to(values, shape)


HUGE_COUNTS = spread(np.float32(1e30), 5 * 10**7)
CALLS = {
    "many samples": lambda **o: ls.log_loss(spread(1, 10**13), spread(0.5, 10**13), **o),
    "many rows": lambda **o: ls.entropy(spread(np.arange(1000.0), 10**10, 1000), kind="logits", **o),
    "one enormous row": lambda **o: ls.entropy(spread(1.0, 10**13), kind="counts", **o),
    "many enormous rows": lambda **o: ls.entropy(spread(1.0, 10**12, 10**6), kind="counts", axis=0, **o),
    "evaluate": lambda **o: ls.evaluate(spread(1, 10**11), spread(0.5, 10**11), **o),
    "compare": lambda **o: ls.compare(spread(1, 10**11), spread(0.5, 10**11), spread(0.6, 10**11), **o),
    # Counts this large are left to the scalar path.
    "careful short rows": lambda **o: ls.js_divergence(spread(1e300, 10**10, 3), [1, 2, 3], kind="counts", **o),
    "careful long rows": lambda **o: ls.js_divergence(spread(1e300, 10**5, 10**6), np.ones(10**6), kind="counts", **o),
    "careful huge row": lambda **o: ls.js_divergence(HUGE_COUNTS, HUGE_COUNTS, kind="counts", **o),
}


def delay(call, threads, after=0.15):
    signal.signal(signal.SIGALRM, signal.default_int_handler)  # Ctrl-C's handler, on a timer that needs no GIL
    start = time.monotonic()
    signal.setitimer(signal.ITIMER_REAL, after)
    try:
        call(threads=threads)
    except KeyboardInterrupt:
        late = time.monotonic() - start - after
        assert math.isclose(ls.entropy(np.ones((9, 50_000)), kind="counts", threads=2), math.log(50_000))
        return late
    raise AssertionError("the call finished")


if __name__ == "__main__":
    if "forked" in sys.argv and os.fork():
        sys.exit(os.wait()[1] != 0)
    print(json.dumps({name: max(delay(call, threads) for threads in (1, 2)) for name, call in CALLS.items()}))

"""A call does not wait for a thread that has no core, and the threads stay few however many callers there are."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from fresh import printed

import logscore as ls
from logscore.bulk.sources.parts import in_order
from logscore.bulk.workers import pool_of

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or ls.show_config(mode="dicts")["openmp"].startswith("none"), reason="needs Linux's threads"
)

PRELUDE = """
import ctypes, os, threading, time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import numpy as np
import logscore as ls

libc, values = ctypes.CDLL(None), np.random.default_rng(0).random(600_000)

def score(threads=2):
    "Threads take samples, then share one row, then own groups."
    return [
        ls.log_loss(values > 0.5, values, threads=threads),
        ls.entropy(values, kind="logits", threads=threads),
        ls.evaluate(values > 0.5, values, by=np.arange(len(values)) % 99, threads=threads).log_loss,
    ]

def in_a_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: (callers.add(threading.get_native_id()), work())[1]).result()

def helpers():
    return {int(name) for name in os.listdir("/proc/self/task")} - callers

def status(thread, field):
    return Path(f"/proc/self/task/{thread}/status").read_text().partition(field + ":")[2].split()[0]

def is_frozen(thread):
    "A signal is blocked while its handler runs."
    return int(status(thread, "SigBlk"), 16) != 0

def wait_until(condition):
    while not condition():
        time.sleep(0.001)

def freeze(thread, seconds):
    "Gives an idle thread the signal of that number, whose handler is C's sleep."
    libc.signal(seconds, libc.sleep)
    wait_until(lambda: status(thread, "State") == "S" and not is_frozen(thread))
    libc.tgkill(os.getpid(), thread, seconds)
    wait_until(lambda: is_frozen(thread))

expected, callers = score(1), set()
callers = helpers()
ls.log_loss(values > 0.5, values, threads=2)  # OpenMP is now this thread's, so the others get reserves
(member,) = helpers()
callers.add(member)
"""


def results(code, **environment):
    return printed(PRELUDE + code, **environment).split()


def test_a_reserve_that_cannot_run_is_not_awaited():
    code = """
in_a_thread(score)
(reserve,) = helpers()
freeze(reserve, 50)
print(in_a_thread(score) == expected, is_frozen(reserve))
"""
    assert results(code) == ["True", "True"]


def test_openmp_is_left_alone_after_it_has_stalled():
    code = """
has_stalled = False
while not has_stalled:  # on a busy machine, the first call may have begun a short rest
    freeze(member, 1)
    ls.log_loss(values > 0.5, values, threads=2)
    has_stalled = not is_frozen(member)
freeze(member, 50)
print(score() == expected, is_frozen(member))
"""
    assert results(code) == ["True", "True"]


def test_many_callers_share_a_few_threads():
    code = """
barrier, seen = threading.Barrier(12), set()

def call(_):
    callers.add(threading.get_native_id())
    barrier.wait()
    right = score(None) == expected
    seen.update(helpers())
    barrier.wait()
    return right

with ThreadPoolExecutor(12) as pool:
    print(all(pool.map(call, range(12))), len(seen))
"""
    right, helpers = results(code, OMP_NUM_THREADS="4")
    assert right == "True"
    assert 1 <= int(helpers) <= 3


def test_openmps_thread_limit_binds_the_reserves():
    code = "print(in_a_thread(lambda: score(9)) == expected, len(helpers()))"
    assert results(code, OMP_THREAD_LIMIT="3") == ["True", "2"]


def test_binding_does_not_confine_the_reserves_to_the_callers_core():
    code = "in_a_thread(score); freeze(*helpers(), 50); print(*sorted(os.sched_getaffinity(*helpers())))"
    assert set(map(int, results(code, OMP_PROC_BIND="true"))) == os.sched_getaffinity(0)


def test_idle_threads_end_before_a_fork_and_come_back():
    code = """
in_a_thread(score)
callers.remove(member)
before = helpers()
if os.fork() == 0:
    os._exit(0)
wait_until(lambda: not helpers())  # the system lists a thread for a moment after it has ended
print(len(before), in_a_thread(score) == expected, len(helpers()))
"""
    assert results(code) == ["2", "True", "1"]


def test_callers_share_the_threads_that_read_files():
    threads = max(2, ls.show_config(mode="dicts")["threads"])

    def readers():
        streams = ((threading.get_ident() for _ in range(2)) for _ in range(8))
        return set(in_order(streams, threads)) - {threading.get_ident()}

    with ThreadPoolExecutor(1) as other_caller:
        with pool_of(threads):
            assert readers() and not other_caller.submit(readers).result()
        assert other_caller.submit(readers).result()

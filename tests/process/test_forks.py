"""A forked child neither hangs nor errs, whoever used OpenMP before the fork."""

import os
from importlib.util import find_spec

import pytest
from fresh import printed

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

PRELUDE = """
import math, multiprocessing, os, signal, sys
import numpy as np

def is_right(*_):
    "Threads take samples, then share one row. Object labels make them take the GIL too."
    import logscore as ls
    y, pred = np.ones(500_000, int), np.full(500_000, 0.25)
    found = [
        ls.log_loss(y, pred, threads=2),
        ls.log_loss(y, pred),
        ls.log_loss(y[:40_000].astype(object), pred[:40_000], labels=[0, 1], threads=2),
        ls.entropy(pred, kind="counts", threads=2) - math.log(125_000),
        ls.evaluate(y, pred, by=np.arange(len(y)) % 3, threads=2).log_loss,
        ls.compare(y, pred, pred, cluster=np.arange(len(y)) % 3, threads=2).log_loss_b,
    ]
    return bool(np.allclose(found, math.log(4), rtol=1e-12, atol=0))

def limit_time(*_):
    signal.alarm(40)

def in_child(work):
    child = os.fork()
    if child == 0:
        limit_time()
        os._exit(0 if work() else 1)
    return os.waitpid(child, 0)[1] == 0

def in_pool():
    with multiprocessing.get_context("fork").Pool(2, limit_time) as pool:
        return all(pool.map(is_right, range(4)))
"""

IN_TORCH = """
class Checks(torch.utils.data.Dataset):
    __len__, __getitem__ = lambda self: 4, is_right

def in_loader():
    options = dict(num_workers=2, multiprocessing_context="fork", worker_init_fn=limit_time)
    return all(torch.utils.data.DataLoader(Checks(), **options))

torch.set_num_threads(2)
torch.ones(4_000_000).exp().sum()
"""


def results(code):
    return printed(PRELUDE + code).split()


def test_children_and_grandchildren_of_a_parent_that_ran_threads():
    code = "print(is_right(), in_child(lambda: is_right() and in_child(is_right)), in_pool(), is_right())"
    assert results(code) == ["True"] * 4


def test_python_threads_in_a_child():
    code = """
from concurrent.futures import ThreadPoolExecutor

def in_threads():
    with ThreadPoolExecutor(3) as pool:
        others = pool.map(is_right, range(6))
        return is_right() and all(others)

print(is_right(), in_child(in_threads))
"""
    assert results(code) == ["True"] * 2


def test_a_fork_by_a_thread_while_another_is_in_a_call():
    code = """
import threading
import logscore as ls

rows = np.broadcast_to(np.arange(100.0), (2_000_000, 100))
forker = threading.Thread(target=lambda: print(is_right(), in_child(is_right)))
forker.start()
while forker.is_alive():
    ls.entropy(rows, kind="logits", threads=2)
"""
    assert results(code) == ["True"] * 2


def test_a_child_can_score_while_it_exits():
    code = """
import atexit

is_right()
if os.fork() == 0:
    limit_time()
    atexit.register(lambda: print(is_right()))
else:
    print(os.wait()[1])
"""
    assert results(code) == ["True", "0"]


@pytest.mark.skipif(not find_spec("joblib"), reason="needs joblib")
def test_joblib():
    code = """
import multiprocessing
from joblib import Parallel, delayed

print(is_right())
for backend in multiprocessing.get_context("fork"), "loky", "threading":
    print(all(Parallel(2, backend=backend, timeout=40)(delayed(is_right)() for _ in range(4))))
"""
    assert results(code) == ["True"] * 4


@pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
def test_children_of_pytorch():
    code = """
print(in_child(is_right), in_pool(), in_loader(), "logscore" not in sys.modules)  # the child imports first
import logscore
print(in_child(is_right), in_loader())  # only PyTorch has run threads
print(is_right(), in_loader())
"""
    assert results("import torch\n" + IN_TORCH + code) == ["True"] * 8


@pytest.mark.parametrize(
    ("library", "work"),
    [
        ("torch", "torch.ones(2_000_000).exp().sum() > 0"),
        (
            "lightgbm",
            "lightgbm.train({'verbose': -1, 'num_threads': 2}, lightgbm.Dataset(np.eye(99), np.arange(99)), 1)",
        ),
    ],
)
def test_a_child_can_use_other_libraries_threads(library, work):
    if not find_spec(library):
        pytest.skip(f"needs {library}")
    assert results(f"import {library}\nprint(is_right(), in_child(lambda: {work}), is_right())") == ["True"] * 3


@pytest.mark.skipif(not find_spec("polars"), reason="needs Polars")
@pytest.mark.parametrize(
    ("before", "where", "outcome"),
    [("score()", "p > 0", "refused"), ("pl.read_csv(path)", "p > 0", "refused"), ("", "p > 0", "scored")]
    + [("score(), pl.read_csv(path)", None, "scored")],
)
def test_a_child_scores_a_file_or_names_spawn(tmp_path, before, where, outcome):
    (tmp_path / "a.csv").write_text("y,p\n1,0.5\n")
    code = f"""
import polars as pl, logscore as ls
path = {str(tmp_path / "a.csv")!r}

def score():
    try:
        return ls.evaluate("y", "p", data=path, where={where!r}).count and "scored"
    except RuntimeError as error:
        return "spawn" in str(error) and "refused"

{before}
print(in_child(lambda: score() == score() == {outcome!r}))
"""
    assert results(code) == ["True"]


@pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
def test_flushing_subnormals_changes_no_result():
    code = """
import torch, logscore as ls

tiny, row = np.full(400_000, 1e-310), np.append(np.full(800_000, 1e-320), 1)
calls = lambda threads: [
    ls.log_loss(np.ones(len(tiny)), tiny, threads=threads),
    ls.evaluate(np.ones(len(tiny)), tiny, threads=threads).log_loss,
    ls.kl_divergence(np.full(len(row), 1 / len(row)), row, threads=threads),
]
before = calls(2)
torch.set_flush_denormal(True)
print(calls(1) == calls(2) == calls(3) == before, (tiny * 0.5).view(int).max() == 0)
"""
    assert results(code) == ["True"] * 2

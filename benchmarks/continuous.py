"""Times `logscore.continuous`: the normal kernels beside their peers and the floor, and the integrals beside `quad`."""

import argparse
import math
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

import numba
import numpy as np
from floor import _read, _words, _write
from machine import cpu_name, use_threads
from results import OF_FLOOR, OVER_PEER, verdict
from scipy import integrate, special, stats
from tables import table

import logscore
from logscore import continuous
from logscore.bench.case import Call
from logscore.bench.data import Array
from logscore.bench.timing import format_time, least_times

PAGE = Path(__file__).resolve().parent.parent / "docs" / "benchmarks" / "continuous.md"
PEERS = ("NumPy", "SciPy", "PyTorch", "torch.compile", "jax.jit", "Numba")
PAIRS, QUAD_STRIDE, OVER_QUAD = 1000, 40, 20
LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
HALF = np.float32(0.5)  # a plain literal would widen Numba's float32 arithmetic

METHOD = f"""\
Each time is the least of up to three turns, taken in alternation, after the answer was checked.

A kernel meets its target at {OVER_PEER}x the fastest peer or within {OF_FLOOR}x of the floor, the time for all threads
to read the inputs once and write a fresh output. Every argument is a full array. The peers use the textbook formulas
and check nothing; logscore checks every value.

The integrals are KL divergences of {PAIRS:,} pairs, with a target of {OVER_QUAD}x. The loop calls `quad` with its
defaults over p's support, on the frozen distributions' `logpdf`; it is timed on every {QUAD_STRIDE}th pair and scaled
up. Errors are the largest relative ones against the closed form. Both run on one thread."""


def log_loss(xp: Any, y: Any, mean: Any, std: Any) -> Any:
    return 0.5 * ((y - mean) / std) ** 2 + xp.log(std) + LOG_ROOT_TWO_PI


def kl_divergence(xp: Any, mean_p: Any, std_p: Any, mean_q: Any, std_q: Any) -> Any:
    ratio = std_p / std_q
    return 0.5 * (ratio**2 + ((mean_p - mean_q) / std_q) ** 2 - 1) - xp.log(ratio)


@numba.njit(fastmath=True, error_model="numpy", forceinline=True)
def _numba_log_loss(y: Array, mean: Array, std: Array, unused: Array, i: int) -> float:
    z = (y[i] - mean[i]) / std[i]
    return HALF * z * z + np.log(std[i]) + std.dtype.type(LOG_ROOT_TWO_PI)


@numba.njit(fastmath=True, error_model="numpy", forceinline=True)
def _numba_kl_divergence(mean_p: Array, std_p: Array, mean_q: Array, std_q: Array, i: int) -> float:
    ratio, z = std_p[i] / std_q[i], (mean_p[i] - mean_q[i]) / std_q[i]
    return HALF * (ratio * ratio + z * z) - HALF - np.log(ratio)


def numba_call(formula: Callable[..., Any], arrays: list[Array], reduction: str) -> Call:
    score = _numba_log_loss if formula is log_loss else _numba_kl_divergence
    four = [*arrays, arrays[0]][:4]

    def mean(a: Array, b: Array, c: Array, d: Array) -> float:
        total = 0.0
        for i in numba.prange(len(a)):
            total += score(a, b, c, d, i)
        return total / len(a)

    def each(a: Array, b: Array, c: Array, d: Array, output: Array) -> Array:
        for i in numba.prange(len(a)):
            output[i] = score(a, b, c, d, i)
        return output

    loop = numba.njit(fastmath=True, error_model="numpy", parallel=True)(mean if reduction == "mean" else each)
    return partial(loop, *four) if reduction == "mean" else lambda: loop(*four, np.empty_like(four[0]))


def peer_calls(formula: Callable[..., Any], arrays: list[Array], reduction: str, threads: int) -> dict[str, Call]:
    import jax
    import torch

    def reduced(function: Callable[..., Any]) -> Callable[..., Any]:
        return function if reduction == "none" else lambda *arguments: function(*arguments).mean()

    jax.config.update("jax_enable_x64", True)
    torch.set_num_threads(threads)
    torch.compiler.reset()
    tensors, on_device = [*map(torch.from_numpy, arrays)], [*map(jax.numpy.asarray, arrays)]
    eager, jitted = (
        reduced(lambda *arguments: formula(torch, *arguments)),
        jax.jit(reduced(partial(formula, jax.numpy))),
    )
    calls = {
        "NumPy": partial(reduced(formula), np, *arrays),
        "PyTorch": partial(eager, *tensors),
        "torch.compile": partial(torch.compile(eager, dynamic=False, fullgraph=True), *tensors),
        "jax.jit": lambda: jitted(*on_device).block_until_ready(),
        "Numba": numba_call(formula, arrays, reduction),
    }
    if formula is log_loss:
        calls["SciPy"] = reduced(lambda: -stats.norm.logpdf(*arrays))
    return calls


def floor(arrays: list[Array], reduction: str) -> None:
    for array in arrays:
        _read(_words(array))
    if reduction == "none":
        _write(np.empty_like(arrays[0]))


def kernel_rows(values: int, threads: int, only: str) -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    mean_p, mean_q = rng.standard_normal((2, values))
    std_p, std_q = rng.uniform(0.5, 2, (2, values))
    inputs = {log_loss: (mean_p, mean_q, std_q), kl_divergence: (mean_p, std_p, mean_q, std_q)}
    for formula, dtype, reduction in product(inputs, ("float64", "float32"), ("mean", "none")):
        function = getattr(continuous, f"normal_{formula.__name__}")
        name = f"`{function.__name__}`, {dtype}, {'mean' if reduction == 'mean' else 'per sample'}"
        if only not in name:
            continue
        arrays = [array.astype(dtype) for array in inputs[formula]]
        calls = {"logscore": partial(function, *arrays, reduction=reduction, threads=threads)}
        calls |= peer_calls(formula, arrays, reduction, threads)
        stride = 1 if reduction == "mean" else 101
        expected = formula(np, *(array[::stride] for array in inputs[formula]))
        for contender, call in calls.items():
            actual, wanted = (
                (float(call()), expected.mean()) if stride == 1 else (np.asarray(call())[::stride], expected)
            )
            tolerance = 1e-11 if dtype == "float64" else 1e-5 if contender == "logscore" else 1e-3
            np.testing.assert_allclose(actual, wanted, rtol=tolerance, atol=tolerance, err_msg=contender)
        calls["floor"] = partial(floor, arrays, reduction)
        calls["floor"]()
        times = least_times(calls, rounds=3, budget=0.12)
        ours, least = times.pop("logscore"), times.pop("floor")
        speedup = min(times.values()) / ours
        cells = [format_time(times[peer]) if peer in times else "" for peer in PEERS]
        met = verdict(speedup >= OVER_PEER or ours <= OF_FLOOR * least)
        yield [name, format_time(ours), format_time(least), *cells, f"{speedup:.1f}x", f"{ours / least:.2f}x", met]


def integral_workloads() -> Iterator[tuple[str, Any, tuple[Array, ...], tuple[Array, ...], Array]]:
    """A name, a family, the parameters of p and of q, and the exact divergences."""
    rng = np.random.default_rng(0)
    (m, n), (a, b, c, d) = rng.normal(size=(2, PAIRS)), rng.uniform(0.5, 5, (4, PAIRS))
    psi = special.digamma
    yield "normal", stats.norm, (m, a), (n, b), kl_divergence(np, m, a, n, b)
    yield "Cauchy", stats.cauchy, (m, a), (n, b), np.log1p(((a - b) ** 2 + (m - n) ** 2) / (4 * a * b))
    gap = np.abs(m - n)
    yield "Laplace", stats.laplace, (m, a), (n, b), (a * np.exp(-gap / a) + gap) / b + np.log(b / a) - 1
    exact = (a - c) * psi(a) - special.gammaln(a) + special.gammaln(c) + c * np.log(d / b) + a * (b / d - 1)
    yield "gamma", stats.gamma, (a, 0 * a, b), (c, 0 * c, d), exact
    exact = special.betaln(c, d) - special.betaln(a, b) + (a - c) * psi(a) + (b - d) * psi(b)
    yield "beta", stats.beta, (a, b), (c, d), exact + (c + d - a - b) * psi(a + b)


def by_quad(pairs: list[tuple[Any, Any]]) -> list[float]:
    def integrand(x: float, p: Any, q: Any) -> float:
        log_p, log_q = p.logpdf(x), q.logpdf(x)
        return math.exp(log_p) * (log_p - log_q) if min(log_p, log_q) > -math.inf else 0.0

    with warnings.catch_warnings(action="ignore"):
        return [integrate.quad(integrand, *p.support(), args=(p, q))[0] for p, q in pairs]


def integral_rows(only: str) -> Iterator[list[str]]:
    for name, family, p, q, exact in integral_workloads():
        if only not in f"{name} integrals":
            continue
        pairs = [tuple(family(*(array[i] for array in side)) for side in (p, q)) for i in range(0, PAIRS, QUAD_STRIDE)]
        calls = {
            "all": partial(continuous.kl_divergence, family(*p), family(*q)),
            "one": partial(continuous.kl_divergence, *pairs[0]),
            "quad": partial(by_quad, pairs),
        }
        error = np.abs(calls["all"]() / exact - 1).max()
        if not error < 1e-8:
            raise SystemExit(f"logscore is WRONG for {name}: off by {error:.1e}")
        quad_error = np.abs(by_quad(pairs) / exact[::QUAD_STRIDE] - 1).max()
        times = least_times(calls, rounds=3, pause=0, budget=0.4)
        loop = times["quad"] * QUAD_STRIDE
        speedup = loop / times["all"]
        cells = [format_time(times["all"]), f"{loop:.1f} s", f"{speedup:.0f}x", verdict(speedup >= OVER_QUAD)]
        yield [name, *cells, format_time(times["one"]), f"{error:.0e}", f"{quad_error:.0e}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help='a part of the workloads\' names, such as "float32" or "integrals"')
    parser.add_argument("--values", type=int, default=20_000_000, help="in each input of a kernel")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    if options.write and options.only:
        parser.error("--write needs a full run, without --only")
    threads, config = use_threads(None), logscore.show_config(mode="dicts")
    versions = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "torch", "jax", "numba"))
    sections = [
        "# Continuous distributions",
        f"{cpu_name()}, {config['isa']}, {threads} threads. Written by `python benchmarks/continuous.py --write`.",
        f"## The normal kernels, {options.values:,} samples",
        table(
            ["Workload", "logscore", "Floor", *PEERS, "Over the fastest peer", "Of the floor", "Target"],
            list(kernel_rows(options.values, threads, options.only)),
        ),
        f"## {PAIRS:,} integrals",
        table(
            ["Family", "logscore", "Loop over `quad`", "Speed-up", "Target", "One pair", "Error", "Error of `quad`"],
            list(integral_rows(options.only)),
        ),
        "## Method",
        METHOD,
        f"Versions: logscore {config['version']}, {versions}.",
    ]
    print("\n\n".join(sections[2:6]))
    if options.write:
        PAGE.write_text("\n\n".join(sections) + "\n")


if __name__ == "__main__":
    main()

"""The registry of peers. Each turns a case into a call, or into None if it has nothing for that workload.

Data is converted to the peer's own format beforehand, outside the timed call. Libraries are imported on first use,
after the thread limit is set.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np

from logscore.bench.case import Call, Case
from logscore.bench.data import Array

PACKAGES = ("numpy", "scikit-learn", "scipy", "torch", "jax", "numba", "numkong")


def _formula(case: Case) -> tuple[str, str]:
    workload = case.workload
    family = "kl" if workload.measure == "kl_divergence" else "categorical" if workload.classes else "binary"
    return family, workload.kind


def _reduced(case: Case, scores: Callable[..., Any]) -> Callable[..., Any]:
    return scores if case.workload.reduction == "none" else lambda a, b: scores(a, b).mean()


def numpy(case: Case, threads: int) -> Call:
    return case.numpy_call()


def scikit_learn_or_scipy(case: Case, threads: int) -> Call | None:
    from scipy.special import rel_entr
    from sklearn.metrics import log_loss

    a, b = case.arguments
    if case.workload.kind != "probs":
        return None
    if case.workload.measure == "kl_divergence":
        return lambda: rel_entr(a, b).sum(-1)
    if case.workload.reduction == "none":
        return None
    return partial(log_loss, a, b, labels=np.arange(case.workload.classes or 2))


def pytorch(case: Case, threads: int, compiled: bool = False) -> Call:
    import torch
    from torch.nn import functional

    def tensor(array: Array) -> torch.Tensor:
        if array.dtype.name == "bfloat16":
            return torch.from_numpy(array.view(np.uint16)).view(torch.bfloat16)
        return torch.from_numpy(array)

    def kl_from_logits(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        log_p, log_q = a.log_softmax(-1, dtype=real), b.log_softmax(-1, dtype=real)
        return (log_p.exp() * (log_p - log_q)).sum(-1)

    torch.set_num_threads(threads)
    real = getattr(torch, case.output_dtype.name)
    a, b = map(tensor, case.arguments)
    if not case.workload.classes:
        a = a.to(real)  # integer labels make the compiled loop several times slower
    scores = {
        ("binary", "probs"): lambda y, p: -(1 - y - p).abs().log(),
        ("binary", "logits"): lambda y, x: functional.binary_cross_entropy_with_logits(x, y, reduction="none"),
        ("categorical", "probs"): lambda y, p: (p.sum(-1) / p.gather(-1, y[:, None])[:, 0]).log(),
        ("categorical", "logits"): lambda y, x: functional.cross_entropy(x.to(real), y, reduction="none"),
        ("kl", "probs"): lambda p, q: (p * (p / q).log()).sum(-1),
        ("kl", "logits"): kl_from_logits,
    }[_formula(case)]
    function = _reduced(case, scores)
    if compiled:
        torch.compiler.reset()  # past a few recompilations of one function, PyTorch falls back to eager mode
        function = torch.compile(function, dynamic=False, fullgraph=True)
    return partial(function, a, b)


def jax_jit(case: Case, threads: int) -> Call:
    import jax
    import jax.numpy as jnp

    def chosen(y: jax.Array, rows: jax.Array) -> jax.Array:
        return jnp.take_along_axis(rows, y[:, None], -1, mode="promise_in_bounds")[:, 0]

    def kl_from_logits(a: jax.Array, b: jax.Array) -> jax.Array:
        log_p, log_q = jax.nn.log_softmax(a.astype(real)), jax.nn.log_softmax(b.astype(real))
        return (jnp.exp(log_p) * (log_p - log_q)).sum(-1)

    jax.config.update("jax_enable_x64", True)
    real = case.output_dtype
    a, b = map(jnp.asarray, case.arguments)
    scores = {
        ("binary", "probs"): lambda y, p: -jnp.log(jnp.where(y, p, 1 - p)),
        ("binary", "logits"): lambda y, x: jax.nn.softplus(jnp.where(y, -x, x)),
        ("categorical", "probs"): lambda y, p: jnp.log(p.sum(-1) / chosen(y, p)),
        ("categorical", "logits"): lambda y, x: jax.nn.logsumexp(x.astype(real), -1) - chosen(y, x),
        ("kl", "probs"): lambda p, q: (p * jnp.log(p / q)).sum(-1),
        ("kl", "logits"): kl_from_logits,
    }[_formula(case)]
    function = jax.jit(_reduced(case, scores))
    return lambda: function(a, b).block_until_ready()


def numba_loops(case: Case, threads: int) -> Call:
    from numba_loops import FORMULAS, loops

    # Numba has no bfloat16, so it gets float32.
    a, b = (array.astype(np.float32) if array.dtype.name == "bfloat16" else array for array in case.arguments)
    mean, per_sample = loops(FORMULAS[_formula(case)])
    if case.workload.reduction == "none":
        return lambda: per_sample(a, b, np.empty(case.samples, case.output_dtype))
    return partial(mean, a, b)


_pool = cache(ThreadPoolExecutor)


def numkong(case: Case, threads: int) -> Call | None:
    from numkong import kld

    if _formula(case) != ("kl", "probs"):
        return None
    p, q = case.arguments
    if threads == 1 or p.size < 500_000 or case.samples < 2 * threads:
        return partial(kld, p, q)

    def call() -> Array:
        # NumKong's row-by-row functions are serial but release the GIL.
        output = np.empty(case.samples)
        parts = (np.array_split(array, threads) for array in (p, q, output))
        list(_pool(threads).map(lambda p, q, out: kld(p, q, out=out), *parts))
        return output

    return call


PEERS: dict[str, Callable[[Case, int], Call | None]] = {
    "NumPy": numpy,
    "sklearn/SciPy": scikit_learn_or_scipy,
    "PyTorch": pytorch,
    "torch.compile": partial(pytorch, compiled=True),
    "jax.jit": jax_jit,
    "Numba": numba_loops,
    "NumKong": numkong,
}

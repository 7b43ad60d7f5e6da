"""The registry of peers. Each turns a case into a call, or into None if it has nothing for that workload.

Data is converted to the peer's own format beforehand, outside the timed call. Libraries are imported on first use,
after the thread limit is set.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib.util import find_spec

import numpy as np
from array_formulas import Library, formula

from logscore.bench.case import Call, Case
from logscore.bench.data import Array
from logscore.bench.workloads import HALF_DTYPES

PACKAGES = ("numpy", "scikit-learn", "scipy", "torch", "jax", "numba", "numkong")


def _plain_formula(case: Case) -> tuple[str, str] | None:
    """For the peers that have only the main measures, without options."""
    workload = case.workload
    has_options = workload.weights or workload.ignore_index or workload.zeros and not workload.labelled
    if has_options or workload.kind == "counts":
        return None
    if workload.measure in ("log_loss", "binary_log_loss"):
        return "categorical" if workload.classes else "binary", workload.kind
    return ("kl", workload.kind) if workload.measure == "kl_divergence" else None


def _inputs(case: Case) -> list[Array | None]:
    """The weights and the arguments, with class labels as the indices that every peer wants."""
    first, *rest = case.arguments
    is_index = case.workload.labelled and case.workload.classes
    weights = None if case.weights is None else case.weights.astype(case.output_dtype)
    return [weights, first.astype(np.int64, copy=False) if is_index else first, *rest]


def numpy(case: Case, threads: int) -> Call | None:
    return None if case.workload.weights or case.workload.ignore_index else case.numpy_call()


def scikit_learn_or_scipy(case: Case, threads: int) -> Call | None:
    from scipy.special import rel_entr
    from sklearn.metrics import log_loss

    family, kind = _plain_formula(case) or (None, None)
    if kind != "probs" or (family == "kl") != (case.workload.reduction == "none"):
        return None
    a, b = case.arguments
    if family == "kl":
        return lambda: rel_entr(a, b).sum(-1)
    return partial(log_loss, a, b, labels=np.arange(case.workload.classes or 2))


def pytorch(case: Case, threads: int, compiled: bool = False) -> Call:
    import torch
    from torch.nn import functional

    def tensor(array: Array) -> torch.Tensor:
        if array.dtype.name == "bfloat16":
            return torch.from_numpy(array.view(np.uint16)).view(torch.bfloat16)
        return torch.from_numpy(array)

    torch.set_num_threads(threads)
    real = getattr(torch, case.output_dtype.name)
    weights, first, *rest = (None if array is None else tensor(array) for array in _inputs(case))
    if case.workload.labelled and not case.workload.classes:
        first = first.to(real)  # integer labels make the compiled loop several times slower
    library = Library(
        torch,
        widened=lambda x: x.to(real),
        log_softmax=lambda x: x.log_softmax(-1),
        chosen=lambda y, rows: rows.gather(-1, y[:, None])[:, 0],
        binary_loss=lambda y, p: -(1 - y - p).abs().log(),
        binary_logit_loss=lambda y, x: functional.binary_cross_entropy_with_logits(x, y, reduction="none"),
        logit_loss=lambda y, x: functional.cross_entropy(x, y, reduction="none"),
    )
    function = formula(case.workload, library)
    if compiled:
        torch.compiler.reset()  # past a few recompilations of one function, PyTorch falls back to eager mode
        function = torch.compile(function, dynamic=False, fullgraph=True)
    return partial(function, weights, first, *rest)


def jax_jit(case: Case, threads: int) -> Call:
    import jax
    import jax.numpy as jnp

    def chosen(y: jax.Array, rows: jax.Array) -> jax.Array:
        return jnp.take_along_axis(rows, y[:, None], -1, mode="promise_in_bounds")[:, 0]

    jax.config.update("jax_enable_x64", True)
    inputs = [None if array is None else jnp.asarray(array) for array in _inputs(case)]
    library = Library(
        jnp,
        widened=lambda x: x.astype(case.output_dtype),
        log_softmax=jax.nn.log_softmax,
        chosen=chosen,
        binary_loss=lambda y, p: -jnp.log(jnp.where(y, p, 1 - p)),
        binary_logit_loss=lambda y, x: jax.nn.softplus(jnp.where(y, -x, x)),
        logit_loss=lambda y, x: jax.nn.logsumexp(x, -1) - chosen(y, x),
    )
    function = jax.jit(formula(case.workload, library))
    return lambda: function(*inputs).block_until_ready()


def numba_loops(case: Case, threads: int) -> Call | None:
    from numba_loops import FORMULAS, loops

    if (name := _plain_formula(case)) is None:
        return None
    # Numba has no half precision, so it gets float32.
    a, b = (array.astype(np.float32) if array.dtype.name in HALF_DTYPES else array for array in _inputs(case)[1:])
    mean, per_sample = loops(FORMULAS[name])
    if case.workload.reduction == "none":
        return lambda: per_sample(a, b, np.empty(case.samples, case.output_dtype))
    return partial(mean, a, b)


_pool = cache(ThreadPoolExecutor)


def numkong(case: Case, threads: int) -> Call | None:
    if not find_spec("numkong") or _plain_formula(case) != ("kl", "probs") or case.workload.reduction != "none":
        return None
    from numkong import kld

    p, q = map(np.ascontiguousarray, case.arguments)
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

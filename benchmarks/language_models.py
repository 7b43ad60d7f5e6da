"""Times the calls that score language models, beside the plain calls and PyTorch."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from machine import cpu_name, use_threads
from tables import table
from torch.nn import functional

import logscore as ls
from logscore.bench.timing import format_time, least_times

PAGE = Path(__file__).resolve().parent.parent / "docs" / "benchmarks" / "language-models.md"
VALUES, TEMPERATURE, PADDING = 16_000_000, 1.7, 64
DTYPES = ("float32", "bfloat16", "float16")
OPTION_CLASSES = 65_024
TOP_K_CASES = ((50_257, 256), (128_256, 256), (262_144, 1024), (49_152, 20), (32_768, 256), (32_768, 1024))

METHOD = f"""\
Each input has about {VALUES:,} logits, drawn as 3 times a standard normal; the second model adds noise of 0.1.
Each time is the least of three turns, taken in alternation. PyTorch runs eagerly, and checks no value. For `topk` it
stays in the logits' type, and finds no tail; elsewhere it widens to float32. Its answers are compared with ours.
Its times vary by a factor of two or more from run to run."""
OPTIONS = f"""\
## Temperature, classes and log-probabilities

The target is at most 1.1x the plain call. Rows have {OPTION_CLASSES:,} classes, and {PADDING} more where `classes`
leaves those out. For `loglik`, every element is a sample."""
TOP_K = """\
## Top-k rows

The targets are that `top_k` is at least 2x as fast as `torch.topk` on `log_softmax`, and that KL from a TopK takes
at most 1.3x a log loss on the same logits. The work for each listed class makes KL miss that once k is above about 2%
of the classes."""

Call = Callable[[], Any]


def models(classes: int, dtype: str) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Labels, and two models' logits."""
    torch.manual_seed(0)
    a = 3 * torch.randn(VALUES // classes, classes)
    b = a + 0.1 * torch.randn_like(a)
    return torch.randint(classes - PADDING, a.shape[:1]), a.to(getattr(torch, dtype)), b.to(getattr(torch, dtype))


def timed(*calls: Call) -> list[float]:
    return list(least_times(dict(enumerate(calls)), rounds=3, pause=0.005, budget=0.1).values())


def check(ours: Any, theirs: Any) -> None:
    np.testing.assert_allclose(ours, theirs.float(), rtol=0.02)


def torch_kl(log_p: torch.Tensor, log_q: torch.Tensor) -> torch.Tensor:
    return functional.kl_div(log_q, log_p, reduction="batchmean", log_target=True)


def torch_top_k_kl(indices: torch.Tensor, log_p: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
    listed = logits.float().log_softmax(-1).gather(-1, indices)
    return torch_kl(log_p, torch.cat([listed, (-listed.exp().sum(-1, keepdim=True)).log1p()], -1))


def option_rows(dtype: str) -> Iterator[list[str]]:
    y, *padded = models(OPTION_CLASSES + PADDING, dtype)
    a, b = (each[:, :OPTION_CLASSES].contiguous() for each in padded)
    logs = -a.abs()

    def divided(logits: torch.Tensor) -> torch.Tensor:
        return logits.float() / TEMPERATURE

    for measure, plain, wide, peer in (
        (ls.log_loss, (y, a), (y, padded[0]), lambda: functional.cross_entropy(divided(a), y)),
        (ls.kl_divergence, (a, b), padded, lambda: torch_kl(divided(a).log_softmax(-1), divided(b).log_softmax(-1))),
    ):
        call = partial(measure, kind="logits")
        heated = partial(call, *plain, temperature=TEMPERATURE)
        check(heated(), peer())
        base, hot, cut, theirs = timed(
            partial(call, *plain), heated, partial(call, *wide, classes=OPTION_CLASSES), peer
        )
        ratios = f"{hot / base:.2f}x", f"{cut / base:.2f}x", f"{theirs / hot:.1f}x"
        yield [f"`{measure.__name__}`", dtype, format_time(base), *ratios]
    call, peer = partial(ls.log_loss, None, logs, kind="loglik"), lambda: -logs.mean(dtype=torch.float32)
    check(call(), peer())
    ours, theirs = timed(call, peer)
    yield ["`log_loss`, `loglik`", dtype, format_time(ours), "", "", f"{theirs / ours:.1f}x"]


def top_k_row(dtype: str, classes: int, k: int) -> list[str]:
    y, a, b = models(classes, dtype)
    base = ls.top_k(a, k)
    stored = torch.tensor(base.indices).long(), torch.tensor(np.column_stack([base.logprobs, base.tail]))
    kl, peer_kl = partial(ls.kl_divergence, base, b, kind="logits"), partial(torch_top_k_kl, *stored, b)

    def peer() -> torch.Tensor:
        return torch.topk(a.log_softmax(-1), k).values

    check(base.logprobs.sum(-1), peer().float().sum(-1))
    check(kl(), peer_kl())
    select, their_select = timed(partial(ls.top_k, a, k), peer)
    loss, ours, theirs = timed(partial(ls.log_loss, y, b, kind="logits"), kl, peer_kl)
    selecting = format_time(select), f"{their_select / select:.1f}x"
    return [
        dtype,
        f"{classes:,}",
        f"{k:,}",
        *selecting,
        format_time(ours),
        f"{ours / loss:.2f}x",
        f"{theirs / ours:.1f}x",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="save the tables in the docs")
    writes, threads = parser.parse_args().write, use_threads(None)
    torch.set_num_threads(threads)
    lead = "Lead over PyTorch"
    options = table(
        ["Call", "Type", "Plain", "With `temperature`", "With `classes`", lead],
        (row for dtype in DTYPES for row in option_rows(dtype)),
        text_columns=2,
    )
    top_k = table(
        ["Type", "Classes", "k", "`top_k`", lead, "KL", "Against a log loss", lead],
        (top_k_row(dtype, *case) for case, dtype in product(TOP_K_CASES, DTYPES)),
    )
    print(options, top_k, sep="\n\n")
    if writes:
        machine = f"{cpu_name()}, {ls.show_config(mode='dicts')['isa']}, {threads} threads, PyTorch {torch.__version__}"
        heading = f"# Language models\n\n{machine}. Made by `python benchmarks/language_models.py --write`."
        PAGE.write_text("\n\n".join([heading, METHOD, OPTIONS, options, TOP_K, top_k]) + "\n")


if __name__ == "__main__":
    main()

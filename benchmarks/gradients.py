"""Times each loss of logscore.torch with its backward pass, beside eager PyTorch and torch.compile."""

import argparse
import ctypes
import math
import random
import statistics
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import torch
from machine import cpu_name, use_threads
from processes import kilobytes
from tables import table_lines
from torch import Tensor
from torch.nn import functional

import logscore as ls
import logscore.torch as lst
from logscore.bench.timing import format_time, least_times

PAGE = Path(__file__).resolve().parent.parent / "docs" / "benchmarks" / "gradients.md"
LOGITS, TEMPERATURE, TOP_K = 18_000_000, 2.0, 64

METHOD = f"""\
Each time is for the loss and its backward pass, and is the least of five turns, taken in alternation. The lead is over
the faster of eager PyTorch and `torch.compile`. The target is 2x on every shape, and 3x on average. "Compiled" is
logscore inside `torch.compile`. Memory is the rise in the peak resident size, in units of the gradient's size.

Logits are 3 times a standard normal, and a teacher adds noise of 1. The divergences are at a temperature of
{TEMPERATURE:g}, times its square. PyTorch's eager losses stay in the logits' type, which is their fastest form, and
compiled ones widen to float32 as they read. They check no value. Every gradient is compared with float64's.

Small batches fall short, because they spend their time in Python and autograd. A half-precision gradient is made twice
when its scale changes. With soft targets, the kernel does extra work to keep the digits of q - p."""
HEADER = ["Loss", "Type", "Shape", "logscore", "Eager", "`torch.compile`", "Lead", "Compiled"]
MEMORY_HEADER = ["Memory", "Eager's", "`torch.compile`'s"]


class Case(NamedTuple):
    loss: str
    dtype: str
    rows: int
    classes: int
    scale_changes: bool = False


def torch_kl(log_p: Tensor, log_q: Tensor) -> Tensor:
    return functional.kl_div(log_q, log_p, reduction="batchmean", log_target=True)


def torch_js(log_p: Tensor, log_q: Tensor) -> Tensor:
    log_middle = ((log_p.exp() + log_q.exp()) / 2).log()
    return (torch_kl(log_p, log_middle) + torch_kl(log_q, log_middle)) / 2


def heated(logits: Tensor) -> Tensor:
    return (logits / TEMPERATURE).log_softmax(-1)


def losses(case: Case, logits: Tensor) -> tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]]:
    """Ours and PyTorch's, as functions of the logits. PyTorch's computes in the type that it is given."""

    def both(name: str, target: Tensor, factor: float = 1, **options: Any) -> Any:
        def loss(function: Callable[..., Tensor], x: Tensor) -> Tensor:
            typed = {key: each.to(x.dtype) if isinstance(each, Tensor) else each for key, each in options.items()}
            value = function(x, target.to(x.dtype) if target.is_floating_point() else target, **typed)
            return value if factor == 1 else factor * value

        return lambda x: loss(getattr(lst, name), x), lambda x: loss(getattr(functional, name), x)

    labels, teacher = torch.randint(case.classes, (case.rows,)), logits + torch.randn_like(logits)
    binary, square = "binary_cross_entropy_with_logits", TEMPERATURE**2
    match case.loss:
        case "Cross-entropy":
            return both("cross_entropy", labels)
        case "Cross-entropy, scaled":
            return both("cross_entropy", labels, factor=1 / 3)
        case "Label smoothing":
            return both("cross_entropy", labels, label_smoothing=0.1)
        case "Class weights, ignored labels":
            kept = torch.rand(case.rows) < 0.9
            return both("cross_entropy", labels.where(kept, -100), weight=torch.rand(case.classes) + 0.5)
        case "Soft targets":
            return both("cross_entropy", teacher.softmax(-1))
        case "Binary":
            return both(binary, (teacher > 0).to(logits.dtype))
        case "Binary, `pos_weight`":
            return both(binary, (teacher > 0).to(logits.dtype), pos_weight=torch.rand(case.classes) + 0.5)
        case "KL" | "JS":
            ours, theirs = (lst.kl_divergence, torch_kl) if case.loss == "KL" else (lst.js_divergence, torch_js)
            return (
                lambda x: square * ours(teacher, x, TEMPERATURE),
                lambda x: square * theirs(heated(teacher.to(x.dtype)), heated(x)),
            )
    top = ls.top_k(teacher, TOP_K, temperature=TEMPERATURE)
    indices, log_p = (
        torch.tensor(top.indices).long(),
        torch.cat([torch.tensor(top.logprobs), torch.tensor(top.tail)[:, None]], -1),
    )

    def torch_top_k_kl(x: Tensor) -> Tensor:
        listed = heated(x).gather(-1, indices)
        log_q = torch.cat([listed, (-listed.exp().sum(-1, keepdim=True)).log1p()], -1)
        return square * torch_kl(log_p.to(x.dtype), log_q)

    return lambda x: square * lst.kl_divergence(top, x, TEMPERATURE), torch_top_k_kl


def peak_bytes(call: Callable[[], Any]) -> int:
    ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed would be used again unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = kilobytes("VmRSS")
    call()
    return (kilobytes("VmHWM") - before) * 1024


def measure(case: Case, with_memory: bool, leads: list[float]) -> list[str]:
    torch.manual_seed(0)
    torch.compiler.reset()  # past a few recompilations of one function, PyTorch falls back to eager mode
    logits = (3 * torch.randn(case.rows, case.classes)).to(getattr(torch, case.dtype))
    ours, theirs = losses(case, logits)

    def step(loss: Callable[[Tensor], Tensor], leaf: Tensor) -> Callable[[], Tensor]:
        scales = cycle([torch.tensor(1.0), torch.tensor(0.3)] if case.scale_changes else [None])
        return lambda: torch.autograd.grad(loss(leaf), leaf, next(scales))[0]

    wide = torch.promote_types(logits.dtype, torch.float32)
    contenders = {
        "logscore": ours,
        "eager": theirs,
        "compile": torch.compile(lambda x: theirs(x.to(wide)), fullgraph=True, dynamic=False),
        "compiled": torch.compile(ours, fullgraph=True, dynamic=False),
    }
    steps = {name: step(loss, logits.requires_grad_()) for name, loss in contenders.items()}
    exact = step(theirs, logits.detach().double().requires_grad_())()
    for name, call in steps.items():
        error = (call() - exact).abs().max() / exact.abs().max()
        assert error < (1e-4 if logits.itemsize > 2 else 0.2 if name == "eager" else 0.02), (case, name, error)
    del exact

    seconds = least_times(steps, budget=0.4)
    leads.append(min(seconds["eager"], seconds["compile"]) / seconds["logscore"])
    *times, compiled = map(format_time, seconds.values())
    peaks = [f"{peak_bytes(call) / logits.nbytes:.2f}" for call in list(steps.values())[: 3 * with_memory]]
    shape = f"{case.rows:,} x {case.classes:,}"
    name = case.loss + ", a new scale each step" * case.scale_changes
    return [name, case.dtype, shape, *times, f"{leads[-1]:.1f}x", compiled, *peaks]


def large(loss: str, dtype: str, classes: int) -> Case:
    return Case(loss, dtype, LOGITS // classes, classes)


def drawn(seed: int) -> list[Case]:
    """1 to 30 million logits and 2 to 200,000 classes, both even on a log scale."""
    rng, cases = random.Random(seed), []
    for loss in ("Cross-entropy", "Cross-entropy, scaled", "Label smoothing", "Soft targets", "Binary", "KL", "JS") * 2:
        size, classes = (int(math.exp(rng.uniform(*map(math.log, span)))) for span in ((1e6, 3e7), (2, 2e5)))
        cases.append(Case(loss, rng.choice(["float32", "float32", "bfloat16"]), size // classes, classes))
    return cases


def sections(seed: int) -> dict[str, list[Case]]:
    return {
        "Large batches": [
            large("Cross-entropy", "float32", 7),
            large("Cross-entropy", "float32", 50_000),
            large("Cross-entropy", "bfloat16", 128_000),
            large("Binary", "float32", 1),
            large("KL", "bfloat16", 50_000),
        ],
        "Options": [
            large("Cross-entropy, scaled", "float32", 50_000),
            large("Cross-entropy, scaled", "bfloat16", 128_000),
            large("Cross-entropy", "bfloat16", 128_000)._replace(scale_changes=True),
            large("KL", "bfloat16", 50_000)._replace(scale_changes=True),
            large("Label smoothing", "float32", 1000),
            large("Class weights, ignored labels", "float32", 20),
            large("Soft targets", "float32", 1000),
            large("Binary, `pos_weight`", "float32", 80),
            large("JS", "float32", 1000),
            large(f"KL from the top {TOP_K}", "bfloat16", 50_000),
        ],
        f"Shapes drawn with seed {seed}": drawn(seed),
        "Small batches": [
            Case("Cross-entropy", "float32", 32, 10),
            Case("Cross-entropy", "float32", 256, 100),
            Case("Cross-entropy", "float32", 256, 1000),
            Case("Binary", "float32", 1024, 1),
            Case("KL", "float32", 128, 100),
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="of the drawn shapes")
    parser.add_argument("--only", default="", help="run the sections whose heading starts with this")
    parser.add_argument("--write", action="store_true", help="save the tables in the docs")
    arguments, threads = parser.parse_args(), use_threads(None)
    torch.set_num_threads(threads)
    machine = f"{cpu_name()}, {ls.show_config(mode='dicts')['isa']}, {threads} threads, PyTorch {torch.__version__}"
    command = f"python benchmarks/gradients.py --seed {arguments.seed} --write"
    lines = ["# Gradients", "", f"{machine}. Made by `{command}`.", "", METHOD]

    def show(line: str) -> None:
        lines.append(line)
        print(line, flush=True)

    for heading, cases in sections(arguments.seed).items():
        if heading.startswith(arguments.only):
            leads: list[float] = []
            with_memory = heading in ("Large batches", "Options")
            rows = (measure(case, with_memory, leads) for case in cases)
            show(f"\n## {heading}\n")
            for line in table_lines(HEADER + MEMORY_HEADER * with_memory, rows, text_columns=3):
                show(line)
            show(f"\nThe geometric mean of the leads is {statistics.geometric_mean(leads):.1f}x.")
    if arguments.write:
        PAGE.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()

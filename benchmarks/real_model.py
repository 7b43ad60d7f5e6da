"""On a real model: the figures against float64, how tight a top-k bound is, and what half precision does to a KL."""

import argparse
import sys
from pathlib import Path
from pydoc_data.topics import topics
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from tables import table
from transformers import AutoModelForCausalLM, AutoTokenizer

import logscore as ls

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "examples"))

from quantised_model import MODEL, SEQUENCES, logits_of, paragraphs, quantised  # noqa: E402

PAGE = ROOT / "docs" / "benchmarks" / "real-model.md"
K, ALLOWED = 256, 1e-5
TEXT = topics["types"]


def in_float64(y: torch.Tensor, a: torch.Tensor, b: torch.Tensor) -> dict[str, torch.Tensor]:
    """Of one sequence's tokens, by the textbook formulas."""
    a, b = a.double().log_softmax(-1), b.double().log_softmax(-1)
    p, q, top = a.exp(), b.exp(), a.topk(K).indices
    listed = [each.gather(-1, top) for each in (p, q)]
    few_p, few_q = (torch.cat([each, 1 - each.sum(-1, keepdim=True)], -1) for each in listed)
    found = {"a": -a.gather(-1, y[:, None])[:, 0], "b": -b.gather(-1, y[:, None])[:, 0], "kl": (p * (a - b)).sum(-1)}
    found |= {"bound": (few_p * (few_p / few_q).log()).sum(-1), "tail": few_p[:, -1]}
    return found | {"top_a": a.argmax(-1), "top_b": b.argmax(-1), "y": y}


def expected(exact: list[dict[str, torch.Tensor]], size: float, divergence: str) -> dict[str, Any]:
    whole = {name: torch.cat([each[name] for each in exact]) for name in exact[0]}
    a, b, kl = whole["a"], whole["b"], whole[divergence]

    def stderr(values: torch.Tensor) -> torch.Tensor:
        sums = torch.stack([each.sum() for each in (values - values.mean()).split([len(one["a"]) for one in exact])])
        return (sums.square().sum() * len(sums) / (len(sums) - 1)).sqrt() / len(values)

    found = {"count": len(a), "log_loss_a": a.mean(), "log_loss_b": b.mean(), "perplexity_a": a.mean().exp()}
    found |= {"difference": (b - a).mean(), "stderr": stderr(b - a), "bits_per_byte_b": b.sum() / np.log(2) / size}
    found |= {"kl": kl.mean(), "kl_stderr": stderr(kl), "tail_mass": whole["tail"].mean()}
    worst = {name: whole[own][kl.argmax()] for name, own in (("label", "y"), ("top_a", "top_a"), ("top_b", "top_b"))}
    return found | {"same_top": (whole["top_a"] == whole["top_b"]).double().mean(), "worst": worst}


def largest_error(result: ls.Comparison, wanted: dict[str, Any]) -> str:
    found = {name: value for name in wanted if name != "worst" and (value := getattr(result, name)) is not None}
    errors = {name: abs(value / float(wanted[name]) - 1) for name, value in found.items()}
    name = max(errors, key=errors.__getitem__)
    if errors[name] > ALLOWED or (result.kl and any(result.worst[0][key] != at for key, at in wanted["worst"].items())):
        raise SystemExit(f"a figure is wrong: {errors}, {result.worst[0]}")
    return f"{errors[name]:.1e} (`{name}`)"


def errors(side: str, models: list[torch.nn.Module], folder: Path) -> dict[str, str]:
    """For each way to the figures."""
    encoded, tokenizer = paragraphs(TEXT, side), AutoTokenizer.from_pretrained(MODEL)
    y, mask = encoded.input_ids, encoded.attention_mask
    a, b = (logits_of(model, y, mask) for model in models)
    lengths = np.array([list(map(len, tokenizer.convert_ids_to_tokens(row))) for row in y])  # a letter is a byte
    real = [row.nonzero()[:, 0] for row in mask]
    exact = [in_float64(y[row, at[1:]], a[row, at[:-1]], b[row, at[:-1]]) for row, at in enumerate(real)]
    size = sum(lengths[row, at[1:]].sum() for row, at in enumerate(real))

    per_token = {"mask": mask, "lengths": lengths, "cluster": np.arange(len(y))[:, None]}
    base, running = ls.top_k(a, K, y=y, shift=True, mask=mask), ls.Comparer(kind="logits", shift=True)
    for rows in (slice(5), slice(5, None)):
        running.update(y[rows], a[rows], b[rows], **{name: each[rows] for name, each in per_token.items()})
    base.save(folder / "base.safetensors")
    np.save(folder / "a.npy", a)
    np.savez(folder / "truth.npz", y=y, **per_token)
    np.save(folder / "b.npy", b)
    files: dict[str, Any] = {name: name for name in ("y", *per_token)} | {"truth": folder / "truth.npz"}
    lists = [[(-each[name]).tolist() for each in exact] for name in "ab"]
    sizes = [lengths[row, at[1:]] for row, at in enumerate(real)]
    results = {
        "Logits": ls.compare(y, a, b, kind="logits", shift=True, **per_token),
        "Logits, batch by batch": running.result(),
        "Logits in files": ls.compare(data=[folder / "a.npy", folder / "b.npy"], kind="logits", shift=True, **files),
        "Lists of log-probabilities": ls.compare(None, *lists, kind="loglik", lengths=sizes),
        "A `TopK`": ls.compare(y, base, b, kind="logits", **per_token),
        "A `TopK` in a file": ls.compare(data=[folder / "base.safetensors", folder / "b.npy"], kind="logits", **files),
    }
    return {
        name: largest_error(result, expected(exact, size, "bound" if "TopK" in name else "kl"))
        for name, result in results.items()
    }


def bounds(base: torch.Tensor, copies: list[torch.Tensor], folder: Path) -> list[list[str]]:
    rows, full = [], [ls.kl_divergence(base, each, kind="logits") for each in copies]
    for k in (5, 20, 64, 256, 1024):
        stored = ls.top_k(base, k)
        stored.save(path := folder / "base.safetensors")
        results = [ls.compare(None, stored, each, kind="logits") for each in copies]
        shares = [f"{result.kl / whole:.1%}" for result, whole in zip(results, full, strict=True)]
        rows.append([f"{k:,}", f"{path.stat().st_size / base.nbytes:.2%}", f"{results[0].tail_mass:.1%}", *shares])
    return [*rows, ["All, in nats", "", "", *(f"{whole:.3g}" for whole in full)]]


def storage(base: torch.Tensor, copies: list[torch.Tensor]) -> list[list[str]]:
    rows, full = [], [ls.kl_divergence(base, each, kind="logits") for each in copies]
    for name, prepare in {"Raw logits": torch.clone, "Log-probabilities": lambda each: each.log_softmax(-1)}.items():
        for dtype in ("bfloat16", "float16"):
            a, *others = (prepare(each).to(getattr(torch, dtype)) for each in (base, *copies))
            ratios = [ls.kl_divergence(a, b, kind="logits") / whole for b, whole in zip(others, full, strict=True)]
            rows.append([f"{name}, {dtype}", *(f"{ratio:.3f}" if ratio < 10 else f"{ratio:.1f}" for ratio in ratios)])
    return rows


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help=f"rewrite docs/benchmarks/{PAGE.name}")
    write = parser.parse_args().write

    model = AutoModelForCausalLM.from_pretrained(MODEL).eval()
    models, encoded = [model, quantised(model, 8), quantised(model, 4)], paragraphs(TEXT)
    y, mask = encoded.input_ids, encoded.attention_mask
    base, *copies = (logits_of(each, y, mask)[:, :-1][mask[:, 1:] > 0] for each in models)
    with TemporaryDirectory() as name:
        left, right = (errors(side, models[::2], Path(name)) for side in ("left", "right"))
        bound = bounds(base, copies, Path(name))
    page = f"""\
# A real language model

Made by `python benchmarks/real_model.py --write`. The model is distilgpt2 in float32, with
{base.shape[1]:,} classes. The text is {SEQUENCES} paragraphs of Python's manual,
with {len(base):,} tokens to predict. The copies' weights are rounded to 8 and to 4 bits, as in
[the example](../../examples/quantised_model.py).

## Against float64

The largest relative error among the losses, perplexity, bits per byte, difference, KL, standard errors by document,
agreement and tail mass, for the 4-bit copy. The reference is PyTorch in float64, on each sequence's real tokens alone.
The count, and the worst token's label and top classes, must be exact.

{table(["From", "Padded on the left", "Padded on the right"], [[name, left[name], right[name]] for name in left])}

## The top-k bound

The KL from a `TopK` as a share of the full KL. The file's size is a share of the float32 logits'.

{table(["k", "File", "Tail mass", "8-bit copy", "4-bit copy"], bound)}

## Half precision

The KL after both models' outputs are rounded, over the KL of the float32 logits. This model's logits average
{base.mean():.0f}, and the further they lie from 0, the more their rounding costs.

{table(["Saved as", "8-bit copy", "4-bit copy"], storage(base, copies))}
"""
    PAGE.write_text(page, encoding="utf-8") if write else print(page)


if __name__ == "__main__":
    main()

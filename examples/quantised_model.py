"""What does quantising a language model cost? Compares distilgpt2 with an 8-bit or 4-bit copy, token by token.

Downloads the model (350 MB) on its first run:

    python scripts/run.py language-model,plot examples/quantised_model.py [--bits 4] [--text FILE] [--plot FILE]
"""

import argparse
import copy
from pathlib import Path
from pydoc_data.topics import topics

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.pytorch_utils import Conv1D

import logscore as ls

MODEL = "distilbert/distilgpt2"
CONTEXT = 256
WEIGHTS_PER_SCALE = 32


def quantised(model: torch.nn.Module, bits: int) -> torch.nn.Module:
    """A copy whose layers' weights are rounded to whole multiples of a scale that 32 of them share."""
    model = copy.deepcopy(model)
    for layer in model.modules():
        if isinstance(layer, Conv1D):
            blocks = layer.weight.view(-1, WEIGHTS_PER_SCALE, layer.weight.shape[1])
            scale = blocks.abs().amax(1, keepdim=True) / (2 ** (bits - 1) - 1)
            blocks.copy_((blocks / scale).round() * scale)
    return model


def in_float64(labels: torch.Tensor, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """Each token's two losses, KL and agreement, by the textbook formulas."""
    a, b = a.double().log_softmax(-1), b.double().log_softmax(-1)
    losses = [-each.gather(-1, labels[:, None])[:, 0] for each in (a, b)]
    return torch.stack([*losses, (a.exp() * (a - b)).sum(-1), (a.argmax(-1) == b.argmax(-1)).double()])


def check(result: ls.Comparison, exact: torch.Tensor) -> None:
    loss_a, loss_b, kl, same_top = exact
    figures = {
        "perplexity a": (result.perplexity_a, loss_a.mean().exp(), 1e-5),
        "perplexity b": (result.perplexity_b, loss_b.mean().exp(), 1e-5),
        "perplexity ratio": (result.perplexity_ratio, (loss_b - loss_a).mean().exp(), 1e-5),
        "mean KL": (result.kl, kl.mean(), 1e-5),
        "its standard error": (result.kl_stderr, kl.std() / len(kl) ** 0.5, 1e-5),
        "largest KL": (result.kl_quantiles[1.0], kl.max(), 1e-5),
        "99% quantile of KL": (result.kl_quantiles[0.99], kl.quantile(0.99), 1e-2),
        "RMS delta p": (result.delta_p["rms"], ((-loss_b).exp() - (-loss_a).exp()).square().mean().sqrt(), 1e-5),
        "same top class": (result.same_top, same_top.mean(), 1e-12),
    }
    print("\nrelative error against float64")
    for name, (found, expected, allowed) in figures.items():
        error = abs(found / float(expected) - 1)
        print(f"{name:20}{error:.1e}")
        if not error <= allowed:
            raise SystemExit(f"{name} is off by more than {allowed}")


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bits", type=int, choices=range(2, 9), default=8)
    parser.add_argument("--tokens", type=int, default=2048)
    parser.add_argument("--text", type=Path, help="a UTF-8 file; by default, part of Python's own manual")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    base = AutoModelForCausalLM.from_pretrained(MODEL).eval()
    small = quantised(base, options.bits)
    text = options.text.read_text("utf-8") if options.text else topics["types"]
    tokens = tokenizer(" ".join(text.split()), return_tensors="pt", verbose=False).input_ids[0, : options.tokens]

    comparer, exact = ls.Comparer(kind="logits", worst=5, names=(MODEL, f"its {options.bits}-bit copy")), []
    for window in tokens.split(CONTEXT):
        # Row t predicts token t + 1.
        labels, a, b = window[1:], *(model(window[None]).logits[0, :-1] for model in (base, small))
        context = ["under 32" if place < 32 else "32 or more" for place in range(1, len(window))]
        comparer.update(labels, a, b, by={"context": context}, ids=[tokenizer.decode(token) for token in labels])
        exact.append(in_float64(labels, a, b))

    result = comparer.result()
    print(result)
    check(result, torch.cat(exact, 1))
    if options.plot:
        result.plot(options.plot)


if __name__ == "__main__":
    main()

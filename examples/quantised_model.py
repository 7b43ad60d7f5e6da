"""What does quantising a language model cost? Stores distilgpt2 as a reference, and checks two copies against it.

A gate on the KL passes the 8-bit copy and fails the 4-bit one. The first run downloads the model (350 MB):

    python scripts/run.py language-model examples/quantised_model.py [--text FILE] [--keep FOLDER]
"""

import argparse
import copy
import shlex
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from pydoc_data.topics import topics
from tempfile import TemporaryDirectory

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, BatchEncoding
from transformers.pytorch_utils import Conv1D

import logscore as ls

MODEL = "distilbert/distilgpt2"
SEQUENCES, CONTEXT, BATCH = 12, 128, 4
WEIGHTS_PER_SCALE = 32
GATE = "kl > 0.01"


def quantised(model: torch.nn.Module, bits: int) -> torch.nn.Module:
    """A copy whose layers' weights are rounded to whole multiples of a scale that 32 of them share."""
    model = copy.deepcopy(model)
    for layer in model.modules():
        if isinstance(layer, Conv1D):
            blocks = layer.weight.view(-1, WEIGHTS_PER_SCALE, layer.weight.shape[1])
            scale = blocks.abs().amax(1, keepdim=True) / (2 ** (bits - 1) - 1)
            blocks.copy_((blocks / scale).round() * scale)
    return model


def paragraphs(text: str, side: str = "right") -> BatchEncoding:
    """The first long ones, as padded tokens."""
    tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side=side)
    tokenizer.pad_token = tokenizer.eos_token
    long = [" ".join(words) for words in map(str.split, text.split("\n\n")) if len(words) >= 50]
    return tokenizer(long[:SEQUENCES], padding=True, truncation=True, max_length=CONTEXT, return_tensors="pt")


def logits_of(model: torch.nn.Module, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    positions = (mask.cumsum(-1) - 1).clamp(min=0)  # which padding on the left must not move
    return model(tokens, attention_mask=mask, position_ids=positions).logits


def check(folder: Path, name: str) -> int:
    words = ["compare", "base", name, "--kind", "logits", "--worst", "3", "--fail-if", GATE]
    print(f"\n$ logscore {shlex.join(words)}", flush=True)
    return subprocess.run([sys.executable, "-m", "logscore", *words], cwd=folder).returncode


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--text", type=Path, help="a UTF-8 file; by default, part of Python's own manual")
    parser.add_argument("--keep", type=Path, help="a new folder to leave the files in (300 MB)")
    options = parser.parse_args()

    model = AutoModelForCausalLM.from_pretrained(MODEL).eval()
    encoded = paragraphs(options.text.read_text("utf-8") if options.text else topics["types"])
    batches = list(zip(encoded.input_ids.split(BATCH), encoded.attention_mask.split(BATCH), strict=True))

    with nullcontext(options.keep) if options.keep else TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "base").mkdir(parents=True)
        for number, (tokens, mask) in enumerate(batches):
            reference = ls.top_k(logits_of(model, tokens, mask), 256, y=tokens, shift=True, mask=mask)
            reference.save(folder / "base" / f"{number}.safetensors")

        statuses = {}
        for bits in (8, 4):
            small = quantised(model, bits)
            (folder / f"q{bits}").mkdir()
            for number, batch in enumerate(batches):
                # Half precision would spoil raw logits, but not log-probabilities.
                np.save(folder / f"q{bits}" / f"{number}.npy", logits_of(small, *batch).log_softmax(-1).half())
            statuses[bits] = check(folder, f"q{bits}")

    print(f"\nexit statuses: {statuses[8]} for 8 bits, {statuses[4]} for 4 bits")
    if list(statuses.values()) != [0, 1]:
        raise SystemExit("the gate did not pass the 8-bit copy and fail the 4-bit one")


if __name__ == "__main__":
    main()

"""The rules for sequences of tokens, which arrays, files and Dask share."""

from typing import Any

from logscore._errors import BadInput, BadSample, Option
from logscore._inputs.classes import folded
from logscore.bulk.summary.by import is_by

Shape = tuple[int, ...]

PRECEDING = "preceding mask"  # an argument from a source that has done the shift: the mask at each prediction


def lies_at_prediction(name: str) -> bool:
    """Under a shift, such an argument loses each sequence's last position. The others lose its first."""
    return name.startswith("pred") or name == PRECEDING


def shifted(array: Any, name: str, sample_axes: int) -> Any:
    cut = slice(-1) if lies_at_prediction(name) else slice(1, None)
    return array[(*[slice(None)] * (sample_axes - 1), cut)]


def unshifted(bad: BadSample) -> BadSample:
    """With its index in the argument as it was before the shift."""
    if lies_at_prediction(bad.argument):
        return bad.replace(argument="mask") if bad.argument == PRECEDING else bad
    return bad.replace(index=(*bad.index[:-1], bad.index[-1] + 1))


def check_shape(name: str, own: Shape, samples: Shape) -> None:
    """Refuses what would broadcast to the samples in another way than it may be meant."""
    if name == "lengths" and own and (own[-1] != samples[-1] or len(own) < len(samples) and own[0] == samples[0] > 1):
        raise BadInput(Option(name), f" has shape {own}, but it needs the bytes of each token, in the shape {samples}")
    is_spread = is_by(name) or name in ("cluster", "ids", "mask", "sample_weight")
    if is_spread and len(own) == 1 < len(samples) and own[0] == samples[0] > 1:
        column = (*own, *[1] * (len(samples) - 1))
        other = f", and one for each position has {(1, *own)}" * (own[0] == samples[-1])
        raise BadInput(
            f"{name} has shape {own}, but the samples have {samples}: one for each sequence has shape {column}{other}"
        )


def check_same_tokens(shapes: dict[str, Shape]) -> None:
    """Of log-likelihoods, where only a constant may serve as a baseline."""
    if len(set(filter(None, shapes.values()))) > 1:
        both = " and ".join(f"{name} has shape {shape}" for name, shape in shapes.items())
        raise BadInput(f"{both}, but two models can be compared only on the same tokens")


def check_weight_name(name: object) -> None:
    if name is not None and folded(name) == "attention_mask":
        cause = f" is {name!r}, but a weight cannot tell padding from a prompt; give it as "
        raise BadInput(Option("sample_weight"), cause, Option("mask", name))

"""A TopK as model a. What it was made with holds for the comparison too, and a call may only repeat that."""

from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from logscore._errors import BadInput, Option
from logscore.bulk.summary.options import Options
from logscore.topk import TopK
from logscore.topk.checks import refuse

Array = NDArray[Any]


def agreed(name: str, given: Any, stored: Any) -> Any:
    if given not in (None, stored):
        made = ("without ", Option(name)) if stored is None or stored is False else ("with ", Option(name, stored))
        raise BadInput(Option(name, given), " disagrees with the TopK, which was made ", *made)
    return stored


def adopted(options: Options, settings: dict[str, Any], has_labels: bool) -> Options:
    if options.kind == "loglik":
        raise BadInput("a TopK is compared with rows of classes, and not under ", Option("kind", "loglik"))
    ignored = agreed("ignore_index", options.ignore_index, settings["ignore_index"])
    temperature = agreed("temperature", options.temperature, settings["temperature"] or 1)
    return replace(
        options,
        shift=agreed("shift", options.shift or None, settings["shift"]),
        ignore_index=ignored if has_labels else None,  # its mask has done that
        temperature=None if temperature == 1 else temperature,
        classes=options.classes or settings["classes"],  # which the scoring holds against its vocabulary
    )


def lined_up(base: TopK) -> TopK:
    """For a source that shifts the other arguments itself."""
    own = base[...]
    own.settings["shift"] = False
    return own


def check_shape(base: TopK, samples: tuple[int, ...] | None, shift: bool) -> None:
    """`samples` is the shape of b's after any shift, or None if they are not rows."""
    if samples != base.shape:
        before = (*base.shape[:-1], base.shape[-1] + 1) if shift else base.shape
        found = "binary" if samples is None else f"of shape {(*samples[:-1], samples[-1] + 1) if shift else samples}"
        raise BadInput(f"the TopK was made of samples of shape {before}, but those of pred_b are {found}")


def check_samples(base: TopK, y: Array | None, real: Array | None) -> None:
    """`y` and `real` are the call's labels and mask, after any shift."""
    if y is not None and base.labels is None:
        cure = ("; give ", Option("y"), " to top_k, or leave it out here")
        raise BadInput("the TopK has no labels, so the loss of a is not known", *cure)
    if y is not None and y.shape != base.shape:
        raise BadInput("with a TopK, ", Option("y"), " must hold class indices")
    counts: Any = True if base.mask is None else base.mask
    if y is not None and (stored := base.labels) is not None:
        refuse("y", (y != stored) & counts, lambda at: f"is not the label {stored[at]} that the TopK was made with")
    if real is not None and base.mask is not None:
        ignored = base.settings["ignore_index"]
        wrong = (real != base.mask) & (True if ignored is None else base.labels != ignored)
        refuse("mask", wrong, lambda _: "disagrees with the mask that the TopK was made with")

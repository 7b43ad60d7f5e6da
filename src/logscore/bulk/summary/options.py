"""The options of a summary, which every batch is read and scored by."""

import math
from dataclasses import dataclass
from typing import Any, NoReturn

from logscore._errors import BadInput, Option
from logscore.measures import LossKind

NOT_FOR_LOGLIK = dict.fromkeys(["labels", "ignore_index", "classes"])  # each with its default
NOT_FOR_LOGLIK |= {"axis": -1, "multilabel": False, "shift": False}


def refuse_under_loglik(name: str) -> NoReturn:
    cause = " has no effect: each value is already the log-probability of what happened, under "
    cure = ("; leave tokens out with ", Option("mask")) * (name in ("ignore_index", "shift"))
    raise BadInput(Option(name), cause, Option("kind", "loglik"), *cure)


@dataclass(frozen=True)
class Options:
    kind: LossKind
    labels: tuple[Any, ...] | None
    ignore_index: object
    eps: float | None
    base: float | None
    axis: int
    check: bool
    threads: int | None
    worst: int
    multilabel: bool
    names: tuple[str, str] | None
    shift: bool
    temperature: float | None
    classes: int | None

    def __post_init__(self) -> None:
        if self.multilabel and self.axis != -1:
            cause = " has the labels along the last axis, so leave out "
            raise BadInput(Option("multilabel", True), cause, Option("axis"))
        if self.multilabel and self.shift:
            cause = " is for sequences of tokens, and not for "
            raise BadInput(Option("shift", True), cause, Option("multilabel", True))
        for name, unset in NOT_FOR_LOGLIK.items() if self.kind == "loglik" else ():
            if getattr(self, name) is not unset and not (name == "axis" and self.axis == unset):
                refuse_under_loglik(name)

    @property
    def even(self) -> float:
        """The binary prediction that favours neither class."""
        return 0.5 if self.kind == "probs" else 0

    @property
    def nats(self) -> float:
        """In one unit of the base."""
        return 1.0 if self.base is None else math.log(self.base)

    @property
    def scores_as_given(self) -> bool:
        """Whether a binary loss is that of the very probability that was given."""
        return self.kind == "probs" and not self.eps and not self.temperature

    def scoring(self, mask: Any) -> dict[str, Any]:
        """What a measure needs to score a block whose classes come last. `mask` marks the samples that count."""
        shared = {"kind": self.kind, "base": self.base, "eps": self.eps, "check": self.check, "threads": self.threads}
        return shared | {"sample_weight": mask, "temperature": self.temperature}

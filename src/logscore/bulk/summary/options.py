"""The options of a summary, which every batch is read and scored by."""

import math
from dataclasses import dataclass
from typing import Any

from logscore.measures import Kind


@dataclass(frozen=True)
class Options:
    kind: Kind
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

    @property
    def nats(self) -> float:
        """In one unit of the base."""
        return 1.0 if self.base is None else math.log(self.base)

    def scoring(self, mask: Any) -> dict[str, Any]:
        """What a measure needs to score a block whose classes come last. `mask` marks the samples that count."""
        shared = {"kind": self.kind, "base": self.base, "eps": self.eps, "check": self.check, "threads": self.threads}
        return shared | {"sample_weight": mask}

"""What a comparison of two unpaired samples returns."""

from dataclasses import dataclass
from typing import Any

from logscore.bulk.output.base import Result


@dataclass(frozen=True, kw_only=True, repr=False)
class Drift(Result):
    """How far sample b has moved from sample a.

    Attributes
    ----------
    count_a, count_b : int
        The values in each sample, nulls included.
    kl, js, psi : float
        Between the bins' smoothed shares: KL(b || a), the Jensen-Shannon divergence, and KL(b || a) + KL(a || b).
    bins : list of dict
        In order. Each has a short label as "bin"; its "kind", which is "range", "value", "category", "below", "above"
        or "null"; its edges "low" and "high"; the category or repeated "value"; "count_a" and "count_b"; "share_a"
        and "share_b", before smoothing; and its term of the "psi".
    inputs : dict or None
        What was read from tables or files: "files", "columns", "encoding" and "left_out";
        also "files_left_out" if `where` passed over some.
    """

    count_a: int
    count_b: int
    kl: float
    js: float
    psi: float
    base: float | None
    smoothing: float
    bins: list[dict[str, Any]]

    def moved(self, n: int = 5) -> list[dict[str, Any]]:
        """The `n` bins with the largest terms of the PSI, largest first."""
        if n < 0:
            raise ValueError(f"n must be at least 0, not {n!r}")
        return sorted(self.bins, key=lambda each: -each["psi"])[:n]

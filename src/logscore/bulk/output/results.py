"""What an evaluation and a comparison return."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from logscore._errors import BadInput, Option, listing
from logscore._inputs.classes import folded
from logscore.bulk.output.base import Result


class Sliced(Result):
    """A result that may have groups."""

    by_names: tuple[str, ...]
    groups: Any

    def by(self, *names: str) -> Self:
        """The same result with the groups of only these `by` columns, in this order. It needs no second pass."""
        found = tuple(map(self._by_name, names))
        if len(set(found)) < len(found):
            raise BadInput(f"a column is named twice in {listing(names)}")
        if not found:
            return replace(self, by_names=(), groups={})  # type: ignore[call-arg]
        return self if found == self.by_names else self.groups.margin(found)

    def _by_name(self, wanted: object) -> str:
        alike = [wanted] if wanted in self.by_names else [own for own in self.by_names if folded(own) == folded(wanted)]
        if len(alike) != 1:
            raise BadInput(
                f"{wanted!r} is not among the columns of ",
                Option("by"),
                f": {listing(self.by_names) or 'there are none'}",
            )
        return str(alike[0])


@dataclass(frozen=True, kw_only=True, repr=False)
class Report(Sliced):
    """One model's log loss. A figure that is undefined is NaN, and one that does not apply is None.

    Attributes
    ----------
    count, impossible : int
        The samples scored, and those with an infinite loss.
    clusters : int or None
        With `cluster`, how many there are.
    log_loss, stderr, perplexity : float
        The mean loss, its standard error, and exp of the mean.
    normalized_entropy : float
        The loss over the entropy of the labels' frequencies. Below 1 beats the best constant.
    calibration : float or None
        Binary only: predicted over observed positives.
    accuracy : float
        The share of samples whose true class has the highest probability. A tie goes to the first class.
    reliability : list of dict
        Up to 20 bins of about equal weight, with their "count", and the "predicted" and "observed" rate of label 1,
        or of the top class if there are more than two.
    ece : float
        The weighted mean of the bins' gaps between predicted and observed.
    uncertainty, discrimination, miscalibration : float or None
        Binary only: log_loss = uncertainty - discrimination + miscalibration.
    quantiles : dict
        From level to loss, within 0.8%.
    worst : list of dict
        The "index", "id" and "value" of the largest losses.
    by_names : tuple of str
        The columns of `by`.
    groups : mapping
        From each key of `by` to its own Report. The keys of several columns are tuples.
    inputs : dict or None
        What was read from tables or files: "files", "columns", "classes", "encoding" and "left_out";
        also "files_left_out" if `where` passed over some, and the "positive" one of two named classes.
    """

    count: int
    clusters: int | None = None
    log_loss: float
    stderr: float
    perplexity: float
    normalized_entropy: float | None
    calibration: float | None
    accuracy: float | None = None
    ece: float | None = None
    uncertainty: float | None = None
    discrimination: float | None = None
    miscalibration: float | None = None
    reliability: list[dict[str, Any]] | None = None
    impossible: int
    base: float | None
    quantiles: dict[float, float]
    worst: list[dict[str, Any]]
    by_names: tuple[str, ...] = ()
    groups: Mapping[Any, Report] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Sliced):
    """Model b against model a. A figure that is undefined is NaN, and one that needs missing labels is None.

    Attributes
    ----------
    names : tuple of str
        Of a and b.
    count, clusters : int
        The samples and the clusters scored.
    log_loss_a, log_loss_b, perplexity_a, perplexity_b, perplexity_ratio : float
        Each model's own, and b's perplexity over a's.
    difference, stderr, interval : float, float, tuple
        The mean of b's loss less a's, its paired standard error, and its 95% interval.
    kl, kl_stderr, kl_quantiles : float, float, dict
        Of KL(a || b).
    same_top : float
        The share of samples where both favour the same class.
    delta_p : dict
        The "mean", "rms" and "quantiles" of b's probability of the true class less a's.
    impossible_a, impossible_b, kl_infinite : int
        The samples with an infinite loss or KL.
    worst : list of dict
        The "index", "id" and "value" of the largest KLs.
    by_names : tuple of str
        The columns of `by`.
    groups : mapping
        From each key of `by` to its own Comparison. The keys of several columns are tuples.
    inputs : dict or None
        What was read from tables or files: "files", "columns", "classes", "encoding" and "left_out";
        also "files_left_out" if `where` passed over some.
    """

    names: tuple[str, str] = ("a", "b")
    count: int
    clusters: int | None = None
    log_loss_a: float | None = None
    log_loss_b: float | None = None
    difference: float | None = None
    stderr: float | None = None
    interval: tuple[float, float] | None = None
    perplexity_a: float | None = None
    perplexity_b: float | None = None
    perplexity_ratio: float | None = None
    impossible_a: int | None = None
    impossible_b: int | None = None
    kl: float
    kl_stderr: float
    kl_infinite: int
    same_top: float
    base: float | None
    kl_quantiles: dict[float, float]
    delta_p: dict[str, Any] | None = None
    worst: list[dict[str, Any]]
    by_names: tuple[str, ...] = ()
    groups: Mapping[Any, Comparison] = field(default_factory=dict)
    _evidence: Any = field(default=None, compare=False)

    def verdict(self, margin: float | str = 0) -> str | None:
        """Whether b is "worse" by more than the margin, "better", "unclear" or "untested". None without labels.

        A margin is in nats, whatever the base, or a percentage of a's loss such as "0.1%".
        """
        return None if self._evidence is None else self._evidence.verdict(margin)

    def regressions(self, margin: float | str = 0) -> list[Any]:
        """The keys of the groups where b is worse by more than the margin, worst first.

        If it is worse in none, the chance of listing any is about 2.5% at most. A percentage is of a group's own loss.
        """
        return self._groups_to_test().regressions(margin)  # type: ignore[no-any-return]

    def untested(self) -> list[Any]:
        """The keys of the groups that have too little evidence to be among the `regressions`."""
        return self._groups_to_test().untested() if self.groups and self._evidence else []

    def _groups_to_test(self) -> Any:
        if self._evidence is None:
            raise BadInput("a test of the groups compares log losses, so it needs labels: give them with ", Option("y"))
        if not self.groups:
            raise BadInput("there are no groups to test: give them with ", Option("by"))
        return self.groups

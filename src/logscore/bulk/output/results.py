"""What an evaluation and a comparison return."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from logscore.bulk.output.base import Result


@dataclass(frozen=True, kw_only=True, repr=False)
class Report(Result):
    """One model's log loss. A figure that is undefined is NaN, and one that does not apply is None.

    Attributes
    ----------
    count, impossible : int
        The samples scored, and those with an infinite loss.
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
    groups : mapping
        From each key of `by` to its own Report.
    inputs : dict or None
        What was read from tables or files: "files", "columns", "classes", "encoding" and "left_out";
        also "files_left_out" if `where` passed over some.
    """

    count: int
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
    groups: Mapping[Any, "Report"] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Result):
    """Model b against model a. A figure that is undefined is NaN, and one that needs missing labels is None.

    Attributes
    ----------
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
    groups : mapping
        From each key of `by` to its own Comparison.
    inputs : dict or None
        What was read from tables or files: "files", "columns", "classes", "encoding" and "left_out";
        also "files_left_out" if `where` passed over some.
    """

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
    groups: Mapping[Any, "Comparison"] = field(default_factory=dict)

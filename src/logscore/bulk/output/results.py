"""What an evaluation and a comparison return."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from numpy.typing import NDArray

from logscore._inputs.keys import key_text


def _json_key(key: Any) -> str:
    if isinstance(key, float) and float(f"{key:g}") == key:
        return f"{key:g}"
    return "null" if key is None else key_text(key)


def _strict(value: Any) -> Any:
    """Made of what strict JSON can hold."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, list | tuple):
        return list(map(_strict, value))
    if not isinstance(value, Mapping):
        return key_text(value)
    # Text keeps its spelling, and another key that is spelled alike, such as None beside "null", gives way.
    plain: dict[str, Any] = {}
    for key, item in value.items():
        name = _json_key(key)
        while not isinstance(key, str) and (name in plain or name in value):
            name += f" ({type(key).__name__})"
        plain[name] = _strict(item)
    return plain


class Ranking(NamedTuple):
    """The groups that a table or a plot has room for, and what is known of the rest."""

    shown: list[tuple[Any, Any]]  # keys and results
    measure: str = ""  # the figure that ranks them
    cut: int = 0  # groups
    cut_samples: int = 0
    cut_highest: float = math.nan  # of the measure
    cut_worse: int = 0  # groups in which b is clearly worse


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    inputs: dict[str, Any] | None = field(default=None, compare=False)
    _sketches: list[NDArray[Any]] = field(compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Ready for strict JSON: keys are text, infinity is "inf", and what is undefined is None."""
        return {own.name: _strict(getattr(self, own.name)) for own in fields(self) if not own.name.startswith("_")}

    def __repr__(self) -> str:
        from logscore.bulk.output.text import describe

        return describe(self)

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """A Matplotlib figure, also saved to `path` if that is given."""
        from logscore.bulk.output.plots import draw

        return draw(self, path)  # type: ignore[arg-type]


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

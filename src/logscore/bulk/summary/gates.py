"""Whether b is worse than a: the interval of the difference, the verdict, and the test over all the groups.

Student's t trusts the spread that a sample shows. Where outcomes are rare, a sample that lacks a few of them shows a
steady difference and too little spread, so the error is also held to what the missing ones would have added.
"""

import math
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from logscore._errors import BadInput, Option
from logscore.bulk.summary.student import critical_values, tails

Array = NDArray[Any]

FALSE_ALARMS = 0.025
LEAST_EVENTS = 10  # for a test; or as many nats of divergence
PLENTY_OF_EVENTS = 500  # of a rare kind, from which on Student's t needs no help
RARE = 0.1
ASSUMED_EVENTS = 3  # that a guess at the events' weight and bunching counts as
ASSUMED_BUNCH = 10  # events that come together in a cluster, if it has room
RATES = np.geomspace(1e-15, 0.5, 100)
ENTROPIES = -RATES * np.log(RATES) - (1 - RATES) * np.log1p(-RATES)


def parsed_margin(margin: float | str) -> tuple[float, float]:
    """In nats, and as a share of a's loss. One of them is 0."""
    is_share, number = isinstance(margin, str) and margin.rstrip().endswith("%"), math.nan
    with suppress(ValueError, TypeError):
        number = float(str(margin).rstrip()[:-1] if is_share else margin)
    if not 0 <= number < math.inf:
        raise BadInput(Option("margin"), f" must be 0 or more, in nats or as a percentage such as 0.1%, not {margin!r}")
    return (0.0, number / 100) if is_share else (number, 0.0)


def _event_rate(figures: dict[str, Any], divergence: Any, is_implied: Any, nats: float) -> Any:
    """p (1 - p) where the models differ. delta_p understates it for more than two classes, so the loss helps there."""
    estimates = figures["estimates"]
    rate = np.where(is_implied, estimates["delta_p_squared"].mean / (2 * divergence), 0)
    loss = np.fmin(estimates["log_loss_a"].mean, estimates["log_loss_b"].mean) * nats
    by_loss = np.interp(loss, ENTROPIES, RATES * (1 - RATES))
    is_binary = figures["classes"] <= 2 and "kl" in estimates  # log-likelihoods do not say
    return np.fmin(np.where(is_implied & is_binary, rate, np.fmax(rate, by_loss)), 0.25)


class Evidence:
    """On the mean difference of one slice, or of many if the figures are arrays. docs/gates.md has the reasoning."""

    @np.errstate(all="ignore")
    def __init__(self, figures: dict[str, Any], nats: float) -> None:
        difference, is_loglik = figures["estimates"]["difference"], "outcome_kl" in figures["estimates"]
        kl = figures["estimates"]["outcome_kl" if is_loglik else "kl"]
        count, concentration = np.float64(figures["count"]), figures["concentration"]
        self.mean: Any = np.float64(difference.mean)
        self.stderr = np.float64(figures.get("difference.stderr", difference.stderr))
        self._nats, self._loss_a = nats, figures["estimates"]["log_loss_a"].mean
        self._freedom = figures.get("units", figures["count"]) - 1
        self._critical = critical_values(self._freedom)

        divergence = np.float64(kl.mean) * nats
        is_implied = (divergence > 0) & (divergence < np.inf) & figures.get("has_hard_labels", is_loglik)
        rate = _event_rate(figures, divergence, is_implied, nats)
        rarity = 1 - 4 * rate

        # One sample's variance: as it is if the models are about calibrated, and as seen.
        implied = np.where(is_implied, 2 * divergence / nats**2, 0)
        unclustered = np.square(difference.stderr)
        weighted = (figures.get("mean_square", np.nan) - self.mean**2) * count / (count - 1)
        seen = np.where(np.isnan(weighted) | (rate > RARE), unclustered / concentration, weighted)
        is_varied = seen > 1e-12 * self.mean**2

        # An event's share of the weight is measured, since rare events may have weights of their own; and so is how
        # they bunch in clusters. Few events may mislead, so both lean towards a cautious guess.
        alone = np.where(is_varied, unclustered / seen, concentration)
        bunch = np.where(is_varied, self.stderr**2 / unclustered, 1)
        shown = np.where(is_varied, np.fmin(seen / implied, 1), 0)  # of the variance that the models imply
        doubt = ASSUMED_EVENTS / (ASSUMED_EVENTS + rate * shown / alone)
        alone = alone * np.fmax(concentration / alone, 1) ** doubt
        bunch = bunch + doubt * np.fmax(np.fmin(count / (self._freedom + 1), ASSUMED_BUNCH) - bunch, 0)
        unevenness = count * concentration  # of the weights; a few events may have light ones by chance
        share = np.fmax(alone * bunch, np.fmin(concentration, alone * bunch * unevenness))
        lumpiness = np.clip(bunch, 1, 3)  # if events come in bunches, the missing bunches may be larger

        def has_events(rate: Any, rare_ones: Any) -> Any:
            return (rate >= LEAST_EVENTS * alone) & (rate >= rare_ones * rarity**4 * share)

        # The share of the samples that carry the divergence, which is small if the models differ in one segment.
        differing = np.where(is_implied, 1 / (1 + np.square(np.float64(kl.stderr) / kl.mean) / concentration), 1)
        self._is_ordinary = has_events(rate * differing, PLENTY_OF_EVENTS * (lumpiness * unevenness) ** 2)
        rate_seen = shown * seen / np.square(difference.most - np.float64(difference.least))
        self._is_enough = has_events(np.fmax(rate, rate_seen), LEAST_EVENTS)
        self._is_enough |= np.where(is_implied, divergence >= LEAST_EVENTS * share, (divergence == 0) & ~is_varied)
        self._least_variance = share * implied
        # What one more event of the rarer kind would do to the mean.
        self._jump = lumpiness * share * (difference.least - self.mean + difference.most - self.mean)
        self._relative_error_a = np.sqrt(share * rarity / np.fmax(rate, share))

    def at(self, place: int) -> Self:
        """On one of its slices."""
        (low, high), own = self.interval, object.__new__(type(self))
        vars(own).update({name: each[place] if type(each) is np.ndarray else each for name, each in vars(self).items()})
        own.interval = low[place], high[place]
        return own

    def _reach(self, side: int) -> Any:
        """From the mean to an end of the interval: the gap that is the critical value times `_error_at(gap)`."""
        plain, half = self._critical * self.stderr, self._critical**2 * np.fmax(side * self._jump, 0) / 2
        wide = np.maximum(half + np.hypot(half, plain), self._critical * np.sqrt(self._least_variance))
        return np.where(self._is_ordinary | ~np.isfinite(wide), plain, wide)

    def _error_at(self, gap: Array) -> Any:
        """The standard error if the true mean were this much lower."""
        with_jumps = np.hypot(self.stderr, np.sqrt(gap * np.fmax(-self._jump, 0)))
        return np.fmax(with_jumps, np.sqrt(self._least_variance))

    @cached_property
    @np.errstate(all="ignore")
    def interval(self) -> tuple[Any, Any]:
        return self.mean - self._reach(-1), self.mean + self._reach(1)

    def _allowance(self, margin: float | str) -> tuple[Any, Any]:
        """The margin in the result's unit, and its own standard error."""
        nats, share = parsed_margin(margin)
        if not share:
            return nats / self._nats, 0
        return share * self._loss_a, share * self._loss_a * self._relative_error_a

    @property
    def is_tested(self) -> Any:
        return (self.mean == np.inf) | (self._is_enough & np.isfinite(self.stderr))

    @np.errstate(all="ignore")
    def is_worse(self, margin: float | str = 0) -> Any:
        """Each slice by itself."""
        allowed, error = self._allowance(margin)
        return (self.mean == np.inf) | (self.interval[0] > allowed + self._critical * error)

    def verdict(self, margin: float | str) -> str:
        if self.is_worse(margin):
            return "worse"
        return "better" if self.interval[1] < 0 else "unclear" if self.is_tested else "untested"

    @np.errstate(all="ignore")
    def regressions(self, margin: float | str) -> Array:
        """The places of the slices that Holm's test finds worse, with the largest difference first."""
        allowed, error = self._allowance(margin)
        gap, tested = self.mean - allowed, self.is_tested
        places = np.flatnonzero(tested & self.is_worse(margin))
        ratios = (gap / (self._error_at(gap) + error))[places]
        chances = np.where(self.mean[places] == np.inf, 0, tails(ratios, self._freedom[places]))
        order = np.argsort(chances, kind="stable")
        passes = chances[order] * (np.count_nonzero(tested) - np.arange(len(order))) <= FALSE_ALARMS
        found: Array = places[order[np.logical_and.accumulate(passes)]]
        ranked: Array = found[np.argsort(-self.mean[found], kind="stable")]
        return ranked

"""Each cluster's sums, overall and in each group, for standard errors where samples are not independent."""

from typing import Any, NamedTuple, Self

import numpy as np

from logscore._inputs.categories import identities
from logscore._inputs.keys import key_values
from logscore.bulk.summary.accumulator import Accumulator, Array, Columns, Layout, Placement, Scored, stored_column
from logscore.bulk.summary.keys import SUM_SCALE, KeyedSums, paired, unpaired

CLUSTERED = ("log_loss", "kl", "difference")
SHRINK = 2.0**-520  # brings any float64 down to where its square is finite
PROBED, FEW_REPEATS = 4096, 80  # keys; with fewer repeats among them, the clusters are more than about 100,000
MOST_WAITING = 1 << 21  # samples


class Samples(NamedTuple):
    keys: Array
    values: list[Array]
    weights: Array | None
    groups: Array | None

    def copied(self) -> Samples:
        weights = None if self.weights is None else self.weights.copy()
        return Samples(self.keys.copy(), [each.copy() for each in self.values], weights, self.groups)


def _seldom_repeat(keys: Array) -> bool:
    probed = np.sort(keys[:PROBED])
    return bool(np.count_nonzero(probed[1:] != probed[:-1]) > PROBED - FEW_REPEATS)


def _errors(table: KeyedSums, groups: Array | None, count: int) -> Array:
    """For each group, its number of clusters and then the standard error of each value."""

    def total(values: Array) -> Array:
        return values.sum(keepdims=True) if groups is None else np.bincount(groups, values, count)

    def each(values: Array) -> Array:
        return values if groups is None else values[groups]

    weights = table.sums[:, 0]
    clusters, weight = total(weights > 0), total(weights)
    found = [clusters]
    with np.errstate(all="ignore"):
        for sums in table.sums.T[1:]:
            deviations = weights * each(total(sums) / weight)
            deviations -= sums
            deviations /= each(weight)
            bessel = clusters / (clusters - 1)
            errors = np.sqrt(bessel * total(np.square(deviations / SUM_SCALE)))
            if np.isinf(errors).any():
                shrunk = np.sqrt(bessel * total(np.square(deviations * (SHRINK / SUM_SCALE))))
                errors = np.where(np.isinf(errors), shrunk / SHRINK, errors)
            found.append(np.where(clusters > 1, errors, np.nan))
    return np.stack(found, axis=1)


class Clusters(Accumulator):
    name = "clusters"

    def __init__(self, layout: Layout) -> None:
        self.names = [name for name in CLUSTERED if name in layout.roles]
        self.overall, self.in_groups = KeyedSums(len(self.names)), KeyedSums(len(self.names))
        # A version 0 state knows a date, decimal or UUID by a digest of its repr, which cannot be undone.
        self.has_repr_digests = False
        self.has_value_digests = False  # of such keys
        self._earlier: Clusters | None = None  # that these will be merged into
        # A part's own table of many clusters would save nothing, so its samples wait for the table that it joins.
        self._waiting: list[Samples] = []

    @classmethod
    def applies(cls, layout: Layout) -> bool:
        return layout.form.clustered

    def continue_from(self, earlier: Self) -> None:
        self._earlier = earlier

    def _identities(self, keys: list[Any]) -> Array:
        found, earlier = identities(key_values(keys)), self._earlier or self
        if not set(map(type, keys)) <= {str, int, float, bool, type(None)}:
            if earlier.has_repr_digests:
                by_repr = identities(keys)
                found = np.where(np.isin(by_repr, earlier.overall.keys), by_repr, found)
            self.has_value_digests = True
        return found

    def add(self, scored: Scored) -> None:
        assert scored.block.cluster is not None
        keys, cache = scored.block.cluster
        if cache is not None:
            places, found = cache.look_up(keys, self._identities, scored.threads)
            keys = found[places]
        values = [np.require(scored.kept(scored.scores.values[name]), float, ["C", "A"]) for name in self.names]
        samples = Samples(scored.kept(keys), values, scored.weights, scored.groups)
        may_wait = not scored.is_shared and not len(self.overall.keys) and scored.serial < MOST_WAITING
        if may_wait and (self._waiting or _seldom_repeat(samples.keys)):
            self._waiting.append(samples.copied())
        else:
            self._add_waiting(scored.threads)
            self._add(samples, scored.threads)

    def _add(self, samples: Samples, threads: int) -> None:
        numbers = self.overall.add(samples.keys, samples.values, samples.weights, threads)
        if samples.groups is not None:
            self.in_groups.add(paired(samples.groups, numbers), samples.values, samples.weights, threads)

    def _add_waiting(self, threads: int = 1) -> None:
        while self._waiting:
            self._add(self._waiting.pop(0), threads)

    def merge(self, other: Self, placement: Placement) -> None:
        differ = any(a.has_repr_digests and b.has_value_digests for a, b in ((self, other), (other, self)))
        if differ and other._earlier is not self:
            raise ValueError(
                "one summary is from logscore 0.1.0, and its clusters cannot be matched with dates, decimals or UUIDs "
                "in a newer one; give the newer batches to its update()"
            )
        self._add_waiting(placement.threads)
        for samples in other._waiting:
            placed = None if samples.groups is None else placement.groups[samples.groups]
            self._add(samples._replace(groups=placed), placement.threads)
        numbers = self.overall.absorb(other.overall.keys, other.overall.sums)
        groups, clusters = unpaired(other.in_groups.keys)
        keys = paired(placement.groups[groups], numbers[clusters])
        self.in_groups.absorb(keys, other.in_groups.sums)
        self.has_repr_digests |= other.has_repr_digests
        self.has_value_digests |= other.has_value_digests

    def _named(self, table: KeyedSums) -> dict[str, Array]:
        return dict(zip(["weight", *self.names], table.sums.T.copy(), strict=True))

    def state(self) -> dict[str, Any]:
        self._add_waiting()
        groups, clusters = unpaired(self.in_groups.keys)
        return {
            "overall": {"identity": self.overall.keys.copy(), **self._named(self.overall)},
            "in_groups": {"group": groups, "cluster": clusters, **self._named(self.in_groups)},
            "has_repr_digests": self.has_repr_digests,
            "has_value_digests": self.has_value_digests,
        }

    def _sums(self, stored: dict[str, Any]) -> Array:
        return np.stack([stored_column(stored[name], len(stored["weight"])) for name in ["weight", *self.names]], 1)

    def restore(self, state: dict[str, Any], group_count: int) -> None:
        sums = self._sums(state["overall"])
        self.overall.absorb(stored_column(state["overall"]["identity"], len(sums), np.int64), sums)
        sums = self._sums(state["in_groups"])
        groups = stored_column(state["in_groups"]["group"], len(sums), np.int64, group_count)
        clusters = stored_column(state["in_groups"]["cluster"], len(sums), np.int64, len(self.overall.keys))
        self.in_groups.absorb(paired(groups, clusters), sums)
        self.has_repr_digests, self.has_value_digests = state["has_repr_digests"], state["has_value_digests"]

    def figures(self, group_count: int) -> Columns:
        self._add_waiting()
        found = _errors(self.overall, None, 1)
        if group_count:
            found = np.concatenate([found, _errors(self.in_groups, unpaired(self.in_groups.keys)[0], group_count)])
        counts, errors = found[:, 0].astype(np.int64), zip(self.names, found.T[1:], strict=True)
        return Columns({"clusters": counts, "units": counts} | {f"{name}.stderr": each for name, each in errors})

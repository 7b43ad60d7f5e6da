"""Groups, clusters and classes: from the caller's keys to consecutive numbers, and sums kept by key."""

from collections.abc import Callable
from itertools import filterfalse, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logscore._kernels.numbering import Numbering, add_by_number, identities

Array = NDArray[Any]

MOST_GROUPS = 5_000_000


def _readable(codes: Array) -> Array:
    """As a Numbering reads them. The largest unsigned integers wrap round, and stay distinct."""
    return np.require(codes, codes.dtype if codes.dtype in (np.uint8, np.int32) else np.int64, ["C", "A"])


class KeyCache:
    """Looks each key of a column up once, however often it occurs."""

    def __init__(self, keys: list[Any] | None = None) -> None:
        self.keys = keys  # that the codes index; None if the codes are the keys
        self.codes = Numbering()
        self.found: Array = np.empty(0, np.int32)

    def look_up(self, codes: Array, find: Callable[[list[Any]], Array], threads: int) -> tuple[Array, Array]:
        """Each sample's place in a table of what `find` gave, and that table."""
        places = self.codes.number(_readable(codes), threads)
        if self.codes.size > len(self.found):
            new = self.codes.keys[len(self.found) :].tolist()
            found = find(new if self.keys is None else list(map(self.keys.__getitem__, new)))
            self.found = np.concatenate([self.found, found])
        return places, self.found


class Groups:
    """The number of each group's key."""

    def __init__(self) -> None:
        self.numbers: dict[Any, int] = {}
        self._integers = KeyCache()

    def __getstate__(self) -> list[Any]:
        return [list(self.numbers)]

    def __setstate__(self, state: list[Any]) -> None:
        self.numbers, self._integers = {key: number for number, key in enumerate(state[0])}, KeyCache()

    def number(self, keys: list[Any]) -> Array:
        """For distinct keys. Refuses them all if they are too many."""
        new = list(filterfalse(self.numbers.__contains__, keys))
        count = len(self.numbers) + len(new)
        if count > MOST_GROUPS:
            self._integers = KeyCache()
            raise ValueError(f"by has more than {MOST_GROUPS:,} different values, which is the limit for groups")
        self.numbers.update(zip(new, range(len(self.numbers), count), strict=True))
        if len(new) == len(keys):
            return np.arange(count - len(new), count, dtype=np.int32)
        return np.fromiter(map(self.numbers.__getitem__, keys), np.int32, len(keys))

    def look_up(self, codes: Array, cache: KeyCache | None, threads: int) -> tuple[Array, Array]:
        """Each sample's place in a table of group numbers, and that table."""
        if cache is not None and cache.keys is not None and len(cache.keys) < len(codes):
            # Once every key has occurred, the codes serve as places.
            known = np.fromiter(map(self.numbers.get, cache.keys[:-1], repeat(-1)), np.int32)
            places = np.require(codes, np.int32, ["C", "A"]) if len(known) and known.min() >= 0 else None
            if places is not None and places.view(np.uint32).max() < len(known):  # a null's -1 is the largest
                return places, known
        return (cache or self._integers).look_up(codes, self.number, threads)


def cluster_identities(codes: Array, cache: KeyCache | None, threads: int) -> Array:
    if cache is None:
        return codes
    places, found = cache.look_up(codes, identities, threads)
    return found[places]


def paired(groups: Array, numbers: Array) -> Array:
    """One key for a group and a class or cluster within it."""
    keys = groups.astype(np.int64)
    keys <<= 32
    keys |= numbers
    return keys


def unpaired(keys: Array) -> tuple[Array, Array]:
    return keys >> 32, keys & 0xFFFFFFFF


class KeyedSums:
    """For each integer key, its samples' weight and their weighted sum of each column."""

    def __init__(self, columns: int) -> None:
        self.numbering = Numbering()
        self._sums: Array = np.zeros((0, 1 + columns))

    def __getstate__(self) -> dict[str, Any]:
        return {"numbering": self.numbering, "_sums": self.sums}

    @property
    def sums(self) -> Array:
        return self._sums[: self.numbering.size]

    def _number(self, keys: Array, threads: int) -> Array:
        numbers = self.numbering.number(_readable(keys), threads)
        # Memory that was unpickled may be shared with the pickle.
        if self.numbering.size > len(self._sums) or not self._sums.flags.owndata:
            sums = np.zeros((2 * self.numbering.size, self._sums.shape[1]))
            sums[: len(self._sums)] = self._sums
            self._sums = sums
        return numbers

    def add(self, keys: Array, columns: list[Array], weights: Array | None, threads: int) -> Array:
        """Returns each key's number."""
        numbers = self._number(keys, threads)
        if len(numbers):
            add_by_number(
                self._sums, numbers, columns, None if weights is None else np.require(weights, float, ["C", "A"])
            )
        return numbers

    def absorb(self, keys: Array, sums: Array, threads: int) -> Array:
        """For distinct keys. Returns each one's number."""
        numbers = self._number(keys, threads)
        with np.errstate(invalid="ignore"):  # infinities of both signs
            self._sums[numbers] += sums
        return numbers

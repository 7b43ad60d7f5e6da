"""Groups, clusters and classes: from the caller's keys to consecutive numbers, and sums kept by key."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import filterfalse, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logscore._inputs.categories import TextCoder
from logscore._inputs.chunks import Text
from logscore._inputs.frames import is_a, read_column
from logscore._inputs.keys import key_values
from logscore.bulk.summary.numbering import Numbering

Array = NDArray[Any]

MOST_GROUPS = 5_000_000
ROWS_PER_KEY = 64  # that compiled code looks up in the time that Python takes for one key
SUM_SCALE = 2.0**-32  # keeps a sum of the largest losses finite


def _readable(codes: Array) -> Array:
    """As a Numbering reads them. The largest unsigned integers wrap round, and stay distinct."""
    return np.require(codes, codes.dtype if codes.dtype in (np.uint8, np.int32) else np.int64, ["C", "A"])


def check_group_count(count: int) -> None:
    if count > MOST_GROUPS:
        raise ValueError(f"by has more than {MOST_GROUPS:,} different values, which is the limit for groups")


def check_codes_ahead(blocks: Iterable[Array]) -> None:
    """Counting codes takes a tenth of the memory of their groups, so too many are refused before those are made."""
    seen = Numbering()
    for codes in blocks:
        seen.number(_readable(codes), 1)
        check_group_count(seen.size - 1)  # a null may be one with NaN


def codes_of_dictionary(column: Any, coder: TextCoder, name: str) -> Array | None:
    """For a PyArrow dictionary of many texts, as each row group of a file has. None for any other column."""
    if not is_a(column, "pyarrow", "DictionaryArray") or len(column.dictionary) * ROWS_PER_KEY < len(column):
        return None
    chunks = read_column(column.dictionary, name)
    if not (chunks and isinstance(chunks[0], Text)):
        return None
    places = column.indices.cast("int64").fill_null(-1).to_numpy()
    return np.append(coder.codes(chunks), np.int32(-1))[places]  # type: ignore[no-any-return]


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
    """Numbers the groups. Of keys that are equal by value, the first to come stands for them all."""

    def __init__(self) -> None:
        self.keys: list[Any] = []
        self.numbers: dict[Any, int] = {}  # by each key's value
        self.coders = defaultdict[str, TextCoder](TextCoder)  # by role; they keep text's codes from batch to batch
        self._coded = KeyCache()  # the last batch's

    @cached_property
    def _integers(self) -> KeyCache:
        return KeyCache()

    def __len__(self) -> int:
        return len(self.keys)

    def keep_first(self, count: int) -> None:
        while len(self.keys) > count:
            self.keys.pop()
            self.numbers.popitem()
        self._integers, self._coded = KeyCache(), KeyCache()
        self.coders.clear()

    def number(self, keys: list[Any]) -> Array:
        """For keys that a dict tells apart. Refuses them all if they are too many."""
        values, known = key_values(keys), len(self.numbers)
        new = named = list(filterfalse(self.numbers.__contains__, values))
        if values is not keys:
            first = dict(zip(reversed(values), reversed(keys), strict=True))
            new = list(dict.fromkeys(new))
            named = [first[value] for value in new]
        check_group_count(known + len(new))
        self.numbers.update(zip(new, range(known, known + len(new)), strict=True))
        self.keys += named
        if len(new) == len(keys):
            return np.arange(known, known + len(new), dtype=np.int32)
        return np.fromiter(map(self.numbers.__getitem__, values), np.int32, len(keys))

    def look_up(self, codes: Array, cache: KeyCache | None, threads: int) -> tuple[Array, Array]:
        """Each sample's place in a table of group numbers, and that table."""
        if cache is not None and cache.keys is not None:
            cache = self._coded = self._coded if self._coded.keys is cache.keys else cache
        if cache is not None and cache.keys is not None and len(cache.keys) * ROWS_PER_KEY < len(codes):
            # Once every key has occurred, the codes serve as places.
            known = np.fromiter(map(self.numbers.get, key_values(cache.keys[:-1]), repeat(-1)), np.int32)
            places = np.require(codes, np.int32, ["C", "A"]) if len(known) and known.min() >= 0 else None
            if places is not None and places.view(np.uint32).max() < len(known):  # a null's -1 is the largest
                return places, known
        return (cache or self._integers).look_up(codes, self.number, threads)


def paired(groups: Array, numbers: Array) -> Array:
    """One key for a group and a class or cluster within it."""
    keys = groups.astype(np.int64)
    keys <<= 32
    keys |= numbers
    return keys


def unpaired(keys: Array) -> tuple[Array, Array]:
    return keys >> 32, keys & 0xFFFFFFFF


class KeyedSums:
    """For each integer key, its samples' weight, and their weighted sum of each column times SUM_SCALE."""

    def __init__(self, columns: int) -> None:
        self._table = Numbering(1 + columns)

    @property
    def keys(self) -> Array:
        return self._table.keys

    @property
    def sums(self) -> Array:
        return self._table.sums

    def add(self, keys: Array, columns: list[Array], weights: Array | None, threads: int = 1) -> Array:
        """Returns each key's number."""
        weights = None if weights is None else np.require(weights, float, ["C", "A"])
        return self._table.add(_readable(keys), columns, weights, SUM_SCALE, threads)

    def absorb(self, keys: Array, sums: Array) -> Array:
        """Returns each key's number."""
        return self._table.absorb(keys.astype(np.int64, copy=False), sums)

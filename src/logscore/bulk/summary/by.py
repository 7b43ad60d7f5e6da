"""Several `by` columns as one: each sample's codes make a single integer, which stands for a tuple of keys."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logscore._errors import BadInput, Option, listing
from logscore._inputs.factorize import factorize
from logscore._inputs.frames import column_names
from logscore._inputs.keys import key_value, key_values
from logscore.bulk.summary.keys import KeyCache

Array = NDArray[Any]

NAMELESS = "group"


class Keys(NamedTuple):
    codes: Any  # an array in the samples' shape, or something that is cut like one
    cache: KeyCache | None  # None: the codes are the keys


def by_role(name: object) -> str:
    """Among arguments and roles, each of several columns stands alone under this name."""
    return f"by[{name}]"


def is_by(role: str) -> bool:
    return role == "by" or role.startswith("by[")


def by_name(role: str) -> str:
    return role[3:-1]


def by_roles(pairs: Sequence[tuple[Any, Any]]) -> dict[str, Any]:
    roles = {by_role(name): column for name, column in pairs}
    if not roles:
        raise BadInput(Option("by"), " has no columns")
    if len(roles) < len(pairs):
        raise BadInput(Option("by"), f" has a column twice: {listing(name for name, _ in pairs)}")
    return roles


def split_by(by: Any) -> dict[str, Any]:
    """A dict or a frame as an argument for each of its columns."""
    if by is None or type(by) is np.ndarray:
        return {"by": by}
    if isinstance(by, Mapping):
        for name in (name for name, column in by.items() if column is None):
            raise TypeError(f"{by_role(name)} is None, and not a column of keys")
        return by_roles(list(by.items()))
    names = column_names(by) or []
    return by_roles([(name, by[name]) for name in names]) if len(names) > 1 else {"by": by}


def joined_by(arguments: dict[str, Any]) -> dict[str, Any]:
    """Undoes `split_by`."""
    columns = {by_name(role): column for role, column in arguments.items() if role != "by" and is_by(role)}
    if not columns:
        return arguments
    return {role: each for role, each in arguments.items() if not is_by(role)} | {"by": columns}


class _Digit(NamedTuple):
    codes: Array
    values: range  # that the codes can take
    keys: list[Any] | None  # None: the codes are the keys


def _digit(column: Keys) -> _Digit:
    codes, cache = column
    if cache is not None and cache.keys is not None:
        return _Digit(codes, range(-1, len(cache.keys) - 1), cache.keys)
    stored = codes[tuple(slice(None if stride else 1) for stride in codes.strides)]  # a broadcast is read once
    return _Digit(codes, range(int(stored.min()), int(stored.max()) + 1) if stored.size else range(1), None)


class _CombinedCodes:
    """Works the codes out a block at a time."""

    def __init__(self, digits: list[_Digit], count: int) -> None:
        self._digits, self._dtype = digits, np.dtype(np.uint32 if count <= 2**31 else np.uint64)

    def __getitem__(self, cut: tuple[Any, ...]) -> Any:
        """The sums may wrap round on the way, but the result fits."""
        (first, *others), modulus = self._digits, 256**self._dtype.itemsize
        total, least = first.codes[cut].astype(self._dtype, order="C"), first.values.start
        for codes, values, _ in others:
            total *= self._dtype.type(len(values))
            np.add(total, codes[cut], out=total, dtype=self._dtype, casting="unsafe")
            least = least * len(values) + values.start
        total -= self._dtype.type(least % modulus)
        return total.view(f"i{self._dtype.itemsize}")


class TupleCache(KeyCache):
    """Makes a tuple only for a combination that occurs."""

    def __init__(self, digits: list[_Digit]) -> None:
        super().__init__()
        self._columns = [(each.values, each.keys) for each in digits]
        self._coding = [(values, keys and key_values(keys)) for values, keys in self._columns]

    def or_earlier(self, earlier: TupleCache | None) -> TupleCache:
        """A file's batches often share their codes, and the earlier one has met most tuples already."""
        return earlier if earlier and earlier._coding == self._coding else self

    def _tuples(self, combined: list[int]) -> list[Any]:
        places, columns = np.unravel_index(combined, [len(values) for values, _ in self._columns]), []
        for (values, keys), place in zip(self._columns, places, strict=True):
            codes = (place + values.start).tolist()
            columns.append(codes if keys is None else map(keys.__getitem__, codes))
        return list(zip(*columns, strict=True))

    def look_up(self, codes: Array, find: Callable[[list[Any]], Array], threads: int) -> tuple[Array, Array]:
        return super().look_up(codes, lambda combined: find(self._tuples(combined)), threads)


def _by_bytes(digits: list[_Digit]) -> Keys:
    """For combinations that are too many for an integer."""
    rows = np.stack([each.codes for each in digits], -1, dtype=np.int64)
    size = 8 * len(digits)
    codes, distinct = factorize(np.ascontiguousarray(rows).view(f"S{size}")[..., 0])
    columns = np.array(distinct, f"S{size}").view(np.int64).reshape(-1, len(digits)).T.tolist()
    keys = [
        own if each.keys is None else map(each.keys.__getitem__, own) for each, own in zip(digits, columns, strict=True)
    ]
    return Keys(codes, KeyCache([*zip(*keys, strict=True), None]))


def combined(columns: list[Keys]) -> Keys | None:
    if len(columns) < 2:
        return columns[0] if columns else None
    digits = list(map(_digit, columns))
    count = math.prod(each.values.stop - each.values.start for each in digits)
    if count >= 2**63:
        return _by_bytes(digits)
    return Keys(_CombinedCodes(digits, count), TupleCache(digits))


def _ranks(keys: list[Any]) -> Array:
    """Numbers in the keys' order. None is last, and keys that cannot be compared stay in order of appearance."""
    if set(map(type, keys)) == {int}:
        with suppress(OverflowError):
            return np.array(keys, np.int64)
    named = [key for key in dict.fromkeys(keys) if key is not None]
    try:
        named = sorted(named) if key_values(named) is named else sorted(named, key=key_value)
    except TypeError:
        with suppress(TypeError):
            named = sorted(named)
    ranks = dict(zip([*named, None], range(len(named) + 1), strict=True))
    return np.fromiter(map(ranks.__getitem__, keys), np.int64, len(keys))


def in_key_order(keys: list[Any], numbers: list[int], columns: int) -> Array:
    """Sorts some places in `keys`. Tuples of several columns are sorted column by column."""
    chosen = list(map(keys.__getitem__, numbers))
    each = [chosen] if columns == 1 else [[key[at] for key in chosen] for at in reversed(range(columns))]
    return np.array(numbers, np.int64)[np.lexsort(list(map(_ranks, each)))]

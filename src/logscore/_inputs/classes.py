"""Which column is which class. Arguments, files, Dask and comparisons all ask here.

A column *spells* a class by its name, or by what is left of it without some of the leading and trailing words that all
the class columns share: `.pred_yes`, `P(no)`, `class_10_prob`.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, takewhile
from typing import Any

from logscore._errors import BadInput, Option, listing
from logscore._inputs.keys import key_value

# A number, a run of letters up to a camelCase capital, or one other character. A minus sign after a letter is a hyphen.
WORD = re.compile(r"(?:(?<![^\W_])[-+])?\d+(?:\.\d+)?|[^\W\d_]+?(?:(?<=[a-z])(?=[A-Z])|(?![^\W\d_]))|.", re.DOTALL)
NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")
TRUTHS = {"false": 0, "true": 1}
# A negative class and a positive one, which people number either way round.
ANSWERS = [("no", "yes"), ("n", "y"), ("f", "t"), ("neg", "pos"), ("negative", "positive")]
NEGATIONS = ("no", "non", "not")
# What R, Polars, DuckDB, Spark, PyArrow, MATLAB and pandas call columns that have no names.
MADE_UP = re.compile(r"(v|x|var)[1-9]\d*|(column_?|field_|_c|f|unnamed: )\d+")


def tidy(name: object) -> str:
    return unicodedata.normalize("NFC", str(name)).strip()


def folded(name: object) -> str:
    """Without what does not count in a name: letter case, outer spaces, and how accents are composed."""
    return tidy(name).casefold()


def number_in(text: str) -> int | float | None:
    """The number or truth value that the text spells."""
    if not NUMBER.fullmatch(text):
        return TRUTHS.get(text.casefold())
    whole, _, fraction = text.partition(".")
    return float(text) if fraction.strip("0") else int(whole)


def _places(keys: Sequence[Any]) -> dict[Any, int]:
    """Of the keys that occur once."""
    places = {key: place for place, key in enumerate(keys)}
    if len(places) < len(keys):
        places = {key: places[key] for key, count in Counter(keys).items() if count == 1}
    places.pop(None, None)
    return places


def _shared_lengths(columns: Iterable[tuple[str, ...]]) -> list[int]:
    """The lengths of the first 0, 1, 2, ... words, while all the names have the same."""
    shared = takewhile(lambda words: len({word.lower() for word in set(words)}) == 1, columns)
    return list(accumulate((len(words[0]) for words in shared), initial=0))


def _negates(name: str, other: str) -> bool:
    """As p_not_spam does p_spam."""
    words, others = ([word.lower() for word in WORD.findall(each) if word.isalnum()] for each in (name, other))
    return any("".join(words).replace(word, "", 1) == "".join(others) for word in NEGATIONS)


class ClassColumns:
    """The names of the columns that hold the classes, and what they spell."""

    def __init__(self, names: Sequence[Any]) -> None:
        self.names = list(names)
        self.is_default_index = all(type(name) is int and name == place for place, name in enumerate(names))
        self.is_made_up = self.is_default_index or all(MADE_UP.fullmatch(folded(name)) for name in names)

    @cached_property
    def spellings(self) -> list[list[str]]:
        """The whole names first, and last the barest."""
        texts = list(map(tidy, self.names))
        has_affix = any(len({text[end].lower() for text in texts}) == 1 for end in (slice(1), slice(-1, None)))
        if self.is_made_up or not has_affix:
            return [texts]
        words = list(map(WORD.findall, texts))
        fewest = min(map(len, words))
        heads, tails = (_shared_lengths(zip(*each, strict=False)) for each in (words, map(reversed, words)))
        cuts = [(head, tail) for head in range(len(heads)) for tail in range(len(tails)) if head + tail < fewest]
        cuts.sort(key=sum)
        return [[text[heads[head] : len(text) - tails[tail]] for text in texts] for head, tail in cuts] or [texts]

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return {} if self.is_made_up else _places(list(map(number_in, self.spellings[-1])))

    @property
    def are_numbers(self) -> bool:
        return len(self._numbers) == len(self.names)

    @cached_property
    def are_positions(self) -> bool:
        """Whether an integer label is its column's position, because no name says otherwise."""
        is_yes_first = len(self.names) == 2 and (
            tuple(map(folded, reversed(self.spellings[-1]))) in ANSWERS or _negates(*reversed(self.spellings[0]))
        )
        return not is_yes_first and all(number == place for number, place in self._numbers.items())

    @property
    def integer_labels(self) -> dict[Any, int]:
        """The column of each number that may be a label."""
        return {place: place for place in range(len(self.names))} if self.are_positions else dict(self._numbers)

    @cached_property
    def _tables(self) -> list[dict[Any, int]]:
        """For each spelling, the columns by their exact text and then by their folded text."""
        return [_places(keys) for texts in self.spellings for keys in (texts, list(map(folded, texts)))]

    @cached_property
    def _values(self) -> dict[Any, int]:
        return _places(list(map(key_value, self.names)))

    def spelled_at(self, label: Any) -> int | None:
        """The column that spells this label."""
        if isinstance(label, int | float):
            return self._numbers.get(label)
        if not isinstance(label, str) and (place := self._values.get(key_value(label))) is not None:
            return place
        keys = (tidy(label), folded(label))
        for at, table in enumerate(self._tables):
            if keys[at % 2] in table:
                return table[keys[at % 2]]
        return self._numbers.get(number_in(keys[0]))

    def place_of(self, label: Any) -> int | None:
        """The column of a label in `y`."""
        if isinstance(label, int | float) and self.are_positions:
            return int(label) if 0 <= label < len(self.names) and label == int(label) else None
        return self.spelled_at(label)

    def order_of(self, labels: Sequence[Any]) -> list[int] | None:
        """The column that spells each of `labels=`, or None if those name the columns as they stand."""
        if len(labels) != len(self.names) or self.is_default_index:
            return None
        places = list(map(self.spelled_at, labels))
        order = [place for place in places if place is not None]
        if len(set(order)) == len(labels):
            if self.names == list(map(str, range(len(labels)))) and order != sorted(order):
                raise BadInput(
                    f"the columns {listing(self.names)} may be classes or a saved default index, and ",
                    Option("labels"),
                    " has them in another order; leave it out if they are classes, or else rename them",
                )
            return order
        # Numbers may be off by one, but a column named for one class is never meant as another.
        for at, (label, place) in enumerate(zip(labels, places, strict=True)):
            if place not in (None, at) and isinstance(label, str) and number_in(label) is None:
                odd = [name for own, name in enumerate(self.names) if own not in order]
                raise BadInput(f"the classes are {listing(labels)}, and not {listing(odd)}")
        return None

    @property
    def rising_order(self) -> list[int] | None:
        """The columns by their numbers, if they all spell one."""
        return [self._numbers[number] for number in sorted(self._numbers)] if self.are_numbers else None

    @property
    def are_numbers_out_of_order(self) -> bool:
        """Then pairing them by position and by number would differ."""
        return self.rising_order not in (None, list(range(len(self.names))))

    def _keys(self, whole: bool = False) -> Iterator[dict[Any, int]]:
        """`whole` leaves out the spellings that drop shared words."""
        yield self._values
        yield from self._tables[: 2 if whole else None]
        if not whole or len(self.spellings) == 1:
            yield self.integer_labels if self.is_default_index else self._numbers

    def order_in(self, other: ClassColumns, whole: bool = False) -> list[int] | None:
        """Where each column is in `other`, if the two spell the same classes. `whole`: by this side's whole names."""
        count = len(self.names)
        if self.names == other.names:
            return list(range(count))
        theirs = {frozenset(keys): keys for keys in reversed(list(other._keys())) if len(keys) == len(other.names)}
        for keys in self._keys(whole):
            if len(keys) == count and (places := theirs.get(frozenset(keys))):
                return [places[key] for key in sorted(keys, key=keys.__getitem__)]
        return None

    def unshared(self, other: ClassColumns) -> list[Any]:
        """The names that have no match in `other`."""
        theirs = set().union(*other._keys())
        shared = {place for keys in self._keys() for key, place in keys.items() if key in theirs}
        return [name for place, name in enumerate(self.names) if place not in shared]

    def labels_like(self, present: Sequence[Any]) -> list[Any]:
        """Each column's label, in the form of the labels that are `present`."""
        texts = {folded(label) for label in present if isinstance(label, str)}
        if not texts and (self.are_numbers or (self.are_positions and (present or self.is_made_up))):
            return sorted(numbers := self.integer_labels, key=numbers.__getitem__)
        return max(reversed(self.spellings), key=lambda spelling: len(texts.intersection(map(folded, spelling))))


@lru_cache(16)
def _remembered(names: tuple[Any, ...], types: tuple[type, ...]) -> ClassColumns:
    """`types` tells 1 from True."""
    return ClassColumns(names)


def class_columns(names: Sequence[Any] | None) -> ClassColumns | None:
    """None for fewer than two names. Batch after batch has the same names, so they are read once."""
    return None if names is None or len(names) < 2 else _remembered(tuple(names), tuple(map(type, names)))


def matching_order(
    first: ClassColumns, second: ClassColumns, arguments: Sequence[str], labels: Sequence[Any] | None = None
) -> list[int] | None:
    """Where each of `first`'s columns is in `second`. None if their names do not say, so that positions must."""
    order = first.order_in(second)
    if order is not None or labels is not None or first.is_default_index or second.is_default_index:
        return order
    both = f"{arguments[0]} and {arguments[1]}"
    if any(len(set(each.names)) < len(each.names) for each in (first, second)):
        raise ValueError(f"{both} cannot be matched by name, because a column name is repeated")
    odd = first.unshared(second)
    if len(odd) < len(first.names):
        odd += second.unshared(first)
        raise ValueError(f"the columns of {both} overlap only in part: {listing(odd, 10)} are not in both")
    return None


def class_orders(
    named: dict[str, ClassColumns], labels: Sequence[Any] | None, wanted: list[int] | None = None
) -> dict[str, list[int]]:
    """How to read each argument's columns so that all have the classes in one order. One that has is left out.

    That is the order of `labels`, or else of the first argument's columns, taken in the order `wanted` if it is given.
    """
    (leader, lead), *others = named.items()
    lead_order = (labels and lead.order_of(labels)) or wanted or list(range(len(lead.names)))
    orders = {leader: lead_order}
    for argument, columns in others:
        order = matching_order(lead, columns, (leader, argument), labels)
        orders[argument] = [order[at] for at in lead_order] if order else (labels and columns.order_of(labels)) or []
    return {argument: order for argument, order in orders.items() if order != sorted(order)}


@lru_cache(64)
def _letters_spelled_alone(name: Any, label: Any) -> int:
    """With no other column to compare, only a name's last words say it. A number could be a model's or a fold's."""
    words = [folded(label)] if isinstance(label, str) else {0: ["false", "no"], 1: ["true", "yes"]}.get(label, [])
    endings = (re.search(rf"(?<![^\W_]){re.escape(word)}[\W_]*$", folded(name)) for word in words)
    return max((len(ending[0]) for ending in endings if ending and not NUMBER.match(ending[0])), default=0)


def positive_beside(name: Any, others: Iterable[Any], labels: Sequence[Any] | None) -> Any:
    """The column that spells the positive class, where `name` beside it spells the negative. Otherwise None."""
    for other in others:
        pair = ClassColumns([name, other])
        for classes in [(0, 1), (-1, 1), *ANSWERS] if labels is None else [labels]:
            if not pair.is_made_up and list(map(pair.spelled_at, classes)) == [0, 1]:
                return other
    return None


def check_positive(argument: str, name: Any, labels: Sequence[Any] | None, positive: Any = None) -> None:
    """Refuses a lone binary column that spells the negative class, by itself or beside the column `positive`."""
    both = [0, 1] if labels is None else list(labels)
    if len(both) != 2:
        return
    if positive is not None or _letters_spelled_alone(name, both[0]) > _letters_spelled_alone(name, both[1]):
        other = ("the other class's column",) if positive is None else (Option(argument, positive),)
        raise BadInput(
            f"the column {name!r} spells the negative class, but a lone column is read as the positive one; pass ",
            *other,
            ", or " if argument == "pred" else ", or if both models give that class, ",
            Option("labels", both[::-1]),
        )

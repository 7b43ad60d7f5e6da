"""Whether the names of would-be class columns follow one pattern."""

from collections import Counter
from typing import Any

from logscore._inputs.classes import WORD, ClassColumns, folded, number_in


def _words(name: Any) -> tuple[str | None, ...]:
    """Without punctuation, and with None for any number or truth value."""
    words = (word for word in map(folded, WORD.findall(str(name))) if word[-1:].isalnum())
    return tuple(word if number_in(word) is None else None for word in words)


def are_numbered_alike(columns: ClassColumns) -> bool:
    return columns.are_numbers or columns.is_made_up


def outside_pattern(columns: ClassColumns) -> list[Any]:
    """The names outside a family: two or more that differ only in a number, or half that share a first or last word."""
    if are_numbered_alike(columns):
        return []
    words = list(map(_words, columns.names))

    def outside(marks: list[Any], fewest: float) -> list[list[Any]]:
        families = [mark for mark, count in Counter(filter(None, marks)).most_common(1) if count >= fewest]
        return [[name for name, own in zip(columns.names, marks, strict=True) if own != mark] for mark in families]

    numbered = outside([each if None in each else None for each in words], 2)
    ends = ([each[end] if len(each) > 1 else None for each in words] for end in (0, -1))
    sharing = [strays for marks in ends for strays in outside(marks, max(2, len(words) / 2))]
    return min(numbered or sharing, key=len, default=[])


def rising_order(columns: ClassColumns) -> list[int] | None:
    """The columns by their numbers, also where a tool made those up."""
    if not columns.is_made_up:
        return columns.rising_order
    return sorted(range(len(columns.names)), key=lambda at: int(WORD.findall(str(columns.names[at]).strip())[-1]))

"""The parts that a result is laid out in, whatever the format. Their text may hold `quoted` names."""

from typing import NamedTuple


class Lines(NamedTuple):
    lines: list[str]
    is_headline: bool = False  # then the first line stands out


class Table(NamedTuple):
    header: list[str] | None  # None for pairs of a name and its value
    rows: list[list[str]]
    left: int = 1  # columns that are flush left, before the numbers
    notes: tuple[str, ...] = ()
    folded: str = ""  # the title under which a page hides it until it is opened


type Block = Lines | Table

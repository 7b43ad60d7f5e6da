"""Finds a CSV file's separator and header from its first lines."""

import csv
import io
import re
from collections.abc import Callable
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

from logscore._errors import BadInput, Option
from logscore._extras import require
from logscore._inputs.classes import folded
from logscore.bulk.sources.contents import FLOAT, INTEGER
from logscore.bulk.sources.formats import text
from logscore.bulk.sources.paths import suffix_of

SEPARATORS = [",", ";", "\t", "|"]
HEAD_ROWS = 100  # the header must be among these
SNIFFED_CHARACTERS = 20_000


class Dialect(NamedTuple):
    separator: str
    names: list[str]
    width: int  # of a row: one more than the names where every row ends with a separator
    rows_above: int  # the data, the header included
    start: int  # of the data, in bytes of UTF-8
    first_rows: list[list[str]]


def _rows(head: str, separator: str) -> list[tuple[list[str], int]]:
    """Each with the place where it ends."""
    csv.field_size_limit(max(csv.field_size_limit(), text.LONGEST_ROW))
    lines = io.StringIO(head, newline="")
    reader = csv.reader(iter(lines.readline, ""), delimiter=separator, skipinitialspace=True)
    return [(row, lines.tell()) for row in islice(reader, HEAD_ROWS)]


def _matches(rows: list[tuple[list[str], int]], wanted: set[str]) -> list[int]:
    """How many of the names each row holds. If the first has them all, the others do not matter."""
    found = [len(wanted.intersection(map(folded, rows[0][0])))]
    return found + [len(wanted.intersection(map(folded, row))) if found[0] < len(wanted) else 0 for row, _ in rows[1:]]


def _separator(name: str, head: str, wanted: set[str], rows_of: Callable[[str], Any]) -> str:
    """The names that were asked for say it best, then the suffix, and only then the look of the lines."""
    present = [separator for separator in SEPARATORS if separator in head] or [","]
    matches = {each: max(_matches(rows_of(each), wanted)) for each in present}
    best = [separator for separator in present if matches[separator] == max(matches.values())]
    if len(best) == 1 and (len(present) > 1 or matches[best[0]] or best == [","] and "," not in head):
        return best[0]
    if suffix_of(name).startswith(".tsv") and "\t" in best:
        return "\t"
    clevercsv = require("clevercsv", "files")
    try:
        dialect = clevercsv.Detector().detect("\n".join(head[:SNIFFED_CHARACTERS].splitlines()[:HEAD_ROWS]), best)
    except clevercsv.Error as error:
        raise ValueError(f"{name}: cannot be read as CSV ({error})") from None
    if dialect is None:
        raise ValueError(f"{name}: its first lines do not show what separates the columns")
    # One column of decimal commas has no separator.
    return str(dialect.delimiter or next((each for each in SEPARATORS if each not in head), ","))


def _holds_data(header: list[str]) -> bool:
    """Whole numbers may be the names of classes, or pandas' 0 for a column without a name."""
    numbers = [cell for cell in map(folded, header) if FLOAT.fullmatch(cell) and cell[-1].isdigit()]
    is_all_numbers = len(numbers) == len(header) and (len(set(numbers)) < len(numbers) or len(header) == 1)
    return not all(map(INTEGER.fullmatch, numbers)) or (is_all_numbers and header != ["0"])


def dialect_of(name: str, head: str, expected: list[Any], has_header: bool) -> Dialect:
    """The header is the first row that holds the most of the `expected` names."""
    if not head.strip():
        raise ValueError(f"{name}: the file is empty")
    wanted = set(map(folded, expected)) if has_header else set()
    wanted |= {part for each in wanted for part in each.split(",")}
    rows_of = cache(partial(_rows, head))
    rows = rows_of(separator := _separator(name, head, wanted, rows_of))
    if not has_header:
        first = next(row for row, _ in rows if any(row))
        return Dialect(separator, list(map(str, range(len(first)))), len(first), 0, 0, [row for row, _ in rows])
    scores = [(found, sum(map(bool, row))) for found, (row, _) in zip(_matches(rows, wanted), rows, strict=True)]
    best = max(scores)
    # Without a name to go by, the first of the widest rows; a nameless index column makes the header one narrower.
    least = (best[0], best[1] - 1)
    at = next(at for at, (row, _) in enumerate(rows) if scores[at] >= least and len(row) >= best[1] - (best[1] > 2))
    (header, end), below = rows[at], [row for row, _ in rows[at + 1 :]]
    asked = wanted.intersection(map(folded, header))  # a number among them may be the position of a column
    if all(map(INTEGER.fullmatch, asked)) and _holds_data(header):
        cure = "; put a row of column names above it, or pass "
        raise BadInput(f"{name}: row {at + 1} holds numbers{cure}", Option("header", False))
    names, full = [each.strip() for each in header], [row for row in below if any(map(str.strip, row))]
    width = len(names) + (bool(full) and all(len(row) == len(names) + 1 for row in full))
    if width > len(names) and any(row[-1].strip() for row in full):
        # R gives its row names no name. They differ, where the whole parts of decimal commas would not.
        are_row_names = len({row[0] for row in full}) == len(full) and re.match(r'\s*"|\s*[^\d\s]|\s*1\b', head[end:])
        is_split = (
            separator == "," and not head[end:].lstrip().startswith('"') and not any("." in c for r in full for c in r)
        )
        names, width = (
            ["", *names] if are_row_names and not is_split else names,
            width - (not are_row_names or is_split),
        )
    return Dialect(separator, names, width, at + 1, len(head[:end].encode(errors="surrogateescape")), below)

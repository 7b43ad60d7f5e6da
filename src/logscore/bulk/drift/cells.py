"""A CSV file has no types, so a column's first cells say how all of them are read."""

import re
from bisect import bisect_left
from contextlib import suppress
from typing import Any, Literal

from logscore.bulk.drift.values import AS_CATEGORIES, StrayCell
from logscore.bulk.sources.contents import FLOAT, MISSING, present_cells
from logscore.bulk.sources.formats.cells import BadCell, as_numbers, pc
from logscore.bulk.sources.formats.table import pa
from logscore.bulk.sources.rows import Field

Spelling = Literal["floats", "integers", "truth values", "times", "text"]

FIRST_CELLS = 1000
ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([ t]\d\d.*)?")
TYPES: dict[Spelling, list[Any]] = {  # to try in turn
    "floats": [pa.float64()],
    "integers": [pa.int64(), pa.uint64()],
    "truth values": [pa.bool_()],
    "times": [pa.date32(), *(pa.timestamp(unit, zone) for zone in (None, "UTC") for unit in ("us", "ns"))],
}
NULLS = pa.array(["NaN", "NaT", *(spell(word) for word in [*MISSING, "nan"] for spell in (str, str.upper, str.title))])


def _without_nulls(cells: Any) -> Any:
    is_null = pc.is_in(cells, NULLS)
    return pc.if_else(is_null, pa.scalar(None, cells.type), cells) if pc.any(is_null).as_py() else cells


def spelling_of(field: Field) -> Spelling | None:
    """A stray word among numbers does not make them text: it is reported later, with its row."""
    cells = present_cells(_without_nulls(field.values.cast(pa.string())).drop_null()[:FIRST_CELLS].to_pylist())
    if not cells:
        return None
    if cells <= {"true", "false"}:
        return "truth values"
    if 2 * sum(bool(ISO_TIME.fullmatch(cell)) for cell in cells) > len(cells):
        return "times"
    numbers = list(filter(FLOAT.fullmatch, cells))
    if 2 * len(numbers) <= len(cells) or any(re.fullmatch(r"0\d+", cell) for cell in numbers):  # 007 is not 7
        return "text"
    return "integers" if all(cell.lstrip("+-").isdigit() for cell in numbers) else "floats"


def _cast(cells: Any, spelling: Spelling) -> Any:
    for each in TYPES[spelling]:
        with suppress(pa.ArrowInvalid):
            return cells.cast(each)
    return None


def parsed(field: Field, spelling: Spelling) -> Field:
    """The reader's own numbers are floats, which would round long integers."""
    if field.values.type != pa.string():  # a file of another format among them
        return field
    values = _cast(cells := _without_nulls(field.values), spelling)
    try:
        if values is None and spelling in ("integers", "floats"):
            values = as_numbers(cells, is_label=False, decimal_commas=False)
        if values is None:
            row = bisect_left(range(len(cells)), True, key=lambda last: _cast(cells[: last + 1], spelling) is None)
            raise BadCell(row, f": {cells[row].as_py()[:80]!r} is not written like the {spelling} above it")
    except BadCell as bad:
        raise StrayCell(field.place(bad.row), *bad.fault, *AS_CATEGORIES) from None
    return field._replace(values=values)

"""What a column holds, in the few kinds that decide its role."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

Content = Literal["floats", "integers", "text", "times", "bytes", "lists", None]  # None: nothing, or not known

# PyArrow, Polars, pandas, NumPy and Python all begin their types' names alike.
WRAPPERS = re.compile(r"^(dictionary<values=|extension<arrow\.|sparse\[|large_|fixed_size_)+")
TYPE_NAMES: dict[Content, str] = {
    "lists": "list|array|ndarray|struct|map|fixed_shape",
    "times": "time|date|duration",
    "floats": "float|halffloat|double|decimal",
    "integers": r"u?int(\d|$)|bool",
    "text": "str|categorical|enum",
    "bytes": "binary|bytes|uuid",
}
# Read as missing in a CSV file, which is an error unless the row is ignored or has no weight.
MISSING = ["", "na", "n/a", "#n/a", "null", "none", "\\n"]
TRUE, FALSE = ["true", "t"], ["false", "f"]
INTEGER = re.compile("|".join([r"[-+]?\d+", *TRUE, *FALSE]))
FLOAT = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf(inity)?|nan)")


def content_of_type(stored_as: object) -> Content:
    return _content_of_name(str(stored_as))


@lru_cache
def _content_of_name(spelled: str) -> Content:
    name = WRAPPERS.sub("", spelled.lower())
    return next((content for content, names in TYPE_NAMES.items() if re.match(names, name)), None)


def present_cells(cells: Iterable[str]) -> set[str]:
    return {cell.lower() for cell in cells}.difference(MISSING)


def content_of_cells(cells: Iterable[str]) -> Content:
    """A stray word among numbers does not make them text: it is reported later, with its row."""
    present = present_cells(cells)
    others = [cell for cell in present if not INTEGER.fullmatch(cell)]
    if any(map(FLOAT.fullmatch, others)):
        return "floats"
    return "integers" if len(others) < len(present) else "text" if present else None

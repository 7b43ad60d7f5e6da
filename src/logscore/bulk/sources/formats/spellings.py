"""A CSV file's keys are text, yet one writer's 1, True or date is another's 1.0, true or midnight."""

from collections.abc import Iterator
from typing import Any

from logscore.bulk.sources.formats.cells import pc
from logscore.bulk.sources.formats.table import pa
from logscore.bulk.sources.rows import Rows

DAY, TIME, OFFSET = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d:\d\d", r"Z|[-+][\d:]+"
# Patterns are slow, so each has bytes without which it cannot match.
SPELLINGS = [
    (b".0", r"^(-?\d+)\.0$", r"\1"),
    (b":", rf"^({DAY})[ T]({TIME})(?:(\.\d*[1-9])0*|\.0+)?({OFFSET})?$", r"\1 \2\3\4"),
    (b":", rf"^({DAY} {TIME}[.\d]*)(?:Z|\+00(?::?00)?|([-+]\d\d)(?::?00|:?(\d\d))?)$", r"\1\2\3"),
    (b":00:00", rf"^({DAY}) 00:00:00$", r"\1"),
    *((word.encode(), f"^{word}$", word.lower()) for word in ("True", "TRUE", "False", "FALSE")),
]


def _spelled_alike(cells: Any) -> Any:
    text = (cells.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
    for sign, pattern, spelling in SPELLINGS:
        if sign[0] in text and sign in text:  # one byte is found many times as fast
            cells = pc.replace_substring_regex(cells, pattern, spelling)
    return cells


def with_alike_clusters(batches: Iterator[Rows]) -> Iterator[Rows]:
    for batch in batches:
        field = batch.columns["cluster"]
        if field.values.type == pa.string():
            batch.columns["cluster"] = field._replace(values=_spelled_alike(field.values))
        yield batch


def alike_groups(keys: list[Any]) -> list[Any]:
    """The same for keys that spell one value. Each may be a tuple, of several columns."""
    if keys and type(keys[0]) is tuple:
        return list(zip(*(alike_groups(list(each)) for each in zip(*keys, strict=True)), strict=True))
    texts = iter(_spelled_alike(pa.array([key for key in keys if type(key) is str], pa.string())).to_pylist())
    return [next(texts) if type(key) is str else key for key in keys]

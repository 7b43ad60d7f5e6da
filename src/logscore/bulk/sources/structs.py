"""Dotted names reach into the structs of a Polars or Arrow frame."""

from collections.abc import Iterable
from typing import Any

from logscore._inputs.frames import is_a
from logscore.bulk.forks import require_polars


def _has_field(types: dict[str, Any], path: list[str]) -> bool:
    for name in path:
        if name not in types:
            return False
        fields = getattr(types[name], "fields", ())
        types = {field.name: field.dtype if hasattr(field, "dtype") else field.type for field in fields}
    return True


def with_fields(frame: Any, wanted: Iterable[Any]) -> Any:
    """With a column for each of those names that only a field has. No data is copied."""
    is_arrow = is_a(frame, "pyarrow", "Table", "RecordBatch")
    dotted = [name for name in dict.fromkeys(wanted) if isinstance(name, str) and "." in name]
    if not dotted or not (is_arrow or is_a(frame, "polars", "DataFrame", "LazyFrame")):
        return frame
    types = {each.name: each.type for each in frame.schema} if is_arrow else dict(frame.collect_schema())
    for name in (name for name in dotted if name not in types and _has_field(types, name.split("."))):
        first, *rest = name.split(".")
        column = frame[first] if is_arrow else require_polars().col(first)
        for field in rest:
            column = column.flatten()[column.type.get_field_index(field)] if is_arrow else column.struct.field(field)
        frame = frame.append_column(name, column) if is_arrow else frame.with_columns(column.alias(name))
    return frame

"""How each role's cells are read from a file, and the labels in the type that the file stores."""

from typing import Any

from logscore._inputs.classes import class_columns, number_in
from logscore.bulk.sources.names import as_list
from logscore.bulk.sources.roles import Assignment
from logscore.bulk.sources.rows import Reading
from logscore.bulk.sources.sources import Frame, Source, Tensors
from logscore.bulk.summary.by import is_by
from logscore.bulk.summary.options import Options

READINGS: dict[str, Reading] = {
    **dict.fromkeys(["pred", "pred_a", "pred_b", "sample_weight", "lengths"], "number"),
    "mask": "label",
    "by": "category",
    "usage": "category",
}
EXACT_IN_FLOATS = 2**53


def _as_number(label: Any) -> Any:
    number = number_in(label.strip()) if isinstance(label, str) else None
    return label if number is None else number


def _are_numbers(labels: list[Any]) -> bool:
    """So that nothing is lost by it: 007 beside 7 is text."""
    numbers = set(map(_as_number, labels))
    fit = all(isinstance(number, int | float) and abs(number) <= EXACT_IN_FLOATS for number in numbers)
    return fit and len(numbers) == len(set(map(str, labels)))


def _labels_are_text(source: Source, name: Any, classes: Any, options: Options) -> bool:
    if isinstance(source, Tensors):
        return source.tensors(name)[0].dtype.kind == "U"
    assert not isinstance(source, Frame)
    if not source.first.is_untyped(name):
        return source.holds(name) == "text"
    given = [*(options.labels or ()), *[options.ignore_index] * (options.ignore_index is not None)]
    if not _are_numbers(given):
        return True
    columns = class_columns(as_list(classes))
    if options.labels is not None or columns is None:
        return False
    names_some = not columns.are_numbers and not columns.is_default_index
    cells = source.first.sample(name)
    return source.holds(name) == "text" or (names_some and any(columns.spelled_at(cell) is not None for cell in cells))


def readings(assignments: list[Assignment], options: Options) -> tuple[dict[str, Reading], dict[str, Any]]:
    """For each role, how a CSV file's cells are parsed; and the options that must change to match the labels."""
    found = {role: READINGS.get("by" if is_by(role) else role, "text") for each in assignments for role in each.roles}
    holder = next((each for each in assignments if "y" in each.roles), None)
    if holder is None:  # a TopK may have the labels
        return found, {"ignore_index": _as_number(options.ignore_index)}
    if isinstance(holder.source, Frame):
        return found, {}
    if isinstance(holder.roles["y"], list):
        return found | {"y": "label"}, {}
    preds = [spec for each in assignments for role, spec in each.roles.items() if role.startswith("pred")]
    is_text = _labels_are_text(
        holder.source, holder.roles["y"], max(preds, key=lambda spec: len(as_list(spec))), options
    )
    convert = str if is_text else _as_number
    labels, ignored = options.labels and list(map(convert, options.labels)), options.ignore_index
    changed = {"labels": labels, "ignore_index": None if ignored is None else convert(ignored)}
    return found | {"y": "category" if is_text else "label"}, changed

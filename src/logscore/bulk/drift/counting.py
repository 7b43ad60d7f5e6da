"""Opens two samples, and counts them in the bins that suit what they hold."""

from contextlib import nullcontext
from typing import Any

from logscore._drafts import all_or_nothing
from logscore._errors import BadInput, Option
from logscore.bulk.drift.bins import BINS, Bin
from logscore.bulk.drift.categories import category_bins
from logscore.bulk.drift.opening import inputs_of, open_sample, type_cells
from logscore.bulk.drift.ranges import given_bins, quantile_bins, truth_bins
from logscore.bulk.drift.samples import Sample
from logscore.bulk.drift.values import StrayCell, kind_of, order_of
from logscore.bulk.sources.paths import names_standard_input
from logscore.bulk.sources.scoring import check_file_options
from logscore.bulk.sources.sources import FileOptions


def _binned(samples: list[Sample], bins: int | str | list[Any], as_text: bool = False) -> list[Bin]:
    type_cells(samples, bins == "categories", as_text)
    (a, b), (kind_a, kind_b) = samples, (sample.first(kind_of) for sample in samples)
    kinds = {order_of(kind_a), order_of(kind_b)} - {None}
    if len(kinds) > 1 and ("categories" not in kinds or "text" in kinds):
        raise BadInput(f"{a.name} holds {kind_a}, but {b.name} holds {kind_b}; convert them to one type")
    if isinstance(bins, str) or kinds & {"text", "categories"}:
        if bins not in (BINS, "categories"):
            raise BadInput(Option("bins"), " has no effect: text and categoricals get a bin for each value")
        return category_bins(samples, may_mix=isinstance(bins, str))
    kind = next(iter(kinds), None)
    if not isinstance(bins, int):
        return given_bins(a, b, kind, bins)
    return truth_bins(a, b) if kind_a == "truth values" else quantile_bins(a, b, kind, bins)


def counted(
    a: Any,
    b: Any,
    column: Any,
    bins: int | str | list[Any],
    where: str | None,
    file_options: tuple[str | None, str | None, bool],
    threads: int,
    progress: bool,
) -> tuple[list[Bin], dict[str, Any] | None]:
    """The bins, and what was read."""
    files = FileOptions(*file_options, expected=() if column is None else (column,), may_be_null=True)
    piped = [names_standard_input(each) for each in (a, b) if column is not None or not isinstance(each, list | tuple)]
    if sum(piped) > 1:
        raise BadInput("only one of the two samples can come from standard input")
    with all_or_nothing() if any(piped) else nullcontext():  # which removes the copy of standard input
        samples = [
            open_sample(each, name, column, where, files, threads, progress) for each, name in ((a, "a"), (b, "b"))
        ]
        check_file_options(files, [sample.source for sample in samples if sample.source])
        if column is not None and all(sample.column is None for sample in samples):
            raise BadInput(Option("column", column), " has no effect: neither sample has named columns")
        try:
            return _binned(samples, bins), inputs_of(samples)
        except StrayCell:
            if bins != "categories":
                raise
            return _binned(samples, bins, as_text=True), inputs_of(samples)

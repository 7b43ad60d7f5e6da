"""One call for a whole prediction set, wherever it lives."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from logscore._errors import BadInput, Option
from logscore.bulk.output.results import Comparison, Report
from logscore.bulk.sources.scheduler import S, is_dask
from logscore.bulk.summary.comparer import Comparer
from logscore.bulk.summary.evaluator import Evaluator
from logscore.measures import Kind


def _summarise(
    summary: S, arguments: dict[str, Any], data: Any, scheduler: str | None, progress: bool, **files: Any
) -> S:
    """`arguments` are those of `update`, and `files` the options that only files and in-memory frames take."""
    is_lazy = any(map(is_dask, [data, *arguments.values()]))
    for name, value in files.items() if data is None or is_lazy else ():
        if value is not None and value is not False:
            raise BadInput(Option(name), " needs files or an in-memory data frame as ", Option("data"))
    if data is not None:
        from logscore.bulk.sources.scoring import summarise

        preds = tuple(arguments.pop(name) for name in list(arguments) if name.startswith("pred"))
        return summarise(summary, preds=preds, data=data, scheduler=scheduler, progress=progress, **arguments, **files)
    for name, value in arguments.items():
        if value is None and name.startswith("pred"):
            raise TypeError(f"{name} is missing")
        if isinstance(value, str | os.PathLike) and name != "y":
            raise TypeError(f"{name} is {value!r}; to read a column by its name, pass the file or data frame as data=")
    if is_lazy:
        from logscore.bulk.sources.dask import summarise_collections

        return summarise_collections(summary, arguments, scheduler)
    if scheduler is not None:
        raise BadInput(Option("scheduler"), " needs files or Dask collections, but these arrays are in memory")
    return summary.update(**arguments)  # type: ignore[attr-defined,no-any-return]


def _outputs(per_sample: object) -> AbstractContextManager[object]:
    """The file takes its name only once there is a result too."""
    if per_sample is None:
        return nullcontext()
    from logscore.bulk.output.drafts import all_or_nothing

    return all_or_nothing()


def evaluate(
    y: Any,
    pred: Any = None,
    *,
    data: Any = None,
    truth: Any = None,
    on: Any = None,
    sample_weight: Any = None,
    by: Any = None,
    ids: Any = None,
    worst: int = 10,
    kind: Kind = "probs",
    labels: Iterable[Any] | None = None,
    ignore_index: object = None,
    eps: float | None = None,
    base: float | None = None,
    axis: int = -1,
    check: bool = True,
    threads: int | None = None,
    shift: bool = False,
    per_sample: str | os.PathLike[str] | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Report:
    """The log loss with its standard error, calibration, quantiles and worst samples, overall and `by` group.

    `y`, `pred`, `sample_weight`, `by` and `ids` are arrays (Dask's too), or the names of columns in `data`: a path,
    glob, folder or data frame. `truth` is a second table that holds `y`, joined `on` a column. The other options are
    those of `log_loss`; docs/evaluation.md describes them all.
    """
    summary = Evaluator(
        kind=kind, labels=labels, ignore_index=ignore_index, eps=eps, base=base, axis=axis, check=check,
        threads=threads, worst=worst,
    )  # fmt: skip
    arguments = {"y": y, "pred": pred, "sample_weight": sample_weight, "by": by, "ids": ids}
    files = {"truth": truth, "on": on, "shift": shift, "per_sample": per_sample}
    with _outputs(per_sample):
        return _summarise(summary, arguments, data, scheduler, progress, **files).result()


def compare(
    y: Any,
    pred_a: Any = None,
    pred_b: Any = None,
    *,
    data: Any = None,
    truth: Any = None,
    on: Any = None,
    sample_weight: Any = None,
    by: Any = None,
    cluster: Any = None,
    ids: Any = None,
    shift: bool = False,
    per_sample: str | os.PathLike[str] | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    **options: Any,
) -> Comparison:
    """Model b against model a: the paired difference in log loss with its 95% interval, the KL, and the agreement.

    Samples with the same `cluster` count as one independent unit. With y=None only the divergence is found.
    The other arguments and `options` are those of `evaluate`.
    """
    arguments = {"y": y, "pred_a": pred_a, "pred_b": pred_b, "sample_weight": sample_weight}
    arguments |= {"by": by, "cluster": cluster, "ids": ids}
    files = {"truth": truth, "on": on, "shift": shift, "per_sample": per_sample}
    with _outputs(per_sample):
        return _summarise(Comparer(**options), arguments, data, scheduler, progress, **files).result()

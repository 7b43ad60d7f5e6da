"""One call for a whole prediction set, wherever it lives."""

import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

from logscore._docstrings import with_shared_parameters
from logscore._errors import BadInput, Option
from logscore.bulk.output.results import Comparison, Report
from logscore.bulk.sources.scheduler import is_dask
from logscore.bulk.summary.base import Summary
from logscore.bulk.summary.comparer import Comparer
from logscore.bulk.summary.evaluator import Evaluator
from logscore.measures import LossKind
lazy from logscore._drafts import all_or_nothing
lazy from logscore.bulk.sources.dask import summarise_collections
lazy from logscore.bulk.sources.scoring import summarise

DASK_OPTIONS = ("where", "per_sample")  # of those for files, what a Dask frame takes


def _summarise[S: Summary](
    summary: S, arguments: dict[str, Any], data: Any, scheduler: str | None, progress: bool, **files: Any
) -> S:
    """`arguments` are those of `update`, and `files` the options that only files and in-memory frames take."""
    by = arguments["by"].values() if isinstance(arguments["by"], Mapping) else ()
    is_lazy = "dask" in sys.modules and any(map(is_dask, [data, *arguments.values(), *by]))
    for name, value in files.items() if data is None or is_lazy else ():
        if value is not None and value is not (name == "header") and not (is_dask(data) and name in DASK_OPTIONS):
            raise BadInput(
                Option(name, False if name == "header" else None),
                " needs files or an in-memory data frame as ",
                Option("data"),
            )
    if data is not None:
        preds = tuple(arguments.pop(name) for name in list(arguments) if name.startswith("pred"))
        return summarise(summary, preds=preds, data=data, scheduler=scheduler, progress=progress, **arguments, **files)
    for name, value in arguments.items():
        if value is None and name.startswith("pred"):
            raise TypeError(f"{name} is missing")
        if isinstance(value, str | os.PathLike) and name != "y":
            raise TypeError(f"{name} is {value!r}; to read a column by its name, pass the file or data frame as data=")
    if is_lazy:
        return summarise_collections(summary, arguments, scheduler)
    if scheduler is not None:
        raise BadInput(Option("scheduler"), " needs files or Dask collections, but these arrays are in memory")
    return summary.update(**arguments)  # type: ignore[attr-defined,no-any-return]


def _outputs(per_sample: object) -> AbstractContextManager[object]:
    """The file takes its name only once there is a result too."""
    if per_sample is None:
        return nullcontext()
    return all_or_nothing()


@with_shared_parameters
def evaluate(
    y: Any,
    pred: Any = None,
    *,
    data: Any = None,
    truth: Any = None,
    on: Any = None,
    where: str | None = None,
    extra: Literal["ignore"] | None = None,
    format: str | None = None,
    encoding: str | None = None,
    header: bool = True,
    sample_weight: Any = None,
    by: Any = None,
    cluster: Any = None,
    ids: Any = None,
    mask: Any = None,
    lengths: Any = None,
    worst: int = 10,
    multilabel: bool = False,
    kind: LossKind = "probs",
    labels: Iterable[Any] | None = None,
    ignore_index: object = None,
    eps: float | None = None,
    base: float | None = None,
    axis: int = -1,
    check: bool = True,
    threads: int | None = None,
    shift: bool = False,
    temperature: float | None = None,
    classes: int | None = None,
    per_sample: str | os.PathLike[str] | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Report:
    """The log loss with its standard error, calibration, quantiles and worst samples, overall and by group.

    Parameters
    ----------
    y, pred : array_like, Dask collection, or column names
        The labels and the predictions, as for `log_loss`. With `data`, a name or a list of names for each; without
        `pred`, the predictions are all the columns that have no other role.
    {shared}

    Returns
    -------
    Report

    Examples
    --------
    >>> report = evaluate([1, 0, 1], [0.9, 0.2, 0.6], by=["fr", "fr", "jp"])
    >>> round(report.log_loss, 4), report.groups["fr"].count, report.worst[0]["index"]
    (0.2798, 2, 2)
    >>> evaluate("click", "p", by="country", data="preds/")  # doctest: +SKIP
    """
    summary = Evaluator(
        kind=kind, labels=labels, ignore_index=ignore_index, eps=eps, base=base, axis=axis, check=check,
        threads=threads, worst=worst, multilabel=multilabel, shift=shift, temperature=temperature, classes=classes,
    )  # fmt: skip
    arguments = {"y": y, "pred": pred, "sample_weight": sample_weight, "by": by, "cluster": cluster, "ids": ids}
    arguments |= {"mask": mask, "lengths": lengths}
    files = {"truth": truth, "on": on, "per_sample": per_sample, "where": where, "extra": extra}
    files |= {"format": format, "encoding": encoding, "header": header}
    with _outputs(per_sample):
        return _summarise(summary, arguments, data, scheduler, progress, **files).result()


@with_shared_parameters
def compare(
    y: Any,
    pred_a: Any = None,
    pred_b: Any = None,
    *,
    data: Any = None,
    truth: Any = None,
    on: Any = None,
    where: str | None = None,
    extra: Literal["ignore"] | None = None,
    format: str | None = None,
    encoding: str | None = None,
    header: bool = True,
    sample_weight: Any = None,
    by: Any = None,
    cluster: Any = None,
    ids: Any = None,
    mask: Any = None,
    lengths: Any = None,
    names: Iterable[str] | None = None,
    multilabel: bool = False,
    shift: bool = False,
    per_sample: str | os.PathLike[str] | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    **options: Any,
) -> Comparison:
    """Model b against model a: the paired difference in log loss with its 95% interval, the KL, and the agreement.

    Parameters
    ----------
    y : array_like, Dask collection, column names or None
        The labels. With None, only the divergence is found, except from log-likelihoods or a `TopK` with labels.
    pred_a, pred_b : array_like, Dask collection, or column names
        The two models' predictions; a's may be a `TopK`. With two paths as `data` and one name for both, each model
        has its own files.
    {shared}
    **options
        `kind`, `labels`, `ignore_index`, `eps`, `base`, `axis`, `check`, `threads`, `worst`, `temperature` and
        `classes`, as for `evaluate`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> result = compare([1, 0, 1], [0.9, 0.2, 0.6], [0.8, 0.3, 0.5])
    >>> round(result.difference, 4), result.verdict()
    (0.1445, 'untested')
    """
    summary = Comparer(names=names, multilabel=multilabel, shift=shift, **options)
    arguments = {"y": y, "pred_a": pred_a, "pred_b": pred_b, "sample_weight": sample_weight}
    arguments |= {"by": by, "cluster": cluster, "ids": ids, "mask": mask, "lengths": lengths}
    files = {"truth": truth, "on": on, "per_sample": per_sample, "where": where, "extra": extra}
    files |= {"format": format, "encoding": encoding, "header": header}
    with _outputs(per_sample):
        return _summarise(summary, arguments, data, scheduler, progress, **files).result()

"""Merges the summaries of many parts on Dask, so that only summaries travel."""

from collections.abc import Callable
from contextvars import Context
from functools import partial
from typing import Any

from logscore._extras import require
from logscore.bulk.summary.base import Summary

FAN_IN = 8
CONNECT_SECONDS = 10


def is_dask(values: object) -> bool:
    return hasattr(type(values), "__dask_graph__") and hasattr(type(values), "to_delayed")


def for_tasks[S: Summary](summary: S, **overrides: Any) -> S:
    """Dask runs a task on each core already."""
    return summary.empty_like(threads=summary.options.threads or 1, **overrides)


def _merged(*summaries: Any) -> Any:
    """Dask may use its arguments again after a worker has died, so they are left as they are."""
    total = summaries[0].empty_like()
    for summary in summaries:
        total.merge(summary)
    return total


def merge_delayed(summaries: list[Any], scheduler: str | None) -> Any:
    """Compute the delayed summaries and merge them in order: at that address, or else on Dask's current scheduler."""
    dask = require("dask", "dask")
    while len(summaries) > 1:
        summaries = [dask.delayed(_merged)(*summaries[at : at + FAN_IN]) for at in range(0, len(summaries), FAN_IN)]
    if scheduler is None:
        return summaries[0].compute()
    with require("distributed", "dask").Client(scheduler, set_as_default=False, timeout=CONNECT_SECONDS) as client:
        return client.compute(summaries[0]).result()


def _apart[T](task: Callable[[Any], T], part: Any) -> T:
    """Dask's own threads inherit the caller's context, and with it the drafts that only the caller may finish."""
    return Context().run(task, part)


def merge_parts[T](tasks: list[Callable[[Any], T]], parts: list[Any], scheduler: str | None) -> T | None:
    """Run each task on its part, which may be delayed, and merge what they give."""
    delayed = require("dask", "dask").delayed
    pairs = zip((partial(_apart, task) for task in tasks), parts, strict=True)
    found = [delayed(task)(part) if hasattr(part, "dask") else delayed(partial(task, part))() for task, part in pairs]
    return merge_delayed(found, scheduler) if found else None

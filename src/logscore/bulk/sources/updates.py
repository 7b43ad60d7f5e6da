"""Gives batches to a summary: one after another, or on several threads while others decode."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from logscore._driver.team import default_threads
from logscore.bulk.output.per_sample import Values
from logscore.bulk.sources.rows import Rows
from logscore.bulk.sources.scheduler import S

Keep = Callable[[Rows, Values], None]  # takes a batch's per-sample values

# A lane is a summary that takes every LANES-th batch. Their number does not follow the threads, so neither do the sums.
LANES = 4
MOST_GROUPS_IN_LANES = 10_000  # each lane holds its own copy of a group


def _update(summary: Any, batch: Rows, start: int | None, keeps_values: bool) -> Values:
    values = {role: column.values for role, column in batch.columns.items()}
    preds = [values[role] for role in ("pred", "pred_a", "pred_b") if role in values]
    options = {role: values[role] for role in ("sample_weight", "by", "cluster") if role in values}
    ids = values.get("ids", values.get("on"))
    out: Values = {}
    seen = summary.seen
    try:
        summary.update(values.get("y"), *preds, **options, ids=ids, start=start, out=out if keeps_values else None)
        if summary.seen - seen != batch.count:
            raise ValueError("a row holds lists of lists, but each row must be one sample")
    except (ValueError, TypeError) as error:
        raise batch.explain(error) from None
    return out


def update_in_turn(summary: S, batches: Iterator[Rows], write: Keep | None = None) -> S:
    for batch in batches:
        values = _update(summary, batch, None, write is not None)
        if write:
            write(batch, values)
    return summary


def update_in_lanes(summary: S, batches: Iterator[Rows], write: Keep | None) -> S:
    """For tables on disk. Their decoder has threads of its own, which a team of ours would keep waiting for."""
    threads = summary.options.threads or default_threads()
    lanes = [summary.empty_like(threads=max(1, threads // (2 * LANES))) for _ in range(LANES)]
    running: deque[tuple[Rows, Future[Values]]] = deque()
    used, start = LANES, 0

    def finish(leave: int) -> None:
        while len(running) > leave:
            batch, future = running.popleft()
            try:
                values = future.result()
            except BaseException:
                running.clear()
                raise
            if write:
                write(batch, values)

    with ThreadPoolExecutor(min(threads, LANES)) as pool:
        try:
            for turn, batch in enumerate(batches):
                finish(min(used - 1, threads))
                lane = lanes[turn % used]
                if used > 1 and ("cluster" in batch.columns or lane._group_count > MOST_GROUPS_IN_LANES):
                    finish(0)
                    used, lane = 1, lanes[0]
                running.append((batch, pool.submit(_update, lane, batch, start, write is not None)))
                start += batch.count
        except ValueError:
            finish(0)  # a fault in an earlier row is named first
            raise
        finish(0)
    while lanes:
        summary.merge(lanes.pop(0))
    return summary

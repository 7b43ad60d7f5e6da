"""Every source is a list of parts. One function summarises a part, and the summaries are merged in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from threading import Event
from typing import NamedTuple, Self

from logscore._driver.team import default_threads
from logscore._errors import located
from logscore.bulk.output.per_sample import Values
from logscore.bulk.sources.many_groups import GroupLimit, rows_worth_a_summary
from logscore.bulk.sources.rows import Rows
from logscore.bulk.summary.base import Summary
from logscore.bulk.workers import pool_of

Keep = Callable[[Rows, Values], None]  # takes a batch's per-sample values

# The size of a part follows the data and not the threads, so the sums are the same for any number of them.
PARTS, LEAST_BYTES, MOST_BYTES = 16, 1 << 20, 1 << 25
AHEAD = 4  # batches that a thread may have ready


class Part(NamedTuple):
    name: str  # of its first file
    read: Callable[[], Iterator[Rows]]
    share: float = 1.0  # of its source
    is_whole: bool = True


def part_bytes(total: int) -> int:
    return min(max(total // PARTS, LEAST_BYTES), MOST_BYTES)


@dataclass
class Outcome[S: Summary]:
    name: str
    summary: S
    left_out: int = 0  # rows that never reached the summary

    def empty_like(self) -> Outcome[S]:
        return Outcome(self.name, self.summary.empty_like())

    def add(self, batch: Rows, keeps_values: bool, limit: GroupLimit | None) -> Values | None:
        """Returns the per-sample values, if there are rows and they are wanted."""
        summary, seen, values = self.summary, self.summary.seen, Values()
        self.left_out += batch.left_out
        if not batch.count:
            return None
        try:
            summary._update(batch.arguments(), None, values if keeps_values else None)
            if summary.seen - seen != batch.count and not (summary.options.multilabel or summary._takes_documents):
                raise ValueError("a row holds lists of lists, but each row must be one sample")
            if limit:
                limit.check(summary)
        except (ValueError, TypeError) as error:
            raise batch.explain(error) from None
        return values if keeps_values else None

    def merge(self, other: Self) -> Self:
        with located(f"in or after {other.name}"):
            self.summary.merge(other.summary)
        self.left_out += other.left_out
        return self


class Unscored(NamedTuple):
    """The rows of a part that are too few to repay a summary of their own. They go straight into the total."""

    name: str
    batches: list[Rows]


type Found[S: Summary] = tuple[Rows, Values] | Outcome[S] | Unscored


def summarised[S: Summary](
    template: S, part: Part, keeps_values: bool, stop: Event | None = None, limit: GroupLimit | None = None
) -> Iterator[Found[S]]:
    """Each batch with its per-sample values, if they are wanted, and then the outcome."""
    outcome = Outcome(part.name, template.empty_like())
    outcome.summary._is_part, outcome.summary._is_shared = True, part.is_whole
    for batch in takewhile(lambda _: not (stop and stop.is_set()), part.read()):
        if (values := outcome.add(batch, keeps_values, limit)) is not None:
            yield batch, values
    outcome.summary._is_part, outcome.summary._is_shared = False, True
    yield outcome


def _unless_few[S: Summary](
    template: S, part: Part, summarise: Callable[[Part], Iterator[Found[S]]]
) -> Iterator[Found[S]]:
    batches, held, room = part.read(), deque[Rows](), None
    try:
        for batch in batches:
            held.append(batch)
            if batch.count:
                room = (rows_worth_a_summary(template, batch) if room is None else room) - batch.count
                if room < 0:
                    break
        else:
            yield Unscored(part.name, list(held))
            return
    except Exception:
        yield Unscored(part.name, list(held))  # a fault in an earlier row is named first
        raise
    yield from summarise(part._replace(read=lambda: chain((held.popleft() for _ in range(len(held))), batches)))


def merged[S: Summary](
    template: S, results: Iterable[Found[S]], write: Keep | None, limit: GroupLimit | None = None
) -> Outcome[S] | None:
    total = None
    for result in results:
        if isinstance(result, Outcome):
            total = result if total is None else total.merge(result)
        elif isinstance(result, Unscored):
            total = total or Outcome(result.name, template.empty_like())
            total.summary._is_part, total.summary._is_shared = True, False
            for batch in result.batches:
                if (values := total.add(batch, write is not None, limit)) is not None and write:
                    write(batch, values)
            total.summary._is_part, total.summary._is_shared = False, True
        elif write:
            write(*result)
    return total


def _some[T](stream: Iterator[T]) -> tuple[list[T], Exception | None]:
    items: list[T] = []
    try:
        items.extend(islice(stream, AHEAD))
    except Exception as error:
        return items, error
    return items, None


def _with_failure[T](streams: Iterator[Iterator[T]]) -> Iterator[Iterator[T]]:
    """A failure to begin a stream waits for its turn, so that a fault in an earlier row is named first."""

    def failing(error: Exception) -> Iterator[T]:
        yield from ()
        raise error

    try:
        yield from streams
    except Exception as error:
        yield failing(error)


def _fetched[T](streams: Iterator[Iterator[T]], pool: Executor, ahead: int) -> Iterator[T]:
    running: deque[tuple[Iterator[T], Future[tuple[list[T], Exception | None]]]] = deque()

    def begin(count: int) -> None:
        running.extend((stream, pool.submit(_some, stream)) for stream in islice(streams, count))

    begin(ahead)
    while running:
        stream, future = running.popleft()
        items, error = future.result()
        if len(items) == AHEAD:
            running.appendleft((stream, pool.submit(_some, stream)))
        elif error is None:
            begin(1)
        yield from items
        if error:
            raise error


def in_order[T](streams: Iterator[Iterator[T]], threads: int, stop: Event | None = None) -> Generator[T]:
    """The items of one stream after another, which threads fetch ahead. `stop` is set when no more are wanted."""
    streams = _with_failure(streams)
    with pool_of(threads) as pool:
        try:
            yield from _fetched(streams, pool, threads + 1) if pool else chain.from_iterable(streams)
        finally:
            if stop:
                stop.set()


def summarise_here[S: Summary](
    template: S, parts: Iterator[Part], write: Keep | None, limit: GroupLimit | None
) -> Outcome[S] | None:
    """A lone part has all the threads for its kernels. Several have one each."""
    threads, stop, first = template.options.threads or default_threads(), Event(), next(parts, None)
    if first is None or first.is_whole:
        threads = 1
    else:
        template = template.empty_like(threads=1)

    def summarise(part: Part) -> Iterator[Found[S]]:
        return summarised(template, part, write is not None, stop, limit)

    parts = chain([first] if first else [], parts)
    streams = (summarise(part) if part.is_whole else _unless_few(template, part, summarise) for part in parts)
    with closing(in_order(streams, threads, stop)) as results:
        return merged(template, results, write, limit)

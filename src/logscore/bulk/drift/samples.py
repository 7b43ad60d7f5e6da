"""One column of values, in memory or in files, which can be read again and again."""

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from logscore._errors import BadInput, Option
from logscore.bulk.sources.parts import Part, in_order
from logscore.bulk.sources.plan import Plan
from logscore.bulk.sources.rows import Field, Reading
from logscore.bulk.sources.scoring import with_bar
from logscore.bulk.sources.sources import Source

ROLE = "column"
BLOCK = 1 << 19  # rows that are converted at once


@dataclass
class Sample:
    name: str
    parts: Callable[..., Iterator[Part]]
    threads: int
    size: float = math.inf  # if it is known
    plan: Plan | None = None
    has_bar: bool = False
    where: str | None = None
    parse: Callable[[Field], Field] | None = None
    left_out: int = 0  # rows, in the last reading

    @property
    def source(self) -> Source | None:
        return self.plan.assignments[0].source if self.plan else None

    @property
    def column(self) -> Any:
        return self.plan.assignments[0].roles[ROLE] if self.plan else None

    def read_as(self, reading: Reading, parse: Callable[[Field], Field] | None = None) -> None:
        assert self.plan is not None
        self.plan.readings[ROLE], self.parse = reading, parse

    def _converted[T](self, part: Part, convert: Callable[[Field], T]) -> Iterator[tuple[list[T], int]]:
        for rows in part.read():
            yield from [([], rows.left_out)] * bool(rows.left_out)
            for start in range(0, rows.count, BLOCK):
                block = rows.cut(start, min(start + BLOCK, rows.count)).columns[ROLE]
                yield [convert(self.parse(block) if self.parse else block)], 0

    def blocks[T](self, convert: Callable[[Field], T], ahead: bool = True) -> Generator[tuple[T, int]]:
        """Each block as `convert` leaves it, with the number of threads that are not busy reading `ahead`."""
        with ExitStack() as stack:
            parts = self.parts(partial(with_bar, stack) if self.has_bar else iter)
            first, is_empty, self.left_out = next(parts, None), True, 0
            readers = self.threads if ahead and first and not first.is_whole else 1
            streams = (self._converted(part, convert) for part in chain([first] if first else [], parts))
            for found, left_out in stack.enter_context(closing(in_order(streams, readers))):
                is_empty, self.left_out = is_empty and not found, self.left_out + left_out
                yield from ((each, self.threads // readers) for each in found)
        if is_empty:
            cause = () if self.where is None else (" that pass ", Option("where", self.where))
            raise BadInput(f"{self.name}: there are no values", *cause)

    def first[T](self, look: Callable[[Field], T | None]) -> T | None:
        """What `look` finds in the first block in which it finds anything."""
        with closing(self.blocks(look, ahead=False)) as blocks:
            return next((found for found, _ in blocks if found is not None), None)

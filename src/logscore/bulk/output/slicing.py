"""Which groups a table or a plot shows, and in what order."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logscore.bulk.output.positions import form_a_series, positions_of
from logscore.bulk.output.words import LONGEST_NAME, counted, number, quoted

MEASURES = {"log_loss": "log loss", "difference": "b - a", "kl": "KL"}


class Slicing:
    """A result's groups, by one column or by several."""

    def __init__(self, result: Any, margin: float | str) -> None:
        self.result, self.margin, self.names = result, margin, result.by_names
        self.measure = next(name for name in MEASURES if getattr(result, name, None) is not None)
        self.is_tested = self.measure == "difference" and bool(result.groups)
        self.worse: list[Any] = result.regressions(margin) if self.is_tested else []
        self.untested: list[Any] = result.untested() if self.is_tested else []

    def with_margins(self) -> list[Slicing]:
        """Each column's own, and then this one."""
        margins = [Slicing(self.result.by(name), self.margin) for name in self.names if len(self.names) > 1]
        return [*margins, self] if self.result.groups else []

    @cached_property
    def keys(self) -> list[Any]:
        return list(self.result.groups)

    @cached_property
    def findings(self) -> dict[Any, str]:
        return dict.fromkeys(self.untested, "untested") | dict.fromkeys(self.worse, "worse")

    @cached_property
    def series(self) -> NDArray[Any] | None:
        """Each group's position, if the groups follow one another as days or a text's tokens do."""
        positions = positions_of(self.keys) if len(self.names) == 1 else None
        return positions if positions is not None and form_a_series(positions) else None

    def are_among(self, keys: list[Any]) -> NDArray[np.bool_]:
        return np.fromiter(map(set(keys).__contains__, self.keys), bool, len(self.keys))

    def parts_of(self, key: Any) -> tuple[Any, ...]:
        return key if len(self.names) > 1 else (key,)

    def name_of(self, key: Any, longest: int = LONGEST_NAME) -> str:
        return ", ".join(quoted(part, max(10, longest // len(self.names))) for part in self.parts_of(key))

    def _in_own_order(self, parts: list[tuple[Any, Any]], all_fit: bool) -> list[tuple[Any, Any]] | None:
        columns = [list(column) for column in zip(*(self.parts_of(key) for key, _ in parts), strict=True)]
        positions = list(map(positions_of, columns))
        if all(each is None for each in positions) or not (all_fit or self.series is not None):
            return None
        ranks: Any = [
            list(map(quoted, keys)) if own is None else own for keys, own in zip(columns, positions, strict=True)
        ]
        return [parts[at] for at in np.lexsort(ranks[::-1])]

    def shown(self, room: int) -> tuple[list[tuple[Any, Any]], tuple[str, ...]]:
        """Keys and results: all the groups, or else the worst. Then a few phrases on those that were cut."""
        ranking = self.result.groups.ranking(room)
        worse_first = sorted(ranking.shown, key=lambda part: self.findings.get(part[0]) != "worse")
        parts = self._in_own_order(ranking.shown, not ranking.cut) or worse_first
        if not ranking.cut:
            return parts, ()
        cut_worse = len(set(self.worse).difference(key for key, _ in parts))
        return parts, (
            f"the {room} worst groups are shown, and {ranking.cut:,} more are not",
            f"those hold {counted(ranking.cut_samples, 'sample')}, and their highest "
            f"{MEASURES[self.measure]} is {number(ranking.cut_highest, '#.4g')}",
            *[f"b is clearly worse in {cut_worse or 'none'} of them"] * self.is_tested,
        )

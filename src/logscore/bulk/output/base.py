"""What every result can do: be printed, drawn and passed on. Each way is imported when it is first used."""

import math
import os
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from logscore._errors import BadInput, Option
from logscore._extras import require
from logscore.bulk.output.deferred import Deferrable
lazy from logscore.bulk.output import markup, sections, text
lazy from logscore.bulk.output.frames import as_frame
lazy from logscore.bulk.output.plots import draw
lazy from logscore.bulk.output.strict_json import as_dict


class Ranking(NamedTuple):
    """The groups that a table or a plot has room for, and what is known of the rest."""

    shown: list[tuple[Any, Any]]  # keys and results
    measure: str = ""  # the figure that ranks them
    cut: int = 0  # groups
    cut_samples: int = 0
    cut_highest: float = math.nan  # of the measure


@dataclass(frozen=True, kw_only=True, repr=False)
class Result(Deferrable):
    inputs: dict[str, Any] | None = field(default=None, compare=False)
    _sketches: list[NDArray[Any]] = field(default_factory=list, compare=False)
    classes: int = field(default=0, compare=False)  # along the class axis, if there is one; decides what is shown

    def _checked(self, margin: float | str) -> float | str:
        if margin and getattr(self, "difference", None) is None:
            raise BadInput(Option("margin"), " needs a comparison of two models with labels")
        return margin or 0

    def to_dict(self, *, margin: float | str = 0) -> dict[str, Any]:
        """Ready for strict JSON: keys are text, infinity is "inf", and what is undefined is None.

        A comparison starts with its verdict beyond `margin`, as `Comparison.verdict` takes it.
        """
        return as_dict(self, self._checked(margin))

    def to_frame(self, library: Literal["pandas", "polars"] = "pandas", *, margin: float | str = 0) -> Any:
        """A data frame with a row for each group or bin, or one row if there are none.

        A comparison marks the groups that are worse beyond `margin`, as `Comparison.regressions` takes it.
        """
        return as_frame(self, library, self._checked(margin))

    def to_markdown(self, *, margin: float | str = 0) -> str:
        """The printed tables in GitHub's Markdown, for a pull request.

        A comparison starts with its verdict beyond `margin`, as `Comparison.verdict` takes it.
        """
        return markup.as_markdown(sections.sections_of(self, self._checked(margin)))

    def _repr_html_(self) -> str:
        return markup.as_html(sections.sections_of(self))

    def __repr__(self) -> str:
        return text.as_text(sections.sections_of(self))

    def plot(self, path: str | os.PathLike[str] | None = None, *, margin: float | str = 0) -> Any:
        """A Matplotlib figure, also saved to `path` if that is given.

        A comparison starts with its verdict beyond `margin`, as `Comparison.verdict` takes it.
        """
        require("matplotlib", "plot")
        figure = draw(self, self._checked(margin))
        if path is not None:
            figure.savefig(path)
        return figure

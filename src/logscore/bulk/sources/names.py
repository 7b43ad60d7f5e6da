"""Finds a column by the name that the user gave."""

import os
import re
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import PurePath
from typing import Any

from logscore._errors import listing
from logscore._inputs.classes import folded

MOST_COLUMNS = 100_000
LOOKS_LIKE_ID = re.compile(r"(?i:(^|[_ .-])id|^index|^row)$|[a-z]I[dD]$")
SAVED_INDEX = re.compile(r"|Unnamed: \d+|__index_level_\d+__|__null_dask_index__")  # as pandas, R and Dask write it


def as_list(spec: Any) -> list[Any]:
    return spec if isinstance(spec, list) else [spec]


def names_of_paths(a: Any, b: Any) -> tuple[str, str] | None:
    """The last parts in which two paths differ. What a URL has for signing in is left out."""
    if not (isinstance(a, str | os.PathLike) and isinstance(b, str | os.PathLike)):
        return None
    texts = (re.sub(r"^[\w+]+://([^/]*@)?([^?]*).*", r"\2", os.fsdecode(path)) for path in (a, b))
    pairs = zip_longest(*(reversed(PurePath(text).parts) for text in texts), fillvalue=".")
    return next(((first, second) for first, second in pairs if first != second), None)


class Names:
    """A file's column names. An exact match wins; otherwise letter case and outer spaces do not count."""

    def __init__(self, owner: str, names: Sequence[Any], noun: str = "column", unlisted: Sequence[Any] = ()) -> None:
        """`unlisted` are found if they are asked for, but are not among `all`."""
        if len(names) > MOST_COLUMNS:
            raise ValueError(f"{owner}: {len(names):,} columns, but the limit is {MOST_COLUMNS:,}; use a list column")
        self.owner, self.all, self.noun = owner, list(names), noun
        self._alike: dict[str, list[Any]] = {}
        for name in [*names, *unlisted]:
            self._alike.setdefault(folded(name), []).append(name)
        self._lone = {each[0] for each in self._alike.values() if len(each) == 1 and type(each[0]) is str}

    def __contains__(self, wanted: object) -> bool:
        return folded(wanted) in self._alike

    def matches(self, wanted: object) -> list[Any]:
        alike = self._alike.get(folded(wanted), [])
        return [name for name in alike if name == wanted] or alike

    def find(self, wanted: object) -> Any:
        if type(wanted) is str and wanted in self._lone:  # quick, since there may be very many
            return wanted
        matches = self.matches(wanted)
        if not matches:
            raise ValueError(f"{self.owner}: no {self.noun} {wanted!r}; the {self.noun}s are {listing(self.all)}")
        if len(matches) > 1:
            raise ValueError(
                f"{self.owner}: {wanted!r} could be any of the {self.noun}s {listing(matches)}; rename one"
            )
        return matches[0]

    def find_all(self, spec: Any) -> list[Any]:
        """For one name or a list of them."""
        found = [self.find(name) for name in as_list(spec)]
        if len(set(found)) < len(found):
            raise ValueError(f"{self.owner}: a {self.noun} is named twice in {listing(spec)}")
        return found

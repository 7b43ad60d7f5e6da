"""Finds a column by the name that the user gave."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

MOST_COLUMNS = 100_000
LISTED = 30


def folded(name: object) -> str:
    return unicodedata.normalize("NFC", str(name)).strip().casefold()


def as_list(spec: Any) -> list[Any]:
    return spec if isinstance(spec, list) else [spec]


def listing(names: Iterable[Any], most: int = LISTED) -> str:
    names = list(names)
    shown = ", ".join(repr(name[:80] if isinstance(name, str) else name) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


class Names:
    """A file's column names. An exact match wins; otherwise letter case and outer spaces do not count."""

    def __init__(self, owner: str, names: Sequence[Any], noun: str = "column") -> None:
        if len(names) > MOST_COLUMNS:
            raise ValueError(f"{owner}: {len(names):,} columns, but the limit is {MOST_COLUMNS:,}; use a list column")
        self.owner, self.all, self.noun = owner, list(names), noun
        self._alike: dict[str, list[Any]] = {}
        for name in names:
            self._alike.setdefault(folded(name), []).append(name)

    def __contains__(self, wanted: object) -> bool:
        return folded(wanted) in self._alike

    def find(self, wanted: object) -> Any:
        alike = self._alike.get(folded(wanted), [])
        matches = [name for name in alike if name == wanted] or alike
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

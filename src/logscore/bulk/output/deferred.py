"""Results that find their costly fields when one is first read, since a loop over groups often reads only numbers."""

from collections.abc import Callable
from dataclasses import MISSING, Field, fields
from typing import Any

WHOLE = "_whole"  # among a result's attributes until it is complete
_watched: set[type] = set()


class _Plain:
    """Keeps Python's own way to an object's attributes, which `Deferrable` hides."""


_attributes_of: Callable[[object], dict[str, Any]] = vars(_Plain)["__dict__"].__get__


class Deferrable(_Plain):
    """For a dataclass. `vars`, copies and pickles see all of its fields."""

    def __getstate__(self) -> dict[str, Any]:
        own = _attributes_of(self)
        if whole := own.get(WHOLE):
            for name, value in vars(whole()).items():
                own.setdefault(name, value)
            own.pop(WHOLE, None)
        return own

    __dict__ = property(__getstate__)


class _Absent:
    """Python asks it only for a field that is not among the result's own attributes."""

    def __init__(self, field: Field[Any]) -> None:
        self._name, self._default = field.name, field.default

    def __get__(self, result: Deferrable | None, kind: type) -> Any:
        # A result that an older release pickled lacks the newer fields.
        value = self._default if result is None else vars(result).get(self._name, self._default)
        if value is MISSING:
            raise AttributeError(f"{kind.__name__} has no attribute {self._name!r}")
        return value


def _watch_fields(kind: Any) -> None:
    for field in fields(kind):
        setattr(kind, field.name, _Absent(field))
    _watched.add(kind)


def deferred[R: Deferrable](kind: type[R], known: dict[str, Any], whole: Callable[[], R]) -> R:
    """A result with the `known` fields, which takes the others from `whole()`."""
    if kind not in _watched:
        _watch_fields(kind)
    result = object.__new__(kind)
    _attributes_of(result).update(known, **{WHOLE: whole})
    return result

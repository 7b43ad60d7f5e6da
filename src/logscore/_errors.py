"""Errors that keep their parts, so that Python and the command line can each word them in their own terms."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

LISTED = 30


def _literal(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_literal, value))})"
    return f'"{value}"' if isinstance(value, str) and value.isalnum() else repr(value)


class Option(NamedTuple):
    """A keyword that a message names, perhaps with the value to give it."""

    name: str
    value: Any = None

    def __str__(self) -> str:
        return f"{self.name}={'' if self.value is None else _literal(self.value)}"


type Words = tuple[str | Option, ...]


def listing(names: Iterable[Any], most: int = LISTED) -> str:
    names = list(names)
    shown = ", ".join(repr(name[:80] if isinstance(name, str) else name) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


class BadInput(ValueError):
    """Takes its message as pieces of text and `Option`s."""

    def words(self) -> Words:
        return self.args

    def worded(self, spell: Callable[[Option], str]) -> str:
        return "".join(spell(part) if isinstance(part, Option) else part for part in self.words())

    def __str__(self) -> str:
        return self.worded(str)


@contextmanager
def located(place: str) -> Iterator[None]:
    """Puts the place in front of the message of a `BadInput`."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{place}: ", *error.words()) from None


class BadSample(BadInput):
    """A fault in one sample. `column` is the name of the class column at fault, if there is just one."""

    def __init__(self, argument: str, index: tuple[int, ...], fault: str, cure: Words = (), column: Any = None) -> None:
        super().__init__(argument, index, fault, cure, column)
        self.argument, self.index, self.fault, self.cure, self.column = self.args

    def replace(self, **fields: Any) -> Self:
        """For a caller who scores in batches or under other names, and knows where the sample really is."""
        own = dict(zip(("argument", "index", "fault", "cure", "column"), self.args, strict=True))
        return type(self)(**own | fields)

    def explanation(self) -> Words:
        return (self.fault, "; ", *self.cure) if self.cure else (self.fault,)

    def words(self) -> Words:
        place = self.index[0] if len(self.index) == 1 else self.index or 0
        return (f"{self.argument} at sample {place} ", *self.explanation())


class concerning:
    """Marks an error inside the block as being about one argument, for a caller who knows where that came from."""

    def __init__(self, argument: str) -> None:
        self.argument = argument

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            vars(error).setdefault("argument", self.argument)


class RaggedRow(BadSample):
    """A list that is not as long as those before it."""

    def words(self) -> Words:
        return (f"{self.argument} {self.fault} in row {self.index[0]}, but ", *self.cure)

    def explanation(self) -> Words:
        return (self.fault, ", but ", *self.cure)


def ragged_row(argument: str, row: int, length: int, width: int) -> RaggedRow:
    return RaggedRow(argument, (row,), f"has {length} values", (f"{width} in those before it",))

"""What the readers of tables share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from logscore.bulk.sources.contents import Content, content_of_type
from logscore.bulk.sources.names import Names
from logscore.bulk.sources.rows import WITNESS, Field, Locate, Reading, Rows

Take = Callable[[int], Any]  # gives the next so many rows of a column


class Decoded(NamedTuple):
    frame: pl.DataFrame
    locate: Locate
    done: float


@contextmanager
def reading(path: Path, form: str, *errors: type[BaseException]) -> Iterator[None]:
    """Turns a library's complaint into one line that names the file."""
    errors = (*errors, OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException)
    try:
        yield
    except errors as error:
        if isinstance(error, PermissionError | MemoryError):
            raise
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(f"{path}: cannot be read as {form}; it may be truncated or damaged ({cause})") from None


class Table(ABC):
    """One file of named columns, with those that its folders add."""

    encoding: str | None = None

    def __init__(self, path: Path, stored: list[str], partition: dict[str, Any]) -> None:
        self.path, self.stored = path, stored
        self.positions = {name: position for position, name in enumerate(stored)}
        self.partition = {name: value for name, value in partition.items() if name not in self.positions}
        self.names = Names(str(path), stored + list(self.partition))

    @abstractmethod
    def chunks(self, columns: dict[str, Reading]) -> Iterator[Decoded]: ...

    @abstractmethod
    def stores(self, column: str) -> Content: ...

    def holds(self, wanted: Any) -> Content:
        name = self.names.find(wanted)
        return content_of_type(type(self.partition[name]).__name__) if name in self.partition else self.stores(name)

    @property
    def index_range(self) -> range | None:
        """The index that pandas saved, if it is a range, which takes no column."""
        return None

    def is_untyped(self, wanted: Any) -> bool:
        """Whether the column is text that is parsed as its role demands."""
        return False

    def holds_text(self, wanted: Any) -> bool | None:
        """As a key. None if the column has no type, as when all of it is null."""
        return self.is_untyped(wanted) or (content := self.holds(wanted)) and content == "text"

    def can_compare(self, wanted: Any) -> bool:
        return len(self.names.matches(wanted)) == 1 and (
            self.is_untyped(wanted) or self.holds(wanted) not in (None, "lists")
        )

    def sample(self, column: str) -> list[str]:
        """The first cells of a column whose type the file does not record."""
        return []

    def coded(self, column: str) -> Take | None:
        """For text that the file stores as codes into a dictionary, which need not be spelled out to group rows."""
        return None

    def batches(self, roles: dict[str, Any], readings: dict[str, Reading]) -> Iterator[Rows]:
        """`roles` gives each role a column name or a list of them."""
        roles = {role: spec for role, spec in roles.items() if not role.startswith(WITNESS) or self.can_compare(spec)}
        found = {role: self.names.find_all(spec) for role, spec in roles.items()}
        coded = {role: take for role in ("by", "cluster") if role in found and (take := self.coded(found[role][0]))}
        # A column that is both a key and a number is read as a number.
        text_first = sorted((role for role in roles if role not in coded), key=lambda role: readings[role] != "text")
        wanted = {name: readings[role] for role in text_first for name in found[role]}
        constants = {name: self.partition[name] for name in wanted if name in self.partition}
        stored = {name: how for name, how in wanted.items() if name not in constants}
        for frame, locate, done in self.chunks(stored or {self.stored[0]: "text"}):
            if not frame.height:
                continue
            if constants:
                frame = frame.with_columns(_constant(value).alias(name) for name, value in constants.items())
            values = {role: _pick(frame, found[role], roles[role]) for role in text_first}
            values |= {role: take(frame.height) for role, take in coded.items()}
            yield Rows({role: Field(values[role], found[role], locate) for role in roles}, frame.height, done)


def _constant(value: object) -> pl.Expr:
    return pl.lit(value, pl.Enum([value]) if isinstance(value, str) else None if value is not None else pl.Int8)


def _pick(frame: pl.DataFrame, names: list[str], spec: Any) -> pl.Series | pl.DataFrame:
    """Class columns take the names that were asked for, so that every file's are spelled alike."""
    if not isinstance(spec, list):
        return frame.get_column(names[0])
    return pl.DataFrame({str(asked): frame.get_column(name) for name, asked in zip(names, spec, strict=True)})

"""A source is what `data` or `truth` names: tables on disk, tensors on disk, or a data frame in memory."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from logscore._extras import require
from logscore._frames import is_a
from logscore._inputs import column_names
from logscore.bulk.files.batch import Batch, Column, Reading, counted_from
from logscore.bulk.files.names import Names
from logscore.bulk.files.paths import find_files, format_of, partitions
from logscore.bulk.files.tensors import Safetensors, Tensor, open_npy

if TYPE_CHECKING:
    from logscore.bulk.files.table import Table

FRAME_ROWS = 1 << 22


@dataclass
class _Files:
    name: str
    files: list[Path]

    def in_turn(self, each: Iterable[Iterator[Batch]]) -> Iterator[Batch]:
        """The batches of one file after another, with `done` as a share of them all."""
        ends = list(accumulate((file.stat().st_size for file in self.files), initial=0))
        for at, batches in enumerate(each):
            for batch in batches:
                batch.done = (ends[at] + batch.done * (ends[at + 1] - ends[at])) / ends[-1]
                yield batch


@dataclass
class Tables(_Files):
    partitions: list[dict[str, Any]]
    expected: list[Any]  # column names, by which a CSV file's header is known
    key_is_text: dict[Any, bool] = field(default_factory=dict)  # as the files so far have it

    def _open(self, at: int) -> "Table":
        path, partition = self.files[at], self.partitions[at]
        form = format_of(path)
        require("polars", "files")
        if form == "csv":
            require("clevercsv", "files")
            from logscore.bulk.files.delimited import Delimited

            return Delimited(path, partition, self.expected)
        from logscore.bulk.files.columnar import Arrow, Parquet

        return (Parquet if form == "parquet" else Arrow)(path, partition)

    @cached_property
    def first(self) -> "Table":
        return self._open(0)

    @property
    def names(self) -> Names:
        return self.first.names

    def only(self, at: int) -> Self:
        return replace(self, files=[self.files[at].absolute()], partitions=[self.partitions[at]])

    def check_keys(self, table: "Table", roles: dict[str, Any]) -> "Table":
        """Otherwise 7 in one file and "7" in another would count as two groups or clusters."""
        for name in (roles[role] for role in ("by", "cluster") if role in roles):
            is_text = table.holds_text(name)
            if is_text is not None and self.key_is_text.setdefault(name, is_text) != is_text:
                held = "text here, but not in" if is_text else "not text here, but is in"
                raise ValueError(f"{table.path}: column {name!r} is {held} the files before; save them all alike")
        return table

    def batches(self, roles: dict[str, Any], readings: dict[str, Reading]) -> Iterator[Batch]:
        tables = (self._open(at) if at else self.first for at in range(len(self.files)))
        return self.in_turn(self.check_keys(table, roles).batches(roles, readings) for table in tables)


@dataclass
class Tensors(_Files):
    @cached_property
    def names(self) -> Names:
        is_npy = format_of(self.files[0]) == "npy"
        return Names(str(self.files[0]), [], "tensor") if is_npy else Safetensors(self.files[0]).names

    def only(self, at: int) -> Self:
        return replace(self, files=[self.files[at].absolute()])

    def tensors(self, name: Any) -> list[Tensor]:
        """One from each file."""
        if isinstance(name, list):
            raise ValueError(f"{self.name}: a tensor holds all the classes, so it takes one name and not a list")
        if name is not None and not self.names.all:
            raise ValueError(f"{self.name}: holds one array and no names, so there is no {name!r} in it")
        return [open_npy(file) if name is None else Safetensors(file).tensor(name) for file in self.files]


@dataclass
class Frame:
    """Its columns go to the summary as they are, so it needs no library but its own."""

    name: str
    frame: Any
    files: list[Path] = field(default_factory=list)

    @cached_property
    def names(self) -> Names:
        if is_a(self.frame, "polars", "LazyFrame"):
            return Names(self.name, self.frame.collect_schema().names())
        return Names(self.name, column_names(self.frame) or [])

    def _slices(self, names: list[Any]) -> Iterator[tuple[Any, float]]:
        if is_a(self.frame, "polars", "LazyFrame"):
            columns = require("polars", "files").nth([self.names.all.index(name) for name in dict.fromkeys(names)])
            yield from ((frame, 0.0) for frame in self.frame.select(columns).collect_batches())
            return
        rows = len(self.frame)
        for start in range(0, rows, FRAME_ROWS):
            yield (
                getattr(self.frame, "iloc", self.frame)[start : start + FRAME_ROWS],
                min(1, (start + FRAME_ROWS) / rows),
            )

    def batches(self, roles: dict[str, Any], readings: dict[str, Reading]) -> Iterator[Batch]:
        found = {role: self.names.find_all(spec) for role, spec in roles.items()}
        first = 0
        for frame, done in self._slices([name for names in found.values() for name in names]):
            locate = counted_from(self.name, first)
            columns = {role: Column(_pick(frame, found[role], roles[role]), found[role], locate) for role in roles}
            yield Batch(columns, len(frame), done)
            first += len(frame)


def _pick(frame: Any, names: list[Any], spec: Any) -> Any:
    if not isinstance(spec, list):
        return frame[names[0]]
    return frame.select(names) if hasattr(frame, "column_names") else frame[names]


Source = Tables | Tensors | Frame


def open_source(given: Any, argument: str, expected: list[Any]) -> Source:
    files = find_files(given)
    if not files:
        return Frame(argument, _as_frame(given, argument))
    name = str(files[0]) + (f" (with {len(files) - 1:,} more files)" if len(files) > 1 else "")
    forms = {format_of(file) for file in files}
    if not forms & {"npy", "safetensors"}:
        return Tables(name, files, partitions(files), expected)
    if len(forms) > 1:
        raise ValueError(
            f"{name}: {' and '.join(sorted(forms))} files cannot be read as one set; name the ones to read"
        )
    return Tensors(name, files)


def _as_frame(given: Any, argument: str) -> Any:
    known = [("pandas", "DataFrame"), ("polars", "DataFrame"), ("polars", "LazyFrame")]
    if any(is_a(given, *kind) for kind in [*known, ("pyarrow", "Table"), ("pyarrow", "RecordBatch")]):
        return given
    if isinstance(given, Mapping) or hasattr(given, "__arrow_c_stream__"):
        return require("polars", "files").DataFrame(given)
    raise TypeError(f"{argument} must be a path, a list of paths or a data frame in memory, not {type(given).__name__}")

"""A source is what `data` or `truth` names: tables on disk, tensors on disk, or a data frame in memory."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from logscore._errors import BadInput, Option, listing
from logscore._extras import require
from logscore._inputs.arrays import as_array
from logscore._inputs.classes import folded
from logscore._inputs.frames import column_names, is_a
from logscore.bulk.forks import require_polars
from logscore.bulk.sources.contents import Content, content_of_type
from logscore.bulk.sources.names import SAVED_INDEX, Names
from logscore.bulk.sources.paths import find_files, format_of, partitions
from logscore.bulk.sources.rows import Field, Reading, Rows, counted_from
from logscore.bulk.sources.tensors import Safetensors, Tensor, open_npy

if TYPE_CHECKING:
    from logscore.bulk.sources.table import Table

FRAME_ROWS = 1 << 22
HEAD_ROWS = 100
ROW_INDEX = object()  # in place of a column's name: a pandas frame's index


@dataclass
class _Files:
    name: str
    files: list[Path]

    def in_turn(self, each: Iterable[Iterator[Rows]]) -> Iterator[Rows]:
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
    allowed: set[str] | None = None  # the only columns, folded, where every one without a role is a class
    encodings: set[str] = field(default_factory=set)  # of the files so far

    def _open(self, at: int) -> "Table":
        path, partition = self.files[at], self.partitions[at]
        form = format_of(path)
        require_polars()
        if form == "csv":
            require("clevercsv", "files")
            from logscore.bulk.sources.delimited import Delimited

            return Delimited(path, partition, self.expected)
        from logscore.bulk.sources.columnar import open_columnar

        return open_columnar(path, partition, form == "parquet")

    @cached_property
    def first(self) -> "Table":
        return self._open(0)

    @property
    def names(self) -> Names:
        return self.first.names

    has_default_columns = False

    @property
    def unnamed_index(self) -> range | None:
        return self.first.index_range if len(self.files) == 1 else None

    def holds(self, name: Any) -> Content:
        return self.first.holds(name)

    def can_compare(self, name: Any) -> bool:
        return self.first.can_compare(name)

    def head(self, names: list[Any], reading: Reading) -> list[list[Any]]:
        """The first values of each column."""
        roles = {str(at): name for at, name in enumerate(names)}
        rows = next(self.batches(roles, dict.fromkeys(roles, reading)), None)
        return [as_array(rows.columns[role].values[:HEAD_ROWS]).tolist() if rows else [] for role in roles]

    def allow_only(self, others: list[Any]) -> None:
        """Makes it an error for a later file to have a column that is neither the first file's nor among `others`."""
        self.allowed = set(map(folded, self.names.all + others))

    def only(self, at: int) -> Self:
        return replace(self, files=[self.files[at].absolute()], partitions=[self.partitions[at]])

    def checked(self, table: "Table", roles: dict[str, Any]) -> "Table":
        """Refuses a file whose columns mean something else than the earlier files' do."""
        self.encodings |= {table.encoding} if table.encoding else set()
        extra = [name for name in table.stored if self.allowed is not None and folded(name) not in self.allowed]
        if extra := [name for name in extra if not SAVED_INDEX.fullmatch(name)]:
            cause = f"{table.path}: has {listing(extra, 10)}, which the first file lacks; every file needs the same"
            raise BadInput(cause, " classes, and if that is no class, name the columns with ", Option("pred"))
        # Otherwise 7 in one file and "7" in another would count as two groups or clusters.
        for name in (roles[role] for role in ("by", "cluster") if role in roles):
            is_text = table.holds_text(name)
            if is_text is not None and self.key_is_text.setdefault(name, is_text) != is_text:
                held = "text here, but not in" if is_text else "not text here, but is in"
                raise ValueError(f"{table.path}: column {name!r} is {held} the files before; save them all alike")
        return table

    def batches(self, roles: dict[str, Any], readings: dict[str, Reading]) -> Iterator[Rows]:
        tables = (self._open(at) if at else self.first for at in range(len(self.files)))
        return self.in_turn(self.checked(table, roles).batches(roles, readings) for table in tables)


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
        return Names(self.name, (column_names(self.frame) or []) + self.index_names)

    @property
    def has_default_columns(self) -> bool:
        return is_a(getattr(self.frame, "axes", [None])[-1], "pandas", "RangeIndex") and self.frame.columns.start == 0

    @property
    def unnamed_index(self) -> object:
        """What to ask for to get it, if there is one."""
        return ROW_INDEX if is_a(self.frame, "pandas", "DataFrame") and not self.index_names else None

    @cached_property
    def index_names(self) -> list[Any]:
        """The levels of a pandas index that have names, which serve as columns where they are asked for."""
        names = self.frame.index.names if is_a(self.frame, "pandas", "DataFrame") else []
        return [name for name in names if name is not None and name not in self.frame.columns]

    @cached_property
    def _types(self) -> dict[Any, Any]:
        frame = self.frame
        if hasattr(type(frame), "collect_schema"):
            return dict(frame.collect_schema())
        types = list(frame.dtypes if hasattr(frame, "iloc") else frame.schema.types)
        types += [frame.index.get_level_values(name).dtype for name in self.index_names]
        return dict(zip(self.names.all, types, strict=True))

    def holds(self, name: Any) -> Content:
        stored_as = self._types[name := self.names.find(name)]
        if is_a(stored_as, "pandas", "CategoricalDtype"):
            stored_as = stored_as.categories.dtype
        if str(stored_as).lower() == "object":
            stored_as = next(
                (type(value).__name__ for value in self.pick(self._first_rows(), name) if value is not None), None
            )
        return content_of_type(stored_as)

    def can_compare(self, name: Any) -> bool:
        return len(self.names.matches(name)) == 1 and self.holds(name) not in (None, "lists")

    def _first_rows(self) -> Any:
        rows = getattr(self.frame, "iloc", self.frame)[:HEAD_ROWS]
        return rows.collect() if is_a(rows, "polars", "LazyFrame") else rows

    def head(self, names: list[Any], reading: Reading) -> list[list[Any]]:
        rows = self._first_rows()
        return [as_array(self.pick(rows, name)).tolist() for name in names]

    def pick(self, frame: Any, spec: Any) -> Any:
        """The column or columns of a slice of this frame."""
        if spec is ROW_INDEX:
            return frame.index.get_level_values(-1).to_series()
        names = self.names.find_all(spec)
        if not isinstance(spec, list):
            is_level = names[0] in self.index_names
            return frame.index.get_level_values(names[0]).to_series() if is_level else frame[names[0]]
        if not hasattr(frame, "iloc"):
            return frame.select(names) if hasattr(frame, "column_names") else frame[names]
        places = {name: place for place, name in enumerate(frame.columns)}  # pandas takes [False, True] for a mask
        columns = frame.iloc[:, [places[name] for name in names]]
        if self.has_default_columns and sorted(names) != list(range(len(names))):  # 1, 2, 3 after the labels in 0
            return columns.set_axis(range(len(names)), axis=1)
        return columns

    def _slices(self, names: list[Any]) -> Iterator[tuple[Any, float]]:
        if is_a(self.frame, "polars", "LazyFrame"):
            columns = require_polars().nth([self.names.all.index(name) for name in dict.fromkeys(names)])
            yield from ((frame, 0.0) for frame in self.frame.select(columns).collect_batches())
            return
        rows = len(self.frame)
        for start in range(0, rows, FRAME_ROWS):
            yield (
                getattr(self.frame, "iloc", self.frame)[start : start + FRAME_ROWS],
                min(1, (start + FRAME_ROWS) / rows),
            )

    def batches(self, roles: dict[str, Any], readings: dict[str, Reading]) -> Iterator[Rows]:
        found = {role: [] if spec is ROW_INDEX else self.names.find_all(spec) for role, spec in roles.items()}
        first = 0
        for frame, done in self._slices([name for names in found.values() for name in names]):
            locate = counted_from(self.name, first)
            columns = {role: Field(self.pick(frame, roles[role]), found[role], locate) for role in roles}
            yield Rows(columns, len(frame), done)
            first += len(frame)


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
        if is_a(given, "polars", "LazyFrame"):
            require_polars()
        return given
    if isinstance(given, Mapping) or hasattr(given, "__arrow_c_stream__"):
        return require_polars().DataFrame(given)
    raise TypeError(f"{argument} must be a path, a list of paths or a data frame in memory, not {type(given).__name__}")

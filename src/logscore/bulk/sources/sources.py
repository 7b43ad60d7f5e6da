"""A source is what `data` or `truth` names: tables on disk, tensors on disk, or a data frame in memory."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from logscore._errors import BadInput, Option, listing
from logscore._inputs.arrays import as_array
from logscore._inputs.classes import folded
from logscore._inputs.frames import column_names, is_a
from logscore.bulk.forks import require_polars
from logscore.bulk.sources.contents import Content, content_of_type
from logscore.bulk.sources.file import File
from logscore.bulk.sources.formats.tensors import Npz, Safetensors, Tensor, open_npy
from logscore.bulk.sources.formats.top_k import StoredTopK, stored_top_k
from logscore.bulk.sources.names import SAVED_INDEX, Names
from logscore.bulk.sources.parts import Part, part_bytes
from logscore.bulk.sources.paths import find_files
from logscore.bulk.sources.rows import Field, Reading, Rows, counted_from
from logscore.bulk.sources.structs import with_fields
from logscore.bulk.summary.by import is_by
lazy from logscore.bulk.sources.formats.alike import read_together, takes_together
lazy from logscore.bulk.sources.formats.gathering import gathered
lazy from logscore.bulk.sources.formats.opening import open_table
lazy from logscore.bulk.sources.formats.table import Table

FRAME_ROWS = 1 << 22
HEAD_ROWS = 100
HELD_BYTES = 1 << 23  # in a part whose pieces hold their text
ROW_INDEX = sentinel("ROW_INDEX")  # in place of a column's name: a pandas frame's index


class FileOptions(NamedTuple):
    format: str | None = None
    encoding: str | None = None
    header: bool = True
    expected: tuple[Any, ...] = ()  # column names, by which a CSV file's header is known
    may_be_null: bool = False  # a row of nothing but a null is a sample


@dataclass
class Tables:
    name: str
    files: list[File]
    options: FileOptions
    key_is_text: dict[Any, bool] = field(default_factory=dict)  # as the files so far have it
    allowed: set[str] | None = None  # the only columns, folded, where every one without a role is a class
    encodings: set[str] = field(default_factory=set)  # of the files so far
    files_left_out: int = 0

    def _open(self, file: File) -> Table:
        return open_table(file, list(self.options.expected), self.options.encoding, self.options.header)

    @cached_property
    def first(self) -> Table:
        return self._open(self.files[0])

    @property
    def names(self) -> Names:
        return self.first.names

    @property
    def has_default_columns(self) -> bool:
        return not self.first.has_header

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
        rows = next(self._read([(file, None) for file in self.files], roles, dict.fromkeys(roles, reading)), None)
        return [as_array(rows.columns[role].values[:HEAD_ROWS]).tolist() if rows else [] for role in roles]

    def allow_only(self, others: list[Any]) -> None:
        """Makes it an error for a later file to have a column that is neither the first file's nor among `others`."""
        self.allowed = set(map(folded, self.names.all + others))

    def keep_only(self, places: list[int]) -> None:
        self.files_left_out += len(self.files) - len(places)
        self.files = [self.files[at] for at in places]

    def checked(self, table: Table, roles: dict[str, Any]) -> Table:
        """Refuses a file whose columns mean something else than the earlier files' do."""
        self.encodings |= {table.encoding} if table.encoding else set()
        table.is_closed, table.may_be_null = self.allowed is not None, self.options.may_be_null
        extra = [name for name in table.stored if self.allowed is not None and folded(name) not in self.allowed]
        if extra := [name for name in extra if not SAVED_INDEX.fullmatch(name)]:
            cause = (
                f"{table.file.name}: has {listing(extra, 10)}, which the first file lacks; every file needs the same"
            )
            raise BadInput(cause, " classes, and if that is no class, name the columns with ", Option("pred"))
        # Otherwise 7 in one file and "7" in another would count as two groups or clusters.
        for name in (name for role, name in roles.items() if is_by(role) or role == "cluster"):
            is_text = table.holds_text(name)
            if is_text is not None and self.key_is_text.setdefault(name, is_text) != is_text:
                held = "text here, but not in" if is_text else "not text here, but is in"
                raise ValueError(f"{table.file.name}: column {name!r} is {held} the files before; save them all alike")
        return table

    def _one_by_one(self, files: list[File], roles: dict[str, Any], readings: dict[str, Reading]) -> Iterator[Rows]:
        return (rows for file in files for rows in self.checked(self._open(file), roles).batches(None, roles, readings))

    def _read(self, run: list[tuple[Any, Any]], roles: dict[str, Any], readings: dict[str, Reading]) -> Iterator[Rows]:
        """`run` holds tables, or files that are yet to be opened, each with the piece to read."""
        table, waiting = None, deque(run)
        while waiting:
            files = takes_together(table, waiting, roles)
            if table and files:
                yield from read_together(
                    table, files, roles, readings, partial(self._one_by_one, files, roles, readings)
                )
                continue
            each, piece = waiting.popleft()
            table = self.checked(self._open(each), roles) if isinstance(each, File) else each
            yield from table.batches(piece, roles, readings)

    def _gathered(self, *arguments: Any) -> Iterator[Rows]:
        return gathered(self._read(*arguments))

    def parts(self, roles: dict[str, Any], readings: dict[str, Reading], portable: bool = False) -> Iterator[Part]:
        """Runs of small files, and pieces of large ones. `portable`: for other machines."""
        total = max(1, sum(file.size for file in self.files))
        size, first = part_bytes(total), self.checked(self.first, roles)
        reader = replace(self, files=[])  # which is small enough to send
        run, name, held = list[tuple[Any, Any]](), "", 0
        for file in self.files:
            each = first if file is first.file else file if file.size <= size else self.checked(self._open(file), roles)
            pieces = [(None, file.size)] if isinstance(each, File) or file.size <= size else each.pieces(size, portable)
            for piece, own in pieces:
                name, held = name if run else file.name, held + own
                run.append((each, piece))
                if held >= (min(size, HELD_BYTES) if getattr(piece, "data", None) else size):
                    yield Part(name, partial(reader._gathered, run, roles, readings), held / total, False)
                    run, held = [], 0
        if run:
            yield Part(name, partial(reader._gathered, run, roles, readings), held / total, held == total)


@dataclass
class Tensors:
    name: str
    files: list[File]

    @cached_property
    def _archives(self) -> list[Npz | Safetensors]:
        return [(Npz if file.format == "npz" else Safetensors)(file) for file in self.files if file.format != "npy"]

    @cached_property
    def top_k(self) -> list[StoredTopK]:
        """One from each file, if that is what they hold."""
        return stored_top_k([each for each in self._archives if isinstance(each, Safetensors)])

    @property
    def names(self) -> Names:
        return self._archives[0].names if self._archives and not self.top_k else Names(self.files[0].name, [], "tensor")

    def tensors(self, name: Any) -> list[Tensor]:
        """One from each file."""
        if self.top_k:
            raise ValueError(f"{self.name}: is a stored TopK, which can only be model a of a comparison")
        if isinstance(name, list):
            raise ValueError(f"{self.name}: a tensor holds all the classes, so it takes one name and not a list")
        if name is not None and not self.names.all:
            raise ValueError(f"{self.name}: holds one array and no names, so there is no {name!r} in it")
        return [each.tensor(name) for each in self._archives] or list(map(open_npy, self.files))


@dataclass
class Frame:
    """Its columns go to the summary as they are, so it needs no library but its own."""

    name: str
    frame: Any
    files: list[File] = field(default_factory=list)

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

    def _slices(self, names: list[Any]) -> Iterator[Any]:
        if is_a(self.frame, "polars", "LazyFrame"):
            columns = require_polars().nth([self.names.all.index(name) for name in names])
            return (frame for frame in self.frame.select(columns).collect_batches())
        rows = getattr(self.frame, "iloc", self.frame)
        return (rows[start : start + FRAME_ROWS] for start in range(0, len(self.frame), FRAME_ROWS))

    def _found(self, roles: dict[str, Any]) -> dict[str, list[Any]]:
        return {role: [] if spec is ROW_INDEX else self.names.find_all(spec) for role, spec in roles.items()}

    def columns_for(self, roles: dict[str, Any]) -> list[Any]:
        return list(dict.fromkeys(name for names in self._found(roles).values() for name in names))

    def rows_of(self, slices: Iterable[Any], name: str, roles: dict[str, Any]) -> Iterator[Rows]:
        found, first = self._found(roles), 0
        for frame in slices:
            locate = counted_from(name, first)
            yield Rows({role: Field(self.pick(frame, roles[role]), found[role], locate) for role in roles}, len(frame))
            first += len(frame)

    def parts(self, roles: dict[str, Any], readings: dict[str, Reading], portable: bool = False) -> Iterator[Part]:
        yield Part(self.name, lambda: self.rows_of(self._slices(self.columns_for(roles)), self.name, roles))


Source = Tables | Tensors | Frame


def top_k_in(source: Source) -> StoredTopK | None:
    """That of its first file."""
    return source.top_k[0] if isinstance(source, Tensors) and source.top_k else None


def open_source(given: Any, argument: str, options: FileOptions) -> Source:
    files = find_files(given, options.format)
    if not files:
        return Frame(argument, with_fields(_as_frame(given, argument), options.expected))
    name = files[0].name + (f" (with {len(files) - 1:,} more files)" if len(files) > 1 else "")
    forms = {file.format for file in files}
    if not forms & {"npy", "npz", "safetensors"}:
        return Tables(name, files, options)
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

"""What the readers of tables share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from logscore._extras import require
from logscore.bulk.sources.contents import Content, content_of_type
from logscore.bulk.sources.file import File
from logscore.bulk.sources.names import Names
from logscore.bulk.sources.rows import WITNESS, Field, Locate, Reading, Rows

pa = require("pyarrow", "files")

SPARK_VECTOR = ["type", "size", "indices", "values"]
CODED_TEXT = pa.dictionary(pa.int32(), pa.string())
MOST_VECTOR_VALUES = 1 << 28  # in one batch, once sparse vectors are spelled out


class Decoded(NamedTuple):
    columns: dict[str, Any]  # Arrow arrays
    rows: int
    locate: Locate


class Alike(NamedTuple):
    """A piece made of other files, which are small and may well have this one's columns."""

    files: list[File]
    locate: Locate


class Unlike(Exception):
    """Such files turn out to need reading one by one."""


@contextmanager
def reading(file: File, form: str, *errors: type[BaseException]) -> Iterator[None]:
    """Turns a library's complaint into one line that names the file."""
    errors += (OSError, pa.ArrowException)
    try:
        yield
    except errors as error:
        if isinstance(error, PermissionError | MemoryError | FileNotFoundError):
            raise
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(f"{file.name}: cannot be read as {form}; it may be truncated or damaged ({cause})") from error


class Table(ABC):
    """One file of named columns, with those that its folders add. It is read in pieces, which are independent."""

    encoding: str | None = None
    has_header = True
    may_be_null = False  # a row of nothing but a null is a sample
    is_closed = False  # a column that appears in later rows could be a class, and so is an error

    def __init__(self, file: File, stored: list[str], nested: Sequence[str] = ()) -> None:
        """`nested`: the dotted names of the fields in structs."""
        self.file, self.stored = file, stored
        constants = dict.fromkeys(file.null_types) | file.partition
        self.partition = {name: value for name, value in constants.items() if name not in stored}
        self.names = Names(file.name, stored + list(self.partition), unlisted=nested)

    def pieces(self, size: int, portable: bool) -> Iterator[tuple[Any, int]]:
        """Pieces of about `size` bytes, each with its own size. `portable`: they must not hold their data."""
        yield None, self.file.size

    @abstractmethod
    def decode(self, piece: Any, columns: dict[str, Reading]) -> Iterator[Decoded]:
        """A piece of None is the whole file."""

    def decode_together(self, files: list[File], columns: dict[str, Reading]) -> tuple[dict[str, Any], int]:
        """The columns and the number of rows that decoding each file would give, without the cost of opening it."""
        raise Unlike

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
        if len(self.names.matches(wanted)) != 1:
            return False
        return self.is_untyped(wanted) or self.holds(wanted) not in (None, "lists")

    def sample(self, column: str) -> list[str]:
        """The first cells of a column whose type the file does not record."""
        return []

    def _pick(self, columns: dict[str, Any], names: list[str], spec: Any) -> Any:
        """Class columns take the names that were asked for, so that every file's are spelled alike."""
        if not isinstance(spec, list):
            return columns[names[0]]
        spelled = map(str, spec) if self.has_header else (f"column_{name}" for name in names)  # which spell no class
        if hasattr(columns, "matrix") and columns.keys().isdisjoint(names):
            return columns.matrix(names, list(spelled))
        return pa.Table.from_arrays([columns[name] for name in names], list(spelled))

    def batches(self, piece: Any, roles: dict[str, Any], readings: dict[str, Reading]) -> Iterator[Rows]:
        """`roles` gives each role a column name or a list of them."""
        roles = {role: spec for role, spec in roles.items() if not role.startswith(WITNESS) or self.can_compare(spec)}
        found = {role: self.names.find_all(spec) for role, spec in roles.items()}
        # A column with two roles is read as a number if either wants that.
        in_order = sorted(roles, key=lambda role: ("category", "text", "label", "number").index(readings[role]))
        wanted = {name: readings[role] for role in in_order for name in found[role]}
        partition = (piece.files[0] if isinstance(piece, Alike) else self.file).partition
        constants = {name: partition.get(name) for name in wanted if name in self.partition}
        stored = {name: how for name, how in wanted.items() if name not in constants} or {self.stored[0]: "text"}
        decoded: Iterable[Decoded]
        if isinstance(piece, Alike):
            decoded = [Decoded(*self.decode_together(piece.files, stored), piece.locate)]
        else:
            decoded = self.decode(piece, stored)
        for columns, count, locate in decoded:
            if count:
                columns |= {
                    name: _constant(value, count, self.file.null_types.get(name)) for name, value in constants.items()
                }
                yield Rows(
                    {role: Field(self._pick(columns, found[role], roles[role]), found[role], locate) for role in roles},
                    count,
                )


def _constant(value: object, count: int, null_type: Any) -> Any:
    if value is None:
        return pa.nulls(count, null_type)
    if isinstance(value, str):
        return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), pa.array([value]), safe=False)
    return pa.repeat(value, count)


def joined(column: Any) -> Any:
    """A chunked column as one array where that saves work, since each chunk's dictionary would be looked up."""
    if not isinstance(column, pa.ChunkedArray) or not column.num_chunks:
        return column
    if column.num_chunks == 1:
        return column.chunk(0)
    with suppress(pa.ArrowException):  # such as too many keys for the codes' type
        return column.combine_chunks() if column.type == CODED_TEXT or pa.types.is_primitive(column.type) else column
    return column


def _is_spark_vector(stored_as: Any) -> bool:
    return bool(pa.types.is_struct(stored_as)) and [field.name for field in stored_as] == SPARK_VECTOR


def _dense(vectors: Any) -> Any:
    """Spark stores a vector's values, and for a sparse one, of type 0, also its size and their indices."""
    compute = require("pyarrow.compute", "files")
    kinds, sizes, indices, values = vectors.flatten()
    is_sparse = compute.equal(kinds, 0).fill_null(False).to_numpy(zero_copy_only=False)
    if not is_sparse.any():
        return values
    lengths = compute.list_value_length(values).fill_null(0).to_numpy()
    offsets = np.append(0, np.cumsum(widths := np.where(is_sparse, sizes.fill_null(0).to_numpy(), lengths)))
    rows = np.repeat(np.arange(len(vectors)), lengths)
    places = np.arange(len(rows)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    listed = indices.filter(pa.array(is_sparse)).flatten().to_numpy()
    if len(listed) != is_sparse[rows].sum() or widths.min() < 0 or offsets[-1] > MOST_VECTOR_VALUES:
        raise OSError("a sparse vector's size, indices and values do not fit together")
    places[is_sparse[rows]] = listed
    if ((places < 0) | (places >= widths[rows])).any():
        raise OSError("a sparse vector has an index beyond its size")
    flat = np.zeros(offsets[-1])
    flat[offsets[rows] + places] = values.flatten().to_numpy(zero_copy_only=False)
    return pa.LargeListArray.from_arrays(offsets, flat, mask=values.is_null())


def flat_types(schema: Any) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """Of the columns and of the fields in structs, under dotted names; and the paths of those fields."""
    types, paths = dict(zip(schema.names, schema.types, strict=True)), {}
    inside = [([name], stored_as) for name, stored_as in types.items() if pa.types.is_struct(stored_as)]
    for path, struct in inside:
        for field in struct:
            if (dotted := ".".join([*path, field.name])) not in types:
                types[dotted], paths[dotted] = field.type, [*path, field.name]
                inside += [(paths[dotted], field.type)] * pa.types.is_struct(field.type)
    return types, paths


class TypedTable(Table):
    """Its columns have Arrow types."""

    def __init__(self, file: File, schema: Any) -> None:
        self.schema, (self.types, self.paths) = schema, flat_types(schema)
        super().__init__(file, schema.names, list(self.paths))

    @property
    def index_range(self) -> range | None:
        indexes = (self.schema.pandas_metadata or {}).get("index_columns", [])
        ranges = (range(each["start"], each["stop"], each["step"]) for each in indexes if isinstance(each, dict))
        return next(ranges, None)

    def stores(self, column: str) -> Content:
        return content_of_type(self.types[column])

    def can_compare(self, wanted: Any) -> bool:
        """Polars, which compares them, refuses a time zone that is an offset."""
        if not super().can_compare(wanted):
            return False
        return not (getattr(self.types.get(self.names.find(wanted)), "tz", None) or "").startswith(("+", "-"))

    def columns_of(self, batch: Any, names: Any) -> dict[str, Any]:
        """From a record batch that holds them, or the structs that they lie in."""
        present, columns = dict(zip(batch.schema.names, batch.columns, strict=True)), {}
        for name in names:
            first, *rest = self.paths.get(name, [name])
            column = present[first]
            for field in rest:
                column = column.flatten()[column.type.get_field_index(field)]
            columns[name] = _dense(column) if _is_spark_vector(column.type) else column
        return columns

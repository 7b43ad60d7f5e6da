"""Writes each sample's values to Parquet, CSV or .npy, a batch at a time."""

import gzip
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from logscore._extras import require
from logscore.bulk.files.batch import Batch
from logscore.bulk.files.outputs import whole_file
from logscore.bulk.files.paths import suffix_of

Values = dict[str, NDArray[Any]]
Write = Callable[[Batch, Values], None]

# A spreadsheet would run a cell that starts like this. A plain negative number is harmless, and is left as it is.
FORMULA, NUMBER = r"^(\s*[=+\-@]|[\t\r\n])", r"^-\d+(\.\d+)?$"


def _frame(batch: Batch, values: Values) -> Any:
    """The ids, groups and clusters under their own names, then the values."""
    from logscore.bulk.files.series import TEXT, to_polars

    pl, columns = require("polars", "files"), {}
    for role in ("on", "ids", "by", "cluster"):
        if role in batch.columns:
            name = str(next(iter(batch.columns[role].names), role))
            keys = to_polars(batch.columns[role].values)
            columns[role if name in values else name] = keys.cast(pl.String) if isinstance(keys.dtype, TEXT) else keys
    return pl.DataFrame(columns | values)


@contextmanager
def _parquet(file: BinaryIO) -> Iterator[Write]:
    parquet = require("pyarrow.parquet", "files")
    writers: list[Any] = []
    with ExitStack() as stack:

        def write(batch: Batch, values: Values) -> None:
            table = _frame(batch, values).to_arrow()
            if not writers:
                keys = [name for name in table.column_names if name not in values]
                writers.append(stack.enter_context(parquet.ParquetWriter(file, table.schema, use_dictionary=keys)))
            writers[0].write_table(table.cast(writers[0].schema))

        yield write


@contextmanager
def _csv(file: Any, separator: str, zipped: bool) -> Iterator[Write]:
    pl, is_first = require("polars", "files"), True

    def as_text(cells: Any) -> Any:
        return pl.when(cells.str.contains(FORMULA) & ~cells.str.contains(NUMBER)).then("'" + cells).otherwise(cells)

    def write(batch: Batch, values: Values) -> None:
        nonlocal is_first
        frame = _frame(batch, values)
        frame.columns = pl.DataFrame({"names": frame.columns}).select(as_text(pl.first())).to_series().to_list()
        texts = [at for at, dtype in enumerate(frame.dtypes) if dtype == pl.String]
        frame = frame.with_columns(as_text(pl.nth(at)).alias(frame.columns[at]) for at in texts)
        # All text is quoted, so that a reader who splits at another separator cannot start a cell inside it.
        file.write(frame.write_csv(include_header=is_first, separator=separator, quote_style="non_numeric").encode())
        is_first = False

    with ExitStack() as stack:
        if zipped:
            file = stack.enter_context(gzip.GzipFile("", "wb", 1, file))
        yield write


@contextmanager
def _npy(file: BinaryIO, shape: tuple[int, ...] | None) -> Iterator[Write]:
    """NumPy leaves room in the header for the first axis to grow."""
    header: dict[str, Any] = {}
    rows = 0

    def write(batch: Batch, values: Values) -> None:
        nonlocal rows
        records = np.empty(batch.rows, [(name, column.dtype) for name, column in values.items()])
        for name, column in values.items():
            records[name] = column
        if not header:
            dtype = records.dtype if len(values) > 1 else records.dtype[0]
            header.update(descr=npy.dtype_to_descr(dtype), fortran_order=False, shape=shape or (0,))
            npy.write_array_header_1_0(file, header)
        file.write(records.tobytes())
        rows += batch.rows

    yield write
    file.seek(0)
    npy.write_array_header_1_0(file, header | {"shape": shape or (rows,)})


@contextmanager
def per_sample_writer(path: Path, inputs: list[Path], shape: tuple[int, ...] | None) -> Iterator[Write]:
    suffix = suffix_of(path)
    if suffix not in (".parquet", ".csv", ".tsv", ".csv.gz", ".tsv.gz", ".npy"):
        raise ValueError(f"{path}: per-sample values go to .parquet, .csv, .tsv, .csv.gz, .tsv.gz or .npy")
    with whole_file(path, inputs) as file:
        if suffix == ".npy":
            writer = _npy(file, shape)
        elif suffix == ".parquet":
            writer = _parquet(file)
        else:
            writer = _csv(file, "\t" if "tsv" in suffix else ",", suffix.endswith(".gz"))
        with writer as write:
            yield write

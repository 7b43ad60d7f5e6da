"""Writes each sample's values to Parquet, CSV or .npy, a batch at a time."""

import gzip
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from logscore._drafts import draft_of
from logscore._extras import require
from logscore._inputs.keys import key_text
from logscore.bulk.forks import require_polars

Values = dict[str, NDArray[Any]]


class Samples(NamedTuple):
    """Consecutive ones."""

    values: Values
    keys: dict[str, Any]  # Polars columns of the ids, groups and clusters, by name
    place: Callable[[], str]  # of the first, for a message


Write = Callable[[Samples], None]

# A spreadsheet would run a cell that starts like this. A plain negative number is harmless, and is left as it is.
FORMULA, NUMBER = r"^(\s*[=+\-@]|[\t\r\n])", r"^-\d+(\.\d+)?$"


def _frame(samples: Samples) -> Any:
    return require_polars().DataFrame(samples.keys | samples.values)


def _roomy(frame: Any) -> Any:
    """With types that hold the keys of later files too."""
    pl = require_polars()
    wider = {name: pl.Decimal(38, each.scale) for name, each in frame.schema.items() if each == pl.Decimal}
    return frame.cast(wider).cast({pl.Null: pl.String})


@contextmanager
def _parquet(file: BinaryIO) -> Iterator[Write]:
    parquet = require("pyarrow.parquet", "files")
    writers: list[Any] = []
    with ExitStack() as stack:

        def write(samples: Samples) -> None:
            table = (frame := _frame(samples)).to_arrow()
            if not writers:
                schema, keys = _roomy(frame.clear()).to_arrow().schema, list(samples.keys)
                writers.append(stack.enter_context(parquet.ParquetWriter(file, schema, use_dictionary=keys)))
            try:
                table = table.cast(writers[0].schema)
            except (ValueError, NotImplementedError) as error:
                cause = f"its keys do not fit the types that the per-sample file took from the first rows ({error})"
                raise ValueError(f"{samples.place()}: {cause}; save the values as .csv") from None
            writers[0].write_table(table)

        yield write


@contextmanager
def _csv(file: Any, separator: str, zipped: bool) -> Iterator[Write]:
    pl, is_first = require_polars(), True

    def as_text(cells: Any) -> Any:
        return pl.when(cells.str.contains(FORMULA) & ~cells.str.contains(NUMBER)).then("'" + cells).otherwise(cells)

    def write(samples: Samples) -> None:
        nonlocal is_first
        frame = _frame(samples)
        for keys in frame.get_columns():
            if keys.dtype in (pl.Binary, pl.Duration):  # which Polars does not write as text
                texts = [None if key is None else key_text(key) for key in keys]
                frame = frame.with_columns(pl.Series(keys.name, texts, pl.String))
        frame.columns = pl.DataFrame({"names": frame.columns}).select(as_text(pl.first())).to_series().to_list()
        places = [at for at, dtype in enumerate(frame.dtypes) if dtype == pl.String]
        frame = frame.with_columns(as_text(pl.nth(at)).alias(frame.columns[at]) for at in places)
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

    def write(samples: Samples) -> None:
        nonlocal rows
        values = samples.values
        records = np.empty(next(iter(values.values())).shape, [(name, column.dtype) for name, column in values.items()])
        for name, column in values.items():
            records[name] = column
        if not header:
            dtype = records.dtype if len(values) > 1 else records.dtype[0]
            header.update(
                descr=npy.dtype_to_descr(dtype), fortran_order=False, shape=(*(shape or (0,)), *records.shape[1:])
            )
            npy.write_array_header_1_0(file, header)
        file.write(records.tobytes())
        rows += len(records)

    yield write
    file.seek(0)
    npy.write_array_header_1_0(file, header | {"shape": header["shape"] if shape else (rows, *header["shape"][1:])})


def check_suffix(path: Path, suffix: str) -> None:
    if suffix not in (".parquet", ".csv", ".tsv", ".csv.gz", ".tsv.gz", ".npy"):
        raise ValueError(f"{path}: per-sample values go to .parquet, .csv, .tsv, .csv.gz, .tsv.gz or .npy")


@contextmanager
def per_sample_writer(path: Path, suffix: str, inputs: list[str], shape: tuple[int, ...] | None) -> Iterator[Write]:
    check_suffix(path, suffix)
    with draft_of(path, inputs) as file:
        if suffix == ".npy":
            writer = _npy(file, shape)
        elif suffix == ".parquet":
            writer = _parquet(file)
        else:
            writer = _csv(file, "\t" if "tsv" in suffix else ",", suffix.endswith(".gz"))
        with writer as write:
            yield write

"""Chooses the reader for a file of named columns."""

from typing import Any

from logscore.bulk.sources.file import File
from logscore.bulk.sources.formats.arrow import Arrow
from logscore.bulk.sources.formats.delimited import Delimited
from logscore.bulk.sources.formats.json_lines import JsonLines
from logscore.bulk.sources.formats.parquet import Parquet
from logscore.bulk.sources.formats.table import Table, pa
from logscore.bulk.sources.formats.wide_integers import WideIntegers


def open_table(file: File, expected: list[Any], encoding: str | None, has_header: bool) -> Table:
    if file.format == "csv":
        return Delimited(file, expected, encoding, has_header)
    if file.format == "jsonl":
        return JsonLines(file, encoding)
    try:
        return Parquet(file) if file.format == "parquet" else Arrow(file)
    except ValueError as error:
        if not isinstance(error.__cause__, pa.ArrowNotImplementedError):
            raise
    return WideIntegers(file)

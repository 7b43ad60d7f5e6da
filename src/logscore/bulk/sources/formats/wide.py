"""Reads a CSV block of very many columns as one tall column, since the parser has a fixed cost for each."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from logscore.bulk.sources.formats.csv_block import CsvBlock
from logscore.bulk.sources.formats.table import pa
from logscore.bulk.sources.rows import NamedMatrix

LEAST_COLUMNS = 4096
ROW_END = b"\x1e"  # a cell of its own


class WideBlock(CsvBlock):
    """Of plain text. Raises ArrowInvalid unless every row is whole and every cell of `numeric` is a number."""

    def __init__(self, block: CsvBlock, numeric: list[int]) -> None:
        vars(self).update(vars(block))
        data = self.data.replace(b"\r\n", b"\n").removesuffix(b"\n") + b"\n"
        tall = data.replace(b"\n", b"\n" + ROW_END + b"\n").replace(self.dialect.separator.encode(), b"\n")
        self._cells = CsvBlock(tall, self.dialect._replace(width=1)).columns({0: pa.string()})[0]
        self._starts = np.arange(data.count(b"\n")) * (self.dialect.width + 1)
        is_whole = len(self._cells) == len(self._starts) * (self.dialect.width + 1) and ROW_END not in data
        if not is_whole or set(self._cells.take(self._starts + self.dialect.width).to_pylist()) != {ROW_END.decode()}:
            raise pa.ArrowInvalid("the rows are uneven")
        numbers = self._cells.take(np.add.outer(self._starts, numeric).ravel()).cast(pa.float64())
        if numbers.null_count:
            raise pa.ArrowInvalid("a cell is empty")
        self.numbers: NDArray[Any] = numbers.to_numpy().reshape(len(self._starts), -1)

    def columns(self, types: dict[int, Any], **options: Any) -> dict[int, Any]:
        """As text, whatever the types."""
        return {at: self._cells.take(self._starts + at) for at in types}


class WideColumns(dict[str, Any]):
    """Those that are in the matrix become arrays only if they are asked for one by one."""

    def __init__(self, others: dict[str, Any], numbers: NDArray[Any], names: list[str]) -> None:
        super().__init__(others)
        self._numbers, self._places = numbers, dict(zip(names, range(len(names)), strict=True))

    def __missing__(self, name: str) -> Any:
        return pa.array(self._numbers[:, self._places[name]])

    def matrix(self, names: list[str], spelled: list[str]) -> NamedMatrix:
        matrix = self._numbers.take(list(map(self._places.__getitem__, names)), 1).view(NamedMatrix)
        matrix.column_names = spelled
        return matrix

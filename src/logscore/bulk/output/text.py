"""Blocks as text for a terminal."""

import unicodedata

from logscore.bulk.output.blocks import Block, Lines, Table
from logscore.bulk.output.words import unmarked


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in unmarked(text))


def _table(table: Table) -> list[str]:
    rows = [table.header, *table.rows] if table.header else table.rows
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def padded(row: list[str], place: int) -> str:
        gap = " " * (widths[place] - _width(row[place]))
        return row[place] + gap if place < table.left else gap + row[place]

    return ["  ".join(padded(row, place) for place in range(len(row))).rstrip() for row in rows] + [*table.notes]


def as_text(blocks: list[Block]) -> str:
    return unmarked("\n\n".join("\n".join(each.lines if isinstance(each, Lines) else _table(each)) for each in blocks))

"""Tables for the pages in docs/benchmarks."""

from collections.abc import Iterable, Iterator, Sequence


def table_lines(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> Iterator[str]:
    """A line at a time, so that a slow run shows its rows as they come. Columns of figures are flush right."""
    rule = ["---"] * text_columns + ["---:"] * (len(header) - text_columns)
    for part in ([header, rule], rows):
        yield from (f"| {' | '.join(row)} |" for row in part)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> str:
    return "\n".join(table_lines(header, rows, text_columns))

"""Turns a CSV file's cells into numbers and keys, where the parser's own conversion is not enough."""

import re
from typing import Any

from logscore._errors import Option, Words
from logscore._extras import require
from logscore._inputs.classes import tidy
from logscore.bulk.sources.contents import FALSE, FLOAT, MISSING, TRUE
from logscore.bulk.sources.formats.table import pa

pc = require("pyarrow.compute", "files")

NOT_WESTERN = re.compile(r"[^\x00-\x7f]{3}")


class BadCell(Exception):
    def __init__(self, row: int, *fault: str | Option) -> None:
        self.row, self.fault = row, fault


def _why_unread(cell: str, is_label: bool, decimal_commas: bool) -> Words:
    if cell.isascii() and cell.lstrip("+-").replace(",", "").replace(".", "").isdigit():
        mark = "commas" if decimal_commas else "points, or none"
        return (f"is ambiguous: the first rows have decimal {mark}; use one decimal mark and no thousands separator",)
    if is_label:
        cure = "if the labels are words, name them in the order of pred (if binary, negative and then positive) with "
        return f"is not a number, true or false; {cure}", Option("labels")
    return ("is not a number",)


def as_numbers(cells: Any, is_label: bool, decimal_commas: bool) -> Any:
    words = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    for spellings, number in ((MISSING, None), *([(TRUE, "1"), (FALSE, "0")] if is_label else [])):
        words = pc.if_else(pc.is_in(words, pa.array(spellings)), pa.scalar(number, pa.string()), words)
    # A point among decimal commas is refused, since it may group thousands.
    pattern = FLOAT.pattern.replace("[.,]", "," if decimal_commas else r"\.")
    row = pc.index(pc.match_substring_regex(words, f"^(?:{pattern})$"), False).as_py()
    if row >= 0:
        cell = cells[row].as_py().strip()
        raise BadCell(row, f": {cell[:80]!r} ", *_why_unread(cell, is_label, decimal_commas))
    return pc.replace_substring(words, ",", ".").cast(pa.float64())


def as_keys(cells: Any, is_plain: bool, is_guess: bool) -> Any:
    """Without outer spaces, and with accents composed. `is_plain`: there are neither. `is_guess`: of the encoding."""
    if is_plain:
        return cells
    is_coded = pa.types.is_dictionary(cells.type)
    texts = pc.utf8_trim_whitespace(cells.dictionary if is_coded else cells)
    texts = pc.if_else(pc.equal(texts, ""), pa.scalar(None, pa.string()), texts)
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        if is_guess and (at := pc.index(pc.match_substring_regex(texts, NOT_WESTERN.pattern), True).as_py()) >= 0:
            row = pc.index(cells.indices, at).as_py() if is_coded else at
            raise BadCell(row, ": ", *not_western(texts[at].as_py()))
        texts = pa.array([text and tidy(text) for text in texts.to_pylist()], pa.string())
    if not is_coded:
        return texts
    if texts.null_count:
        return texts.take(cells.indices).dictionary_encode()
    return pa.DictionaryArray.from_arrays(cells.indices, texts, safe=False)


def not_western(text: str) -> Words:
    return f"{text[:40]!r} is plainly not Windows-1252; name the file's encoding with ", Option("encoding")

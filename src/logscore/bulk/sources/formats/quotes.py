"""Where CSV's quotes end. They are doubled inside a cell, or, as Spark writes them, have a backslash before them."""

import re

import numpy as np
from numpy.typing import NDArray

# Any number of whole rows, with no quote but those of quoted cells.
ROWS = rb'(?:(?:[^"\r\n]++|(?<![^,;|\t \r\n])"(?:%b)*+"(?![^,;|\t \r\n]))*+(?:\r\n|\n|\r(?!\Z)))*+'
DOUBLED, ESCAPED = (re.compile(ROWS % inside, re.DOTALL) for inside in (rb'[^"]++|""', rb'[^"\\]++|\\.'))
LONG_CELL = 1 << 16  # bytes, after which a row that is not well formed is taken to have a stray quote


def places_of(data: bytes, character: str) -> NDArray[np.intp]:
    return np.flatnonzero(np.frombuffer(data, np.uint8) == ord(character))


def _may_be_escaped(data: bytes) -> bool:
    return b"\\" in data and b'\\"' in data  # one byte is found many times as fast as two


def _has_space_before_quote(data: bytes) -> bool:
    codes = np.frombuffer(data, np.uint8)
    return bool(((codes[:-2] == ord(" ")) & (codes[1:-1] == ord('"')) & (codes[2:] != ord('"'))).any())


def _sound_lengths(data: bytes) -> list[int]:
    """How far the rows are well formed with doubled quotes, and with escaped ones."""
    return [match.end() for pattern in (DOUBLED, ESCAPED) if (match := pattern.match(data))]


def end_of_lines(data: bytes) -> int:
    """0 if no line ends. A CR at the very end may be half a CRLF."""
    feed = data.rfind(b"\n")
    return max(feed, data.rfind(b"\r", feed + 1, -1)) + 1


def end_of_rows(data: bytes) -> int:
    """After the last line that ends outside quotes."""
    end = end_of_lines(data)
    if b'"' not in data:
        return end
    if _may_be_escaped(data):
        shorter, longer = sorted(_sound_lengths(data))
        while 0 < longer - shorter < LONG_CELL:  # too little to tell which is meant, so both must agree
            shorter, longer = sorted(_sound_lengths(data[:shorter]))
        if longer or len(data) < LONG_CELL:
            return longer
    quotes = int(np.count_nonzero(np.frombuffer(data, np.uint8, end) == ord('"')))
    while quotes % 2 and end:
        start = max(data.rfind(b"\n", 0, end - 1), data.rfind(b"\r", 0, max(end - 2, 0))) + 1
        quotes, end = quotes - data.count(b'"', start, end), start
    return end


def in_standard_form(data: bytes, separator: str) -> bytes:
    """With quotes that open right after their separator, and are doubled inside a cell. `data` ends with a line."""
    if b" " in data and _has_space_before_quote(data):
        data = re.sub(b"(" + re.escape(separator.encode()) + b') +"(?!")', rb'\1"', data)
    if _may_be_escaped(data):
        doubled, escaped = _sound_lengths(data)
        if escaped > doubled:
            data = re.sub(rb'\\[\\"]', lambda pair: b'""' if pair[0] == b'\\"' else pair[0], data)
    return data

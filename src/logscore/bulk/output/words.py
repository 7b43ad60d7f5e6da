"""Names and numbers as people read them."""

import math
from typing import Any

from logscore._inputs.keys import key_text

LONGEST_NAME = 60
# Stands on both sides of a user's text, so that each format can keep that inert. No name holds it: it is unprintable.
MARK = "\0"


def quoted(key: Any, longest: int = LONGEST_NAME) -> str:
    """A user's text between marks, on one line, with nothing in it that a terminal would act on."""
    text = "(missing)" if key is None else key_text(key)
    if text != text.strip() or not text:
        text = f'"{text}"'
    if len(text) > longest:  # names that are alike differ at their ends as often as at their starts
        text = text[:longest] + text[-longest:]
    text = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    if len(text) > longest:
        text = f"{text[: longest // 2 - 1]}...{text[2 - (longest + 1) // 2 :]}"
    return MARK + text + MARK


def unmarked(text: str) -> str:
    return text.replace(MARK, "")


def unit_of(base: float | None) -> str:
    return "nats" if base in (None, math.e) else "bits" if base == 2 else f"base {base:g}"


def number(value: float | None, spec: str = "#.6g") -> str:
    return "n/a" if value is None or math.isnan(value) else format(value, spec).removesuffix(".")


def amount(value: float | None, base: float | None, stderr: float | None = None) -> str:
    error = "" if stderr is None or math.isnan(stderr) else f" +/- {stderr:#.3g}"
    return "n/a" if value is None or math.isnan(value) else f"{number(value)}{error} {unit_of(base)}"


def span(interval: tuple[float, float] | None) -> str:
    if interval is None or math.isnan(interval[0]):
        return "n/a"
    return " to ".join(number(end, "+#.4g") for end in interval)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def some(names: list[Any], room: int, word: Any = lambda name: quoted(name, 24), between: str = ", ") -> str:
    """As many as fit in `room` characters, and the last."""
    shown = list(map(word, names[: room // 3]))
    while len(shown) > 1 and len(unmarked(between.join(shown))) > room:
        shown.pop()
    rest = [f"... {word(names[-1])} ({len(names):,} in all)"] if len(shown) < len(names) else []
    return between.join(shown + rest)

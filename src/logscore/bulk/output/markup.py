"""Blocks as GitHub's Markdown and as HTML.

A user's text goes into code spans. Escapes would not do: GitHub finds @mentions and links, and notebooks find $maths$,
in the text that is left once those are resolved.
"""

import html
import re
from collections.abc import Callable
from itertools import cycle

from logscore.bulk.output.blocks import Block, Lines, Table
from logscore.bulk.output.words import MARK


def _spelled(text: str, ours: Callable[[str], str], theirs: Callable[[str], str]) -> str:
    return "".join(spell(piece) for spell, piece in zip(cycle((ours, theirs)), text.split(MARK)))


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>" if title else body


def _code_span(name: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", name)), default=0))
    return f"{fence} {name} {fence}" if "`" in name else f"`{name}`"


def _markdown(text: str) -> str:
    return _spelled(text, lambda ours: re.sub(r"[*_<\[]", r"\\\g<0>", ours), _code_span)


def _markdown_block(block: Block) -> str:
    if isinstance(block, Lines):
        first, *rest = map(_markdown, block.lines)
        return "  \n".join([f"**{first}**" if block.is_headline else first, *rest])
    width = len(block.rows[0])
    rule = [":--" if place < block.left else "--:" for place in range(width)]
    rows = [block.header or [""] * width, rule, *block.rows]
    lines = ["| " + " | ".join(_markdown(cell).replace("|", "\\|") for cell in row) + " |" for row in rows]
    notes = ["", _markdown_block(Lines([*block.notes]))] if block.notes else []
    return _folded(block.folded, "\n".join(lines + notes))


def as_markdown(blocks: list[Block]) -> str:
    return "\n\n".join(map(_markdown_block, blocks))


def _html(text: str) -> str:
    return _spelled(text, html.escape, lambda name: f"<code>{html.escape(name)}</code>")


def _html_row(table: Table, row: list[str], tag: str) -> str:
    sides = ["left" if place < table.left else "right" for place in range(len(row))]
    cells = (f'<{tag} style="text-align: {side}">{_html(cell)}</{tag}>' for side, cell in zip(sides, row, strict=True))
    return f"<tr>{''.join(cells)}</tr>\n"


def _html_block(block: Block) -> str:
    if isinstance(block, Lines):
        first, *rest = map(_html, block.lines)
        return f"<p>{'<br>'.join([f'<strong>{first}</strong>' if block.is_headline else first, *rest])}</p>"
    head = f"<thead>{_html_row(block, block.header, 'th')}</thead>" if block.header else ""
    body = "".join(_html_row(block, row, "td") for row in block.rows)
    notes = _html_block(Lines([*block.notes])) if block.notes else ""
    return _folded(block.folded, f"<table>{head}<tbody>\n{body}</tbody></table>{notes}")


def as_html(blocks: list[Block]) -> str:
    # The classes turn MathJax 2 and 3 off, also where a notebook has them look into code.
    return '<div class="tex2jax_ignore mathjax_ignore">\n' + "\n".join(map(_html_block, blocks)) + "\n</div>"

"""Markdown and HTML hold the printed tables, and users' text stays text in both."""

from html.parser import HTMLParser

import numpy as np
import pytest
from summaries import clicks, nudged

import logscore as ls

NAMES = [
    "a|b",
    "a\\|b",
    "`",
    "x``y`",
    "<b>",
    "</table>",
    "@team",
    "#12",
    "[x](y)",
    "www.example.com",
    "$x$",
    "*a*",
    "&lt;",
]
TAGS = {"div", "p", "strong", "br", "code", "table", "thead", "tbody", "tr", "th", "td", "details", "summary"}
Y, P = clicks(50 * len(NAMES))
BY = {"<i>|": NAMES * 50}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.open, self.tags, self.code, self.prose, self.words = [], set(), set(), "", ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.open.append(tag)
        self.words += " " * (tag != "code")

    def handle_endtag(self, tag):
        self.open.append("")

    def handle_data(self, text):
        if self.open[-1] == "code":
            self.code.add(text)
        else:
            self.prose += text
        self.words += text * (self.open[-1] != "summary")


def rendered(result):
    markdown_it = pytest.importorskip("markdown_it")
    return markdown_it.MarkdownIt("commonmark").enable("table").render(result.to_markdown())


@pytest.mark.parametrize("render", [rendered, lambda result: result._repr_html_()])
@pytest.mark.parametrize(
    "make",
    [
        lambda: ls.evaluate(Y, P.round(1), by=BY, ids=NAMES * 50),
        lambda: ls.compare(Y, P, nudged(P) / 9, by=BY, names=("@old `", "</p>**")),
        lambda: ls.drift(NAMES, NAMES[2:]),
    ],
)
def test_a_page_says_what_is_printed(make, render):
    result = make()
    page = Page(render(result))
    assert page.words.split() == str(result).split()
    assert page.tags <= TAGS and page.code >= set(NAMES)
    assert not any(sign in page.prose for sign in ("@", "#", "$", "www", "`"))


def test_control_characters_are_spelled_out():
    report = ls.evaluate(np.ones(2), [0.5, 0.5], by=["a\n\n# b", "\0@c\0"])
    for html in (rendered(report), report._repr_html_()):
        assert Page(html).code >= {"a\\n\\n# b", "\\x00@c\\x00"}

"""The summaries in stored/, and the batches that they were fed. No random numbers, whose streams may change."""

import datetime
import decimal

import numpy as np
import pandas as pd

import logscore as ls

FIRST, LATER = np.arange(1100), np.arange(1100, 1300)
NAMES = np.array(["dog", "Eel", "cat"])


def logits(rows):
    return np.sin(rows[:, None] * [1.0, 2.3, 4.1]) / 8


def binary(rows):
    return rows % 2, 0.5 + logits(rows)[:, 0]


def classes(rows):
    return rows % 7 % 3, logits(rows)


def pair(rows):
    return *classes(rows), logits(rows) / 2


def days(rows, unit):
    return (np.datetime64("2024-02-27") + (rows % 4).astype("m8[D]")).astype(f"M8[{unit}]")


def named(rows, names=NAMES):
    return pd.DataFrame(logits(rows), columns=names)


# For each name: the summary's class and options, and from rows to the arguments and keywords of an update.
CASES = {
    "many groups": (ls.Evaluator, {}, lambda r: (binary(r), {"by": r % 1030, "ids": r * 3})),
    "placed": (ls.Evaluator, {"base": 2, "eps": 0.4}, lambda r: (binary(r), {"start": 5000 - int(r[0])})),
    "labels": (
        ls.Evaluator,
        {"kind": "logits", "labels": list(NAMES), "ignore_index": "Eel"},
        lambda r: ((NAMES[r % 7 % 3], logits(r)), {"by": r % 2 == 0}),
    ),
    "text columns": (ls.Evaluator, {"kind": "logits"}, lambda r: ((NAMES[r % 7 % 3], named(r)), {})),
    "numbered columns": (ls.Evaluator, {"kind": "logits"}, lambda r: ((r % 7 % 3 * 5, named(r, [10, 0, 5])), {})),
    "one-hot frames": (
        ls.Evaluator,
        {"kind": "logits"},
        lambda r: ((pd.DataFrame(np.eye(3)[r % 7 % 3], columns=NAMES), named(r)), {"by": r % 2}),
    ),
    "date keys": (
        ls.Comparer,
        {"kind": "logits", "worst": 2},
        lambda r: (pair(r), {"by": days(r // 9, "D"), "cluster": days(r, "ns"), "ids": days(r, "s")}),
    ),
    "object keys": (
        ls.Comparer,
        {"kind": "logits", "worst": 1},
        lambda r: (
            pair(r),
            {
                "by": [datetime.date(2024, 1, 1 + row % 2) for row in r],
                "cluster": [decimal.Decimal(int(row) % 6) / 2 for row in r],
            },
        ),
    ),
    "integer clusters": (
        ls.Comparer,
        {"worst": 0},
        lambda r: ((*binary(r), binary(r)[1] ** 2), {"cluster": r % 37 - 5, "sample_weight": r % 5}),
    ),
    "no labels": (
        ls.Comparer,
        {"kind": "logits", "worst": 3},
        lambda r: ((None, *pair(r)[1:]), {"cluster": NAMES[r % 3], "by": r % 2 / 2}),
    ),
}


def empty(name):
    kind, options, _ = CASES[name]
    return kind(**options)


def feed(summary, name, rows):
    arguments, keywords = CASES[name][2](rows)
    return summary.update(*arguments, **keywords)

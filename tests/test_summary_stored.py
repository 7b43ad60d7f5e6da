"""Summaries that a release has pickled stay usable. A pickle here is never rewritten: a new layout adds another."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from summaries import assert_same

import logscore as ls


def feed(summaries, rows):
    """Without random numbers, whose streams may change."""
    logits = np.sin(rows[:, None] * [1.0, 2.3, 4.1])
    options = {"by": np.array(["fr", "jp", None])[rows % 3], "ids": rows * 7, "sample_weight": 1 + rows % 4}
    binary, categorical, comparer = summaries
    binary.update(rows % 2, 0.5 + logits[:, 0] / 3, **options)
    categorical.update(rows // 2 % 3, logits, **options)
    comparer.update(rows // 2 % 3, logits, logits**3, cluster=(rows // 5).astype(str), **options)
    return summaries


def first_part():
    empty = [ls.Evaluator(worst=2), ls.Evaluator(kind="logits", worst=2), ls.Comparer(kind="logits", base=2, worst=2)]
    return feed(empty, np.arange(24))


@pytest.mark.parametrize("release", ["0.1.0"])
def test_a_stored_summary_goes_on_where_it_stopped(release):
    stored = pickle.loads((Path(__file__).parent / "stored" / f"summaries-{release}.pickle").read_bytes())
    later = np.arange(24, 60)
    for old, new in zip(feed(stored, later), feed(first_part(), later), strict=True):
        assert_same(old.result(), new.result())

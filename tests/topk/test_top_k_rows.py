"""Rows as APIs and indexing leave them."""

import numpy as np
import polars as pl
import pytest

import logscore as ls

LOGITS = np.random.default_rng(0).normal(size=(4, 5, 6))


@pytest.mark.parametrize("column", [list, pl.Series])
def test_ragged_rows_with_a_null_first(column):
    made = ls.TopK(column([None, [3, 1], [2]]), column([None, [-1.0, -2.0], [-1.0]]), mask=[0, 1, 1])
    assert made.indices.tolist() == [[-1, -1], [3, 1], [2, -1]]


def test_the_shift_goes_with_the_axis_of_positions():
    base, other = ls.top_k(LOGITS, 3, shift=True), LOGITS[::-1]
    each, chosen = ls.kl_divergence(base, other, kind="logits", reduction="none"), LOGITS[:, 1:, 0] > 0
    for key, rows in (
        (np.s_[:, 0], other[:, 0]),
        (chosen, other[:, :-1][chosen]),
        (2, other[2]),
        ([1, 3], other[[1, 3]]),
    ):
        np.testing.assert_allclose(ls.kl_divergence(base[key], rows, kind="logits", reduction="none"), each[key])


def test_a_batch_of_one_position_in_a_folder(tmp_path):
    for at, batch in enumerate((LOGITS, LOGITS[:, :1], LOGITS[:2, :3])):
        np.savez(tmp_path / f"{at}.npz", logits=batch, tokens=batch.argmax(-1))
    assert ls.evaluate("tokens", "logits", data=tmp_path, kind="logits", shift=True).count == 20

"""Very many columns are parsed as one. That must give what parsing each gives."""

import numpy as np
import pytest
from summaries import assert_same

import logscore as ls
from logscore.bulk.sources.formats import wide

ROWS = ["id,y,c,a,b,w", "1,a,0.2,0.5,0.3,1", "2,c,7e-1,+.1,0.2,2", "3,b,0,0.25,0.75,3"]


def outcome(**options):
    try:
        return ls.evaluate("y", ["a", "b", "c"], **options).to_dict()
    except ValueError as error:
        return str(error)


@pytest.mark.parametrize(
    ("last", "is_wide"),
    [
        ("4,a,0,1,0,1\n", True),
        ("4,a,0,1,0,1", True),
        ("4,a,0,1,0,1\r\n", True),
        ("4,a,0,2,0,1\n", True),
        ("4,,0,nan,0,0\n", True),
        ("4,a,0,1,,0\n", False),
        ("4,a,0,1,x,1\n", False),
        ("4,a,0,1,0\n5,a,0,1,0,1,1\n", False),
        ("\n4,a,0,1,0,1\n", False),
        ('4,"a",0,1,0,1\n', False),
    ],
)
@pytest.mark.parametrize("route", ["plain", "where", "join", "second", "per sample"])
def test_the_same_outcome(last, is_wide, route, tmp_path, monkeypatch):
    (path := tmp_path / "a.csv").write_bytes(("\n".join(ROWS) + "\n" + last).encode())
    options = {"data": path, "sample_weight": "w"} | {
        "where": {"where": "id <> 2"},
        "join": {"truth": {"id": [4, 3, 2, 1], "y": list("abca")}, "on": "id"},
        "second": {"truth": path},
        "per sample": {"per_sample": tmp_path / "out.parquet", "ids": "id"},
    }.get(route, {})
    expected, made, matrix = outcome(**options), [], wide.WideColumns.matrix
    monkeypatch.setattr(wide, "LEAST_COLUMNS", 3)
    monkeypatch.setattr(wide.WideColumns, "matrix", lambda *arguments: made.append(0) or matrix(*arguments))
    assert_same(outcome(**options), expected)
    assert bool(made) == is_wide


def test_two_models_that_are_joined(tmp_path, monkeypatch):
    monkeypatch.setattr(wide, "LEAST_COLUMNS", 3)
    (a := tmp_path / "a.csv").write_text("id,p,q,r\n1,0.2,0.3,0.5\n2,0.5,0.25,0.25\n")
    (b := tmp_path / "b.csv").write_text("id,r,q,p\n2,0.25,0.25,0.5\n1,0.25,0.25,0.5\n")
    expected = ls.kl_divergence([0.2, 0.3, 0.5], [0.5, 0.25, 0.25]) / 2
    np.testing.assert_allclose(ls.compare(None, data=[a, b], on="id").kl, expected)

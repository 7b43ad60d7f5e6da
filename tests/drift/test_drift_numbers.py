"""Bins of numbers and times, against NumPy's quantiles and histogram and SciPy's divergences."""

import datetime
import math
from bisect import bisect_left, bisect_right
from decimal import Decimal

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import jensenshannon

import logscore as ls
from logscore.bulk.drift import quantiles, samples


def column(result, name):
    return [each[name] for each in result.bins]


def rows(result):
    return [(each["bin"], each["count_a"], each["count_b"]) for each in result.bins]


def expected_bins(a, b, bins):
    """From sorted lists of Python numbers, whose comparisons are exact."""
    (a, nulls_a), (b, nulls_b) = ((sorted(x[x == x].tolist()), int((x != x).sum())) for x in (a, b))
    ranks = [math.ceil(level * (len(a) - 1) / bins) for level in range(bins + 1)]
    at_levels, cuts = [a[rank] for rank in set(ranks)], []
    for edge in sorted({a[rank] for rank in ranks[1:-1]}):
        is_repeated = at_levels.count(edge) > 1 or len(a) == 1
        cuts += [(edge, bisect_left), (edge, bisect_right)][: 1 + is_repeated]
    counts = (np.diff([0, *(find(x, edge) for edge, find in cuts), len(x)]).tolist() for x in (a, b))
    edges = [edge for edge, _ in cuts]
    found = [*zip([None, *edges], [*edges, None], *counts, strict=True), (None, None, nulls_a, nulls_b)]
    return [each for each in found if any(each[2:])]


def check(a, b, bins=20):
    result = ls.drift(a, b, bins=bins)
    found = zip(*(column(result, name) for name in ("low", "high", "count_a", "count_b")), strict=True)
    assert list(found) == expected_bins(a, b, bins)
    assert (result.count_a, result.count_b) == (len(a), len(b))
    return result


@pytest.fixture
def many_passes(monkeypatch):
    """Small samples then take the route of huge ones."""
    for name, value in {"SORTED_AT_ONCE": 0, "MOST_KEPT": 40, "CELL_BITS": 7}.items():
        monkeypatch.setattr(quantiles, name, value)
    monkeypatch.setattr(samples, "BLOCK", 1500)


SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "float32": lambda rng, n: rng.beta(1, 30, n).astype(np.float32),
    "float16": lambda rng, n: rng.normal(size=n).astype(np.float16),
    "narrow": lambda rng, n: 1 + rng.integers(2000, size=n) * 2.0**-52,
    "wide": lambda rng, n: rng.choice([-1, 1], n) * np.exp(rng.uniform(-744, 709, n)),
    "sorted": lambda rng, n: np.sort(rng.exponential(size=n)),
    "mostly zero": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.1),  # of both signs
    "rounded": lambda rng, n: rng.normal(size=n).round(1),
    "constant": lambda rng, n: np.full(n, 0.1),
    "not finite": lambda rng, n: np.where(rng.random(n) < 0.6, rng.choice([np.inf, -np.inf, np.nan, -np.nan], n), 1.5),
    "int8": lambda rng, n: rng.integers(-128, 128, n, np.int8),
    "huge": lambda rng, n: 2**62 + rng.integers(1000, size=n),
    "extreme": lambda rng, n: rng.choice([-(2**63), -(2**63) + 1, 0, 2**63 - 1], n),
    "unsigned": lambda rng, n: rng.integers(2**64, size=n, dtype=np.uint64) * (rng.random(n) < 0.7),
    "swapped": lambda rng, n: rng.normal(size=2 * n).astype(">f8")[::2],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_counts_are_exact_after_many_passes(shape, rng, many_passes):
    for bins in (2, 20, 300):
        check(SHAPES[shape](rng, 4001), SHAPES[shape](rng, 3000), bins)


@pytest.mark.parametrize("shape", ["normal", "mostly zero", "huge"])
def test_large_samples_with_any_number_of_threads(shape, rng):
    a, b = SHAPES[shape](rng, 140_000), SHAPES[shape](rng, 50_000)
    assert check(a, b) == ls.drift(a, b, threads=1) == ls.drift(a, b, threads=3)


def test_the_samples_may_differ_in_type(rng):
    made = [SHAPES[shape](rng, 200) for shape in ("wide", "not finite", "int8", "huge", "extreme", "unsigned")]
    made += [made[3].astype(float), made[4].astype(np.float32)]
    for a in made:
        for b in made:
            check(a, b)


@given(*[st.lists(st.floats() | st.sampled_from([0.0, -0.0, 1.0]), min_size=1)] * 2, st.integers(2, 30))
def test_any_floats(a, b, bins):
    check(np.array([*a, 5e-324]), np.array(b), bins)


@pytest.mark.parametrize("smoothing, base", [(0.5, None), (0, 2), (3, 10)])
def test_against_numpy_and_scipy(smoothing, base, rng):
    a, b = rng.normal(size=5000), rng.normal(0.3, 1.2, 7000)
    result = ls.drift(a, b, smoothing=smoothing, base=base)
    edges = [-np.inf, *np.quantile(a, np.arange(1, 20) / 20, method="higher"), np.inf]
    p, q = (np.histogram(x, edges)[0] for x in (a, b))
    assert column(result, "low")[1:] == edges[1:-1]
    assert (column(result, "count_a"), column(result, "count_b")) == (p.tolist(), q.tolist())
    assert column(result, "share_b") == (q / 7000).tolist()
    p, q = ((x + smoothing) / (x + smoothing).sum() for x in (p, q))
    terms = (q - p) * np.log(q / p) / math.log(base or math.e)
    assert result.kl == pytest.approx(stats.entropy(q, p, base), rel=1e-12)
    assert result.js == pytest.approx(jensenshannon(p, q, base) ** 2, rel=1e-12)
    assert result.psi == pytest.approx(terms.sum(), rel=1e-12)
    assert column(result, "psi") == pytest.approx(terms, rel=1e-11)
    assert result.moved(3) == [result.bins[at] for at in np.argsort(-terms)[:3]]


def test_without_smoothing():
    result = ls.drift([0.5, 1.5], [0.5], bins=[0, 1, 2, 3], smoothing=0)
    assert (result.kl, result.psi) == (pytest.approx(math.log(2)), math.inf)
    assert column(result, "psi") == [pytest.approx(math.log(2) / 2), math.inf, 0]


@pytest.mark.parametrize("edges", [[-1, 0, 0.5, 2], [-np.inf, 0, np.inf], [0, 0, 1, 1], np.linspace(-3, 3, 10_001)])
def test_given_edges_are_closed_as_in_numpy(edges, rng):
    a, b = np.append(rng.normal(size=999).round(1), np.inf), rng.integers(-2, 3, 500)
    result = ls.drift(a, b, bins=edges)
    for name, x in (("count_a", a), ("count_b", b)):
        counts = {kind: [each[name] for each in result.bins if each["kind"] == kind] for kind in ("below", "above")}
        assert [each[name] for each in result.bins if each["kind"] not in counts] == np.histogram(x, edges)[0].tolist()
        assert (sum(counts["below"]), sum(counts["above"])) == ((x < edges[0]).sum(), (x > edges[-1]).sum())


def test_labels_and_the_bins_that_are_only_there_if_needed():
    assert rows(ls.drift([0, 1], [2], bins=[0, 1, 2])) == [("[0, 1)", 1, 0), ("[1, 2]", 1, 1)]
    assert rows(ls.drift([-1, None], [3], bins=[0, 2])) == [
        ("< 0", 1, 0),
        ("[0, 2]", 0, 0),
        ("> 2", 0, 1),
        ("null", 1, 0),
    ]
    tied = ls.drift([0] * 6 + [1.00001, 1.00002, 3], [-1, 0, 0.5], bins=8)
    assert column(tied, "bin") == ["< 0", "0", "(0, 1.00001)", "[1.00001, 1.00002)", ">= 1.00002"]
    assert (tied.bins[1]["kind"], tied.bins[1]["value"]) == ("value", 0)
    assert rows(ls.drift([7] * 3, [7, 8])) == [("7", 3, 1), ("> 7", 0, 1)]
    assert rows(ls.drift([None], [1.5, np.nan])) == [("any", 0, 1), ("null", 1, 1)]
    assert rows(ls.drift([None], [None])) == [("null", 1, 1)]
    assert rows(ls.drift([False] * 99 + [True], [1, 1, 0])) == [("False", 99, 1), ("True", 1, 2)]


CONTAINERS = {
    "list": list,
    "decimals": lambda x: [value if value is None else Decimal(value) for value in x],
    "masked": lambda x: np.ma.masked_equal([-1 if value is None else value for value in x], -1),
    "column vector": lambda x: np.array(x, float)[:, None],
    "bfloat16": lambda x: np.array(x, float).astype(ml_dtypes.bfloat16),
    "pandas": lambda x: pd.Series(x, index=range(len(x), 0, -1)),
    "nullable": lambda x: pd.Series(x, dtype="Int16"),
    "objects": lambda x: pd.Series(x, dtype=object),
    "polars": pl.Series,
    "wide integers": lambda x: pl.Series(x, dtype=pl.Int128),
    "arrow": lambda x: pa.chunked_array([x[:1], [], x[1:]], pa.int32()),
    "frame": lambda x: pd.DataFrame({"x": x}),
    "lazy frame": lambda x: pl.LazyFrame({"x": x}),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(container, rng, many_passes):
    a, b = ([None, *rng.integers(200, size=size).tolist(), None] for size in (2000, 50))
    expected = ls.drift(np.array(a, float), np.array(b, float))
    assert ls.drift(CONTAINERS[container](a), CONTAINERS[container](b)) == expected


def test_long_python_integers_stay_exact():
    a = [2**64 - 1 - at for at in range(4)]
    assert rows(ls.drift([*a, None], a[:1], bins=2)) == [(f"< {a[1]}", 2, 0), (f">= {a[1]}", 2, 1), ("null", 1, 0)]


def test_times_are_equal_by_value(rng):
    days, hours = rng.integers(20_000, 20_100, 300), rng.integers(24 * 20_000, 24 * 20_100, 200)
    a, b = np.append(days.astype("M8[D]"), np.datetime64("NaT", "D")), hours.astype("M8[h]").astype("M8[us]")
    expected, numbers = ls.drift(a, b), ls.drift(np.append(24 * days, np.nan), hours)
    assert [row[1:] for row in rows(expected)] == [row[1:] for row in rows(numbers)]
    assert expected.bins[0]["bin"] == f"< {np.sort(a)[15]}"
    zoned = pd.Series(b).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    for pair in [(a.tolist(), zoned), (pl.Series(a), zoned.tolist()), (pa.array(a.astype("M8[ns]")), pl.Series(zoned))]:
        assert rows(ls.drift(*pair)) == rows(expected)
    assert rows(ls.drift(b, a))[-1] == ("null", 0, 1)
    edges = ["2024-10", datetime.datetime(2024, 11, 1, 12), np.datetime64("2026")]
    assert ls.drift(a, b, bins=edges).bins[0]["count_b"] == (b < np.datetime64("2024-11-01T12")).sum()
    spans = ls.drift(np.array([1, 2, 3], "m8[s]"), [datetime.timedelta(seconds=1.5)], bins=2)
    assert rows(spans) == [("< 2 s", 1, 1), (">= 2 s", 2, 0)]


@pytest.mark.parametrize(
    "a, options, message",
    [
        ([], {}, "a: there are no values"),
        (1.5, {}, "a must be an array, a column, a data frame or a path, not float"),
        (np.ones((3, 2)), {}, r"a has shape \(3, 2\)"),
        (pl.Series([[1, 2]]), {}, "holds 2 values, but a sample has one in each row"),
        ([1j], {}, "complex numbers have no order"),
        ([0.5, None, "oops"], {}, r"a, row 2 \(from 0\): holds 'oops', but the values before it are numbers"),
        ([0.5, 2**60 + 1], {}, f"no 64-bit type holds both {2**60 + 1} and"),
        ([datetime.date(2026, 1, 1)], {}, "a holds times, but b holds numbers"),
        ([1], {"bins": 1}, "bins= must be a number from 2 to 10,000, .* not 1"),
        ([1], {"bins": 2.5}, "bins= must be .* not 2.5"),
        ([1], {"bins": [1]}, "not a sequence of 1"),
        ([1], {"bins": [0, 2, 1]}, "bins= must rise, but 1 follows 2"),
        ([1], {"bins": [0, np.nan]}, "bins= holds nan, but its edges must be numbers"),
        ([1], {"smoothing": -1}, "smoothing= must be .* not -1"),
        ([1], {"smoothing": np.nan}, "smoothing= must be .* not nan"),
        ([1], {"base": 1}, "base must be"),
        ([1], {"threads": 0}, "threads must be"),
        ([1], {"column": "p"}, "has no effect: neither sample has named columns"),
        ([1], {"where": "p > 0"}, "where= needs named columns in both samples"),
        ([1], {"header": False}, "has no effect: it is for CSV files"),
    ],
)
def test_bad_input(a, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ls.drift(a, [1, 2], **options)

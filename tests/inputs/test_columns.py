"""Columns and frames of pandas, Polars and Arrow give the very bits that the same values give as NumPy arrays."""

import gc
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from columns import TEXT_COLUMNS, WORDS, arrow_chunks, cut, polars_chunks, sliced
from numpy.testing import assert_array_equal

import logscore as ls
from logscore._inputs.arrays import as_array

ROWS = 40_003  # several tasks, so that threads share them and chunks end inside them


def names(matrix):
    return [f"c{i}" for i in range(len(matrix[0]))]


def by_name(rows, column):
    return {name: column(list(values)) for name, values in zip(names(rows), zip(*rows, strict=True), strict=True)}


def in_chunks(array, size):
    return pa.chunked_array([array[start : start + size].copy() for start in range(0, len(array), size)])


class Stream:
    """A frame from a library that has the Arrow interface and nothing else."""

    columns = None

    def __init__(self, table):
        self.table, self.columns = table, table.column_names

    def __arrow_c_stream__(self, requested_schema=None):
        return self.table.__arrow_c_stream__()


COLUMNS = {
    "pandas nullable": lambda values: pd.Series(pd.array(values)),
    "pandas arrow": lambda values: pd.Series(pd.arrays.ArrowExtensionArray(arrow_chunks(values))),
    "pandas category": lambda values: pd.Series(values, dtype="category"),
    "pandas objects": lambda values: pd.Series(values, dtype=object),
    "polars": pl.Series,
    "polars chunks": polars_chunks,
    "arrow slice": sliced,
    "arrow chunks": arrow_chunks,
    "arrow dictionary": lambda values: arrow_chunks(values).dictionary_encode(),
}
FRAMES = {
    "pandas": lambda rows: pd.DataFrame(by_name(rows, list)),
    "pandas blocks": lambda rows: pd.DataFrame(by_name(rows, pd.Series), copy=False),
    "pandas nullable": lambda rows: pd.DataFrame(by_name(rows, pd.array)),
    "polars": lambda rows: pl.DataFrame(by_name(rows, polars_chunks)),
    "arrow table": lambda rows: pa.table(by_name(rows, arrow_chunks)),
    "record batch": lambda rows: pa.record_batch(by_name(rows, sliced)),
    "stream": lambda rows: Stream(pa.table(by_name(rows, arrow_chunks))),
}
LISTS = {
    "arrow list": arrow_chunks,
    "arrow large_list": lambda rows: sliced(rows, pa.large_list(pa.float64())),
    "arrow fixed_size_list": lambda rows: arrow_chunks(rows, pa.list_(pa.float64(), len(rows[1]))),
    "polars list": polars_chunks,
    "polars array": lambda rows: polars_chunks(rows, pl.Array(pl.Float64, len(rows[1]))),
    "pandas arrow list": COLUMNS["pandas arrow"],
    "pandas lists": pd.Series,
    "table of one list": lambda rows: pa.table({"p": arrow_chunks(rows)}),
}


def each(makers):
    return pytest.mark.parametrize("make", makers.values(), ids=makers)


@each(COLUMNS)
@pytest.mark.parametrize("label_type", [int, bool, float])
def test_columns(make, label_type, rng):
    y, pred, weights = (2 * rng.random(3000) - (label_type is bool) > 0.5).astype(label_type), *rng.random((2, 3000))
    y = y * pred if label_type is float else y
    expected = ls.log_loss(y, pred, sample_weight=weights, reduction="none")
    y, pred, weights = (make(array.tolist()) for array in (y, pred, weights))
    assert_array_equal(ls.log_loss(y, pred, sample_weight=weights, reduction="none"), expected)


@each(COLUMNS)
@pytest.mark.parametrize(
    "name, value", [("y", 1), ("y", True), ("y", 1.0), ("pred", 0.5), ("sample_weight", 2), ("sample_weight", 2.0)]
)
def test_null_in_a_column(make, name, value):
    arguments = {"y": np.ones(200, int), "pred": np.full(200, 0.5), name: make([value] * 137 + [None] + [value] * 62)}
    with pytest.raises(ValueError, match=f"{name} at sample 137 is a NaN, null"):
        ls.log_loss(**arguments)
    if name == "y":
        arguments["sample_weight"] = np.arange(200) != 137
    else:
        arguments["y"][137], arguments["ignore_index"] = -100, -100
    assert ls.log_loss(**arguments) == pytest.approx(np.log(2), rel=1e-12)


@each(COLUMNS)
def test_large_integer_labels_with_nulls_stay_apart(make):
    y, labels = make([2**62 + 1, 2**62, None, 0]), [2**62, 2**62 + 1, 0]
    values = ls.log_loss(y, [[0.5, 0.3, 0.2]], labels=labels, sample_weight=[1, 1, 0, 1], reduction="none")
    assert values == pytest.approx(-np.log([0.3, 0.5, 1, 0.2]), rel=1e-12)
    assert as_array(y)[:2].tolist() == [2**62 + 1, 2**62]


@each(TEXT_COLUMNS)
def test_text_labels(make, rng):
    y, pred = rng.integers(len(WORDS), size=5000), rng.dirichlet(np.ones(len(WORDS)), 5000)
    column, frame = make([WORDS[i] for i in y]), pa.table(list(pred.T), WORDS)
    assert ls.log_loss(column, pred, labels=WORDS) == ls.log_loss(y, pred)
    assert ls.log_loss(column, frame, ignore_index="a") == ls.log_loss(y, pred, ignore_index=1)


@each(TEXT_COLUMNS)
@pytest.mark.parametrize("odd, fault", [(None, "a NaN, null"), ("emu", "the unknown label 'emu'")])
def test_bad_text_label(make, odd, fault):
    y, pred = make([""] * 137 + [odd, "", odd]), np.full(140, 0.25)
    with pytest.raises(ValueError, match=f"y at sample 137 is {fault}"):
        ls.log_loss(y, pred, labels=["a", ""])
    assert ls.log_loss(y, pred, labels=["a", ""], sample_weight=[1] * 137 + [0, 1, 0]) == pytest.approx(np.log(4))
    with pytest.raises(ValueError, match="labels="):
        ls.log_loss(y, pred)


@each(FRAMES | LISTS)
@pytest.mark.parametrize("classes", [2, 5, 40])
def test_rows(make, classes, rng):
    y, (p, q) = rng.integers(classes, size=300), rng.dirichlet(np.ones(classes), (2, 300))
    held_p, held_q = make(p.tolist()), make(q.tolist())
    assert_array_equal(as_array(held_p), p)
    assert ls.log_loss(y, held_q) == ls.log_loss(y, q)
    assert ls.log_loss(y, held_q, check=False) == ls.log_loss(y, q, check=False)
    assert ls.kl_divergence(held_p, held_q) == ls.kl_divergence(p, q)
    assert ls.js_divergence(held_p, q[0]) == ls.js_divergence(p, q[0])
    many = q[:6].reshape(3, 2, -1)
    assert ls.cross_entropy(make(p[:2].tolist()), many) == ls.cross_entropy(p[:2], many)
    assert ls.entropy(held_p, kind="counts", axis=0) == ls.entropy(p, kind="counts", axis=0)
    for first, second in (held_p, held_q), (p, held_q), (held_p, q):
        values = ls.binary_log_loss(first, second, reduction="none")
        assert_array_equal(values, ls.binary_log_loss(p, q, reduction="none"))


@each(FRAMES | LISTS)
def test_null_in_a_row(make):
    pred = make([[0.5, 0.5]] * 137 + [[1.0, None], [None, 1.0]])
    with pytest.raises(ValueError, match="pred at sample 137 has a NaN, null.* at class 1"):
        ls.log_loss([0] * 139, pred)
    with pytest.raises(ValueError, match=r"pred at sample \(137, 1\) is a NaN, null"):
        ls.binary_log_loss(1, pred)
    assert ls.log_loss([0] * 137 + [-1, -1], pred, ignore_index=-1) == pytest.approx(np.log(2), rel=1e-12)


@each(LISTS)
@pytest.mark.parametrize("row", [0, 137])
def test_null_list(make, row):
    rows = [[0.5, 0.5]] * 200
    rows[row] = None
    with pytest.raises(ValueError, match=f"p at sample {row} has a NaN, null"):
        ls.entropy(make(rows))
    assert ls.entropy(make(rows), sample_weight=np.arange(200) != row) == pytest.approx(np.log(2), rel=1e-12)


@pytest.mark.parametrize("make", [arrow_chunks, pl.Series, pd.Series])
def test_ragged_lists(make):
    with pytest.raises(ValueError, match="p has 1 values in row 137, but 2"):
        ls.entropy(make([[0.5, 0.5]] * 137 + [[1.0], [0.2, 0.3, 0.5]]))


def test_nested_lists(rng):
    p = rng.dirichlet(np.ones(3), (9, 4))
    for column in pl.Series(p), arrow_chunks(p.tolist()):
        assert_array_equal(ls.entropy(column, reduction="none"), ls.entropy(p, reduction="none"))


@pytest.mark.parametrize("size", [61, 5000, 16384, 30_000])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_neither_chunks_nor_threads_change_a_bit(size, dtype, rng):
    y, weights = rng.integers(2, size=ROWS), rng.random(ROWS)
    pred = rng.dirichlet(np.ones(3), ROWS).astype(dtype)
    table = pa.table({name: in_chunks(pred[:, i], size + i) for i, name in enumerate("abc")})
    flat = in_chunks(pred.ravel(), 3 * size)
    lists = pa.chunked_array([pa.FixedSizeListArray.from_arrays(chunk, 3) for chunk in flat.chunks])
    text = in_chunks(np.array(["a", "b"])[y], size)
    for threads in 1, 3:
        for held, bare in (table, pred), (lists, pred), (table["a"], pred[:, 0]):
            expected = ls.log_loss(y, bare, sample_weight=weights)
            options = {"sample_weight": in_chunks(weights, size + 9), "threads": threads}
            assert ls.log_loss(in_chunks(y, size), held, **options) == expected
            assert ls.log_loss(text, held, labels=["a", "b", "c"][: 1 + bare.ndim], **options) == expected


def test_few_long_rows_in_chunks(rng):
    logits = rng.normal(size=(3, 70_000))
    column = pl.concat(cut(pl.Series(logits)), rechunk=False)
    assert ls.entropy(column, kind="logits", threads=4) == ls.entropy(logits, kind="logits")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_of_mixed_types(frame):
    columns = {"a": np.array([1, 3], "i1"), "b": np.array([0.1, 2], "f4"), "c": [0.1, 4.0], "d": [True, False]}
    expected = ls.entropy(np.column_stack(list(columns.values())), kind="counts")
    assert ls.entropy(frame(columns), kind="counts") == expected
    with pytest.raises(ValueError, match="p holds the text 'x'"):
        ls.entropy(frame(columns | {"id": ["x", "y"]}), kind="counts")


@pytest.mark.parametrize("first", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
@pytest.mark.parametrize("second", [pd.DataFrame, pl.DataFrame, pa.table, lambda columns: Stream(pa.table(columns))])
def test_frames_of_any_two_libraries_are_aligned(first, second):
    assert ls.kl_divergence(first({"a": [0.25], "b": [0.75]}), second({"b": [0.75], "a": [0.25]})) == 0


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_of_one_column(frame):
    y, pred, weights = frame({"y": ["b", "a"]}), frame({"p": [0.25, 0.75]}), frame({"w": [1.0, 3.0]})
    assert ls.log_loss(y, pred, labels=["a", "b"], sample_weight=weights) == pytest.approx(np.log(4), rel=1e-12)


@pytest.mark.parametrize("dtype", [pl.Float64, pl.List(pl.Float64), pl.Array(pl.Float64, 2), pl.String, pl.Boolean])
def test_no_rows(dtype):
    column = pl.Series([], dtype=dtype)
    for empty in column, pa.chunked_array([], column.to_arrow().type):
        assert len(as_array(empty)) == 0
    frame = pl.DataFrame(schema={"a": float, "b": float})
    assert ls.log_loss(pl.Series([], dtype=pl.String), frame, reduction="sum") == 0


def test_types_that_their_library_converts():
    dates = np.array(["2020-01-01", "2021-01-01"], "M8[D]")
    pred = pl.Series(["0.25", "0.75"]).cast(pl.Decimal(4, 2))
    assert ls.log_loss(pl.Series(dates[::-1].copy()), pred, labels=dates) == pytest.approx(np.log(4), rel=1e-12)
    with pytest.raises(ValueError, match="pred at sample 0 is a NaN, null"):
        ls.log_loss([1], pa.nulls(1))


def test_a_list_keeps_the_type_of_each_label():
    pred, loss = [0.25, 0.5], pytest.approx(np.log(4), rel=1e-12)
    assert ls.log_loss([-100, "a"], pred[::-1], labels=["b", "a"], ignore_index=-100) == loss
    assert ls.log_loss([2**62 + 1, np.nan], pred, labels=[2**62, 2**62 + 1], sample_weight=[1, 0]) == loss
    with pytest.raises(ValueError, match="y at sample 1 is a NaN"):
        ls.log_loss(["nan", np.nan], pred, labels=["a", "nan"])


def test_a_list_of_masked_rows():
    with pytest.raises(ValueError, match="p at sample 1 has a NaN, null or masked"):
        ls.entropy([[0.5, 0.5], np.ma.array([0.5, 0.5], mask=[0, 1])])


@pytest.mark.parametrize("make", [pa.array, pl.Series, pd.Index])
def test_labels_given_as_a_column(make):
    assert ls.log_loss(pl.Series(["a"]), [0.25], labels=make(["b", "a"])) == pytest.approx(np.log(4), rel=1e-12)


def test_a_categorical_that_shares_many_categories():
    other = pl.Series(list(map(str, range(500))), dtype=pl.Categorical)
    assert ls.log_loss(other[[7, 400]], [0.25, 0.75], labels=["400", "7"]) == pytest.approx(np.log(4), rel=1e-12)


@pytest.mark.parametrize("order", [[0, 1], [1, 0], [0, 1, 2], [2, 1, 0], [0, 2, 1], [1, 1]])
def test_evenly_spaced_columns(order, rng):
    counts, y = rng.random((3, ROWS)), rng.integers(2, size=ROWS)
    table = pa.table([counts[i] for i in order], list("abc")[: len(order)])
    assert ls.log_loss(y, table, kind="counts") == ls.log_loss(y, counts[order].T, kind="counts")


def test_what_is_refused():
    frame = pl.DataFrame({"a": [0.5], "b": [0.5]})
    with pytest.raises(TypeError, match="p holds structs"):
        ls.entropy(frame.to_struct())
    with pytest.raises(TypeError, match=r"q is a LazyFrame"):
        ls.kl_divergence(frame, frame.lazy())
    with pytest.raises(TypeError, match="to_numpy_ndarray"):
        ls.entropy(pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((3, 2, 4))), kind="counts")
    with pytest.raises(ValueError, match="p holds a dict, not a number, at index 1"):
        ls.entropy(np.array([0.5, {}]))
    with pytest.raises(ValueError, match="that column alone"):
        ls.entropy(frame.with_columns(c=pl.lit([0.5, 0.5])))


def test_out_must_not_overlap_a_chunk():
    pred = np.full(4, 0.5)
    with pytest.raises(ValueError, match="overlaps"):
        ls.log_loss([0, 1, 0, 1], pa.chunked_array([pred[:2], pred[2:]]), reduction="none", out=pred)


def test_one_block_is_read_in_place(rng):
    matrix = rng.random((50, 4))
    flat = matrix.ravel()
    for held in (
        pd.Series(flat, copy=False), pd.DataFrame(matrix, copy=False), pl.Series(flat)[3:], pa.array(flat)[3:],
        pd.arrays.FloatingArray(flat, np.zeros(200, bool)), pa.table({"p": flat}),
        pa.FixedSizeListArray.from_arrays(flat, 4)[3:], pa.ListArray.from_arrays(np.arange(0, 201, 4), flat)[3:],
    ):  # fmt: skip
        assert np.shares_memory(as_array(held), matrix), type(held)


def test_pieces_are_not_joined(rng):
    y, pred = rng.integers(2, size=400_000), rng.dirichlet(np.ones(2), 400_000)
    text, frame = pl.Series(np.array(["a", "b"])[y]), pl.DataFrame(pred, ["a", "b"])
    chunks = in_chunks(pred[:, 0], 50_000)
    for function, first, second in (
        (ls.log_loss, text, frame), (ls.log_loss, text.cast(pl.Categorical), frame.to_pandas()),
        (ls.log_loss, in_chunks(y, 70_000), chunks), (ls.binary_log_loss, frame, frame),
    ):  # fmt: skip
        tracemalloc.start()
        function(first, second, threads=1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 400_000


def test_arrow_memory_lives_as_long_as_its_view():
    gc.collect()
    before = pa.total_allocated_bytes()
    for wrap in (lambda array: array), (lambda array: pa.chunked_array([array])):
        view = as_array(wrap(pa.array([0.5] * 1000)))[10:]
        assert pa.total_allocated_bytes() >= before + 8000 and not view.flags.writeable
        del view
        assert pa.total_allocated_bytes() == before


def test_polars_needs_no_other_library():
    program = """
import sys, polars as pl, logscore as ls
pred = pl.DataFrame({"a": [0.5, 0.5], "b": [0.5, 0.5]})
for dtype in pl.String, pl.Categorical:
    assert ls.log_loss(pl.Series(["a", "b"], dtype=dtype), pred) == ls.log_loss([0, 1], [[0.5, 0.5]] * 2)
assert not {"pyarrow", "pandas", "torch", "jax", "scipy", "dask", "ml_dtypes"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)

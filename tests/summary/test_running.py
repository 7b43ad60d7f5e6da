"""Summaries that are fed in batches, merged, pickled and refused input."""

import copy
import datetime
import itertools
import multiprocessing
import pickle
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special
from summaries import assert_same, binary_rows, check_comparison, check_report, clicks, close, nudged, tokens

import logscore as ls
from logscore._errors import BadSample
from logscore.bulk.summary import base as summary
from logscore.bulk.summary import keys, moments

COUNT = 3000
Y, P = clicks(COUNT)
RANDOM = np.random.default_rng(9)
COLUMNS = {
    "sample_weight": RANDOM.integers(0, 4, COUNT) / 3,
    "cluster": np.char.add("user ", RANDOM.integers(200, size=COUNT).astype(str)),
    "ids": np.char.add("row ", np.arange(COUNT).astype(str)),
}
LARGE = 40_000  # binary losses are scored inside the tally


def part(columns, start, stop):
    return {name: values[start:stop] for name, values in columns.items()}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(summary, "BLOCK_SAMPLES", 100)
    monkeypatch.setattr(summary, "LARGEST_BLOCK", 200)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, COUNT), max_size=5), st.sampled_from([7, 1100]), st.randoms(use_true_random=False))
def test_any_split_in_any_order_gives_the_same_result(cuts, groups, random):
    columns = COLUMNS | {"y": Y, "pred_a": P, "pred_b": nudged(P), "by": np.arange(COUNT) * 31 % groups}
    expected = ls.compare(**columns).to_dict()
    bounds = list(zip([0, *sorted(cuts)], [*sorted(cuts), COUNT], strict=True))
    running, appended, placed = ls.Comparer(), ls.Comparer(), ls.Comparer()
    for start, stop in bounds:
        running = pickle.loads(pickle.dumps(running.update(**part(columns, start, stop))))
        appended.merge(ls.Comparer().update(**part(columns, start, stop)))
    random.shuffle(bounds)
    for start, stop in bounds:
        placed.merge(ls.Comparer().update(**part(columns, start, stop), start=start))
    assert_same(random.choice([running, appended, placed]).result().to_dict(), expected)
    assert all(record["id"] == f"row {record['index']}" for record in expected["worst"])


def test_blocks_of_samples_with_several_axes(small_blocks):
    y, a, _ = tokens((3, 4, 130), 5)
    by, out = np.arange(4)[:, None], {}
    running = ls.Evaluator(kind="logits").update(y[0], a[0], by=by)
    report = running.update(y[1:], np.asfortranarray(a[1:]), by=by, out=out).result()
    check_report(report, y, a)
    check_report(report.groups[2], y, a, kept=np.broadcast_to(by == 2, y.shape))
    np.testing.assert_array_equal(out["log_loss"], ls.log_loss(y[1:], a[1:], kind="logits", reduction="none"))


def test_per_sample_values():
    (y, a, b), out = tokens((40,), 6), {}
    y[3] = -100
    ls.Comparer(kind="logits", ignore_index=-100).update(y, a, b, sample_weight=np.full(40, 2), out=out)
    p, q = special.softmax(a, -1), special.softmax(b, -1)
    true_p, true_q = p[np.arange(40), y.clip(0)], q[np.arange(40), y.clip(0)]
    expected = {"log_loss_a": -np.log(true_p), "log_loss_b": -np.log(true_q), "difference": np.log(true_p / true_q)}
    expected |= {
        "kl": special.rel_entr(p, q).sum(-1),
        "delta_p": true_q - true_p,
        "same_top": a.argmax(1) == b.argmax(1),
    }
    assert out.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(out[name], values * (y >= 0), rtol=1e-10)


@pytest.mark.parametrize("groups", [None, 300, 5000])
def test_threads_do_not_change_a_bit(groups):
    y, p = clicks(300_000)
    options = {"by": groups and np.arange(len(y)) * 7 % groups, "sample_weight": nudged(p, 4)}
    for call in (lambda **more: ls.evaluate(y, p, **more), lambda **more: ls.compare(y, p, p / 2, **more)):
        one, three = (call(threads=threads, **options) for threads in (1, 3))
        assert str(one) == str(three) and one.stderr == three.stderr and one.worst == three.worst
        assert not groups or one.groups[5] == three.groups[5]


@pytest.mark.parametrize("label_type", [bool, np.uint8, np.int16, np.int32, np.int64, np.float32, np.float64])
@pytest.mark.parametrize("pred_type", [np.float64, np.float32, np.float16, ml_dtypes.bfloat16, ">f8"])
def test_types_of_a_large_binary_batch(label_type, pred_type):
    y, p = clicks(LARGE)
    for kind, pred in (("probs", p.clip(0.01, 0.99).astype(pred_type)), ("logits", special.logit(p).astype(pred_type))):
        report = ls.evaluate(y.astype(label_type), pred, kind=kind, base=2)
        exact = ls.Evaluator(kind=kind, base=2).update(y, pred.astype(float), out={}).result()
        for name in ("log_loss", "stderr", "calibration", "normalized_entropy"):
            assert getattr(report, name) == close(getattr(exact, name), 1e-12 if pred.itemsize == 8 else 1e-6)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.int32, np.int64])
def test_whole_numbers_as_predictions_of_a_large_binary_batch(dtype):
    y, pred = np.zeros(1 << 16, int), np.zeros(1 << 16, dtype)
    pred[5] = 1
    assert ls.evaluate(y, pred).log_loss == np.inf and ls.compare(y, y, pred).impossible_b == 1
    expected = np.log(2) + np.log((1 + np.e) / 2) / len(y)
    assert ls.evaluate(y, pred, kind="logits").log_loss == close(expected, 1e-12)


@pytest.mark.parametrize("groups", [0, 3, 700, 20_000])
def test_a_large_binary_comparison(groups):
    y, p = clicks(LARGE)
    q, by = nudged(p), np.arange(LARGE) * 7919 % groups if groups else None
    result = ls.compare(y, p, q, by=by)
    check_comparison(result, y, binary_rows(p), binary_rows(q))
    if groups == 3:
        check_comparison(result.groups[1], y, binary_rows(p), binary_rows(q), kept=by == 1, is_large=False)


@pytest.mark.parametrize("dtypes", ["dd", "ff", "fd", "ee"])
@pytest.mark.parametrize("options", [{"base": 2}, {"eps": 0.01}, {"kind": "logits"}])
def test_comparing_inside_the_tally_gives_what_stored_scores_do(dtypes, options):
    y, p = clicks(LARGE)
    y, by = np.where(np.arange(LARGE) == 9000, 0.3, y), np.arange(LARGE) % 5
    preds = (special.logit(each) if "kind" in options else each.clip(0.001, 0.999) for each in (p, nudged(p)))
    a, b = (each.astype(dtype) for each, dtype in zip(preds, dtypes, strict=True))
    if dtypes == "ee":  # which the tally widens to float64
        stored = ls.Comparer(**options).update(y, a.astype(float), b.astype(float), by=by, out={})
    else:
        stored = ls.Comparer(**options).update(y, a.astype(b.dtype), b, by=by, out={})
    assert_same(ls.compare(y, a, b, by=by, **options), stored.result(), 1e-5 if dtypes == "ff" else 1e-12)


def test_a_change_in_probability_is_exact():
    out = {}
    ls.Comparer().update([1, 0, 0], [0.3, 1e-300, 0.25], [0.3 + 2**-50, 3e-300, 1], out=out)
    assert out["delta_p"].tolist() == [0.3 + 2**-50 - 0.3, 1e-300 - 3e-300, -0.75]


@pytest.mark.parametrize("name", ["y", "pred_a", "pred_b"])
def test_a_bad_sample_in_a_large_comparison_changes_nothing(name):
    y, p = clicks(LARGE)
    good = {"y": y, "pred_a": p, "pred_b": nudged(p), "by": np.arange(LARGE) % 3}
    running = ls.Comparer()
    for _ in range(2):
        before = copy.copy(running)
        with pytest.raises(BadSample, match=f"{name} at sample 777 "):
            running.update(**good | {name: np.where(np.arange(LARGE) == 777, 7, good[name])})
        assert_same(running.update(**good).result(), before.update(**good).result())


RARE = [0, -0.0, 5e-324, 1e-310, 1e-300, 1e-40, 1e-36, 1e-20, 1 - 1e-7, 1 - 1e-16, 1, 1 + 1e-15, 1 + 2e-7, 1.5, 3, 90]
RARE += [750, 1e30, 1e300, np.inf, np.nan]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("options", [{}, {"eps": 1e-9}, {"kind": "logits"}])
def test_rare_values_in_a_large_binary_batch_are_scored_or_refused_as_log_loss_does(dtype, options):
    y, pred = np.zeros(LARGE), np.full(LARGE, -np.inf if "kind" in options else 0, dtype)
    for value in RARE + [-value for value in RARE]:
        for y[777] in (0, 1, 0.25):
            with np.errstate(over="ignore"):
                pred[777] = value
            try:
                expected = float(ls.log_loss(y[777], pred[777], **options))
            except BadSample:
                with pytest.raises(BadSample, match="pred at sample 777"):
                    ls.evaluate(y, pred, threads=1, **options)
            else:
                rel, least = (1e-12, 1e-300) if dtype is np.float64 else (1e-5, 1e-35)
                found = ls.evaluate(y, pred, threads=1, **options).quantiles
                assert found[1.0] == pytest.approx(expected, rel=rel, abs=least) and found[0.0] == 0


@pytest.mark.parametrize("count", [150, 1000, LARGE])
@pytest.mark.parametrize(("name", "value"), [("pred", 1.5), ("y", 7), ("sample_weight", -1), ("sample_weight", np.nan)])
def test_a_failed_update_changes_nothing(small_blocks, count, name, value):
    y, p = clicks(count, 1)
    good = {"y": y, "pred": p, "sample_weight": np.ones(count), "ids": np.arange(count)}
    bad = good | {name: np.where(np.arange(count) == count - 2, value, good[name])}
    running, out = ls.Evaluator(), {}
    for _ in range(2):
        before = copy.copy(running)
        with pytest.raises(BadSample, match=f"{name} at sample {count - 2} "):
            running.update(**bad, out=out if count < LARGE else None)
        assert running.seen == before.seen and not out
        assert_same(running.update(**good).result(), before.update(**good).result())


def test_a_bad_sample_in_a_large_block_changes_nothing():
    y, p = clicks(LARGE)
    running = ls.Evaluator().update(y, p)
    before = running.result()
    with pytest.raises(BadSample, match=f"y at sample {LARGE - 1} is the unknown label 255"):
        running.update(np.append(y[1:].astype(np.uint8), np.uint8(255)), p / 100)
    assert running.result() == before and running.seen == LARGE


def test_ctrl_c_waits_until_the_summary_is_whole(monkeypatch):
    running, keep = ls.Evaluator().update(Y, P), moments.Moments._keep
    monkeypatch.setattr(moments.Moments, "_keep", lambda *args: (signal.raise_signal(signal.SIGINT), keep(*args)))
    with pytest.raises(KeyboardInterrupt):
        running.update(Y, P, ids=COLUMNS["ids"])
    assert running.seen == running.result().count == 2 * COUNT


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ls.evaluate([], []), ValueError, "no samples"),
        (lambda: ls.evaluate([1], [0.5], sample_weight=[0]), ValueError, "no samples"),
        (lambda: ls.evaluate([1, 0], [0.5] * 3), ValueError, r"y has shape \(2,\) and pred has shape \(3,\)"),
        (lambda: ls.evaluate([1, 0], [0.5] * 2, by=[1, 2, 3]), ValueError, r"by has shape \(3,\)"),
        (lambda: ls.evaluate([1, 0], [0.5] * 2, ids=pd.Series([1] * 3)), ValueError, r"ids has shape \(3,\)"),
        (lambda: ls.evaluate([1, 0], [0.5] * 2, by="country"), TypeError, "data="),
        (lambda: ls.evaluate([1, 0]), TypeError, "pred is missing"),
        (lambda: ls.evaluate(None, [0.5]), TypeError, "needs labels"),
        (lambda: ls.evaluate([1], [0.5], on="id"), ValueError, "on= needs"),
        (lambda: ls.evaluate([1], [0.5], worst=-1), ValueError, "worst must be"),
        (lambda: ls.evaluate([1], [0.5], kind="odds"), ValueError, "kind must be"),
        (lambda: ls.evaluate(*clicks(LARGE), kind="counts"), ValueError, "for binary predictions"),
        (lambda: ls.evaluate([1, 1], [0.5] * 2, sample_weight=[1e308] * 2), ValueError, "scale them down"),
        (lambda: ls.evaluate(["a", "c"], [0.5] * 2, labels=["a", "b"]), BadSample, "sample 1 is the unknown label 'c'"),
        (lambda: ls.evaluate([-100], [[0.5] * 2]), BadSample, "ignore_index=-100"),
        (lambda: ls.compare([1, 1], [0.5, 2], [-1, 0.5]), BadSample, "pred_b at sample 0"),
        (lambda: ls.compare([0] * 3, [0.5, 0.5], [[1, 0], [1, 0], [1, 1]]), BadSample, "pred_b at sample 2 sums to 2"),
        (lambda: ls.compare(None, [0.5, 0.5], [0.5, 2]), BadSample, "pred_b at sample 1"),
        (lambda: ls.compare(None, [[0.5, 0.5], [1, 1]], [[0.5, 0.5]] * 2), BadSample, "pred_a at sample 1 sums to 2"),
        (lambda: ls.compare(None, [0.5], [0.5], sample_weight=[-1]), BadSample, "sample_weight at sample 0"),
        (lambda: ls.compare([1], [[0.5, 0.5]], [[0.5, 0.5, 0]]), ValueError, "same number of classes"),
        (lambda: ls.compare([1, 1], [0.5] * 2, [0.5] * 2, cluster=["u", None]), BadSample, "cluster at sample 1"),
        (lambda: ls.Evaluator().update([1], [0.5]).update([1], [[0.5, 0.5]]), ValueError, "2 classes.*binary"),
        (lambda: ls.Evaluator().update([1], [0.5]).update([1], [0.5], by=[3]), ValueError, "with by.*without by"),
        (lambda: ls.Evaluator().merge(ls.Evaluator(base=2)), ValueError, "differ in base"),
        (lambda: ls.Evaluator().merge(ls.Comparer()), TypeError, "only another Evaluator"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_too_many_groups_are_refused_and_leave_room(monkeypatch):
    monkeypatch.setattr(keys, "MOST_GROUPS", 4)
    running = ls.Evaluator().update(Y[:3], P[:3], by=[1, 2, 3])
    with pytest.raises(ValueError, match="more than 4 different values"):
        running.update(Y[:3], P[:3], by=np.array([3, 4, 5]))
    assert list(running.update(Y[:2], P[:2], by=np.array([6, 3])).result().groups) == [1, 2, 3, 6]


def polars(values, dtype=None):
    pl = pytest.importorskip("polars")
    return pl.Series(values, dtype=dtype and getattr(pl, dtype))


HOLDERS = [list, pd.Series, pa.array, polars, lambda values: pa.chunked_array([values[:9], values[9:]])]
TEXT_HOLDERS = [np.array, pd.Categorical, lambda values: polars(values, "Categorical")]


@pytest.mark.parametrize(
    ("hold", "key"), [*((hold, int) for hold in HOLDERS), *((hold, str) for hold in HOLDERS + TEXT_HOLDERS)]
)
def test_keys_in_any_holder(hold, key):
    by, users, ids = ([key(i % size) for i in range(300)] for size in (4, 30, 300))
    arguments = Y[:300], P[:300], P[:300] / 2
    result = ls.compare(*arguments, by=hold(by), cluster=hold(users), ids=hold(ids))
    expected = ls.compare(*arguments, by=np.arange(300) % 4, cluster=np.arange(300) % 30, ids=np.array(ids))
    assert list(result.groups) == by[:4] and result.worst[0]["id"] == key(result.worst[0]["index"])
    assert_same(result, expected)


def test_keys_keep_their_identity_between_batches():
    running = ls.Comparer()
    for keys_given in (np.array([7, 2**62 + 1]), pd.array([7, 2**62], "Int64"), np.array([7.0, 0.5]), ["7", "007"]):
        running.update([1, 0], [0.5, 0.4], [0.3, 0.2], by=keys_given, cluster=keys_given)
    running.update([1, 0], [0.5, 0.4], [0.3, 0.2], by=[None, np.nan], cluster=np.array([7, 2**64 - 1], np.uint64))
    result = running.result()
    counts = {key: group.count for key, group in result.groups.items()}
    assert counts == {7: 3, 2**62 + 1: 1, 2**62: 1, 0.5: 1, "7": 1, "007": 1, None: 2} and result.clusters == 7


def test_groups_with_nothing_in_them_are_not_listed():
    by = pd.Categorical(["a", "b"], categories=["a", "b", *map(str, range(2000))])
    groups = ls.evaluate([1, 0], [0.5, 2], by=by, sample_weight=[1, 0]).groups
    assert list(groups) == ["a"] and len(groups) == 1 and "b" not in groups and groups["a"].worst


def test_named_classes_in_any_column_order():
    y, a, b = tokens((200,), 3)
    names = np.array(["oak", "ash", "elm"])
    frame_a, frame_b = (pd.DataFrame(logits, columns=names) for logits in (a, b))
    running = ls.Evaluator(kind="logits").update(pd.Series(names[y[:90]]), frame_a[:90])
    check_report(running.update(pd.Categorical(names[y[90:]]), frame_a[90:][["elm", "oak", "ash"]]).result(), y, a)
    by_position = ls.compare(names[y], a, b, kind="logits", labels=names)
    check_comparison(by_position, y, a, b, is_large=False)
    assert_same(ls.compare(names[y], frame_a, frame_b[names[::-1]], kind="logits"), by_position)
    given = np.where(y == 0, "?", names[y])
    check_report(ls.evaluate(given, a, kind="logits", labels=names, ignore_index="?"), y, a, kept=y > 0)
    report = ls.evaluate(np.where(Y, "yes", "no"), P[:, None], labels=["no", "yes"])
    check_report(report, Y, binary_rows(P), binary=True)


def test_a_constant_baseline_broadcasts():
    assert_same(ls.compare(Y, 0.2, P), ls.compare(Y[:, None], np.full(COUNT, 0.2), P[:, None]))
    y, a, _ = tokens((50,), 4)
    assert_same(ls.compare(y, np.zeros(4), a, kind="logits"), ls.compare(y, np.zeros((50, 4)), a, kind="logits"))


@pytest.mark.parametrize("axis", [-1, 0, 1, 2])
def test_shapes_are_read_or_refused_as_log_loss_does(axis):
    shapes = [shape for ndim in range(4) for shape in itertools.product([1, 2, 3], repeat=ndim)]
    for y_shape, pred_shape in itertools.product(shapes, shapes):
        y = np.ones(y_shape) if y_shape != pred_shape else np.full(y_shape, 1 / (y_shape or [1])[-1])
        pred = np.sin(np.arange(np.prod(pred_shape))).reshape(pred_shape)
        options = {"kind": "logits", "axis": axis, "check": False}
        try:
            expected = ls.log_loss(y, pred, reduction="none", **options)
        except ValueError:
            with pytest.raises(ValueError):
                ls.evaluate(y, pred, **options)
        else:
            report = ls.evaluate(y, pred, **options)
            assert (report.count, report.log_loss) == close((expected.size, expected.mean())), (y_shape, pred_shape)


def test_a_result_is_a_snapshot():
    running = ls.Evaluator().update(Y, P, by=Y)
    report = running.result()
    before = report.to_dict()
    running.update(Y, P / 2, by=Y + 1)
    assert report.to_dict() == before == pickle.loads(pickle.dumps(report)).to_dict()


def test_threads_may_share_a_summary():
    running = ls.Evaluator()
    with ThreadPoolExecutor(4) as pool:
        pool.map(
            lambda at: running.update(Y[at : at + 50], P[at : at + 50], by=Y[at : at + 50], start=at),
            range(0, COUNT, 50),
        )
    assert_same(running.result(), ls.evaluate(Y, P, by=Y))


def compare_on_two_threads():
    y, p = clicks(100_000)
    return ls.compare(y, p, p / 2, by=np.arange(len(y)) % 2000, cluster=y, threads=2).difference


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_does_not_hang():
    expected = compare_on_two_threads()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(compare_on_two_threads).get(60) == expected


def test_memory_does_not_grow_with_the_samples():
    y, p, by = (np.broadcast_to(values[:, None], (3000, COUNT, 1)) for values in (Y, P, np.arange(COUNT) % 9))
    tracemalloc.start()
    ls.compare(y, p, 0.2, by=by, cluster=by)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * y.size


def test_importing_logscore_leaves_bulk_evaluation_for_later():
    code = "import sys, logscore; assert 'logscore.bulk' not in sys.modules; print(logscore.evaluate([1], [0.5]))"
    code += "; assert not {'pandas', 'polars', 'dask', 'scipy', 'matplotlib'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


@pytest.mark.parametrize(
    "ids",
    [
        pa.array([1_700_000_000_000] * 2, pa.timestamp("s")),
        pa.array([0, 1], pa.timestamp("s", "Nowhere/Town")),
        pa.array([b"\xff"] * 2).view(pa.string()),
        pd.Series(pa.array([1_700_000_000_000] * 2, pa.timestamp("s")), dtype="timestamp[s][pyarrow]"),
        polars([10**17] * 2).cast(polars([datetime.datetime(2024, 1, 1)]).dt.cast_time_unit("ms").dtype),
    ],
    ids=["far", "zone", "bytes", "pandas", "polars"],
)
def test_ids_that_python_has_no_type_for(ids):
    running = ls.Evaluator().update([1], [0.9], ids=[0]).update([1, 1], [0.1, 0.2], ids=ids)
    assert running.seen == running.result().count == 3 and running.result().to_dict()["worst"][0]["id"] is not None


def test_an_update_that_fails_late_changes_nothing():
    class Nameless:
        def __repr__(self):
            raise RuntimeError

    running = ls.Comparer().update(Y, P, P / 2, by=Y, cluster=np.arange(COUNT))
    before = pickle.dumps(running)
    with pytest.raises(RuntimeError):
        running.update(Y, P, P / 2, by=np.arange(COUNT), cluster=[Nameless()] * COUNT)
    with pytest.raises(TypeError, match="out must be a dict"):
        running.update(Y, P, P / 2, by=Y, cluster=Y, out=np.empty(COUNT))
    assert pickle.dumps(running) == before


@pytest.mark.parametrize("options", [{"sample_weight": np.arange(3000) < 5}, {"ignore_index": 0}])
def test_groups_whose_samples_are_all_left_out_cost_no_detail(options):
    by = np.arange(3000)
    for names in (by, by.astype(str)):
        groups = ls.evaluate(by < 5, np.full(3000, 0.5), by=names, **options).groups
        assert len(groups) == 5 and [each["index"] for each in groups[names[0]].worst] == [0]


def test_a_batch_with_no_sample_that_counts():
    nothing = ls.Evaluator().update([1], [0.5], by=["a"], sample_weight=[0])
    running = pickle.loads(pickle.dumps(nothing)).update([1], [0.5], by=["b"]).merge(nothing)
    assert (running.seen, list(running.result().groups), running.result().worst[0]["index"]) == (3, ["b"], 1)


def test_too_many_groups_are_refused_before_they_are_made(monkeypatch):
    made, number = [], keys.Groups.number
    monkeypatch.setattr(keys, "MOST_GROUPS", 1_000_000)
    monkeypatch.setattr(keys.Groups, "number", lambda self, new: made.append(len(new)) or number(self, new))
    with pytest.raises(ValueError, match="more than 1,000,000 different values"):
        ls.compare(None, np.full(1_100_000, 0.5), 0.4, by=np.arange(1_100_000))
    assert sum(made) < 300_000

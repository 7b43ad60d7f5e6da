"""Summaries that a release has pickled stay usable. A pickle here is never rewritten: a new format adds another."""

import lzma
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest
import summaries
from stored_cases import CASES, FIRST, LATER, binary, empty, feed

import logscore as ls
from logscore.bulk.summary import base

STORED = Path(__file__).with_name("stored")
cases = pytest.mark.parametrize("name", CASES)


def from_0_1_0(name):
    return pickle.loads(lzma.decompress((STORED / "more-0.1.0.pickle.xz").read_bytes()))[name]


def assert_same(*results):
    """Apart from what 0.1.0 never knew of its worst samples."""
    plain = [each.to_dict() | {"inputs": None} for each in results]
    for record in (record for each in plain for part in (each, *each["groups"].values()) for record in part["worst"]):
        for name in ("position", "label", "top", "top_a", "top_b"):
            record.pop(name, None)
    summaries.assert_same(*plain)


def without_calibration(summary):
    """Which 0.1.0 never gathered."""
    summary._totals.accumulators.pop("calibration", None)
    return summary


def as_in_0_1_0(name):
    if name != "many groups":
        return without_calibration(feed(empty(name), name, FIRST))
    # It had no details of a group among more than 1,024.
    pooled = {"sketches": True, "worst": True}
    return without_calibration(loaded(name, lambda _, gathered: gathered["moments"].update(pooled=pooled)))


def feed_three(three, rows):
    logits = np.sin(rows[:, None] * [1.0, 2.3, 4.1])
    options = {"by": np.array(["fr", "jp", None])[rows % 3], "ids": rows * 7, "sample_weight": 1 + rows % 4}
    binary, categorical, comparer = three
    binary.update(rows % 2, 0.5 + logits[:, 0] / 3, **options)
    categorical.update(rows // 2 % 3, logits, **options)
    comparer.update(rows // 2 % 3, logits, logits**3, cluster=(rows // 5).astype(str), **options)
    return three


def test_three_summaries_of_0_1_0_go_on_where_they_stopped():
    stored = pickle.loads((STORED / "summaries-0.1.0.pickle").read_bytes())
    fresh = [ls.Evaluator(worst=2), ls.Evaluator(kind="logits", worst=2), ls.Comparer(kind="logits", base=2, worst=2)]
    later = np.arange(24, 60)
    for old, new in zip(feed_three(stored, later), feed_three(feed_three(fresh, np.arange(24)), later), strict=True):
        assert_same(old.result(), without_calibration(new).result())


@cases
@pytest.mark.parametrize("in_blocks", [False, True])
def test_a_summary_of_0_1_0_opens_whole_and_goes_on(name, in_blocks, monkeypatch):
    old, new = from_0_1_0(name), as_in_0_1_0(name)
    assert (old.options, old.seen) == (new.options, new.seen)
    assert_same(old.result(), new.result())
    if in_blocks:
        monkeypatch.setattr(base, "LARGEST_BLOCK", 50)
        monkeypatch.setattr(base, "BLOCK_SAMPLES", 50)
    old = pickle.loads(pickle.dumps(old))
    assert_same(feed(old, name, LATER).result(), feed(new, name, LATER).result())


@cases
def test_a_summary_of_0_1_0_merges_with_a_new_one(name):
    later = feed(empty(name), name, LATER)
    if name in ("date keys", "object keys"):
        with pytest.raises(ValueError, match=r"from logscore 0\.1\.0.*update"):
            from_0_1_0(name).merge(later)
        assert from_0_1_0(name).merge(from_0_1_0(name)).result().clusters == from_0_1_0(name).result().clusters
    else:
        assert_same(from_0_1_0(name).merge(later).result(), as_in_0_1_0(name).merge(later).result())


def of_every_form():
    """What summaries-0.2.0.pickle.xz holds."""
    rows = np.arange(60)
    p, logits = 0.5 + np.sin(rows) / 3, np.sin(rows[:, None] * [1.0, 2.3, 4.1])
    documents = [np.log(each) for each in np.split(p, [7, 30])]
    return {name: feed(empty(name), name, FIRST) for name in CASES} | {
        "slices": ls.Evaluator().update(rows % 2, p, by={"day": rows % 3, "shop": rows % 2}, cluster=rows // 4),
        "multilabel": ls.Evaluator(multilabel=True).update(logits > 0.3, (logits + 2) / 4, sample_weight=p),
        "documents": ls.Comparer(kind="loglik").update(None, documents, [2 * each for each in documents]),
        "bytes": ls.Evaluator(kind="logits").update(rows % 3, logits, lengths=1 + rows % 4),
        "top k": ls.Comparer(kind="logits").update(None, ls.top_k(logits, 2, y=rows % 3), logits**3),
    }


def test_summaries_of_0_2_0_open_whole_and_go_on():
    stored = pickle.loads(lzma.decompress((STORED / "summaries-0.2.0.pickle.xz").read_bytes()))
    fresh, later = of_every_form(), of_every_form()
    assert stored.keys() == fresh.keys()
    for name, old in stored.items():
        summaries.assert_same(old.merge(later[name]).result(), fresh[name].merge(later[name]).result())


def test_no_position_is_made_up_after_0_1_0():
    def old():
        return from_0_1_0("text columns")

    assert set(old().result().worst[0]) <= {"index", "id", "value"}
    for summary in (
        feed(old(), "text columns", LATER),
        old().merge(feed(empty("text columns"), "text columns", LATER)),
    ):
        assert not any("position" in record for record in summary.result().worst)


def test_an_empty_summary_of_0_1_0():
    assert from_0_1_0("empty").update(["b"], [[1, 1]], [[1, 3]]).result().log_loss_b == pytest.approx(-np.log(0.75))


@cases
def test_a_pickle_names_nothing_private(name):
    summary = feed(empty(name), name, FIRST)
    stored = pickle.dumps(summary)
    assert {text for _, text, _ in pickletools.genops(stored) if "logscore" in str(text)} == {"logscore"}
    assert pickle.loads(stored).result().to_dict() == summary.result().to_dict()


def loaded(name, change):
    state = feed(empty(name), name, FIRST).__getstate__()
    change(state, state["totals"]["accumulators"])
    summary = empty(name)
    summary.__setstate__(state)
    return summary


def test_a_newer_format_is_refused():
    with pytest.raises(ValueError, match="newer logscore, in format 2"):
        loaded("placed", lambda state, _: state.update(version=2))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("placed", lambda _, gathered: gathered["moments"]["columns"].pop("log_loss.second")),
        ("placed", lambda _, gathered: gathered["moments"]["columns"].update(count=np.ones(2))),
        ("placed", lambda _, gathered: gathered["moments"]["sketches"]["cell"].fill(1 << 20)),
        ("placed", lambda _, gathered: gathered["moments"]["worst"]["group"].fill(1)),
        ("placed", lambda _, gathered: gathered["calibration"]["bins"]["group"].fill(-1)),
        ("placed", lambda _, gathered: gathered["calibration"].update(hits={"wrong": [1, 2], "right": [1, 2]})),
        ("placed", lambda _, gathered: gathered.pop("moments")),
        ("placed", lambda _, gathered: gathered["moments"]["notes"][0]["classes"].update(label=np.ones(99))),
        ("labels", lambda state, _: state["totals"]["groups"].pop()),
        ("labels", lambda _, gathered: gathered["label_counts"]["slot"].fill(3)),
        ("no labels", lambda _, gathered: gathered["clusters"]["in_groups"]["cluster"].fill(10**6)),
        ("no labels", lambda _, gathered: gathered.pop("clusters")),
        ("text columns", lambda state, _: state["totals"]["classes"].update(slots=[0, 1, 7])),
    ],
)
def test_a_damaged_state_is_refused(name, change):
    with pytest.raises(ValueError, match="stored summary is damaged"):
        loaded(name, change)


def test_a_figure_that_was_never_gathered_is_none_also_after_a_merge():
    name = "labels"
    older, new = (
        (lambda: loaded(name, lambda _, gathered: gathered.pop("label_counts"))),
        feed(empty(name), name, LATER),
    )
    for summary in (older(), feed(older(), name, LATER), older().merge(new), empty(name).merge(new).merge(older())):
        report = pickle.loads(pickle.dumps(summary)).result()
        assert report.normalized_entropy is None and report.groups[True].normalized_entropy is None
        assert report.log_loss > 0 and "n/a" in str(report)


def test_groups_that_were_stored_apart_and_are_equal_become_one():
    state = ls.Evaluator().update(*binary(FIRST), by=FIRST % 2).__getstate__()
    state["totals"]["groups"] = [np.datetime64("2024-01-01").item(), np.datetime64("2024-01-01T00:00").item()]
    summary = ls.Evaluator()
    summary.__setstate__(state)
    assert [group.count for group in summary.result().groups.values()] == [len(FIRST)]

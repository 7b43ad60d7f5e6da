"""Columns that must not be taken for classes, rows that must not be paired, and what a result says it read."""

import io
import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from clicks import clicks, losses
from pytest import approx

import logscore as ls
from logscore.cli import main

FRAME = clicks(200)
TABLE, LOSS = FRAME.to_pandas(), approx(losses(FRAME).mean(), rel=1e-12)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["csv", "parquet", "frame", "dask"])
def table_of(request):
    def make(text):
        frame = pd.read_csv(io.StringIO(text))
        Path("a.csv").write_text(text)
        frame.to_parquet("a.parquet")
        if request.param == "dask":
            return pytest.importorskip("dask.dataframe").from_pandas(frame, 1)
        return frame if request.param == "frame" else f"a.{request.param}"

    return make


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fold,y,logit\n0,1,2.5\n0,0,-1.0\n", "'fold' holds integers among floats"),
        ("predict,p0,p1,y\n1.0,.1,.9,1\n0.5,.8,.2,0\n", "'predict' breaks the pattern"),
        ("y,p_cat,p_dog,age\ncat,.1,.9,3.5\n", "'age' breaks the pattern"),
        ("y,old_0,old_1,new_0,new_1\n1,.1,.9,.2,.8\n", "'new_0' breaks the pattern"),
        ("y,.pred_class,.pred_a,.pred_b\na,b,.1,.9\n", "'.pred_class' holds text"),
        ("y,cat,dog,fold\ncat,.1,.9,2\n", "'fold' holds integers"),
        ("y,Class_1,Class_2,confidence\nClass_1,.7,.3,.7\n", "'confidence' breaks the pattern"),
        ("y,V2,V1\n0,.1,.9\n", "read by position, but do not stand in the order of their numbers"),
    ],
)
def test_a_column_that_is_not_like_the_others(table_of, text, message):
    for kind in ("probs", "counts", "logits"):
        with pytest.raises(ValueError, match=f"{message}.*pred="):
            ls.evaluate("y", data=table_of(text), kind=kind)


@pytest.mark.parametrize(
    "text",
    [
        "y,red fox,red panda,dog\nred fox,.5,.25,.25\n",
        "y,B52,B747,kite\nB52,.5,.25,.25\n",
        "y,V2,V1\nV2,.5,.5\n",
        "y,X,Y,Z\nX,.5,.25,.25\n",
        "y,home_win,draw,away_win\n0,.5,.25,.25\n",
        "y,p_a,p_b,p_c\n1,.5,.5,0\n",
        "y,en,id\nid,.5,.5\n",
        "y,cat,dog,rare\ncat,.5,.5,0\n",
        "y,p0,p1,p2\n1,.5,.5,0\n",
    ],
)
def test_classes_that_only_look_odd(table_of, text):
    assert ls.evaluate("y", data=table_of(text)).log_loss == approx(np.log(2))


def test_the_negative_class_beside_the_positive(table_of):
    data = table_of("y,p0,p1,model_0,model_1\n1,.25,.75,.5,.75\n")
    with pytest.raises(ValueError, match=r'\'p0\' spells the negative class.*pred="p1", or labels=\[1, 0\]'):
        ls.evaluate("y", "p0", data=data)
    assert ls.evaluate("y", "p0", data=data, labels=[1, 0]).log_loss == approx(-np.log(0.75))
    assert ls.evaluate("y", "model_0", data=data).log_loss == approx(np.log(2))


def test_a_frame_without_a_header_has_positions():
    assert ls.evaluate(0, data=pd.DataFrame([[1, 0.25, 0.75]])).log_loss == approx(-np.log(0.75))


@pytest.mark.parametrize("first", ["y,p0,p1\n0,2,0\n", "y,p0\n0,2\n"])
def test_a_later_file_with_another_class(first):
    Path("a.csv").write_text(first)
    Path("b.csv").write_text("y,p0,p1,p2\n0,2,0,9\n")
    with pytest.raises(ValueError, match="b.csv: has .*'p2', which the first file lacks"):
        ls.evaluate("y", data="*.csv", kind="logits")


@pytest.mark.parametrize("store", [pa.FixedShapeTensorArray.from_numpy_ndarray, lambda values: values.tolist()])
def test_a_column_of_matrices_is_not_flattened(store, rng):
    table = pa.table({name: store(rng.normal(size=(4, 4, 5))) for name in "ab"})
    pq.write_table(table, "t.parquet")
    for data in (table, "t.parquet"):
        with pytest.raises((TypeError, ValueError), match="column of tensors|lists of lists"):
            ls.compare(None, "a", "b", data=data, kind="logits")


def test_two_names_for_one_column():
    TABLE[["click", "p"]].to_csv("old.csv", index=False)
    TABLE[["click", "p_new"]].set_axis(["click", "P"], axis=1).to_csv("new.csv", index=False)
    with pytest.raises(ValueError, match="both models would be read from 'p'"):
        ls.compare("click", "p", "P", data=["old.csv", "new.csv"])
    expected = approx(losses(FRAME, "p_new").mean())
    assert ls.compare("click", "p", "p", data=["old.csv", "new.csv"]).log_loss_b == expected
    TABLE[["click", "p_new"]].to_csv("new.csv", index=False)
    assert ls.compare("click", "p", "p_new", data=["old.csv", "new.csv"]).log_loss_b == expected


def saved(frame, name, form, index=False):
    if form == "frame":
        return frame
    if form == "csv":
        frame.to_csv(f"{name}.csv", index=index)
    else:
        frame.to_parquet(f"{name}.parquet", index=None if index else False)  # None: a default index takes no column
    return f"{name}.{form}"


forms = pytest.mark.parametrize(("first", "second"), [("csv", "csv"), ("parquet", "csv"), ("parquet", "parquet")])


@forms
@pytest.mark.parametrize("column", ["filename", "user", "click"])
def test_a_second_model_in_another_order(first, second, column):
    table = TABLE.assign(filename="img" + TABLE.id)[[column, "p"]]
    pair = [saved(table, "a", first), saved(table[::-1], "b", second)]
    with pytest.raises(ValueError, match=f"not in the same order.*column '{column}'.*on="):
        ls.compare(None, "p", "p", data=pair)
    if column == "filename":
        assert ls.compare(None, "p", "p", data=pair, on=column).kl == 0


@pytest.mark.parametrize("first", ["csv", "parquet", "frame"])
@pytest.mark.parametrize("second", ["csv", "parquet", "frame"])
def test_a_saved_index_shows_a_shuffle(first, second):
    save = partial(saved, index=True)
    truth, pred = save(TABLE[["click"]], "t", first), TABLE[["p"]]
    for moved in (pred.sample(frac=1, random_state=0), pred[::-1]):
        with pytest.raises(ValueError, match="not in the same order.*on="):
            ls.evaluate("click", data=save(moved, "p", second), truth=truth)
    assert ls.evaluate("click", data=save(pred.set_axis(pred.index * 3), "p", second), truth=truth).log_loss == LOSS


@forms
def test_columns_that_differ_for_good_reasons(first, second):
    a = TABLE[["id", "click", "p"]].assign(model="a", run_id=1, guess=TABLE.click, rank=range(200))
    b = a.assign(model="b", run_id=2, guess=TABLE.click.iloc[[*range(19, -1, -1), *range(20, 200)]].to_numpy())
    assert ls.compare("click", "p", "p", data=[saved(a, "a", first), saved(b, "b", second)]).log_loss_b == LOSS
    pair = [saved(a, "a", first), saved(b.assign(rank=range(199, -1, -1)), "b", second)]
    with pytest.raises(ValueError, match="'rank'.*ids="):
        ls.compare("click", "p", "p", data=pair)
    assert ls.compare("click", "p", "p", data=pair, ids="id").log_loss_b == LOSS


def test_columns_that_cannot_be_read_are_passed_over():
    table = TABLE[["click", "p"]].assign(tokens=[[1, 2]] * 200, nothing=None, note="x")
    Path("a").mkdir()
    table[:100].to_parquet("a/0.parquet", index=False)
    table[100:].drop(columns="note").to_parquet("a/1.parquet", index=False)
    assert ls.compare("click", "p", "p", data=["a", saved(table, "b", "parquet")]).log_loss_b == LOSS


def test_a_truth_of_other_samples():
    truth = saved(TABLE[["click"]].assign(filename="x" + TABLE.id), "t", "csv")
    with pytest.raises(ValueError, match="not in the same order"):
        ls.evaluate("click", "p", data=TABLE[["p"]].assign(filename="y" + TABLE.id), truth=truth)


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("labels", "flags"),
    [
        (["1", "0", "9"], "--labels 0 1 --ignore-index 9"),
        ([1, 0, 9], "--ignore-index 9.0"),
        (["1", "0", "?"], "--labels 0 1 --ignore-index ?"),
        ([False, True, None], "--labels TRUE FALSE --weight w"),
    ],
)
def test_flags_meet_labels_in_the_type_that_the_file_has(form, labels, flags, capsys):
    name = saved(pd.DataFrame({"y": labels, "p": [0.5, 0.5, 0.1], "w": [1, 1, 0]}), "a", form)
    assert main(f"score {name} --label y --pred p --json {flags}".split()) == 0
    assert json.loads(capsys.readouterr().out)["log_loss"] == approx(np.log(2))


def test_a_result_says_what_it_read():
    Path("a.csv").write_bytes("Truth,.pred_café,.pred_thé,w\ncafé,.9,.1,1\nthé,.2,.8,0\n".encode("cp1252"))
    Path("b.csv").hardlink_to("a.csv")
    report = ls.evaluate("truth", sample_weight="w", data=["a.csv", "b.csv"])
    assert report.inputs == report.to_dict()["inputs"] == {
        "files": 2,
        "columns": {"y": "Truth", "pred": [".pred_café", ".pred_thé"], "sample_weight": "w"},
        "classes": ["café", "thé"],
        "encoding": "windows-1252",
        "left_out": 2,
        "positive": "thé",
    }  # fmt: skip
    assert str(report).split("\n\n")[0].splitlines() == [
        "read     2 files (windows-1252), and left out 2 samples",
        "columns  label: Truth; pred: .pred_café, .pred_thé; weight: w",
        "classes  café, thé; calibration is that of thé",
    ]
    assert ls.evaluate(TABLE.click, TABLE.p).inputs["columns"] == {"y": "click", "pred": "p"}
    assert ls.evaluate([1], [0.5]).inputs is None
    wide = pd.DataFrame(np.zeros((1, 5000))).add_prefix("\x1b" + "long name " * 9)
    assert all(
        len(line) < 160 and line.isprintable() for line in str(ls.compare([1], wide, wide, kind="logits")).split("\n")
    )


@pytest.mark.parametrize("levels", [["id"], ["country", "id"]])
def test_a_named_index_is_a_column_where_it_is_asked_for(levels):
    data, truth = TABLE.set_index(levels)[["p"]][::-1], TABLE[["id", "click"]]
    with pytest.raises(ValueError, match="not in the same order.*on="):
        ls.evaluate("click", data=data, truth=truth)
    assert ls.evaluate("click", data=data, truth=truth, on="id").log_loss == LOSS


def test_columns_named_by_truth_values():
    data = pd.DataFrame({"y": [True], True: [0.75], False: [0.25]})
    assert ls.evaluate("y", data=data).log_loss == approx(-np.log(0.75))


def test_truth_values_as_text_in_one_file_and_parsed_in_the_other():
    table = TABLE[["p"]].assign(y=TABLE.click.astype(bool).astype(str))
    assert ls.compare("y", "p", "p", data=[saved(table, "a", "csv"), saved(table, "b", "parquet")]).log_loss_b == LOSS

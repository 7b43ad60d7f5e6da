"""A submission is joined to its solution on an id."""

import math

import numpy as np
import polars as pl
import pytest
from clicks import clicks, losses
from pytest import approx

import logscore as ls
from logscore.bulk.sources import join, parts
from logscore.bulk.sources.formats import text

SOLUTION = "id,species,Usage\n007,cat,Public\n7,dog,Private\n8,eel,Public\n"
SUBMISSION = "eel,id,dog,cat\n0.5,8,0.25,0.25\n0.125,007,0.125,0.75\n0.25,7,0.125,0.625\n"
LOSS = -math.log(0.5 * 0.75 * 0.125) / 3


@pytest.fixture(params=[10, 1 << 22])
def score(request, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", request.param)
    monkeypatch.setattr(parts, "LEAST_BYTES", request.param)
    monkeypatch.setattr(parts, "PARTS", 10**9)

    def run(submission=SUBMISSION, solution=SOLUTION, y="species", on="id", **options):
        (tmp_path / "submission.csv").write_text(submission)
        (tmp_path / "solution.csv").write_text(solution)
        return ls.evaluate(y, data=tmp_path / "submission.csv", truth=tmp_path / "solution.csv", on=on, **options)

    return run


def test_any_order_of_rows_and_columns(score):
    report = score(by="usage")
    assert report.log_loss == approx(LOSS, rel=1e-14)
    assert report.groups["Private"].log_loss == approx(math.log(8))
    assert [record["id"] for record in report.worst] == ["7", "8", "007"]
    assert score(y=None).log_loss == approx(LOSS, rel=1e-14)
    assert score(SUBMISSION.upper()).log_loss == approx(LOSS, rel=1e-14)


def test_joined_text_stays_text_in_a_spreadsheet(score, tmp_path):
    score(solution=SOLUTION.replace("Private", "=1+1"), by="usage", per_sample=tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv")["Usage"].to_list() == ["Public", "Public", "'=1+1"]


def test_a_one_hot_solution(score):
    assert score(solution="id,cat,dog,eel\n007,1,0,0\n7,0,1,0\n8,0,0,1\n", y=None).log_loss == approx(LOSS, rel=1e-14)


def test_a_binary_submission_named_like_the_label(score):
    report = score("id,target\nb,0.25\na,0.5\n", "id,target\na,1\nb,0\n", y="target")
    assert report.log_loss == approx(-math.log(0.375) / 2)


def test_the_customary_rescale_and_clip(score):
    report = score("id,cat,dog,eel\n007,3,1,0\n7,2,0,2\n8,1,1,2\n", kind="counts", eps=1e-15)
    assert report.log_loss == approx(-math.log(0.75 * 1e-15 * 0.5) / 3, rel=1e-12)


def test_a_submission_cannot_choose_its_weights(score):
    report = score("id,p,w\na,0.5,1\nb,0.25,0\n", "id,y,w\na,1,1\nb,1,1\n", y="y", sample_weight="w")
    assert report.log_loss == approx(math.log(8) / 2)


@pytest.mark.parametrize(
    ("submission", "solution", "message"),
    [
        (SUBMISSION, SOLUTION + "9,cat,Public\n", r"1 of the ids in \S*solution.csv are missing: '9'"),
        (SUBMISSION + "0,07,0,1\n", SOLUTION, r"submission.csv, row 5, column 'id': the id '07' is not in"),
        (SUBMISSION + "0,007,0,1\n", SOLUTION, "submission.csv, row 5, column 'id': the id '007' is repeated"),
        (SUBMISSION, SOLUTION + "7,cat,Public\n", "solution.csv, row 5, column 'id': the id '7' is repeated.*row 3"),
        (SUBMISSION + "0,,0,1\n", SOLUTION, "submission.csv, row 5, column 'id': the id is empty"),
        (SUBMISSION, SOLUTION.replace("dog", "fox"), "solution.csv, row 3, column 'species'.*unknown label 'fox'"),
        (SUBMISSION.replace("0.625", "-1"), SOLUTION, "submission.csv, row 4, column 'cat'"),
        (SUBMISSION, "id,species\n", "the id '8' is not in"),
    ],
)
def test_each_fault_is_named(score, submission, solution, message):
    with pytest.raises(ValueError, match=message):
        score(submission, solution)


def test_rows_out_of_order_are_never_paired_by_position(score):
    with pytest.raises(ValueError, match="not in the same order.*holds '8'.*holds '007'.*on="):
        score(on=None, ids="id")


def test_ids_whose_keys_collide_stay_apart(score, monkeypatch):
    digests = join._digests

    def colliding(ids, seed):
        keys, checks = digests(ids, seed)
        return [keys * bool(seed), checks]

    monkeypatch.setattr(join, "_digests", colliding)
    assert score().log_loss == approx(LOSS, rel=1e-14)


def test_formats_and_frames_mix(tmp_path):
    frame = clicks().with_columns(pl.col("id").cast(pl.Int64))
    truth = frame.select("id", "click", "country").sample(fraction=1, shuffle=True, seed=1)
    truth.write_csv(tmp_path / "truth.csv")
    frame.select("id", "p").write_parquet(tmp_path / "a.parquet")
    frame.select("id", p="p_new").reverse().write_ipc(tmp_path / "b.arrow")
    for solution in (tmp_path / "truth.csv", truth.to_pandas(), truth.to_arrow()):
        pair = [tmp_path / "a.parquet", tmp_path / "b.arrow"]
        result = ls.compare("click", data=pair, truth=solution, on="id", by="country")
        assert result.difference == approx(np.mean(losses(frame, "p_new") - losses(frame)), rel=1e-12)
        report = ls.evaluate("click", "p", data=frame.to_pandas(), truth=solution, on="id")
        assert report.log_loss == approx(losses(frame).mean(), rel=1e-12)


def test_two_models_in_two_tables_in_order(tmp_path):
    frame, pair = clicks(), [tmp_path / "a.parquet", tmp_path / "b.csv"]
    frame.select("click", "p").write_parquet(pair[0])
    frame.select("click", p="p_new").write_csv(pair[1])
    assert ls.compare("click", data=pair).log_loss_b == approx(losses(frame, "p_new").mean(), rel=1e-12)
    frame.select("click", p="p_new").reverse().write_csv(pair[1])
    with pytest.raises(ValueError, match="not in the same order"):
        ls.compare("click", data=pair)
    frame.select("click", p="p_new").head(10).write_csv(pair[1])
    with pytest.raises(ValueError, match="b.csv ends after 10 rows"):
        ls.compare("click", data=pair)


def test_labels_order_the_columns_that_they_name(score):
    assert score(labels=["cat", "dog", "eel"]).log_loss == approx(LOSS, rel=1e-14)
    with pytest.raises(ValueError, match="submission.csv: the classes are 'cat', 'dog', 'elk', and not 'eel'"):
        score(labels=["cat", "dog", "elk"])


def test_files_without_a_header_lose_no_row(score):
    with pytest.raises(ValueError, match="submission.csv: row 1 holds numbers"):
        score("0.5\n0.25\n", "1\n0\n", y=None, on=None)

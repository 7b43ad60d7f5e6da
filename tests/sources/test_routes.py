"""One table gives one answer, whichever way it comes and however its columns are named and ordered."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx
from scipy import stats

import logscore as ls
from logscore.cli import main

dd = pytest.importorskip("dask.dataframe")

TEMPLATES = ["{}", ".pred_{}", "P({})", "class_{}_prob", "Prob {}", "m2_{}"]
CLASSES = [[False, True], [-1, 1], [1, 2, 3], list(range(12)), [0, 5, 20], ["cat", "Dog", "red fox"], ["no", "yes"]]
ROWS = 40


def random_table(rng, classes, rows):
    template = rng.choice(TEMPLATES)
    case = str.upper if rng.random() < 0.5 else str
    table = pd.DataFrame(rows, columns=[case(template.format(label)) for label in classes])
    return table.iloc[:, rng.permutation(len(classes))]


@pytest.mark.parametrize("seed", range(21))
def test_every_route_gives_one_answer(seed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rng, classes = np.random.default_rng(seed), CLASSES[seed % len(CLASSES)]
    rows, other_rows = rng.dirichlet(np.ones(len(classes)), (2, ROWS))
    codes = rng.integers(len(classes), size=ROWS)
    y = pd.Series(np.array(classes)[codes], name="truth")
    a, b = random_table(rng, classes, rows), random_table(rng, classes, other_rows)
    table = a.assign(truth=y).sample(frac=1, axis=1, random_state=seed)
    listed = list(rng.permutation(a.columns))
    table.to_csv("a.csv", index=False)
    table[:25].to_parquet("0.parquet", index=False)
    table[25:].iloc[:, ::-1].to_parquet("1.parquet", index=False)
    b.assign(truth=y).to_feather("b.arrow")
    a.assign(id=range(ROWS))[::-1].to_csv("submission.csv", index=False)
    one_hot = random_table(rng, classes, np.eye(len(classes), dtype=int)[codes])
    one_hot.assign(id=range(ROWS)).to_csv("solution.csv", index=False)
    lazy = dd.from_pandas(table, 3)

    reports = [
        ls.evaluate(y, a),
        ls.evaluate(pl.from_pandas(y), pl.from_pandas(a)),
        ls.evaluate(one_hot, a),
        ls.Evaluator().update(y[:9], a[:9]).update(y[9:], a[listed][9:]).result(),
        ls.evaluate(lazy.truth, lazy[listed]),
        ls.evaluate(None, data="submission.csv", truth="solution.csv", on="id"),
    ]
    for data in (table, pl.from_pandas(table).lazy(), pa.table(table), lazy, "a.csv", "*.parquet"):
        reports += [ls.evaluate("truth", pred, data=data) for pred in (None, listed)]
        reports.append(ls.evaluate("truth", data=data, labels=classes))
    loss = -np.log(rows[np.arange(ROWS), codes]).mean()
    for report in reports:
        assert (report.log_loss, report.normalized_entropy) == approx((loss, loss / stats.entropy(np.bincount(codes))))
        assert sorted(str(label).lower() for label in report.inputs["classes"]) in (
            sorted(str(label).lower() for label in classes),
            ["0", "1"],  # truth values
        )
    assert main(["score", "a.csv", "--label", "truth", "--json"]) == 0
    assert [json.loads(capsys.readouterr().out)["log_loss"], ls.log_loss(y, a)] == approx([loss] * 2)

    both = table.join(b.add_prefix("new "))
    new = [name for name in both if name.startswith("new ")]
    kl = stats.entropy(rows, other_rows, axis=1).mean()
    assert ls.kl_divergence(a, b) == approx(kl)
    for result in (
        ls.compare(y, a, b),
        ls.compare("truth", data=["a.csv", "b.arrow"]),
        ls.compare("truth", listed, new, data=both),
        ls.compare("truth", listed, new, data=dd.from_pandas(both, 2)),
    ):
        assert (result.log_loss_a, result.kl) == approx((loss, kl))
        assert result.log_loss_b == approx(-np.log(other_rows[np.arange(ROWS), codes]).mean())

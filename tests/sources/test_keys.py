"""Keys are equal by value, wherever they meet."""

import datetime
import pickle
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pytest import approx

import logscore as ls

Y, P = [1, 0, 0], [0.9, 0.2, 0.4]
LOSS = approx(-np.log([0.9, 0.8, 0.6]).mean(), rel=1e-12)
DAYS = np.datetime64("2024-02-28") + np.arange(3).astype("m8[D]")
MOMENTS = DAYS + np.timedelta64(1500, "ms")
LARGE = [2**126 + n * 2**64 for n in range(3)]
UUIDS = [UUID(int=number) for number in LARGE]
# The columns in each list hold the same three keys. Text comes last: it meets the others only as an id.
FAMILIES = {
    "days": [
        pa.array(DAYS),
        pa.array(DAYS.astype("M8[ns]")),
        pa.array(DAYS.astype("M8[ms]")).cast(pa.timestamp("ms", "Asia/Tokyo")),
        pd.Series(DAYS.tolist()),
        list(map(str, DAYS)),
    ],
    "moments": [pa.array(MOMENTS), pd.Series(MOMENTS.astype("M8[us]")).dt.tz_localize("UTC"), list(map(str, MOMENTS))],
    "durations": [pa.array(np.arange(3, dtype="m8[s]")), pl.Series([datetime.timedelta(0, n) for n in range(3)]), None],
    "whole numbers": [
        pa.array([7, 0, 100]),
        pa.array([Decimal("7.00"), Decimal("0.00"), Decimal("100.00")]),
        pa.array([7.0, -0.0, 100.0]),
        pl.Series([7, 0, 100], dtype=pl.Int128),
        ["7", "0", "100"],
    ],
    "fractions": [
        pa.array([Decimal("0.10"), Decimal("2.50"), Decimal("3.00")]),
        pa.array([Decimal("0.1000"), Decimal("2.5000"), Decimal("3.0000")]),
        ["0.100", "2.5", "3"],
    ],
    "uuids": [pa.array([key.bytes for key in UUIDS], pa.uuid()), pd.Series(UUIDS), [str(key).upper() for key in UUIDS]],
    "128 bits": [pl.Series(LARGE, dtype=pl.Int128), pl.Series(LARGE, dtype=pl.UInt128), pd.Series(LARGE), None],
    "uuids and integers": [pd.Series(UUIDS), pl.Series(LARGE, dtype=pl.Int128), None],
}
families = pytest.mark.parametrize("family", FAMILIES)


def table(keys, path, **columns):
    if isinstance(keys, pd.Series):
        return pd.DataFrame({"key": keys, **columns})
    if isinstance(keys, list):
        pl.DataFrame({"key": keys, **columns}).write_csv(path := path.with_suffix(".csv"))
    elif isinstance(keys, pl.Series):
        pl.DataFrame({"key": keys, **columns}).write_parquet(path)
    else:
        pq.write_table(pa.table({"key": keys, **columns}), path)
    return path


@families
def test_groups_and_clusters(family):
    columns, running, merged = FAMILIES[family][:-1], ls.Comparer(), ls.Comparer()
    for keys in columns:
        running.update(Y, P, 0.5, by=keys, cluster=keys, ids=keys)
        merged.merge(pickle.loads(pickle.dumps(ls.Comparer().update(Y, P, 0.5, by=keys, cluster=keys))))
    for result in (running.result(), merged.result()):
        assert result.clusters == len(result.to_dict()["groups"]) == 3
        for keys in columns:
            first = keys[0].as_py() if isinstance(keys, pa.Array) else keys[0]
            assert (result.groups[first].count, result.groups[first].clusters) == (len(columns), 1)


@families
def test_in_files(family, tmp_path):
    columns = [keys for keys in FAMILIES[family][:-1] if not isinstance(keys, pd.Series)]
    paths = [table(keys, tmp_path / f"{at}.parquet", y=Y, p=P, q=P[::-1]) for at, keys in enumerate(columns)]
    for name in ("out.csv", "out.parquet"):
        options = {"by": "key", "cluster": "key", "ids": "key", "per_sample": tmp_path / name}
        result = ls.compare("y", "p", "q", data=paths if "csv" in name else paths[:1], **options)
        assert result.clusters == len(result.groups) == 3


@families
def test_joins_and_checks_of_order(family, tmp_path):
    columns = [keys for keys in FAMILIES[family] if keys is not None]
    for ours in columns:
        data = table(ours, tmp_path / "p.parquet", p=P)
        for theirs in columns:
            assert (
                ls.evaluate("y", data=data, truth=table(theirs, tmp_path / "t.parquet", y=Y), ids="key").log_loss
                == LOSS
            )
            truth = table(theirs[::-1], tmp_path / "t.parquet", y=Y[::-1])
            assert ls.evaluate("y", data=data, truth=truth, on="key").log_loss == LOSS
            with pytest.raises(ValueError, match="not in the same order"):
                ls.evaluate("y", data=data, truth=truth, ids="key")


def test_keys_that_only_look_alike_stay_apart():
    keys = [np.datetime64(1, "ns"), np.timedelta64(1, "ns"), 2, "2", Decimal("0.1"), 0.1, 2**64 + 2, 2**53 + 1, 2.0**53]
    result = ls.compare(None, 0.4, np.full(len(keys), 0.5), by=keys, cluster=keys)
    assert result.clusters == len(result.groups) == len(keys)


def test_a_text_cluster_is_the_same_from_arrow_and_from_python():
    keys = [f"{'é' * (number % 4)}user-{number**3}"[: number % 23] for number in range(100)]
    y, a, b = np.arange(100) % 2, np.linspace(0.1, 0.9, 100), np.full(100, 0.5)
    comparer = ls.Comparer()
    for cluster in (keys, pa.array(keys), pa.chunked_array([keys[:7], keys[7:]], pa.large_string()), pl.Series(keys)):
        comparer.update(y, a, b, cluster=cluster)
    assert comparer.result().clusters == len(set(keys))

"""Scoring a file of each format."""

import math
import tempfile
from pathlib import Path

import numpy as np

import logscore as ls

ROWS = 500_000
VERSION = "1"  # raise this when the data changes


class Files:
    param_names = ["job"]
    params = [["parquet", "parquet by segment", "csv", "join", "npy"]]
    version = VERSION

    def setup(self, job: str) -> None:
        try:
            import clevercsv  # noqa: F401
            import polars as pl
            import pyarrow  # noqa: F401
        except ImportError:
            raise NotImplementedError("needs the files extra") from None  # asv's signal to skip
        self.folder = tempfile.TemporaryDirectory()
        data, truth = (Path(self.folder.name, f"{name}.{job.split()[0]}".replace("join", "parquet")) for name in "ab")
        rng = np.random.default_rng(0)
        p = rng.beta(1, 8, ROWS)
        y = (rng.random(ROWS) < p).astype(np.int8)
        frame = pl.DataFrame({"y": y, "p": p, "id": rng.permutation(ROWS)})
        frame = frame.with_columns(segment=(pl.col("id") % 200).cast(pl.String))
        self.arguments = {"y": "y", "pred": "p", "data": data, "by": "segment" if "segment" in job else None}
        if job == "npy":
            np.save(data, p)
            np.save(truth, y)
            self.arguments = {"y": None, "data": data, "truth": truth}
        elif job == "csv":
            frame.write_csv(data)
        else:
            frame.write_parquet(data)
        if job == "join":
            frame.sort("id").write_parquet(truth)
            self.arguments |= {"truth": truth, "on": "id"}
        found, expected = ls.evaluate(**self.arguments).log_loss, -np.log(np.where(y, p, 1 - p)).mean()
        if not math.isclose(found, expected, rel_tol=1e-9):
            raise AssertionError(f"{found}, not {expected}")

    def teardown(self, job: str) -> None:
        if hasattr(self, "folder"):
            self.folder.cleanup()

    def time_evaluate(self, job: str) -> None:
        ls.evaluate(**self.arguments)

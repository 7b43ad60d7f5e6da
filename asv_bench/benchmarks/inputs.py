"""Log loss of frames, chunks and text labels, which logscore does not join or convert."""

import math

import numpy as np

import logscore as ls

ROWS = 500_000
LABELS = ["cat", "dog", "guinea pig"]


class Inputs:
    param_names = ["form"]
    params = [["object labels", "Arrow strings", "Arrow dictionary", "Arrow chunked table"]]
    version = "1"

    def setup(self, form: str) -> None:
        rng = np.random.default_rng(0)
        y, pred = rng.integers(3, size=ROWS), rng.dirichlet(np.ones(3), ROWS)
        self.y, self.pred = np.array(LABELS, object)[y], pred
        if form.startswith("Arrow"):
            try:
                import pyarrow as pa
            except ImportError:
                raise NotImplementedError("needs pyarrow") from None  # asv's signal to skip
            self.y = pa.array(self.y) if form == "Arrow strings" else pa.DictionaryArray.from_arrays(y, LABELS)
            if form.endswith("table"):
                self.pred = pa.concat_tables(pa.table(list(part.T), LABELS) for part in np.array_split(pred, 9))
        expected = -np.log(pred[np.arange(ROWS), y]).mean()
        assert math.isclose(ls.log_loss(self.y, self.pred, labels=LABELS), expected, rel_tol=1e-10)

    def time_log_loss(self, form: str) -> None:
        ls.log_loss(self.y, self.pred, labels=LABELS)

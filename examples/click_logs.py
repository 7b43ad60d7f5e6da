"""Writes a week of made-up clicks, with two models' predictions, as a partitioned Parquet folder.

The new model is a little better everywhere but on tablets in Japan, where it predicts too many clicks.
docs/command.md goes on from here:

    python examples/click_logs.py logs
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

ROWS, USERS = 700_000, 60_000
COUNTRIES = {"us": 0.45, "br": 0.25, "de": 0.2, "jp": 0.0999, "is": 0.0001}
DEVICES = {"phone": 0.6, "desktop": 0.33, "tablet": 0.07}


def click_logs() -> pl.DataFrame:
    rng = np.random.default_rng(0)
    user = rng.integers(USERS, size=ROWS)
    country, device = (rng.choice(list(each), USERS, p=list(each.values()))[user] for each in (COUNTRIES, DEVICES))
    log_odds = rng.normal(-3.5, 1, ROWS)
    fault = 0.8 * ((country == "jp") & (device == "tablet"))
    true, prod, new = (
        1 / (1 + np.exp(-log_odds - error)) for error in (0, rng.normal(0, 0.3, ROWS), rng.normal(0, 0.2, ROWS) + fault)
    )
    day = np.datetime64("2026-03-02") + rng.integers(7, size=ROWS).astype("m8[D]")
    click = rng.random(ROWS) < true
    return pl.DataFrame(
        {"day": day, "user": user, "country": country, "device": device, "click": click, "prod": prod, "new": new}
    )


if __name__ == "__main__":
    click_logs().write_parquet(Path(sys.argv[1]), partition_by="day")

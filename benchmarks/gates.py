"""Simulates the gates' false alarms and power, beside a plain t test."""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special, stats
from tables import table

import logscore as ls

PAGE = Path(__file__).resolve().parent.parent / "docs" / "benchmarks" / "gates.md"
RUNS, GROUPS, USER_ROWS = 1000, 30, 50

METHOD = f"""\
Each row draws the labels {RUNS:,} times for one set of predictions, so a rate near 2.5% is uncertain by half a point.
The click probabilities are log-normal around the rate. There are {GROUPS} groups, whose sizes span 1 to 100.
"Plain t" is Student's test of the same mean and standard error, with Holm's correction over the groups.

- *Equal*: b's odds are 1.5 times a's, and the truth lies between them, where both have the same expected loss. With a
  margin, it lies where b is worse by just that.
- *b is better*: b is the truth, and a's odds are two thirds of it.
- *Uneven weights* are log-normal with a sigma of 1. *Downsampled* keeps one non-click in 20, with a weight of 20.
- *Users* have {USER_ROWS} rows each and are given as `cluster`. Their own rates are gamma-distributed, with a
  standard deviation of three times the mean.
- *Too high* and *too low*: in the largest group a is the truth, and b's odds are off so far that its expected loss
  is 18% higher. The other groups are equal."""


class Case(NamedTuple):
    models: str
    rate: float
    clicks: int  # expected, in all
    data: str = "plain"
    margin: float = 0  # as a share of a's loss


ALARMS = [
    Case("b is better", 0.001, 200),
    *(Case("equal", 0.001, clicks) for clicks in (3, 20, 200, 600)),
    *(
        Case("equal", 0.001, clicks, data)
        for data in ("uneven weights", "downsampled", "users")
        for clicks in (20, 200)
    ),
    Case("equal", 0.001, 200, margin=0.01),
    Case("equal", 0.05, 5000),
    Case("equal", 0.3, 300),
]
POWER = [
    *(Case(models, 0.001, clicks) for models in ("too high", "too low") for clicks in (150, 400)),
    *(Case("too high", 0.001, 400, data) for data in ("uneven weights", "downsampled", "users")),
    Case("too high", 0.05, 400),
]


def expected_loss(truth: Any, p: Any) -> Any:
    return -truth * np.log(p) - (1 - truth) * np.log1p(-p)


def shifted(p: Any, factor: float) -> Any:
    return special.expit(special.logit(p) + np.log(factor))


def models_of(case: Case, rng: np.random.Generator) -> tuple[Any, ...]:
    """The groups, the truth, a and b."""
    shares = np.geomspace(1, 100, GROUPS)
    by = np.arange(GROUPS).repeat(np.round(shares / shares.sum() * case.clicks / case.rate).astype(int))
    p = shifted(case.rate, rng.lognormal(-0.125, 0.5, len(by)))
    if case.models == "b is better":
        return by, p, shifted(p, 1 / 1.5), p
    a, b = shifted(p, 1.5**-0.5), shifted(p, 1.5**0.5)
    unclicked, clicked = (expected_loss(y, b) - (1 + case.margin) * expected_loss(y, a) for y in (0, 1))
    truth = unclicked / (unclicked - clicked)
    if case.models != "equal":
        own = truth[last := by == GROUPS - 1]
        factor = optimize.brentq(
            lambda factor: expected_loss(own, shifted(own, factor)).sum() / expected_loss(own, own).sum() - 1.18,
            *((1, 1000) if case.models == "too high" else (0.001, 1)),
        )
        a[last], b[last] = own, shifted(own, factor)
    return by, truth, a, b


def drawn(case: Case, truth: Any, rng: np.random.Generator) -> dict[str, Any]:
    """The labels, and the weights or clusters."""
    count, extra = len(truth), {}
    if case.data == "users":
        extra["cluster"] = np.arange(count) // USER_ROWS
        truth = truth * rng.gamma(1 / 9, 9, count // USER_ROWS + 1)[extra["cluster"]]
    y = rng.random(count) < truth
    if case.data == "uneven weights":
        extra["sample_weight"] = rng.lognormal(0, 1, count)
    if case.data == "downsampled":
        extra["sample_weight"] = np.where(y, 1.0, 20.0 * (rng.random(count) < 1 / 20))
    return {"y": y} | extra


def plain_chances(figures: dict[str, Any], margin: float) -> Any:
    units = figures["count"] if figures.get("clusters") is None else figures["clusters"]
    with np.errstate(all="ignore"):
        return stats.t.sf((figures["difference"] - margin * figures["log_loss_a"]) / figures["stderr"], units - 1)


def simulated(case: Case) -> list[str]:
    rng = np.random.default_rng(0)
    by, truth, a, b = models_of(case, rng)
    true_difference, margin = (expected_loss(truth, b) - expected_loss(truth, a)).mean(), f"{100 * case.margin:g}%"
    found = []
    for _ in range(RUNS):
        result = ls.compare(pred_a=a, pred_b=b, by=by, worst=0, **drawn(case, truth, rng))
        plain = plain_chances(result.groups.columns(), case.margin) <= 0.025 / len(result.groups)
        if case in POWER:
            found.append([plain[-1], GROUPS - 1 in result.regressions()])
            continue
        overall = [plain_chances(vars(result), case.margin) < 0.025, result.verdict(margin) == "worse"]
        covers = result.interval[0] <= true_difference <= result.interval[1]
        found.append([*overall, covers, plain.any(), bool(result.regressions(margin))])
    clicks = truth[by == GROUPS - 1].sum() if case in POWER else case.clicks
    words = [case.models + f", margin {margin}" * bool(case.margin), case.data, f"{case.rate:g}", f"{clicks:,.0f}"]
    return words + [f"{share:.1%}" for share in np.mean(found, 0)]


def page(alarms: list[list[str]], power: list[list[str]]) -> str:
    first = ["Models", "Data", "Click rate"]
    overall, groups = ["Whole: plain t", "`verdict`", "`interval` covers"], ["Groups: plain t", "`regressions`"]
    parts = [
        "# False alarms and power of the gates\n\nMade by `python benchmarks/gates.py --write`.",
        METHOD,
        "## False alarms\n\nThe aim is 2.5% at most, and 95% for the interval.",
        table([*first, "Clicks", *overall, *groups], alarms, 2),
        "## Power\n\nHow often the group that is 18% worse is found.",
        table([*first, "Clicks in the group", "Plain t", "`regressions`"], power, 2),
    ]
    return "\n\n".join(parts) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="save the tables in the docs")
    writes = parser.parse_args().write
    print(text := page(list(map(simulated, ALARMS)), list(map(simulated, POWER))))
    if writes:
        PAGE.write_text(text)


if __name__ == "__main__":
    main()

"""What a result comes to, in a line or two."""

import math

from logscore.bulk.output.drift import Drift
from logscore.bulk.output.results import Comparison, Report
from logscore.bulk.output.slicing import Slicing
from logscore.bulk.output.words import MARK, amount, counted, number, quoted, some, span, unit_of, unmarked

VERDICTS = {
    "worse": "{b} is worse than {a}{beyond}",
    "better": "{b} is better than {a}",
    "unclear": "{b} is not clearly better than {a}, nor worse{beyond}",
    "untested": "too little evidence to test {b} against {a}",
    None: "{b} against {a}, without labels",
}
ROOM = 100  # characters for a list of groups


def model_names(result: Comparison) -> dict[str, str]:
    """With the letters that the tables and the JSON use."""
    names = dict(zip("ab", result.names, strict=True))
    return {side: side if name == side else f"{quoted(name, 40)} ({side})" for side, name in names.items()}


def _beyond(margin: float | str) -> str:
    size = "".join(margin.split()) if isinstance(margin, str) else f"{margin:g} nats"
    return f" beyond the margin of {size}" if margin else ""


def _groups(slicing: Slicing, keys: list[object]) -> str:
    def word(key: object) -> str:
        pairs = zip(slicing.names, slicing.parts_of(key), strict=True)
        return ", ".join(MARK + unmarked(f"{quoted(name, 24)}={quoted(part, 40)}") + MARK for name, part in pairs)

    return f"{len(keys):,} of {counted(len(slicing.result.groups), 'group')}: {some(keys, ROOM, word, '; ')}"


def of_whole(result: Comparison, margin: float | str) -> list[str]:
    verdict = VERDICTS[result.verdict(margin)].format(**model_names(result), beyond=_beyond(margin))
    if result.difference is None:
        return [
            verdict,
            f"KL(a || b) is {'at least ' * (result.tail_mass is not None)}{amount(result.kl, result.base)}",
        ]
    if result.impossible_a or result.impossible_b:
        sides = "a" * bool(result.impossible_a) + "b" * bool(result.impossible_b)
        return [verdict, f"the loss of {' and of '.join(sides)} is infinite"]
    change = f"log loss, b - a: {number(result.difference, '+#.4g')} {unit_of(result.base)}"
    if result.log_loss_a and math.isfinite(result.difference):
        change += f" ({100 * result.difference / result.log_loss_a:+.3g}%)"
    return [verdict, f"{change}, 95% interval {span(result.interval)}"]


def of_groups(slicing: Slicing) -> list[str]:
    """Where b is worse, and what could not be tested."""
    worse = _groups(slicing, slicing.worse) if slicing.worse else "no group"
    untested = [f"too little evidence to test {_groups(slicing, slicing.untested)}"] if slicing.untested else []
    return [f"b is worse{_beyond(slicing.margin)} in {worse}", *untested]


def of_comparison(slicing: Slicing) -> list[str]:
    verdict, change = of_whole(slicing.result, slicing.margin)
    if not slicing.is_tested:
        return [verdict, change]
    # A regression in one group is news, whatever the whole shows.
    verdict = f"overall, {verdict}" + f"; b is worse in {counted(len(slicing.worse), 'group')}" * bool(slicing.worse)
    return [verdict, change, *of_groups(slicing)]


def of_report(report: Report) -> list[str]:
    return [f"log loss {amount(report.log_loss, report.base, report.stderr)} over {counted(report.count, 'sample')}"]


def of_drift(drift: Drift) -> list[str]:
    column = (drift.inputs or {}).get("columns", {}).get("column")
    subject = "drift" if column is None else f"drift of {quoted(column)}"
    moved = some([each["bin"] for each in drift.moved(3) if each["psi"] > 0], ROOM, lambda name: quoted(name, 30), "; ")
    return [f"{subject} from a to b: PSI {number(drift.psi, '#.4g')}", *[f"moved most: {moved}"] * bool(moved)]

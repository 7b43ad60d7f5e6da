"""Results as text."""

import math
import unicodedata
from collections.abc import Mapping
from typing import Any

from logscore._inputs.keys import key_text
from logscore.bulk.output.base import Ranking, Result
from logscore.bulk.output.results import Comparison, Report

SHOWN_GROUPS = 30
LONGEST_NAME = 60
LINE = 100  # characters, after which a list of names is cut short
MEASURES = {"log_loss": "log loss", "difference": "b - a", "kl": "KL"}
ROLES = {"y": "label", "sample_weight": "weight", "ids": "id", "pred_a": "a", "pred_b": "b"}
CURE = "eps= (--eps on the command line) sets a least probability"


def name_of(key: Any, longest: int = LONGEST_NAME) -> str:
    """A user's text on one line, with nothing in it that a terminal would act on."""
    text = "(missing)" if key is None else key_text(key)
    if text != text.strip() or not text:
        text = f'"{text}"'
    if len(text) > longest:  # names that are alike differ at their ends as often as at their starts
        text = text[:longest] + text[-longest:]
    text = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    return text if len(text) <= longest else f"{text[: longest // 2 - 1]}...{text[2 - (longest + 1) // 2 :]}"


def unit_of(base: float | None) -> str:
    return "nats" if base in (None, math.e) else "bits" if base == 2 else f"base {base:g}"


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _number(value: float | None, spec: str = "#.6g") -> str:
    return "n/a" if value is None or math.isnan(value) else format(value, spec).removesuffix(".")


def _table(rows: list[list[str]], left: int = 1) -> str:
    """The first `left` columns are flush left, and the others flush right."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [cell + gap if i < left else gap + cell for i, (cell, gap) in enumerate(zip(row, gaps, strict=True))]
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)


def _with_error(value: float | None, stderr: float | None, base: float | None) -> str:
    error = "" if stderr is None or math.isnan(stderr) else f" +/- {stderr:#.3g}"
    return "n/a" if value is None or math.isnan(value) else f"{_number(value)}{error} {unit_of(base)}"


def _quantiles(columns: dict[str, dict[float, float]]) -> str:
    rows = [["quantile", *columns]]
    for level in sorted({level for quantiles in columns.values() for level in quantiles}):
        cells = [_number(quantiles[level], "#.3g") if level in quantiles else "" for quantiles in columns.values()]
        rows.append([{0: "min", 1: "max"}.get(level, f"{100 * level:g}%"), *cells])  # type: ignore[call-overload]
    return _table(rows)


def _worst(records: list[dict[str, Any]], title: str) -> str:
    has_ids = any("id" in record for record in records)
    rows = [["worst sample", *["id"] * has_ids, title]]
    rows += [[str(each["index"]), *[name_of(each.get("id"))] * has_ids, _number(each["value"])] for each in records]
    return _table(rows, 1 + has_ids) if records else ""


def ranking_of(groups: Mapping[Any, Any], limit: int) -> Ranking:
    return groups.ranking(limit) if groups else Ranking([])  # type: ignore[attr-defined]


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def what_was_cut(ranking: Ranking) -> list[str]:
    """A few phrases, or none if every group is shown."""
    if not ranking.cut:
        return []
    phrases = [
        f"the {len(ranking.shown)} worst groups are shown, and {ranking.cut:,} more are not",
        f"those hold {_count(ranking.cut_samples, 'sample')}, and their highest "
        f"{MEASURES[ranking.measure]} is {_number(ranking.cut_highest, '#.4g')}",
    ]
    return phrases + [f"b is clearly worse in {ranking.cut_worse or 'none'} of them"] * (
        ranking.measure == "difference"
    )


def _groups(groups: Mapping[Any, Any], columns: dict[str, Any]) -> str:
    ranking = ranking_of(groups, SHOWN_GROUPS)
    rows = [["group", "samples", *columns]]
    for key, each in ranking.shown:
        rows.append([name_of(key), f"{each.count:,}", *(cell(each) for cell in columns.values())])
    return "\n".join([_table(rows), *what_was_cut(ranking)]) if ranking.shown else ""


def _some(names: list[Any], room: int) -> str:
    """As many as fit, and the last."""
    shown = [name_of(name, 24) for name in names[: room // 3]]
    while len(shown) > 1 and len(", ".join(shown)) > room:
        shown.pop()
    rest = [f"... {name_of(names[-1], 24)} ({len(names):,} in all)"] if len(shown) < len(names) else []
    return ", ".join(shown + rest)


def _inputs(inputs: dict[str, Any] | None) -> str:
    if inputs is None:
        return ""
    read = _count(inputs["files"], "file") if inputs["files"] else "tables in memory"
    read += f" ({inputs['encoding']})" * bool(inputs["encoding"])
    left_out = {"file": inputs.get("files_left_out"), "sample": inputs["left_out"]}
    if counts := [_count(count, noun) for noun, count in left_out.items() if count]:
        read += f", and left out {' and '.join(counts)}"
    room = LINE // max(1, sum(isinstance(names, list) for names in inputs["columns"].values())) - 20
    roles = [
        f"{ROLES.get(role, role)}: {_some(names, room) if isinstance(names, list) else name_of(names, 24)}"
        for role, names in inputs["columns"].items()
    ]
    rows = [["read", read], ["columns", "; ".join(roles)], ["classes", _some(inputs["classes"] or [], LINE - 20)]]
    return _table([row for row in rows if row[1]], 2)


def _samples_have(count: int) -> str:
    return "1 sample has" if count == 1 else f"{count:,} samples have"


def _interval(result: Comparison) -> str:
    if result.interval is None or math.isnan(result.interval[0]):
        return "n/a"
    return " to ".join(_number(end, "+#.4g") for end in result.interval)


def _verdict(result: Comparison) -> str:
    low, high = result.interval or (math.nan, math.nan)
    return " (b is worse)" if low > 0 else " (b is better)" if high < 0 else " (no clear difference)" * (low <= 0)


def _describe_report(report: Report) -> list[str]:
    rows = [
        ["samples", f"{report.count:,}"],
        ["log loss", _with_error(report.log_loss, report.stderr, report.base)],
        ["perplexity", _number(report.perplexity)],
        ["normalized entropy", _number(report.normalized_entropy)],
    ]
    columns = {
        "log loss": lambda group: _number(group.log_loss),
        "stderr": lambda group: _number(group.stderr, "#.3g"),
        "norm. entropy": lambda group: _number(group.normalized_entropy, "#.4g"),
    }
    if report.calibration is not None:
        rows.append(["calibration", _number(report.calibration)])
        columns["calibration"] = lambda group: _number(group.calibration, "#.4g")
    note = f"{_samples_have(report.impossible)} an infinite loss, from a probability of 0 for what happened.\n{CURE}."
    return [
        _table(rows, 2),
        note if report.impossible else "",
        _quantiles({"log loss": report.quantiles}),
        _groups(report.groups, columns),
        _worst(report.worst, "log loss"),
    ]


def _describe_comparison(result: Comparison) -> list[str]:
    rows = [["samples", f"{result.count:,}" + (f" in {result.clusters:,} clusters" if result.clusters else "")]]
    quantiles, columns = {"KL": result.kl_quantiles}, {}
    if result.delta_p is not None:
        rows += [
            ["log loss a", f"{_number(result.log_loss_a)} (perplexity {_number(result.perplexity_a)})"],
            ["log loss b", f"{_number(result.log_loss_b)} (perplexity {_number(result.perplexity_b)})"],
            ["difference b - a", _with_error(result.difference, result.stderr, result.base)],
            ["95% interval", _interval(result) + _verdict(result)],
            ["perplexity b / a", _number(result.perplexity_ratio)],
            [
                "delta p",
                f"mean {_number(result.delta_p['mean'], '+#.4g')}, RMS {_number(result.delta_p['rms'], '#.4g')}",
            ],
        ]
        quantiles["delta p"] = result.delta_p["quantiles"]
        columns = {
            "log loss a": lambda group: _number(group.log_loss_a),
            "log loss b": lambda group: _number(group.log_loss_b),
            "b - a": lambda group: _number(group.difference, "+#.4g"),
            "95% interval": _interval,
        }
    rows += [
        ["KL(a || b)", _with_error(result.kl, result.kl_stderr, result.base)],
        ["same top class", _number(result.same_top, ".3%")],
    ]
    columns["KL"] = lambda group: _number(group.kl, "#.4g")
    columns["same top"] = lambda group: _number(group.same_top, ".1%")
    infinite = {"loss under a": result.impossible_a, "loss under b": result.impossible_b, "KL": result.kl_infinite}
    notes = [f"{_samples_have(count)} an infinite {what}.\n" for what, count in infinite.items() if count]
    return [
        _table(rows, 2),
        f"{''.join(notes)}{CURE}." if notes else "",
        _quantiles(quantiles),
        _groups(result.groups, columns),
        _worst(result.worst, "KL"),
    ]


def describe(result: Result) -> str:
    sections = _describe_report(result) if isinstance(result, Report) else _describe_comparison(result)  # type: ignore[arg-type]
    return "\n\n".join(filter(None, [_inputs(result.inputs), *sections]))

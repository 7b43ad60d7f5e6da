"""What each kind of result shows, once for text, Markdown and HTML."""

from collections.abc import Callable
from typing import Any

from logscore.bulk.output import headlines
from logscore.bulk.output.base import Result
from logscore.bulk.output.blocks import Block, Lines, Table
from logscore.bulk.output.drift import Drift
from logscore.bulk.output.results import Comparison, Report
from logscore.bulk.output.slicing import Slicing
from logscore.bulk.output.words import amount, counted, number, quoted, some, span

SHOWN_ROWS = 30
LINE = 100  # characters, after which a list of names is cut short
VOCABULARY = 100  # more classes than this are taken for tokens
ROLES = {"y": "label", "sample_weight": "weight", "ids": "id", "pred_a": "a", "pred_b": "b"}
CURE = "eps= (--eps on the command line) sets a least probability."

Cell = Callable[[Any], str]


def _figure(name: str, spec: str = "#.6g") -> Cell:
    return lambda result: number(getattr(result, name), spec)


def _pairs(rows: dict[str, str]) -> Table:
    return Table(None, [[name, value] for name, value in rows.items() if value], left=2)


def _inputs(inputs: dict[str, Any] | None) -> Table:
    if inputs is None:
        return _pairs({})
    read = counted(inputs["files"], "file") if inputs["files"] else "tables in memory"
    read += f" ({quoted(inputs['encoding'])})" * bool(inputs["encoding"])
    left_out = {"file": inputs.get("files_left_out"), "sample": inputs["left_out"]}
    if counts := [counted(count, noun) for noun, count in left_out.items() if count]:
        read += f", and left out {' and '.join(counts)}"
    room = LINE // max(1, sum(isinstance(names, list) for names in inputs["columns"].values())) - 20
    roles = [
        f"{ROLES.get(role, role)}: {some(names, room) if isinstance(names, list) else quoted(names, 24)}"
        for role, names in inputs["columns"].items()
    ]
    classes = some(inputs.get("classes") or [], LINE - 20)
    classes += f"; calibration is that of {quoted(inputs['positive'])}" if "positive" in inputs else ""
    return _pairs({"read": read, "columns": "; ".join(roles), "classes": classes})


def _samples(result: Report | Comparison) -> str:
    return f"{result.count:,}" + (f" in {counted(result.clusters, 'cluster')}" if result.clusters else "")


def _infinite(counts: dict[str, int | None]) -> Lines:
    lines = [
        f"{counted(count, 'sample')} {'has' if count == 1 else 'have'} an infinite {what}."
        for what, count in counts.items()
        if count
    ]
    return Lines(lines and [*lines, CURE])


def _quantiles(columns: dict[str, dict[float, float]]) -> Table:
    rows = []
    for level in sorted({level for quantiles in columns.values() for level in quantiles}):
        cells = [number(quantiles[level], "#.3g") if level in quantiles else "" for quantiles in columns.values()]
        rows.append([{0.0: "min", 1.0: "max"}.get(level, f"{100 * level:g}%"), *cells])
    return Table(["quantile", *columns], rows, folded="Quantiles")


def _worst(records: list[dict[str, Any]], title: str) -> Table:
    has_ids = any("id" in record for record in records)
    rows = [[str(each["index"]), *[quoted(each.get("id"))] * has_ids, number(each["value"])] for each in records]
    return Table(["worst sample", *["id"] * has_ids, title], rows, 1 + has_ids, folded="Worst samples")


def _groups(slicing: Slicing, columns: dict[str, Cell]) -> Table:
    parts, notes = slicing.shown(SHOWN_ROWS)
    has_findings = any(key in slicing.findings for key, _ in parts)
    words = [*map(quoted, slicing.names), *["b is"] * has_findings]
    rows = [
        [*map(quoted, slicing.parts_of(key)), *[slicing.findings.get(key, "")] * has_findings, f"{part.count:,}"]
        + [cell(part) for cell in columns.values()]
        for key, part in parts
    ]
    return Table([*words, "samples", *columns], rows, len(words), notes)


def _reliability(bins: list[dict[str, Any]]) -> Table:
    rows = [
        [number(each["predicted"], "#.4g"), number(each["observed"], "#.4g"), f"{each['count']:,}"] for each in bins
    ]
    return Table(["predicted", "observed", "samples"], rows, 0, folded="Reliability")


def _report(report: Report, slicing: Slicing) -> list[Block]:
    rows = {"samples": _samples(report), "log loss": amount(report.log_loss, report.base, report.stderr)}
    columns = {"log loss": _figure("log_loss"), "stderr": _figure("stderr", "#.3g")}
    if report.miscalibration is not None:
        rows["  = uncertainty"] = number(report.uncertainty)
        rows["  - discrimination"] = number(report.discrimination)
        rows["  + miscalibration"] = number(report.miscalibration)
    if report.classes > 2:
        rows["perplexity"] = number(report.perplexity)
    if report.classes > VOCABULARY:
        columns["perplexity"] = _figure("perplexity", "#.4g")
    else:
        rows["normalized entropy"] = number(report.normalized_entropy)
        columns["norm. entropy"] = _figure("normalized_entropy", "#.4g")
    if report.calibration is not None:
        rows["calibration"] = number(report.calibration)
        columns["calibration"] = _figure("calibration", "#.4g")
    if report.accuracy is not None:
        rows |= {"accuracy": number(report.accuracy, ".3%"), "ECE": number(report.ece, "#.4g")}
        columns |= {"accuracy": _figure("accuracy", ".1%")} if report.classes > 2 else {}
    return [
        _inputs(report.inputs),
        _pairs(rows),
        _infinite({"loss, from a probability of 0 for what happened": report.impossible}),
        *(_groups(each, columns) for each in slicing.with_margins()),
        _reliability(report.reliability or []),
        _quantiles({"log loss": report.quantiles}),
        _worst(report.worst, "log loss"),
    ]


def _comparison(result: Comparison, slicing: Slicing) -> list[Block]:
    rows, quantiles, columns = {"samples": _samples(result)}, {"KL": result.kl_quantiles}, {}
    if result.delta_p is not None:
        for side in "ab":
            rows[f"log loss {side}"] = number(getattr(result, f"log_loss_{side}"))
            columns[f"log loss {side}"] = _figure(f"log_loss_{side}")
        rows["difference b - a"] = amount(result.difference, result.base, result.stderr)
        if result.classes > 2:
            each = f"a {number(result.perplexity_a)}, b {number(result.perplexity_b)}"
            rows["perplexity"] = f"{each}, b / a {number(result.perplexity_ratio)}"
        rows["delta p"] = f"mean {number(result.delta_p['mean'], '+#.4g')}, RMS {number(result.delta_p['rms'], '#.4g')}"
        quantiles["delta p"] = result.delta_p["quantiles"]
        columns |= {"b - a": _figure("difference", "+#.4g"), "95% interval": lambda group: span(group.interval)}
    rows["KL(a || b)"] = amount(result.kl, result.base, result.kl_stderr)
    rows["same top class"] = number(result.same_top, ".3%")
    columns |= {"KL": _figure("kl", "#.4g"), "same top": _figure("same_top", ".1%")}
    return [
        Lines(headlines.of_comparison(slicing), is_headline=True),
        _inputs(result.inputs),
        _pairs(rows),
        _infinite({"loss under a": result.impossible_a, "loss under b": result.impossible_b, "KL": result.kl_infinite}),
        *(_groups(each, columns) for each in slicing.with_margins()),
        _quantiles(quantiles),
        _worst(result.worst, "KL"),
    ]


def shown_bins(drift: Drift, room: int) -> tuple[list[dict[str, Any]], tuple[str, ...]]:
    """The bins that moved most, in their own order. Then a phrase on those that were cut."""
    moved = set(map(id, drift.moved(room)))
    cut = [each["psi"] for each in drift.bins if id(each) not in moved]
    note = f"the {room} bins that moved most are shown; {len(cut):,} more add {number(sum(cut), '#.4g')} to the PSI"
    return [each for each in drift.bins if id(each) in moved], (note,) * bool(cut)


def _drift(drift: Drift) -> list[Block]:
    figures = {"PSI": drift.psi, "KL(b || a)": drift.kl, "Jensen-Shannon": drift.js}
    rows = {"samples": f"a {drift.count_a:,}, b {drift.count_b:,}"}
    bins, notes = shown_bins(drift, SHOWN_ROWS)
    cells = [
        [quoted(each["bin"]), *(f"{each[f'count_{side}']:,}" for side in "ab")]
        + [*(number(each[f"share_{side}"], ".2%") for side in "ab"), number(each["psi"], "#.3g")]
        for each in bins
    ]
    return [
        Lines(headlines.of_drift(drift), is_headline=True),
        _inputs(drift.inputs),
        _pairs(rows | {name: amount(value, drift.base) for name, value in figures.items()}),
        Table(["bin", "samples a", "samples b", "share a", "share b", "PSI"], cells, notes=notes),
    ]


def sections_of(result: Result, margin: float | str = 0) -> list[Block]:
    if isinstance(result, Drift):
        blocks = _drift(result)
    else:
        describe: Any = _report if isinstance(result, Report) else _comparison
        blocks = describe(result, Slicing(result, margin))
    return [each for each in blocks if (each.lines if isinstance(each, Lines) else each.rows)]

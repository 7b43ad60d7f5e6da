"""The gates: flags that turn a result into an exit status."""

import math
from argparse import Namespace
from dataclasses import fields
from typing import Any, NamedTuple

from logscore._errors import listing
from logscore.bulk.output import headlines
from logscore.bulk.output.base import Result
from logscore.bulk.output.blocks import Block, Lines, Table
from logscore.bulk.output.slicing import Slicing
from logscore.bulk.output.strict_json import NOT_FIGURES, figures_of
from logscore.bulk.output.words import counted, quoted, unmarked
from logscore.bulk.summary.gates import parsed_margin
from logscore.cli.conditions import Condition, figure_in

PASSED, FAILED, UNDECIDED = range(3)  # also the exit statuses
WORDS = ("passed", "failed", "undecided")
LONGEST = 400  # characters of a condition, or of a reason that may hold keys


class Outcome(NamedTuple):
    gate: str
    status: int
    reason: str  # with `quoted` names

    @property
    def sentence(self) -> str:
        verb = "failed" if self.status == FAILED else "cannot decide"
        return unmarked(f"{quoted(self.gate, LONGEST)} {verb}: {self.reason}")


def checked_margin(arguments: Namespace) -> float | str:
    """Refuses the flags of a comparison that could not act, before any data is read."""
    if arguments.command != "compare":
        return 0
    for name in ("fail_if_worse", "fail_if_group_worse", "margin"):
        if getattr(arguments, name) and not (arguments.label or arguments.truth):
            raise ValueError(f"--{name.replace('_', '-')} is about log losses, so it needs --label or --truth")
    if arguments.fail_if_group_worse and not (arguments.by or arguments.multilabel):
        raise ValueError("--fail-if-group-worse needs groups: give them with --by")
    nats, share = parsed_margin(0 if arguments.margin is None else arguments.margin)
    return arguments.margin if share else nats


def check_conditions(kind: type[Result], conditions: list[Condition]) -> None:
    """As far as that needs no data."""
    known = [own.name for own in fields(kind) if own.name not in NOT_FIGURES]
    for condition in conditions:
        if condition.first_step not in known and not (condition.first_step == "by" and "by_names" in known):
            raise ValueError(f"--fail-if: there is no figure {condition.first_step!r}; the JSON has {listing(known)}")


def _of_whole(result: Any, margin: float | str) -> tuple[int, str]:
    verdict, reason = result.verdict(margin), "; ".join(headlines.of_whole(result, margin))
    if verdict == "worse":
        return FAILED, reason
    if not all(map(math.isfinite, result.interval)):
        cause = "a's loss is infinite; try --eps" if result.impossible_a else "it needs two or more independent samples"
        return UNDECIDED, f"the interval is undefined, because {cause}"
    # A model that looks worse must not pass only because the samples are too few to prove it.
    return UNDECIDED if verdict == "untested" and result.difference > 0 else PASSED, reason


def _of_groups(result: Any, margin: float | str) -> tuple[int, str]:
    slicing = Slicing(result, margin)
    untested = f"; {len(slicing.untested):,} untested" * bool(slicing.untested)
    if len(slicing.untested) == len(slicing.keys) and result.verdict(margin) == "worse":
        return UNDECIDED, "b is worse overall, but no group has enough independent samples for a test"
    return FAILED if slicing.worse else PASSED, headlines.of_groups(slicing)[0] + untested


def _of_condition(condition: Condition, figures: dict[str, Any]) -> tuple[int, str]:
    try:
        value = figure_in(figures, condition.figure)
    except LookupError as error:
        return UNDECIDED, quoted(error, LONGEST)
    # With every digit where fewer would seem to contradict the outcome.
    shown = f"{value:.6g}" if condition.holds(float(f"{value:.6g}")) == condition.holds(value) else repr(value)
    shown = f"{value:,.0f}" if value.is_integer() and abs(value) < 2**53 else shown
    return FAILED if condition.holds(value) else PASSED, f"{quoted(condition.figure, LONGEST)} is {shown}"


def outcomes_of(result: Any, arguments: Namespace, margin: float | str) -> list[Outcome]:
    tests = {"fail_if_worse": _of_whole, "fail_if_group_worse": _of_groups}
    outcomes = [
        Outcome(f"--{name.replace('_', '-')}", *test(result, margin))
        for name, test in tests.items()
        if vars(arguments).get(name)
    ]
    if not arguments.fail_if:
        return outcomes
    needs_groups = any(condition.first_step in ("groups", "by") for condition in arguments.fail_if)
    figures = result.to_dict() if needs_groups else figures_of(result)
    return outcomes + [Outcome(f"--fail-if '{each.text}'", *_of_condition(each, figures)) for each in arguments.fail_if]


def status_of(outcomes: list[Outcome]) -> int:
    return max((each.status for each in outcomes), default=PASSED)


def as_dict(outcomes: list[Outcome]) -> dict[str, Any]:
    gates = [{"gate": each.gate, "outcome": WORDS[each.status], "reason": unmarked(each.reason)} for each in outcomes]
    return {"outcome": WORDS[status_of(outcomes)], "gates": gates} if outcomes else {}


def as_blocks(outcomes: list[Outcome]) -> list[Block]:
    if not outcomes:
        return []
    status = status_of(outcomes)
    count = sum(each.status == status for each in outcomes)
    rows = [[WORDS[each.status], quoted(each.gate, LONGEST), each.reason] for each in outcomes]
    return [
        Lines([f"{WORDS[status].upper()}: {count} of {counted(len(outcomes), 'gate')}"], is_headline=True),
        Table(["outcome", "gate", "reason"], rows, left=3),
    ]

"""Tables that are paired by position must not show that their rows stand in different orders."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from logscore._errors import BadInput, Option, Words
from logscore.bulk.sources.roles import Witness
from logscore.bulk.sources.rows import Field, Rows
from logscore.bulk.sources.series import TEXT, as_text, keys_in, shown

# Two models' own outputs, such as a predicted class, may be each other's in another order by chance. But they do not
# then take many values, or disagree almost as often as unrelated rows would.
MANY_VALUES = 8
MANY_ROWS = 12


def _numbers_if_spelled(keys: pl.Series, others: pl.DataType) -> pl.Series:
    """A CSV file spells what another file stores as a number or a truth value."""
    if not (
        keys.dtype == pl.Boolean or (isinstance(keys.dtype, TEXT) and (others.is_numeric() or others == pl.Boolean))
    ):
        return keys
    texts = keys.cast(pl.String)
    plain = texts.str.to_lowercase().replace({"true": "1", "false": "0"}).str.strip_suffix(".0")
    return plain.cast(pl.Int128, strict=False).cast(pl.String).fill_null(texts)


def _comparable(a: pl.Series, b: pl.Series) -> tuple[pl.Series, pl.Series]:
    if isinstance(a.dtype, TEXT) and isinstance(b.dtype, TEXT) and not a.equals(b):  # 1 in one file, and 1.0 in another
        return _numbers_if_spelled(a, pl.Int64()), _numbers_if_spelled(b, pl.Int64())
    if a.dtype == b.dtype:
        return a, b
    if a.dtype.is_integer() and b.dtype.is_integer():
        return a.cast(pl.Int128, strict=False), b.cast(pl.Int128, strict=False)
    a, b = _numbers_if_spelled(a, b.dtype), _numbers_if_spelled(b, a.dtype)
    return as_text(a, b.dtype), as_text(b, a.dtype)


@dataclass
class _Evidence:
    witness: Witness
    example: str = ""  # of a row that differs
    balance: int = 0  # the digests of one side's differing values less the other's: 0 if they are the same values
    has_repeats: bool = False
    differing: int = 0  # rows
    differing_by_chance: float = 0
    values: set[str] = field(default_factory=set)  # a few that differ

    def add(self, fields: list[Field]) -> None:
        stored = list(map(keys_in, fields))
        a, b = _comparable(*stored)
        rows = a.ne_missing(b).arg_true()
        if not len(rows):
            return
        if not self.example:
            held = [
                f"{each.place(rows[0])} holds {shown(keys, rows[0])!r}"
                for each, keys in zip(fields, stored, strict=True)
            ]
            self.example = ", but ".join(held)
        self.has_repeats = self.has_repeats or any(each.n_unique() < len(each) for each in (a, b))
        if self.witness.weight == "must agree":
            raise self.refusal()
        ours, theirs = (as_text(each.gather(rows), each.dtype) for each in (a, b))
        self.balance += int(ours.hash().to_numpy().sum()) - int(theirs.hash().to_numpy().sum())
        self.differing += len(rows)
        self.differing_by_chance += len(a) - float((a.unique_counts().cast(pl.Float64) ** 2).sum()) / len(a)
        if len(self.values) < MANY_VALUES:
            self.values.update(ours.unique().head(MANY_VALUES))

    @property
    def shows_disorder(self) -> bool:
        is_reordered = bool(self.example) and self.balance % 2**64 == 0
        if self.witness.weight == "describes rows":
            return is_reordered or (bool(self.example) and not self.has_repeats)
        look_unrelated = self.differing >= max(MANY_ROWS, 0.6 * self.differing_by_chance)
        return is_reordered and (not self.has_repeats or len(self.values) >= MANY_VALUES or look_unrelated)

    def refusal(self) -> BadInput:
        witness = self.witness
        join: Words = (
            "sort both alike, or join them on an id with ",
            Option("on", None if self.has_repeats else witness.name),
        )
        if witness.weight != "must agree":
            join += (
                "; if they do belong together as they stand, drop that column or name their id with ",
                Option("ids"),
            )
        return BadInput(f"the rows are not in the same order: {self.example}; ", *join)


def in_checked_order(batches: Iterator[Rows], witnesses: list[Witness]) -> Iterator[Rows]:
    evidence = list(map(_Evidence, witnesses))
    start = 0
    for batch in batches:
        # A later file may lack a column, or hold it in a form that cannot be read.
        evidence = [
            each
            for each in evidence
            if all(isinstance(role, range) or role in batch.columns for role in each.witness.roles)
        ]
        for each in evidence:
            each.add([_field(role, batch, start) for role in each.witness.roles])
        yield batch
        start += batch.count
    for each in evidence:
        if each.shows_disorder:
            raise each.refusal()


def _field(role: str | range, batch: Rows, start: int) -> Field:
    if isinstance(role, str):
        return batch.columns[role]
    first = role.start + start * role.step
    index = pl.int_range(first, first + batch.count * role.step, role.step, eager=True)
    return Field(index, [], lambda row: f"row {start + row} of an index that pandas saved")

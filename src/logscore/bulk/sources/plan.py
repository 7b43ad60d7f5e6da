"""Turns sources and their roles into parts."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
from numpy.exceptions import AxisError
from numpy.typing import NDArray

from logscore._driver.driver import whole_shape
from logscore._errors import BadInput, Option, located
from logscore.bulk.forks import require_polars
from logscore.bulk.sources.formats.tensors import Tensor
from logscore.bulk.sources.parts import Part, in_order, part_bytes
from logscore.bulk.sources.roles import Assignment, Witness
from logscore.bulk.sources.rows import ROLES, Reading, Rows, side_by_side
from logscore.bulk.sources.sources import Frame, Tables, Tensors
from logscore.bulk.summary.by import is_by
from logscore.bulk.summary.tokens import PRECEDING, check_shape, lies_at_prediction
lazy from logscore.bulk.sources.join import Spare, joined
lazy from logscore.bulk.sources.order import in_checked_order

Step = Callable[[Iterator[Rows]], Iterator[Rows]]
Watch = Callable[[Iterator[Part]], Iterator[Part]]  # sees the parts of the first source go by
Piece = Callable[[], Iterator[Rows]]
Drop = Literal["first", "last"] | None
Shape = tuple[int, ...]


@dataclass
class _Stream:
    """One role's tensors, file after file."""

    role: str
    tensors: list[Tensor]
    axes: list[int | None]  # of the classes

    @property
    def shapes(self) -> list[Shape]:
        return [tensor.sample_shape(axis) for tensor, axis in zip(self.tensors, self.axes, strict=True)]

    def counts(self, shift: bool) -> list[int]:
        return [math.prod(shape[:-1]) * (shape[-1] - shift) for shape in self.shapes]

    def pieces(self, shift: bool, size: int) -> list[list[Piece]]:
        """For each run of `size` samples, where they lie."""
        drop: Drop = None if not shift else "last" if lies_at_prediction(self.role) else "first"
        runs, start = list[list[Piece]](), 0
        for tensor, axis, count in zip(self.tensors, self.axes, self.counts(shift), strict=True):
            for first in range(start - start % size, start + count, size) if count else ():
                runs += [[]] * (first >= start)
                span = range(max(first - start, 0), min(first + size - start, count))
                runs[-1].append(partial(tensor.batches, self.role, axis, drop, span))
            start += count
        return runs


def _in_turn(pieces: list[Piece]) -> Iterator[Rows]:
    return (batch for piece in pieces for batch in piece())


def _paired(names: list[str], runs: tuple[list[Piece], ...]) -> Iterator[Rows]:
    batches = _in_turn(runs[0])
    for name, run in zip(names[1:], runs[1:], strict=True):
        batches = side_by_side(batches, _in_turn(run), (names[0], name))
    return batches


def _through(step: Step, read: Piece) -> Iterator[Rows]:
    return step(read())


def _with_steps(steps: list[Step], part: Part) -> Part:
    for step in steps:
        part = part._replace(read=partial(_through, step, part.read))
    return part


def _ending_with(roles: list[str], batches: Iterator[Rows]) -> Iterator[Rows]:
    for batch in batches:
        batch.columns |= {role: batch.columns.pop(role) for role in roles if role in batch.columns}
        yield batch


def _stacked(shapes: list[Shape]) -> Shape | None:
    """The shape of the files' samples laid end to end, if they have one."""
    return (sum(shape[0] for shape in shapes), *shapes[0][1:]) if len({s[1:] for s in shapes}) == 1 else None


def _squeezed(shapes: list[Shape]) -> list[Shape]:
    return [shape[1:] if len(shape) > 1 and shape[0] == 1 else shape for shape in shapes]


def _spread_like(lead: _Stream, other: _Stream) -> _Stream:
    """Broadcasts such tensors as have one value for each sequence, or for each position."""
    own, wanted, whole = other.shapes, lead.shapes, _stacked(lead.shapes)
    if _squeezed(own) == _squeezed(wanted):
        return other
    if whole and len(own) != len(wanted):  # they are cut into files in another way
        wanted = [whole] if len(own) == 1 else [(shape[0], *whole[1:]) for shape in own]
    tensors, axes = list(other.tensors), list(other.axes)
    for at, (shape, samples) in enumerate(zip(own, wanted, strict=False)):
        is_unclear = other.role == "sample_weight" and len(shape) < len(samples)  # of sequences, or of positions?
        if shape != samples and len(samples) > 1 and not is_unclear:
            with located(tensors[at].name):
                check_shape(other.role, shape, samples)
            if whole_shape([samples, shape]) == samples:
                tensors[at], axes[at] = replace(tensors[at], spread=samples), None
    return _Stream(other.role, tensors, axes)


@dataclass
class Plan:
    assignments: list[Assignment]
    readings: dict[str, Reading]
    axis: int | None  # of the predictions' classes; None if they have none
    shift: bool
    witnesses: list[Witness]
    ignores_extra: bool
    steps: list[Step] = field(default_factory=list)  # which check or leave out rows, once they are paired
    by_roles: list[str] = field(default_factory=list)  # in the order of the keys

    def _class_axis(self, tensor: Tensor, role: str, sample_axes: int) -> int | None:
        ndim = len(tensor.shape)
        if not ndim:
            raise ValueError(f"{tensor.name}: holds a single value, and not one for each sample")
        if role.startswith("pred") and ndim > 1 or role == "y" and ndim > sample_axes and tensor.shape[-1] > 1:
            if self.axis is None:
                return None
            if not -ndim <= self.axis < ndim:
                raise AxisError(self.axis, ndim, tensor.name)
            return self.axis % ndim
        return ndim - 1 if ndim > sample_axes and tensor.shape[-1] == 1 else None

    @cached_property
    def _streams(self) -> list[_Stream]:
        streams: list[_Stream] = []
        for each in self.assignments:
            if not isinstance(each.source, Tensors):
                continue
            for role, name in each.roles.items():
                leads = streams and isinstance(self.assignments[0].source, Tensors)
                sample_axes = len(streams[0].shapes[0]) if leads else 1
                tensors: list[Tensor] = [*each.source.top_k] if role == "pred_a" else []
                tensors = tensors or each.source.tensors(name)
                axes = [self._class_axis(tensor, role, sample_axes) for tensor in tensors]
                streams.append(_Stream(role, tensors, axes))
                if leads and role != "y" and not role.startswith("pred"):
                    streams[-1] = _spread_like(streams[0], streams[-1])
                self._check_shapes(streams[0], streams[-1])
                if role == "mask" and self.shift:
                    streams.append(replace(streams[-1], role=PRECEDING))
        return streams

    def _check_shapes(self, lead: _Stream, other: _Stream) -> None:
        if _squeezed(lead.shapes) == _squeezed(other.shapes):
            return
        whole = _stacked(lead.shapes)
        if whole and whole == _stacked(other.shapes) and not (self.shift and len(whole) == 1):
            return
        pairs = enumerate(zip(lead.shapes, other.shapes, strict=False))
        at = next((at for at, (a, b) in pairs if a != b), -1)
        a, b = (f"{each.tensors[at].name} has shape {each.tensors[at].shape}" for each in (lead, other))
        counts = f" (of {len(lead.tensors)} and {len(other.tensors)} files)" * (len(lead.tensors + other.tensors) > 2)
        is_top_k = lead.role == "pred_a" and getattr(self.assignments[0].source, "top_k", None)
        note = "; for a TopK that is its samples before any shift, and then k" if is_top_k else ""
        raise ValueError(f"the samples do not match: {a}, but {b}{counts}{note}")

    @property
    def _sample_shapes(self) -> list[Shape]:
        """Of each file's scored samples, where the predictions are tensors that give them one."""
        if self.steps or not isinstance(self.assignments[0].source, Tensors):
            return []
        return [(*shape[:-1], shape[-1] - self.shift) for shape in self._streams[0].shapes]

    @property
    def sample_shape(self) -> Shape | None:
        return _stacked(self._sample_shapes)

    @cached_property
    def _corners(self) -> NDArray[Any]:
        """The samples before each file's, and the places on the first axis."""
        return np.cumsum([(0, 0), *((math.prod(shape), shape[0]) for shape in self._sample_shapes)], 0)

    def positions(self, flat: NDArray[Any]) -> NDArray[Any]:
        """Gives the tensors' axes back to some samples, whose first axis here counts them all."""
        shapes, corners = self._sample_shapes, self._corners
        if len(set(map(len, shapes))) != 1:
            return flat
        files = corners[:, 0].searchsorted(flat[:, 0], "right") - 1
        places, axes = flat[:, 0] - corners[files, 0], list[Any]()
        for lengths in np.array(shapes)[files].T[:0:-1]:
            places, within = np.divmod(places, lengths)
            axes.insert(0, within)
        return np.column_stack([places + corners[files, 1], *axes, flat[:, 1:]])

    def _tensor_parts(self) -> Iterator[Part]:
        lead = self._streams[0]
        if self.shift and (min(lead.counts(True)) < 0 or not any(lead.counts(True))):
            shortest = lead.tensors[np.argmin([shape[-1] for shape in lead.shapes])]
            raise ValueError(f"{shortest.name}: shift needs sequences of at least 2 positions")
        tensors = [tensor for stream in self._streams for tensor in stream.tensors]
        count = max(1, sum(self._streams[0].counts(self.shift)))
        total = max(1, sum(math.prod(tensor.shape) * tensor.dtype.itemsize for tensor in tensors))
        can_seek = not any(tensor.member for tensor in tensors)  # an archive is unpacked from its start
        size = -(-count * part_bytes(total) // total) if can_seek else count
        names = [stream.tensors[0].name for stream in self._streams]
        for runs in zip(*(stream.pieces(self.shift, size) for stream in self._streams), strict=True):
            yield Part(names[0], partial(_paired, names, runs), size / count, size >= count)

    def _parts_of(self, each: Assignment, portable: bool = False) -> Iterator[Part]:
        source = each.source
        return (
            self._tensor_parts() if isinstance(source, Tensors) else source.parts(each.roles, self.readings, portable)
        )

    def _in_step(self, watch: Watch, threads: int) -> Iterator[Rows]:
        """The rows of several sources, paired or joined."""

        def read(each: Assignment, watch: Watch = iter) -> Iterator[Rows]:
            streams = (part.read() for part in watch(self._parts_of(each)))
            return in_order(streams, 1 if isinstance(each.source, Frame) else threads)

        lead, *others = self.assignments
        batches, has_tensors = read(lead, watch), isinstance(lead.source, Tensors)
        # The truth is last. It must come first if it decides which of the others' rows count.
        for each in reversed(others) if self.ignores_extra else others:
            names, is_tensors = (lead.source.name, each.source.name), isinstance(each.source, Tensors)
            if "on" in lead.roles:
                require_polars()
                spare: Spare = None if not self.ignores_extra else "first" if each is others[-1] else "second"
                batches = joined(batches, partial(read, each), names, spare)
            elif not (is_tensors and has_tensors):  # all the tensors are read together
                batches = side_by_side(batches, read(each), names)
                has_tensors |= is_tensors
        if self.witnesses:
            require_polars()
            batches = in_checked_order(batches, self.witnesses)
        return batches

    def parts(self, watch: Watch = iter, threads: int = 1, portable: bool = False) -> Iterator[Part]:
        """Tables that are paired or joined make one part, which `threads` decode. `portable`: for other machines."""
        lead, sources = self.assignments[0], [each.source for each in self.assignments]
        if portable and any(isinstance(source, Frame) for source in sources):
            raise BadInput(Option("scheduler"), " needs files or Dask collections, but this data frame is in memory")
        if len(sources) == 1 or all(isinstance(source, Tensors) for source in sources):
            parts = watch(self._parts_of(lead, portable))
        elif portable:
            cause = " scores each part of a table alone, so it cannot match one table's rows with another's"
            raise BadInput(Option("scheduler"), cause)
        else:
            parts = iter([Part(lead.source.name, partial(self._in_step, watch, threads))])
        yield from map(self.with_steps, parts)

    @property
    def with_steps(self) -> Callable[[Part], Part]:
        return partial(_with_steps, [*self.steps, partial(_ending_with, self.by_roles)])

    def inputs(self) -> dict[str, Any]:
        """What has been read, for the result."""
        columns = {}
        for each in self.assignments:
            for role, spec in each.roles.items():
                if spec is not None and (role in ROLES or is_by(role)):
                    names = each.source.names.find_all(spec)
                    columns[role] = names if isinstance(spec, list) else names[0]
        if by := [columns.pop(role) for role in self.by_roles]:
            columns["by"] = by if len(by) > 1 else by[0]
        sources = [each.source for each in self.assignments]
        encodings = {encoding for source in sources if isinstance(source, Tables) for encoding in source.encodings}
        return {
            "files": sum(len(source.files) for source in sources),
            "columns": dict(sorted(columns.items(), key=lambda item: ROLES.index(item[0]))),
            "encoding": ", ".join(sorted(encodings)) or None,
        } | ({"files_left_out": left} if (left := getattr(sources[0], "files_left_out", 0)) else {})

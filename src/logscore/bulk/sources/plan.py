"""Turns sources and their roles into one stream of batches."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

from numpy.exceptions import AxisError

from logscore._errors import BadInput, Option
from logscore.bulk.forks import require_polars
from logscore.bulk.sources.roles import Assignment, Witness
from logscore.bulk.sources.rows import WITNESS, Reading, Rows, side_by_side
from logscore.bulk.sources.sources import Frame, Tables, Tensors
from logscore.bulk.sources.tensors import Tensor

Shape = tuple[int, ...]

ROLES = ("y", "pred", "pred_a", "pred_b", "sample_weight", "by", "cluster", "ids", "on")


@dataclass
class _Stream:
    """One role's tensors, file after file."""

    source: Tensors
    role: str
    tensors: list[Tensor]
    axes: list[int | None]  # of the classes

    @property
    def shapes(self) -> list[Shape]:
        return [tensor.sample_shape(axis) for tensor, axis in zip(self.tensors, self.axes, strict=True)]

    def batches(self, shift: bool) -> Iterator[Rows]:
        drop: Literal["first", "last"] = "last" if self.role.startswith("pred") else "first"
        each = zip(self.tensors, self.axes, strict=True)
        return self.source.in_turn(tensor.batches(self.role, axis, drop if shift else None) for tensor, axis in each)


def _stacked(shapes: list[Shape]) -> Shape | None:
    """The shape of the files' samples laid end to end, if they have one."""
    return (sum(shape[0] for shape in shapes), *shapes[0][1:]) if len({s[1:] for s in shapes}) == 1 else None


def _squeezed(shapes: list[Shape]) -> list[Shape]:
    return [shape[1:] if len(shape) > 1 and shape[0] == 1 else shape for shape in shapes]


@dataclass
class Plan:
    assignments: list[Assignment]
    readings: dict[str, Reading]
    axis: int
    shift: bool
    witnesses: list[Witness]

    def _class_axis(self, tensor: Tensor, role: str, sample_axes: int) -> int | None:
        ndim = len(tensor.shape)
        if not ndim:
            raise ValueError(f"{tensor.name}: holds a single value, and not one for each sample")
        if role.startswith("pred") and ndim > 1 or role == "y" and ndim > sample_axes and tensor.shape[-1] > 1:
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
                tensors = each.source.tensors(name)
                axes = [self._class_axis(tensor, role, sample_axes) for tensor in tensors]
                streams.append(_Stream(each.source, role, tensors, axes))
                self._check_shapes(streams[0], streams[-1])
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
        raise ValueError(f"the samples do not match: {a}, but {b}{counts}")

    @property
    def sample_shape(self) -> Shape | None:
        """Of the scored samples, where the predictions are tensors that give them one."""
        if not isinstance(self.assignments[0].source, Tensors):
            return None
        return _stacked([(*shape[:-1], shape[-1] - self.shift) for shape in self._streams[0].shapes])

    def batches(self) -> Iterator[Rows]:
        lead = self.assignments[0]
        streams = [(stream.batches(self.shift), stream.tensors[0].name) for stream in self._streams]
        tables = [
            (partial(each.source.batches, each.roles, self.readings), each.source.name)
            for each in self.assignments
            if not isinstance(each.source, Tensors)
        ]
        batches = streams.pop(0)[0] if isinstance(lead.source, Tensors) else tables.pop(0)[0]()
        for others, name in streams:
            batches = side_by_side(batches, others, (lead.source.name, name))
        for read, name in tables:
            if "on" in lead.roles:
                require_polars()
                from logscore.bulk.sources.join import joined

                batches = joined(batches, read, (lead.source.name, name))
            else:
                batches = side_by_side(batches, read(), (lead.source.name, name))
        if self.witnesses:
            require_polars()
            from logscore.bulk.sources.order import in_checked_order

            batches = in_checked_order(batches, self.witnesses)
        return batches

    def inputs(self) -> dict[str, Any]:
        """What has been read, for the result."""
        columns = {}
        for each in self.assignments:
            for role, spec in each.roles.items():
                if spec is not None and not role.startswith(WITNESS):
                    names = each.source.names.find_all(spec)
                    columns[role] = names if isinstance(spec, list) else names[0]
        sources = [each.source for each in self.assignments]
        encodings = {encoding for source in sources if isinstance(source, Tables) for encoding in source.encodings}
        return {
            "files": sum(len(source.files) for source in sources),
            "columns": dict(sorted(columns.items(), key=lambda item: ROLES.index(item[0]))),
            "encoding": ", ".join(sorted(encodings)) or None,
        }

    def parts(self) -> list["Plan"]:
        """One for each file, for a cluster."""
        sources = [each.source for each in self.assignments if not isinstance(each.source, Frame)]
        if len(sources) < len(self.assignments):
            raise BadInput(Option("scheduler"), " needs files or Dask collections, but this data frame is in memory")
        sizes = {tuple(map(math.prod, stream.shapes)) for stream in self._streams}
        if len(sources) > 1 and (any(isinstance(source, Tables) for source in sources) or len(sizes) > 1):
            cause = " scores each file apart, so it cannot match one table's rows with another's"
            raise BadInput(Option("scheduler"), cause)
        if isinstance(sources[0], Tables):  # so that every part knows what the first file holds
            sources[0].checked(sources[0].first, self.assignments[0].roles)
        roles = [each.roles for each in self.assignments]
        return [
            replace(self, assignments=list(map(Assignment, (source.only(at) for source in sources), roles)))
            for at in range(len(sources[0].files))
        ]

"""Reads a stored TopK some samples at a time, as if it were the logits that it was made of."""

from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

import numpy as np

from logscore._errors import BadInput, BadSample, located
from logscore.bulk.sources.formats.tensors import Safetensors, Tensor
from logscore.bulk.sources.rows import Rows, side_by_side
from logscore.bulk.summary.reference import lined_up
from logscore.topk import TopK

ROWS = ("indices", "logprobs")  # the tensors that have k values for each sample


class StoredTopK(Tensor):
    def __init__(self, archive: Safetensors) -> None:
        self.metadata, self.parts = archive.metadata, {name: archive.tensor(name) for name in archive.names.all}
        with located(archive.file.name):
            empty = {name: np.empty((0, 1)[: 1 + (name in ROWS)], each.dtype) for name, each in self.parts.items()}
            self.settings = TopK.from_tensors(empty, self.metadata).settings
        samples, rows = self.parts["tail"].shape, self.parts["logprobs"]
        wanted = {name: samples + rows.shape[-1:] * (name in ROWS) for name in self.parts}
        if not samples or any(each.shape != wanted[name] for name, each in self.parts.items()):
            raise ValueError(f"{archive.file.name}: its tensors do not have the same samples, in at least one axis")
        shape = (*samples[:-1], samples[-1] + self.settings["shift"], rows.shape[-1])
        super().__init__(archive.file.name, archive.file, rows.dtype, shape, 0)

    def sample_shape(self, class_axis: int | None) -> tuple[int, ...]:
        return self.shape[:-1]

    def batches(self, role: str, class_axis: int | None, drop: Any, span: range) -> Iterator[Rows]:
        """A shift has dropped its position already."""
        last = len(self.shape) - 1
        streams = (each.batches(name, last if name in ROWS else None, None, span) for name, each in self.parts.items())
        for batch in reduce(partial(side_by_side, names=(self.name, self.name)), streams):
            tail = batch.columns["tail"]
            try:
                base = TopK.from_tensors({name: each.values for name, each in batch.columns.items()}, self.metadata)
            except BadSample as bad:
                place = batch.columns.get(bad.argument, tail).place(bad.index[0])
                raise BadInput(f"{place}: ", *bad.explanation()) from None
            yield Rows({role: tail._replace(values=lined_up(base))}, batch.count)


def stored_top_k(archives: list[Safetensors]) -> list[StoredTopK]:
    """One for each file, or none if they hold other tensors."""
    found = [StoredTopK(each) for each in archives if TopK.is_stored_in(each.metadata)]
    for each in archives if found else ():
        if each.metadata != found[0].metadata:
            raise ValueError(
                f"{each.file.name}: is not a TopK with the settings of {found[0].name}; name the files to read"
            )
    return found

"""The TopK class, and its stored format."""

from collections.abc import Mapping
from os import PathLike
from typing import Any, NoReturn, Self
lazy import json
lazy from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from logscore._driver.driver import class_count, temperature_of
from logscore._errors import BadInput, Option, located
from logscore.topk import checks, file
from logscore.topk.blocks import Array

VERSION = 1
VERSION_KEY = "logscore.top_k"
ROWS = ("indices", "_logs")
HELD = (*ROWS, "labels", "label_logprobs", "mask")
TENSORS = ("indices", "logprobs", "tail", "labels", "label_logprobs", "mask")
NO_SETTINGS = {"shift": False, "ignore_index": None, "temperature": None, "classes": None}


class TopK:
    """Each sample's likeliest classes under one model, and the mass of all its other classes together.

    `top_k` makes one from logits. Build one yourself from the rows of an API or of `torch.topk`. It serves as p in
    `kl_divergence` and as model a in `compare`, and is indexed by its sample axes.

    Parameters
    ----------
    indices, logprobs : array_like
        Of shape (..., k), or lists of rows of any lengths: the classes, and their log-probabilities in nats, in any
        order. An entry whose log-probability is -inf is padding.
    tail : array_like, optional
        The log of each sample's unlisted mass. By default, of what the listed classes leave of 1, if anything.
    labels, label_logprobs : array_like, optional
        Each sample's true class, and its log-probability.
    mask : array_like, optional
        0 leaves a sample out, unchecked.

    Attributes
    ----------
    indices, logprobs, tail, labels, label_logprobs, mask : ndarray or None
        Read-only. Rows are in falling order, and end in any padding, whose index is -1.
    settings : dict
        The shift, ignore_index, temperature and classes that `top_k` was given.
    vocabulary : int or None
        How many classes `top_k` read.

    Examples
    --------
    >>> TopK([[7, 2], [5]], [[-1.2, -0.4], [-0.1]]).indices.tolist()
    [[2, 7], [5, -1]]
    """

    indices: Array
    _logs: Array  # each row's logprobs and then its tail, which is a distribution as it stands
    labels: Array | None
    label_logprobs: Array | None
    mask: Array | None
    settings: dict[str, Any]
    vocabulary: int | None

    def __init__(
        self,
        indices: ArrayLike,
        logprobs: ArrayLike,
        tail: ArrayLike | None = None,
        *,
        labels: ArrayLike | None = None,
        label_logprobs: ArrayLike | None = None,
        mask: ArrayLike | None = None,
    ) -> None:
        classes, logs, kept = checks.listed_rows(indices, logprobs, mask)
        joined = np.concatenate([logs, checks.tail_of(logs, tail, kept)[..., None]], -1)
        arrays = {"indices": classes, "_logs": joined, "mask": kept}
        self._hold(arrays | checks.labelled(labels, label_logprobs, logs, kept), NO_SETTINGS, None)

    def _hold(self, arrays: Mapping[str, Any], settings: Mapping[str, Any], vocabulary: int | None) -> None:
        self.settings, self.vocabulary = dict(settings), vocabulary
        for name in HELD:
            if (array := arrays.get(name)) is not None:
                array = np.asarray(array)
                array.flags.writeable = False
            setattr(self, name, array)

    @classmethod
    def _unchecked(cls, arrays: Mapping[str, Any], settings: Mapping[str, Any], vocabulary: int | None) -> Self:
        made = cls.__new__(cls)
        made._hold(arrays, settings, vocabulary)
        return made

    def _arrays(self, names: tuple[str, ...]) -> dict[str, Array]:
        return {name: array for name in names if (array := getattr(self, name)) is not None}

    @property
    def logprobs(self) -> Array:
        return self._logs[..., :-1]

    @property
    def tail(self) -> Array:
        return self._logs[..., -1]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the samples."""
        return self.tail.shape

    def __len__(self) -> int:
        return len(self.tail)

    def __getitem__(self, key: Any) -> Self:
        key = key if isinstance(key, tuple) else (key,)
        self.tail[key]  # its error counts the sample axes alone
        arrays = {name: array[*key, :] if name in ROWS else array[key] for name, array in self._arrays(HELD).items()}
        return self._unchecked(arrays, self.settings | {"shift": self._stays_shifted(key)}, self.vocabulary)

    def _stays_shifted(self, key: tuple[Any, ...]) -> bool:
        """Only while the positions are the last axis. An index that picks among them fails on an axis of none."""
        try:
            return bool(self.settings["shift"]) and np.empty((*self.shape[:-1], 0))[key].shape[-1:] == (0,)
        except IndexError:
            return False

    def __array__(self, *args: object, **options: object) -> NoReturn:
        raise TypeError("a TopK is no array; it can be p in kl_divergence, or model a in compare")

    def __repr__(self) -> str:
        settings = "".join(
            f", {name}={value}" for name, value in self.settings.items() if value is not NO_SETTINGS[name]
        )
        return f"TopK(shape={self.shape}, k={self.indices.shape[-1]}{settings})"

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a safetensors file, which appears whole or not at all."""
        tensors = self._arrays(TENSORS)
        if self.indices.max(initial=0) < 2**16:  # padding is known by its log-probability
            tensors["indices"] = self.indices.astype(np.uint16)
        described = self.settings | {"vocabulary": self.vocabulary}
        metadata = {VERSION_KEY: str(VERSION)} | {name: json.dumps(value) for name, value in described.items()}
        file.write(Path(path), tensors, metadata)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Reads and checks a file that `save` wrote."""
        with Path(path).expanduser().open("rb") as stream, located(str(path)):
            entries, metadata = file.read_header(stream)
            _check_version(metadata)
            return cls.from_tensors(file.read_tensors(stream, entries), metadata)

    @staticmethod
    def is_stored_in(metadata: Mapping[str, str] | None) -> bool:
        """Whether this is the metadata of a file that `save` wrote."""
        return metadata is not None and VERSION_KEY in metadata

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Any], metadata: Mapping[str, str]) -> Self:
        """From the contents of such a file, or the same samples of each of its tensors."""
        _check_version(metadata)
        if not {*TENSORS[:3]} <= tensors.keys() <= {*TENSORS}:
            raise BadInput(f"has the tensors {sorted(tensors)}, which are not those of a TopK")
        made = cls(**tensors)
        try:
            made.settings = settings_of(**{name: json.loads(metadata[name]) for name in NO_SETTINGS})
            if (vocabulary := json.loads(metadata["vocabulary"])) is not None:
                made.vocabulary = class_count(vocabulary, 2**31, "an index")
        except (KeyError, TypeError, ValueError) as error:
            raise BadInput(f"has damaged settings in its metadata ({error})") from None
        if made.vocabulary is not None:
            checks.within(made.indices, made.vocabulary, "its model")
        return made


def _check_version(metadata: Mapping[str, str]) -> None:
    if not TopK.is_stored_in(metadata):
        raise BadInput("is not a stored TopK; make one of logits with top_k, and save that")
    if (version := metadata[VERSION_KEY]) != str(VERSION):
        raise BadInput(f"is a TopK of format {version}, but this logscore reads format {VERSION}; upgrade logscore")


def settings_of(shift: Any, ignore_index: Any, temperature: Any, classes: Any) -> dict[str, Any]:
    """Checked, and in Python's own types."""
    if shift not in (False, True):
        raise BadInput(Option("shift"), f" must be True or False, not {shift!r}")
    if not isinstance(ignore_index, int | np.integer | None):
        raise BadInput(Option("ignore_index"), f" must be an integer, as the labels are, not {ignore_index!r}")
    return {
        "shift": bool(shift),
        "ignore_index": None if ignore_index is None else int(ignore_index),
        "temperature": None if temperature is None else temperature_of(temperature, True),
        "classes": None if classes is None else class_count(classes, 2**31, "an index"),
    }

"""The arguments of one update as arrays of one shape, to be cut into blocks without a copy."""

import math
from collections.abc import Iterator
from contextlib import suppress
from numbers import Real
from operator import index as as_index
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from logscore import _inputs, _labels, measures
from logscore._categories import factorize
from logscore._chunks import plain_label
from logscore._errors import BadSample
from logscore._frames import is_a
from logscore.bulk.keys import KeyCache
from logscore.bulk.options import Options
from logscore.bulk.shapes import class_axes, classes_last, cuts, spread, whole_shape

Array = NDArray[Any]

UNKNOWN_LABEL = -2


class Keys(NamedTuple):
    codes: Array
    cache: KeyCache | None  # None: the codes are the keys


class Block(NamedTuple):
    """Consecutive samples. `y` and `preds` keep their axes, and the rest are flat."""

    start: int
    shape: tuple[int, ...]
    y: Array | None
    preds: list[Array]
    weights: Array | None
    kept: Array | None  # None: all
    by: Keys | None
    cluster: Keys | None

    @property
    def mask(self) -> Array | None:
        return None if self.kept is None else self.kept.reshape(self.shape)


def _numbers(array: Array, name: str) -> Array:
    return array if array.dtype.kind in "biuf" or "bfloat16" in array.dtype.type.__name__ else (
        _inputs.objects_to_floats(array, name)
    )  # fmt: skip


def computable(array: Array) -> Array:
    """bfloat16 as float32."""
    return array if array.dtype.kind in "biuf" else _inputs.widen(array).astype(np.float32, copy=False)


class Batch:
    def __init__(
        self, options: Options, y: Any, preds: dict[str, Any], weights: Any, by: Any, cluster: Any, ids: Any
    ) -> None:
        self.options, self._given = options, (y, preds, weights)
        self.ignored: Any = None  # the value in self.y of samples to leave out
        self.class_order: Array | None = None  # for columns that name classes: the same number in every batch
        try:
            self._read_samples(y, preds)
        except (ValueError, TypeError) as error:
            self.refuse(error)
        self.count = math.prod(self.shape)
        self.weights = None
        if weights is not None:
            weights = _numbers(_inputs.as_array(weights, "sample_weight"), "sample_weight")
            self.weights = self._fitted(weights, "sample_weight")
        self.by = None if by is None else self._read_keys(by, "by")
        self.cluster = None if cluster is None else self._read_keys(cluster, "cluster")
        self._ids = None if ids is None else self._read_ids(ids)

    def _read_samples(self, y: Any, preds: dict[str, Any]) -> None:
        names, given = list(preds), list(preds.values())
        if type(given[0]) is not np.ndarray:
            given[0] = _inputs.align_frames(y, given[0], ("y", names[0]))
            given[1:] = [_inputs.align_frames(given[0], pred, tuple(names)) for pred in given[1:]]
        arrays = [_numbers(_inputs.as_array(pred, name), name) for name, pred in zip(names, given, strict=True)]
        stored = None if y is None else _inputs.read(y, "y")
        y_axis, *axes = class_axes(
            None if stored is None else stored.shape, [array.shape for array in arrays], as_index(self.options.axis)
        )
        self.preds, widths = map(list, zip(*map(classes_last, arrays, axes), strict=True))
        self.classes: int = widths[0]  # 0: binary
        self.y: Array | None = None
        self.y_is_rows = stored is not None and y_axis is not None and stored.shape[y_axis] != 1
        shapes = [pred.shape[: pred.ndim - bool(width)] for pred, width in zip(self.preds, widths, strict=True)]
        if stored is not None:
            read = self._read_rows(stored) if self.y_is_rows else self._read_labels(y, stored, given[0])
            self.y, width = classes_last(read, y_axis)
            widths += [width] * self.y_is_rows
            shapes.append(self.y.shape[: self.y.ndim - self.y_is_rows])
        if len(set(widths)) > 1:
            self._mismatch(names, arrays, "they need the same number of classes")
        whole = whole_shape(shapes)
        if whole is None:
            self._mismatch(names, arrays, "one must have every sample, and the others broadcast to it")
        self.given_shape, self.shape = whole, whole or (1,)
        row = (self.classes,) * bool(self.classes)
        self.preds = [spread(pred, self.shape + row) for pred in self.preds]
        if self.y is not None:
            self.y = spread(self.y, self.shape + row * self.y_is_rows)

    @staticmethod
    def _mismatch(names: list[str], arrays: list[Array], cause: str) -> NoReturn:
        shapes = " and ".join(f"{name} has shape {array.shape}" for name, array in zip(names, arrays, strict=True))
        raise ValueError(f"shapes do not match: {shapes}; {cause}")

    def _read_rows(self, stored: Any) -> Array:
        if self.options.ignore_index is not None:
            raise ValueError("ignore_index needs a label per sample")
        if self.options.labels is not None:
            _labels.class_codes(self.options.labels, self.classes, None)
        return _numbers(stored if isinstance(stored, np.ndarray) else stored.joined(), "y")

    def _read_labels(self, y: Any, stored: Any, pred: Any) -> Array:
        """As class indices, or as they are if binary and soft."""
        labels: Any = self.options.labels
        ignored = self.options.ignore_index
        is_coded = getattr(stored, "holds_labels", False)
        array = stored if isinstance(stored, np.ndarray) or is_coded else stored.joined()
        codes, keys = factorize(stored, "y") if is_coded else (None, [])
        if labels is None and self.classes and type(pred) is not np.ndarray and self.options.axis in (1, -1):
            labels = _labels.labels_from_columns(y, np.fromiter(keys, object) if is_coded else array, pred)
            if labels is not None:
                self.class_order = _class_order(labels)
        if labels is None and not is_coded and (ignored is None or isinstance(ignored, Real)):
            with suppress(ValueError, TypeError):  # text, which the class codes will refuse unless it is left out
                array, self.ignored = computable(_numbers(array, "y")), ignored
                return array
        if codes is None:
            codes, keys = factorize(array, "y")
        known = _labels.class_codes(labels, self.classes or 2, ignored)
        table = [known.get(key, UNKNOWN_LABEL) for key in keys] + [UNKNOWN_LABEL]
        self.ignored = None if ignored is None else _labels.IGNORED
        indices: Array = np.array(table, np.int8 if self.classes < 128 else np.int32)[codes]
        return indices.reshape(stored.shape)

    def _fitted(self, array: Array, name: str) -> Array:
        if array.ndim == len(self.given_shape) + 1 and array.shape[-1] == 1:
            array = array[..., 0]
        try:
            return spread(array, self.shape)
        except ValueError:
            raise ValueError(
                f"{name} has shape {array.shape}, which does not match the samples' shape {self.given_shape}"
            ) from None

    def _read_keys(self, column: Any, name: str) -> Keys:
        column = _as_column(column, name)
        stored = _inputs.read(column, name)
        if stored.dtype.kind in "iu" and (name == "cluster" or stored.dtype != np.uint64):
            return Keys(self._fitted(stored if isinstance(stored, np.ndarray) else stored.joined(), name), None)
        codes, keys = factorize(stored if getattr(stored, "holds_labels", False) else column, name)
        return Keys(self._fitted(codes, name), KeyCache([*keys, None]))

    def _read_ids(self, ids: Any) -> Any:
        """Columns stay as they are, since few of their values will be wanted."""
        ids = _as_column(ids, "ids")
        is_column = is_a(ids, "pandas", "Series") or is_a(ids, "polars", "Series")
        if (is_column or is_a(ids, "pyarrow", "Array", "ChunkedArray")) and self.shape == (len(ids),):
            return ids
        return self._fitted(_inputs.as_array(ids, "ids"), "ids")

    def ids_at(self, places: list[int]) -> list[Any]:
        ids: Any = self._ids
        if is_a(ids, "pyarrow", "Array", "ChunkedArray"):
            return [ids[place].as_py() for place in places]
        if is_a(ids, "polars", "Series"):
            return list(ids.gather(places))
        if is_a(ids, "pandas", "Series"):
            return list(map(plain_label, ids.take(places).to_numpy(object, na_value=None)))
        return list(map(plain_label, ids[np.unravel_index(places, self.shape)]))

    @property
    def has_ids(self) -> bool:
        return self._ids is not None

    def blocks(self, size: int) -> Iterator[Block]:
        start = 0
        for cut in cuts(self.shape, size) if self.count else ():
            preds = [pred[cut] for pred in self.preds]
            shape = preds[0].shape[: preds[0].ndim - bool(self.classes)]
            y = None if self.y is None else self.y[cut]
            weights = None if self.weights is None else computable(self.weights[cut]).ravel()
            by, cluster = (keys and Keys(keys.codes[cut].ravel(), keys.cache) for keys in (self.by, self.cluster))
            block = Block(start, shape, y, preds, weights, self._kept(y, weights), by, cluster)
            if cluster is not None and cluster.cache is not None:
                self._check_clusters(block, cluster.codes < 0)
            yield block
            start += math.prod(shape)

    def _kept(self, y: Array | None, weights: Array | None) -> Array | None:
        kept = None if y is None or self.ignored is None else (y != self.ignored).ravel()
        if weights is not None and not (weights.min() > 0 and weights.max() < np.inf):
            kept = weights != 0 if kept is None else kept & (weights != 0)
            if (kept & ~((weights > 0) & (weights < np.inf))).any():
                self.refuse(ValueError("a weight must be finite and non-negative"))
        return None if kept is None or kept.all() else kept

    def _check_clusters(self, block: Block, missing: Array) -> None:
        if block.kept is not None:
            missing &= block.kept
        if missing.any():
            index = tuple(map(int, np.unravel_index(block.start + missing.argmax(), self.shape)))
            raise BadSample("cluster", index, "is a NaN, null or masked value, so its cluster is not known")

    def refuse(self, cause: Exception) -> NoReturn:
        """Let the measures word what is wrong, from the arguments as they were given."""
        (y, preds, weights), options = self._given, self.options
        shared: dict[str, Any] = {"kind": options.kind, "axis": options.axis, "eps": options.eps}
        found = []
        for name, pred in preds.items():
            try:
                if y is not None:
                    labelling: dict[str, Any] = {"labels": options.labels, "ignore_index": options.ignore_index}
                    measures.log_loss(y, pred, reduction="sum", sample_weight=weights, **shared, **labelling)
                elif hasattr(self, "count"):
                    self._check_alone(self.preds[list(preds).index(name)])
            except BadSample as bad:
                argument = name if bad.argument in ("pred", "p") else bad.argument
                found.append(BadSample(argument, bad.index, bad.fault, bad.class_index))
        raise min(found, key=lambda bad: bad.index, default=cause) from None

    def _check_alone(self, pred: Array) -> None:
        shared: dict[str, Any] = {"kind": self.options.kind, "reduction": "sum", "sample_weight": self.weights}
        if self.classes:
            measures.entropy(pred, **shared)
        else:
            measures.binary_log_loss(0, pred, **shared)


def _as_column(column: Any, name: str) -> Any:
    if isinstance(column, str):
        raise TypeError(f"{name} is the name {column!r}, but there is no data= to find that column in")
    # NumPy would turn a number among strings into text.
    return np.array(column, object) if isinstance(column, list | tuple) else column


def _class_order(labels: list[Any]) -> Array:
    """Each label's place when they are sorted, which leaves class indices as they are."""
    whole = all(isinstance(label, int) for label in labels)
    return np.argsort(np.argsort(labels if whole else list(map(str, labels))))

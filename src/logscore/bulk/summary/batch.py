"""The arguments of one update as arrays of one shape, to be cut into blocks without a copy."""

import math
from collections.abc import Iterator
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from logscore import measures
from logscore._driver.driver import whole_shape
from logscore._errors import BadInput, BadSample, Option, concerning
from logscore._inputs import labels as label_codes
from logscore._inputs.arrays import as_array, objects_to_floats, read
from logscore._inputs.categories import text_identities
from logscore._inputs.chunks import Pieces, Text
from logscore._inputs.classes import check_positive, class_columns
from logscore._inputs.factorize import factorize
from logscore._inputs.frames import column_names, lone_name
from logscore._inputs.tensors import widen
from logscore.bulk.summary.by import Keys, by_name, combined, is_by
from logscore.bulk.summary.ids import Ids, is_column
from logscore.bulk.summary.keys import KeyCache
from logscore.bulk.summary.multilabel import LABEL, LABEL_ROLE, for_each_label
from logscore.bulk.summary.named_classes import LinedUp, NamedClasses
from logscore.bulk.summary.options import Options
from logscore.bulk.summary.shapes import class_axes, classes_last, cuts, spread

Array = NDArray[Any]

UNKNOWN_LABEL = -2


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


def _numbers(values: Any, name: str) -> Array:
    if type(values) is np.ndarray and values.dtype.kind in "biuf":
        return values
    with concerning(name):
        array = as_array(values, name)
        is_numeric = array.dtype.kind in "biuf" or "bfloat16" in array.dtype.type.__name__
        return array if is_numeric else objects_to_floats(array, name)


def computable(array: Array) -> Array:
    """bfloat16 as float32."""
    return array if array.dtype.kind in "biuf" else widen(array).astype(np.float32, copy=False)


class Batch:
    def __init__(self, arguments: dict[str, Any], options: Options, known: NamedClasses | None) -> None:
        """`arguments` are those of `update` that were given. `known`: the classes of the earlier batches."""
        self.options, self._given = options, arguments
        self._pred_names = [name for name in arguments if name.startswith("pred")]
        self.ignored: Any = None  # the value in self.y of samples to leave out
        self.named_classes: NamedClasses | None = None
        self.slots: Array | None = None  # where each class is counted; None: at its position
        try:
            self._read_samples(known)
        except BadInput:
            raise
        except (ValueError, TypeError) as error:
            self.refuse(error)
        self.count = math.prod(self.shape)
        weights, ids = arguments.get("sample_weight"), arguments.get("ids")
        self.weights = None if weights is None else self._fitted(_numbers(weights, "sample_weight"), "sample_weight")
        roles = list(filter(is_by, arguments))
        self.by, self.by_names = (
            combined(list(map(self._read_keys, roles))),
            tuple(by_name(each) for each in roles if each != "by"),
        )
        self.cluster = self._read_keys("cluster") if "cluster" in arguments else None
        self.ids = None if ids is None else self._read_ids(ids)

    def _read_samples(self, known: NamedClasses | None) -> None:
        names, y = self._pred_names, self._given.get("y")
        with concerning("y"):
            stored = y if y is None or type(y) is np.ndarray else read(y, "y")
        scored = {name: self._given[name] for name in ["y"] * (y is not None) + names}
        is_matrix = stored is not None and len(stored.shape) > 1 and stored.shape[-1] > 1
        lined_up = LinedUp(scored, is_matrix, self.options, known)
        arrays = [_numbers(lined_up.values[name], name) for name in names]
        pred_shapes = {name: array.shape for name, array in zip(names, arrays, strict=True)}
        y_axis, *axes = class_axes(None if stored is None else stored.shape, pred_shapes, self.options.axis)
        self.preds, widths = map(list, zip(*map(classes_last, arrays, axes, strict=True), strict=True))
        self.classes: int = widths[0]  # 0: binary
        self.y: Array | None = None
        self.y_is_rows = stored is not None and y_axis is not None and stored.shape[y_axis] != 1
        shapes = [pred.shape[: pred.ndim - bool(width)] for pred, width in zip(self.preds, widths, strict=True)]
        present: list[Any] = []
        if stored is None:
            self._check_unlabelled(lined_up)
        else:
            if self.y_is_rows:
                labels = self._read_rows(lined_up.values["y"])
            else:
                labels, present = self._read_labels(stored, lined_up)
            self.y, width = classes_last(labels, y_axis)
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
        self._name_classes(lined_up, present)

    def _name_classes(self, lined_up: LinedUp, present: list[Any]) -> None:
        if len(self._pred_names) > 1:
            lined_up.check_series(self.classes)
        if self.classes:
            self.named_classes = named = lined_up.named_classes(present)
            self.slots = np.array(named.slots) if named and named.slots != sorted(named.slots) else None
            return
        for argument in self._pred_names:
            if type(pred := self._given[argument]) is not np.ndarray and (name := lone_name(pred)) is not None:
                check_positive(argument, name, self.options.labels)

    def _check_unlabelled(self, lined_up: LinedUp) -> None:
        if self.options.ignore_index is not None:
            raise BadInput(
                Option("ignore_index"), " can leave nothing out without labels; give them with ", Option("y")
            )
        if self.options.labels is not None:
            if lined_up.columns is None:
                raise BadInput(Option("labels"), " has no effect without ", Option("y"), " or named class columns")
            label_codes.class_codes(self.options.labels, self.classes, None)

    @staticmethod
    def _mismatch(names: list[str], arrays: list[Array], cause: str) -> NoReturn:
        shapes = " and ".join(f"{name} has shape {array.shape}" for name, array in zip(names, arrays, strict=True))
        raise ValueError(f"shapes do not match: {shapes}; {cause}")

    def _read_rows(self, y: Any) -> Array:
        if self.options.ignore_index is not None:
            raise label_codes.rows_cannot_be_ignored()
        if self.options.labels is not None:
            label_codes.class_codes(self.options.labels, self.classes, None)
        return _numbers(y, "y")

    def _read_labels(self, stored: Any, lined_up: LinedUp) -> tuple[Array, list[Any]]:
        """As class indices, or as they are if binary and soft; and some of the labels that name a class."""
        labels, ignored = self.options.labels, self.options.ignore_index
        columns = lined_up.columns if labels is None and self.classes else None
        if type(stored) is np.ndarray and stored.dtype.kind in "biuf" and labels is ignored is columns is None:
            return stored, [0]
        is_coded = getattr(stored, "holds_labels", False)
        array = stored if isinstance(stored, np.ndarray) or is_coded else stored.joined()
        label_codes.check_can_be_ignored(ignored, array)
        are_positions = labels is None and (columns is None or columns.are_positions)
        if are_positions and not is_coded and (ignored is None or isinstance(ignored, Real)):
            with suppress(ValueError, TypeError):  # text, which the class codes will refuse unless it is left out
                array, self.ignored = computable(_numbers(array, "y")), ignored
                return array, [0]
        codes, keys = factorize(array, "y")
        if columns is None:
            known = label_codes.class_codes(labels, self.classes or 2, ignored)
        else:
            known = label_codes.codes_by_name(columns, keys, ignored)
        table = [known.get(key, UNKNOWN_LABEL) for key in keys]
        self.ignored = None if ignored is None else label_codes.IGNORED
        indices: Array = np.array([*table, UNKNOWN_LABEL], np.int8 if self.classes < 128 else np.int32)[codes]
        return indices.reshape(stored.shape), [key for key in keys if key != ignored]

    def _fitted(self, array: Array, name: str) -> Array:
        if self.options.multilabel and name not in ("sample_weight", LABEL_ROLE):
            array = for_each_label(array)
            if array.shape[1:] not in ((), (1,)):
                raise ValueError(f"{name} has shape {array.shape}, but with multilabel it needs one key for each row")
        if array.ndim == len(self.given_shape) + 1 and array.shape[-1] == 1:
            array = array[..., 0]
        try:
            return spread(array, self.shape)
        except ValueError:
            raise ValueError(
                f"{name} has shape {array.shape}, which does not match the samples' shape {self.given_shape}"
            ) from None

    def _read_keys(self, name: str) -> Keys:
        column = _as_column(self._given[name], name)
        with concerning(name):
            stored = read(column, name)
            if stored.dtype.kind in "iu" and (name == "cluster" or stored.dtype != np.uint64):
                return Keys(self._fitted(stored if isinstance(stored, np.ndarray) else stored.joined(), name), None)
            chunks = stored.columns[0] if isinstance(stored, Pieces) and stored.holds_labels else [None]
            if name == "cluster" and all(isinstance(chunk, Text) and chunk.missing is None for chunk in chunks):
                return Keys(self._fitted(text_identities(chunks), name), None)
            codes, keys = factorize(stored if getattr(stored, "holds_labels", False) else column, name)
            return Keys(self._fitted(codes, name), KeyCache([*keys, None]))

    def _read_ids(self, ids: Any) -> Ids:
        ids = _as_column(ids, "ids")
        with concerning("ids"):
            return Ids(
                ids if is_column(ids) and self.shape == (len(ids),) else self._fitted(as_array(ids, "ids"), "ids")
            )

    def column_names(self) -> dict[str, Any]:
        """Of the arguments that are named columns or frames."""
        named = {name: each for name, each in self._given.items() if type(each) is not np.ndarray}
        found = {
            name: column_names(each) if lone_name(each) is None else lone_name(each) for name, each in named.items()
        }
        given_by = [name for name in self.by_names if not (self.options.multilabel and name == LABEL)]
        by = given_by if len(given_by) > 1 else next(iter(given_by), found.get("by"))
        return {
            "by" if is_by(name) else name: by if is_by(name) else each
            for name, each in found.items()
            if each is not None
        }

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
        """Lets the measures word what is wrong, from the arguments as they were given."""
        found = [bad for name in self._pred_names if (bad := self._first_bad_sample(name))]
        if not found:
            raise cause from None
        first = min(found, key=lambda bad: bad.index)
        logits = Option("kind", "logits")
        if len(self._pred_names) > sum(logits in bad.cure for bad in found) and logits in first.cure:
            first = first.replace(cure=("both models must be of one kind, so if these are logits, convert one",))
        raise first from None

    def _first_bad_sample(self, name: str) -> BadSample | None:
        options, y, pred = self.options, self._given.get("y"), self._given[name]
        shared: dict[str, Any] = {"kind": options.kind, "reduction": "sum"}
        shared["sample_weight"] = self._given.get("sample_weight")
        # One row as a baseline, or a model that has its classes from the other's names, cannot be scored alone.
        columns = class_columns(column_names(pred))
        is_nameless = options.labels is None and (columns is None or columns.is_made_up)
        borrows_classes = is_nameless and self.named_classes is not None and self.named_classes.by_name
        is_row = getattr(self, "classes", 0) > 0 and len(read(pred, name).shape) == 1
        try:
            if y is not None and not (len(self._pred_names) > 1 and (borrows_classes or is_row)):
                labelling: dict[str, Any] = {"labels": options.labels, "ignore_index": options.ignore_index}
                measures.log_loss(y, pred, axis=options.axis, eps=options.eps, **shared, **labelling)
            elif hasattr(self, "weights"):
                counted = 1 if self.y is None or self.ignored is None else self.y != self.ignored
                shared["sample_weight"] = counted * (1 if self.weights is None else computable(self.weights))
                pred = self.preds[self._pred_names.index(name)]
                measures.entropy(pred, **shared) if self.classes else measures.binary_log_loss(0, pred, **shared)
        except BadSample as bad:
            cure = tuple(Option(name) if part == Option("pred") else part for part in bad.cure)
            return bad.replace(argument=name if bad.argument in ("pred", "p") else bad.argument, cure=cure)
        return None


def _as_column(column: Any, name: str) -> Any:
    if isinstance(column, str):
        raise TypeError(f"{name} is the name {column!r}, but there is no data= to find that column in")
    # NumPy would turn a number among strings into text.
    return np.array(column, object) if isinstance(column, list | tuple) else column

"""The arguments of one update as arrays of one shape, to be cut into blocks without a copy."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from logscore._driver.driver import class_count, whole_shape
from logscore._driver.team import default_threads
from logscore._errors import BadInput, BadSample, Option, concerning
from logscore._inputs import labels as label_codes
from logscore._inputs.arrays import as_array, objects_to_floats, read
from logscore._inputs.categories import text_identities
from logscore._inputs.chunks import Pieces, Text
from logscore._inputs.classes import check_positive
from logscore._inputs.factorize import factorize
from logscore._inputs.frames import column_names, lone_name
from logscore._inputs.tensors import widen
from logscore.bulk.summary import reference
from logscore.bulk.summary.by import Keys, by_name, combined, is_by
from logscore.bulk.summary.documents import documents_in
from logscore.bulk.summary.ids import Ids, is_column
from logscore.bulk.summary.keys import Groups, KeyCache, codes_of_dictionary
from logscore.bulk.summary.multilabel import LABEL, LABEL_ROLE, for_each_label
from logscore.bulk.summary.named_classes import LinedUp, NamedClasses
from logscore.bulk.summary.options import Options, refuse_under_loglik
from logscore.bulk.summary.shapes import class_axes, classes_last, cuts, positions_in, spread
from logscore.bulk.summary.tokens import (
    PRECEDING,
    check_same_tokens,
    check_shape,
    check_weight_name,
    shifted,
    unshifted,
)
from logscore.bulk.workers import pool_of
from logscore.topk import TopK
lazy from logscore.bulk.summary.refusals import worded

Array = NDArray[Any]

UNKNOWN_LABEL = -2
CODED_SAMPLES = 1 << 15
MANY_KEYS = 1 << 19
VOCABULARY = 1000  # classes, from which on two numbers of them may differ by padding


class Block(NamedTuple):
    """Consecutive samples. `y` and `preds` keep their axes, and the rest are flat."""

    start: int
    shape: tuple[int, ...]
    y: Array | None
    preds: list[Any]  # arrays, but the first may be a TopK
    weights: Array | None
    kept: Array | None  # None: all
    by: Keys | None
    cluster: Keys | None
    lengths: Array | None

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
    def __init__(self, arguments: dict[str, Any], options: Options, known: NamedClasses | None, groups: Groups) -> None:
        """`arguments` are those of `update` that were given. `known` and `groups` are of the earlier batches."""
        self._groups = groups
        self.top_k = arguments["pred_a"] if isinstance(arguments.get("pred_a"), TopK) else None
        if self.top_k is not None:
            options = reference.adopted(options, self.top_k.settings, "y" in arguments)
            arguments = {name: each for name, each in arguments.items() if name != "pred_a"}
        self.options, self._arguments = options, arguments
        self.pred_names = [name for name in arguments if name.startswith("pred")]
        self._check_arguments()
        self.documents = documents_in(arguments) if options.kind == "loglik" else None
        self.given = arguments = self.documents.arguments if self.documents else arguments
        self.ignored: Any = None  # the value in self.y of samples to leave out
        self.named_classes: NamedClasses | None = None
        self.slots: Array | None = None  # where each class is counted; None: at its position
        try:
            self._read_samples(known)
        except BadInput:
            raise
        except (ValueError, TypeError) as error:
            if self.is_cut or "mask" in arguments:  # the measures might stop at a sample that does not count
                raise
            self.refuse(error)
        self.count = math.prod(self.shape)
        self.rows = len(self.documents.lengths) if self.documents else self.shape[0]
        self.masks = self._read_masks() if "mask" in arguments else {}
        if self.top_k is not None:
            self._add_top_k(self.top_k)
        self.weights = self._per_sample("sample_weight") if "sample_weight" in arguments else None
        self.lengths = self._per_sample("lengths") if "lengths" in arguments else None
        roles = list(filter(is_by, arguments))
        self.by, self.by_names = (
            combined(self._read_all_keys(roles)),
            tuple(by_name(each) for each in roles if each != "by"),
        )
        self.cluster = self._read_keys("cluster") if "cluster" in arguments else None
        self.ids = self._read_ids(arguments["ids"]) if "ids" in arguments else None

    def _check_arguments(self) -> None:
        given, is_loglik = self._arguments, self.options.kind == "loglik"
        if is_loglik and "y" in given:
            refuse_under_loglik("y")
        has_losses = is_loglik or "y" in given or (self.top_k is not None and self.top_k.labels is not None)
        if not has_losses and "pred" in given:
            raise TypeError('y is None, but a log loss needs labels, or else kind="loglik"')
        if not has_losses and "lengths" in given:
            raise BadInput(Option("lengths"), " is for bits per byte, which need labels; give them with ", Option("y"))
        if self.options.multilabel and "lengths" in given:
            raise BadInput(Option("lengths"), " is for tokens, and not for ", Option("multilabel", True))
        if "sample_weight" in given:
            check_weight_name(lone_name(given["sample_weight"]))

    @property
    def is_cut(self) -> bool:
        """Whether only a part of each argument is scored."""
        return self.options.shift or self.options.classes is not None or self.top_k is not None

    def _read_samples(self, known: NamedClasses | None) -> None:
        names, y = self.pred_names, self.given.get("y")
        with concerning("y"):
            stored = y if y is None or type(y) is np.ndarray else read(y, "y")
        scored = {name: self.given[name] for name in ["y"] * (y is not None) + names}
        is_matrix = stored is not None and len(stored.shape) > 1 and stored.shape[-1] > 1
        lined_up = LinedUp(scored, is_matrix, self.options, known)
        arrays = [_numbers(lined_up.values[name], name) for name in names]
        pred_shapes = {name: array.shape for name, array in zip(names, arrays, strict=True)}
        if self.options.kind == "loglik":
            check_same_tokens(pred_shapes)
        y_axis, *axes = class_axes(None if stored is None else stored.shape, pred_shapes, self.options)
        if self.options.classes is not None and lined_up.columns is not None:
            raise BadInput(Option("classes"), " is for arrays; of a table, give only the columns to read")
        cut = [self._classes_last(*each) for each in zip(arrays, axes, names, strict=True)]
        self.preds, widths = map(list, zip(*cut, strict=True))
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
            self.y, width = self._classes_last(labels, y_axis, "y") if self.y_is_rows else classes_last(labels, y_axis)
            widths += [width] * self.y_is_rows
            shapes.append(self.y.shape[: self.y.ndim - self.y_is_rows])
        if len(set(widths)) > 1:
            cure = (", or if the rest is padding, ", Option("classes", min(widths))) * (min(widths) > VOCABULARY)
            self._mismatch(pred_shapes, stored, "they need the same number of classes", *cure)
        whole = whole_shape(shapes)
        if whole is None:
            self._mismatch(pred_shapes, stored, "one must have every sample, and the others broadcast to it")
        self.given_shape, self.shape = whole, whole or (1,)
        row = (self.classes,) * bool(self.classes)
        self.preds = [spread(pred, self.shape + row) for pred in self.preds]
        if self.y is not None:
            self.y = spread(self.y, self.shape + row * self.y_is_rows)
        if self.documents and self.shape != (self.documents.starts[-1],):
            raise BadInput("a document holds lists of lists, but it needs one log-probability for each token")
        self._unshifted = self.shape
        if self.options.shift:
            self.preds = [shifted(pred, "pred", len(self.shape)) for pred in self.preds]
            self.y = None if self.y is None else shifted(self.y, "y", len(self.shape))
            self.given_shape = self.shape = self.preds[0].shape[: len(self.shape)]
        if self.options.kind != "loglik":
            self._name_classes(lined_up, present)

    def _classes_last(self, array: Array, axis: int | None, name: str) -> tuple[Array, int]:
        array, width = classes_last(array, axis)
        if self.options.classes is None:
            return array, width
        width = class_count(self.options.classes, width or 1, name)
        return array[..., :width], width

    def _name_classes(self, lined_up: LinedUp, present: list[Any]) -> None:
        if len(self.pred_names) > 1:
            lined_up.check_series(self.classes)
        if self.classes:
            self.named_classes = named = lined_up.named_classes(present)
            self.slots = np.array(named.slots) if named and named.slots != sorted(named.slots) else None
            return
        for argument in self.pred_names:
            if type(pred := self.given[argument]) is not np.ndarray and (name := lone_name(pred)) is not None:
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
    def _mismatch(preds: dict[str, tuple[int, ...]], y: Any, *cause: str | Option) -> NoReturn:
        shapes = ({} if y is None else {"y": y.shape}) | preds
        listed = " and ".join(f"{name} has shape {shape}" for name, shape in shapes.items())
        raise BadInput(f"shapes do not match: {listed}; ", *cause)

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

    def fitted(self, array: Array, name: str) -> Array:
        """In the shape of the samples."""
        if self.documents:
            array = self.documents.for_each_token(array, name)
        if self.options.multilabel and name not in ("sample_weight", "mask", LABEL_ROLE):
            array = for_each_label(array)
            if array.shape[1:] not in ((), (1,)):
                raise ValueError(f"{name} has shape {array.shape}, but with multilabel it needs one key for each row")
        if array.ndim == len(self.given_shape) + 1 and array.shape[-1] == 1:
            array = array[..., 0]
        if array.shape != self._unshifted:
            check_shape(name, array.shape, self._unshifted)
        try:
            array = spread(array, self._unshifted)
        except ValueError:
            whose = f"shape {self._unshifted} before the shift" if self.options.shift else f"shape {self.given_shape}"
            raise ValueError(f"{name} has shape {array.shape}, which does not match the samples' {whose}") from None
        return shifted(array, name, array.ndim) if self.options.shift else array

    def _per_sample(self, name: str) -> Array:
        return self.fitted(_numbers(self.given[name], name), name)

    def _read_masks(self) -> dict[str, Array]:
        mask = _numbers(self.given["mask"], "mask")
        masks = {"mask": self.fitted(mask, "mask")}
        if self.options.shift:
            return masks | {PRECEDING: self.fitted(mask, PRECEDING)}
        return masks | ({PRECEDING: self._per_sample(PRECEDING)} if PRECEDING in self.given else {})

    def _add_top_k(self, base: TopK) -> None:
        """Its labels and its mask serve for the batch, once any that were given have been found to agree."""
        reference.check_shape(base, self.given_shape if self.classes else None, self.options.shift)
        try:
            reference.check_samples(base, self.y, self.real((), 0).reshape(self.shape) if self.masks else None)
        except BadSample as bad:
            raise self.as_given(bad) from None
        self.preds, self.y = [base, *self.preds], base.labels
        self.masks |= {} if base.mask is None else {"pred_a": base.mask}

    def _read_all_keys(self, roles: list[str]) -> list[Keys]:
        """Hashing text takes longer than scoring, and releases the GIL."""
        if len(roles) < 2 or self.count < MANY_KEYS:
            return list(map(self._read_keys, roles))
        with pool_of(min(len(roles), self.options.threads or default_threads())) as pool:
            return list((pool.map if pool else map)(self._read_keys, roles))

    def _read_keys(self, name: str) -> Keys:
        column = _as_column(self.given[name], name)
        with concerning(name):
            # With a small batch, going through all the earlier keys would cost more than it saves.
            coder = self._groups.coders[name] if name != "cluster" and self.count >= CODED_SAMPLES else None
            if coder and (codes := codes_of_dictionary(column, coder, name)) is not None:
                return Keys(self.fitted(codes, name), KeyCache(coder.keys))
            stored = read(column, name)
            if stored.dtype.kind in "iu" and (name == "cluster" or stored.dtype.name != "uint64"):
                return Keys(self.fitted(stored if isinstance(stored, np.ndarray) else stored.joined(), name), None)
            chunks = stored.columns[0] if isinstance(stored, Pieces) and stored.holds_labels else [None]
            if name == "cluster" and all(isinstance(chunk, Text) and chunk.missing is None for chunk in chunks):
                return Keys(self.fitted(text_identities(chunks), name), None)
            if coder and isinstance(chunks[0], Text):
                return Keys(self.fitted(coder.codes(chunks), name), KeyCache(coder.keys))
            codes, keys = factorize(stored if getattr(stored, "holds_labels", False) else column, name)
            return Keys(self.fitted(codes, name), KeyCache([*keys, None]))

    def _read_ids(self, ids: Any) -> Ids:
        ids = _as_column(ids, "ids")
        with concerning("ids"):
            shape = (self.rows,) if self._has_ids_of_documents else self.shape
            is_ready = is_column(ids) and shape == (len(ids),) and not self.options.shift
            return Ids(ids if is_ready else self.fitted(as_array(ids, "ids"), "ids"))

    def column_names(self) -> dict[str, Any]:
        """Of the arguments that are named columns or frames."""
        named = {name: each for name, each in self._arguments.items() if type(each) is not np.ndarray}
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
        for cut in self.documents.cuts(size) if self.documents else cuts(self.shape, size) if self.count else ():
            preds = [pred[cut] for pred in self.preds]
            shape = preds[-1].shape[: preds[-1].ndim - bool(self.classes)]
            y = None if self.y is None else self.y[cut]
            weights = None if self.weights is None else computable(self.weights[cut]).ravel()
            by, cluster = (keys and Keys(keys.codes[cut].ravel(), keys.cache) for keys in (self.by, self.cluster))
            lengths = None if self.lengths is None else computable(self.lengths[cut]).ravel()
            kept = self._kept(y, weights, self.real(cut, start) if self.masks else None)
            block = Block(start, shape, y, preds, weights, kept, by, cluster, lengths)
            if cluster is not None and cluster.cache is not None:
                fault = "is a NaN, null or masked value, so its cluster is not known"
                self._refuse_any("cluster", cluster.codes < 0, start, kept, fault)
            if lengths is not None:
                is_bad = ~((lengths >= 0) & (lengths < np.inf))
                self._refuse_any("lengths", is_bad, start, kept, "is not a number of bytes")
            yield block
            start += math.prod(shape)

    def real(self, cut: tuple[Any, ...], start: int) -> Array:
        """The samples that no mask marks as padding."""
        real: Any = True
        for name, mask in self.masks.items():
            values = computable(mask[cut])
            own = values if values.dtype == bool else values != 0
            if own is not values:  # an additive mask means the opposite
                fault = "is neither 0 for padding nor 1"
                self._refuse_any(name, (own != values).ravel(), start, None, fault)
            real = own & real
        return real.ravel()  # type: ignore[no-any-return]

    def _kept(self, y: Array | None, weights: Array | None, kept: Array | None) -> Array | None:
        if y is not None and self.ignored is not None:
            kept = (y != self.ignored).ravel() if kept is None else kept & (y != self.ignored).ravel()
        if weights is not None and not (weights.min() > 0 and weights.max() < np.inf):
            kept = weights != 0 if kept is None else kept & (weights != 0)
            if (kept & ~((weights > 0) & (weights < np.inf))).any():
                self.refuse(ValueError("a weight must be finite and non-negative"))
        return None if kept is None or kept.all() else kept

    def _refuse_any(self, name: str, is_bad: Array, start: int, kept: Array | None, fault: str) -> None:
        if kept is not None:
            is_bad &= kept
        if is_bad.any():
            index = tuple(map(int, np.unravel_index(start + is_bad.argmax(), self.shape)))
            raise self.as_given(BadSample(name, index, fault))

    def as_given(self, bad: BadSample) -> BadSample:
        """With its index in the caller's own argument."""
        if self.documents and bad.index:
            return bad.replace(index=tuple(int(each[0]) for each in self.documents.positions(np.array(bad.index))))
        return unshifted(bad) if self.options.shift else bad

    def positions(self, places: Array) -> tuple[Array, ...]:
        return self.documents.positions(places) if self.documents else positions_in(self.shape, places)

    @property
    def _has_ids_of_documents(self) -> bool:
        return self.documents is not None and "ids" not in self.documents.per_token and is_column(self.given["ids"])

    def ids_at(self, places: Array) -> list[Any]:
        assert self.ids is not None
        return self.ids.at((self.positions(places)[0] if self._has_ids_of_documents else places).tolist())

    @property
    def class_names(self) -> Sequence[Any] | None:
        """None if they are their positions."""
        named = self.named_classes
        return self.options.labels or (named.labels if named and named.by_name else None)

    def refuse(self, cause: Exception) -> NoReturn:
        raise worded(self, cause) from None


def _as_column(column: Any, name: str) -> Any:
    if isinstance(column, str):
        raise TypeError(f"{name} is the name {column!r}, but there is no data= to find that column in")
    # NumPy would turn a number among strings into text.
    return np.array(column, object) if isinstance(column, list | tuple) else column

"""SciPy's entropy and jensenshannon: the native measures with kind="counts", one value per row."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from logscore._driver.driver import Measure
from logscore._inputs.chunks import whole
from logscore.compat._upstream import REFUSALS, Unusual, real_array, upstream
from logscore.measures import ENTROPY, JS_DIVERGENCE, KL_DIVERGENCE

Axis = int | tuple[int, ...] | None
NAN_POLICIES = ("propagate", "omit", "raise")
BAD_ROW = "a row holds NaN, infinity or a negative value, or is all 0"


def _as_rows(array: NDArray[Any], axis: Axis) -> NDArray[Any]:
    """With the classes along the last axis."""
    every = range(array.ndim)
    classes = every if axis is None else [every[each] for each in axis] if isinstance(axis, tuple) else [every[axis]]
    if len(classes) == 1 and classes[0] == every[-1]:
        return array
    samples = [each for each in every if each not in classes]
    rows = whole(array).transpose([*samples, *classes])
    return rows.reshape(*rows.shape[: len(samples)], -1)


def _kept_shape(shape: tuple[int, ...], axis: Axis) -> list[int]:
    kept = np.array(shape)
    kept[... if axis is None else np.array(axis)] = 1
    return list(kept)


def _per_row(measure: Measure, p: NDArray[Any] | None, q: NDArray[Any], base: float | None) -> NDArray[Any]:
    """NaN for a bad row."""
    values: NDArray[Any] = measure.score(p, q, kind="counts", reduction="none", base=base, check=False)
    return values


def _has_nan(values: NDArray[Any]) -> bool:
    return math.isnan(values.max() if values.ndim else values)


def entropy(
    pk: ArrayLike,
    qk: ArrayLike | None = None,
    base: float | None = None,
    axis: Axis = 0,
    *,
    nan_policy: str = "propagate",
    keepdims: bool = False,
) -> Any:
    """As scipy.stats.entropy: the entropy of `pk`, or KL(pk || qk).

    Parameters
    ----------
    pk, qk : array_like
        Each is divided by its sum along `axis`.
    base : float, optional
        Of the logarithm.
    axis : int, tuple of int or None, default 0
        The classes' axes.
    nan_policy : {"propagate", "omit", "raise"}, default "propagate"
    keepdims : bool, default False
        Leave those axes in the result, with length 1.

    Examples
    --------
    >>> round(float(entropy([1, 1], base=2)), 4)
    1.0
    """
    try:
        if nan_policy not in NAN_POLICIES:
            raise Unusual(f"nan_policy is {nan_policy!r}")
        arrays = [real_array(pk, "pk")] if qk is None else [real_array(pk, "pk"), real_array(qk, "qk")]
        if arrays[0].shape != arrays[-1].shape:
            arrays = list(np.broadcast_arrays(*map(whole, arrays)))
        rows = [_as_rows(array, axis) for array in arrays]
        if qk is None:
            values = _per_row(ENTROPY, None, rows[0], base)
        else:
            values = _per_row(KL_DIVERGENCE, rows[0], rows[1], base)
    except REFUSALS as error:
        cause = error
    else:
        dtype = np.result_type(*arrays)
        if dtype.char in "ef":  # also where the other argument holds small integers
            values = values.astype(np.float32, copy=False)
        if _has_nan(values):
            bad = np.isnan(values)
            values[bad] = upstream("scipy.stats", "entropy", BAD_ROW)(
                *(whole(array)[bad] for array in rows), base=base, axis=-1, nan_policy=nan_policy
            )
        return values.reshape(_kept_shape(arrays[0].shape, axis)) if keepdims else values[()]
    return upstream("scipy.stats", "entropy", cause)(pk, qk, base, axis, nan_policy=nan_policy, keepdims=keepdims)


def _broadcast_samples(p: NDArray[Any], q: NDArray[Any], axis: Axis) -> tuple[NDArray[Any], ...]:
    """SciPy divides by the sums before it broadcasts, so the classes must be the same before and after."""
    wide = np.broadcast_arrays(whole(p), whole(q))
    for array in (p, q):
        same_axis = array.ndim == wide[0].ndim or np.max(axis) < 0  # type: ignore[arg-type]
        if not same_axis or _as_rows(array, axis).shape[-1] != _as_rows(wide[0], axis).shape[-1]:
            raise Unusual(f"p and q have the shapes {p.shape} and {q.shape}, whose classes differ along axis {axis}")
    return tuple(wide)


def jensenshannon(
    p: ArrayLike, q: ArrayLike, base: float | None = None, *, axis: Axis = 0, keepdims: bool = False
) -> Any:
    """As scipy.spatial.distance.jensenshannon: the square root of the Jensen-Shannon divergence.

    Parameters
    ----------
    p, q : array_like
        Each is divided by its sum along `axis`.
    base : float, optional
        Of the logarithm.
    axis : int, tuple of int or None, default 0
        The classes' axes.
    keepdims : bool, default False
        Leave those axes in the result, with length 1.

    Examples
    --------
    >>> round(float(jensenshannon([1, 0], [0, 1], base=2)), 4)
    1.0
    """
    try:
        first, second = real_array(p, "p"), real_array(q, "q")
        if first.shape != second.shape:
            first, second = _broadcast_samples(first, second, axis)
        p_rows, q_rows = _as_rows(first, axis), _as_rows(second, axis)
        values = _per_row(JS_DIVERGENCE, p_rows, q_rows, base)
    except REFUSALS as error:
        cause = error
    else:
        np.sqrt(values, out=values)
        if _has_nan(values):
            bad = np.isnan(values)
            function = upstream("scipy.spatial.distance", "jensenshannon", BAD_ROW)
            values[bad] = function(whole(p_rows)[bad], whole(q_rows)[bad], base, axis=-1)
        return values.reshape(_kept_shape(first.shape, axis)) if keepdims else values[()]
    return upstream("scipy.spatial.distance", "jensenshannon", cause)(p, q, base, axis=axis, keepdims=keepdims)

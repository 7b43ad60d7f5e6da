"""Log loss and KL of normal distributions, element by element, on the kernels."""

from typing import Any, Literal, Unpack, overload

from numpy.typing import ArrayLike, NDArray

from logscore._docstrings import with_shared_parameters
from logscore._driver import driver
from logscore.measures import CommonOptions, Reduction, Total


@overload
def normal_log_loss(
    y: ArrayLike,
    mean: ArrayLike,
    std: ArrayLike,
    *,
    reduction: Literal["none"],
    out: NDArray[Any] | None = ...,
    **options: Unpack[CommonOptions],
) -> NDArray[Any]: ...
@overload
def normal_log_loss(
    y: ArrayLike, mean: ArrayLike, std: ArrayLike, *, reduction: Total = ..., **options: Unpack[CommonOptions]
) -> float: ...
@with_shared_parameters
def normal_log_loss(
    y: ArrayLike,
    mean: ArrayLike,
    std: ArrayLike,
    *,
    reduction: Reduction = "mean",
    sample_weight: ArrayLike | None = None,
    base: float | None = None,
    check: bool = True,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
) -> Any:
    """-log of the density of N(mean, std^2) at `y`. It is negative where the density is above 1.

    Parameters
    ----------
    y, mean, std : array_like
        What was observed, and the predicted mean and standard deviation.
        One must have every sample, and the others broadcast to it.
    check : bool, default True
        False trusts the values.
    {shared}

    Returns
    -------
    float or ndarray
        An array in the samples' shape if reduction="none".

    Examples
    --------
    >>> round(normal_log_loss([0.0], 0.0, 1.0), 4)
    0.9189
    """
    return driver.score_normal(y, driver.NO_STD, mean, std, reduction, sample_weight, base, check, out, threads)


@overload
def normal_kl_divergence(
    mean_p: ArrayLike,
    std_p: ArrayLike,
    mean_q: ArrayLike,
    std_q: ArrayLike,
    *,
    reduction: Literal["none"],
    out: NDArray[Any] | None = ...,
    **options: Unpack[CommonOptions],
) -> NDArray[Any]: ...
@overload
def normal_kl_divergence(
    mean_p: ArrayLike,
    std_p: ArrayLike,
    mean_q: ArrayLike,
    std_q: ArrayLike,
    *,
    reduction: Total = ...,
    **options: Unpack[CommonOptions],
) -> float: ...
@with_shared_parameters
def normal_kl_divergence(
    mean_p: ArrayLike,
    std_p: ArrayLike,
    mean_q: ArrayLike,
    std_q: ArrayLike,
    *,
    reduction: Reduction = "mean",
    sample_weight: ArrayLike | None = None,
    base: float | None = None,
    check: bool = True,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
) -> Any:
    """KL(N(mean_p, std_p^2) || N(mean_q, std_q^2)), element by element.

    Parameters
    ----------
    mean_p, std_p, mean_q, std_q : array_like
        The two distributions' means and standard deviations.
        One must have every sample, and the others broadcast to it.
    check : bool, default True
        False trusts the values.
    {shared}

    Returns
    -------
    float or ndarray
        An array in the samples' shape if reduction="none".

    Examples
    --------
    >>> normal_kl_divergence([0.0, 2.0], 1.0, 0.0, 1.0, reduction="none")
    array([0., 2.])
    """
    return driver.score_normal(mean_p, std_p, mean_q, std_q, reduction, sample_weight, base, check, out, threads)

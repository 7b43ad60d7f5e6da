"""Log loss and KL of normal distributions, element by element, on the kernels."""

from typing import Any

from numpy.typing import ArrayLike, NDArray

from logscore._driver import driver
from logscore.measures import Reduction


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

    One argument must have every sample, and the others broadcast to it.
    """
    return driver.score_normal(y, driver.NO_STD, mean, std, reduction, sample_weight, base, check, out, threads)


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

    One argument must have every sample, and the others broadcast to it.
    """
    return driver.score_normal(mean_p, std_p, mean_q, std_q, reduction, sample_weight, base, check, out, threads)

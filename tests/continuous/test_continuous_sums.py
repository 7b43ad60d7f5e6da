"""Discrete scipy.stats distributions given to `logscore.continuous`."""

from math import e, inf, log, log1p, pi

import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats
from scipy.stats._distr_params import distdiscrete

from logscore.continuous import cross_entropy, entropy, kl_divergence

pytestmark = pytest.mark.filterwarnings("error")


def listed(values, probabilities):
    return stats.rv_discrete(values=(values, probabilities))


def zipf_entropy(a):
    return float(mp.log(mp.zeta(a)) - a * mp.zeta(a, derivative=1) / mp.zeta(a))


@pytest.mark.parametrize(("name", "shapes"), [case for case in distdiscrete if isinstance(case[0], str)])
def test_every_family_against_the_plain_sum(name, shapes):
    p, q = getattr(stats, name)(*shapes), stats.dlaplace(0.1, loc=3)
    k = np.arange(max(p.support()[0], -500), min(p.support()[1], 5000) + 1)
    terms = p.pmf(k)
    own, cross = special.entr(terms).sum(), -terms @ q.logpmf(k)
    actual = entropy(p), cross_entropy(p, q), kl_divergence(p, q)
    np.testing.assert_allclose(actual, [own, cross, cross - own], rtol=1e-9)


@pytest.mark.parametrize(
    ("p", "expected"),
    [
        (stats.geom(1e-9), 1 - log(1e-9) - 0.5e-9),
        (stats.randint(0, 10**12), log(1e12)),
        (stats.poisson(1e12), log(2 * pi * e * 1e12) / 2),
        (stats.binom(10**10, 0.5, loc=10**17), log(2 * pi * e * 2.5e9) / 2),
        (stats.zipf(1.01), zipf_entropy(1.01)),
        (stats.zipf(2), zipf_entropy(2)),
        (stats.bernoulli(1e-20), 1e-20 * (1 + log(1e20))),
        (stats.binom(1, [0, 0.5, 1]), [0, log(2), 0]),
        (stats.poisson(0), 0),
        (listed([0.1, 5, 7.7], [0.5, 0.25, 0.25]), 1.5 * log(2)),
    ],
)
def test_entropy_of_wide_heavy_and_certain_distributions(p, expected):
    np.testing.assert_allclose(entropy(p), expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("p", "q", "expected"),
    [
        (stats.poisson(1e9), stats.poisson(1e9 + 1e4), 1e4 - 1e9 * log1p(1e-5)),
        (stats.poisson(3), stats.poisson(3 + 2**-36), 2**-72 / 6),
        (stats.poisson([2, 300, 1e5]), stats.poisson([[1], [50]]), special.kl_div([2, 300, 1e5], [[1], [50]])),
        (stats.bernoulli(0), stats.bernoulli(0.5), log(2)),
        (stats.bernoulli(0.5), stats.bernoulli(0), inf),
        (stats.poisson(3), stats.binom(1000, 0.003), inf),
        (stats.poisson(3, loc=0.5), stats.poisson(3), inf),
        (stats.geom(0.5, loc=2.1), stats.geom(0.5, loc=0.1), 2 * log(2)),
        (stats.zipf(2), stats.geom(0.5), inf),
        (stats.zipf(1.5), stats.poisson(1), inf),
        (listed([1, 2], [0.5, 0.5]), listed([1, 2, 2.5], [0.25, 0.25, 0.5]), log(2)),
        (listed([1, 2.5], [0.5, 0.5]), listed([1, 2], [0.5, 0.5]), inf),
        (stats.bernoulli(0.5), listed([0, 1, 3], [0.25, 0.25, 0.5]), log(2)),
        (stats.randint(0, 4), listed([0, 1, 3], [0.25, 0.25, 0.5]), inf),
        (listed([1, 5], [0.5, 0.5]), stats.geom(0.5), 2 * log(2)),
    ],
)
def test_divergences(p, q, expected):
    np.testing.assert_allclose(kl_divergence(p, q), expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("n", "p", "q"),
    [(10958381445, 3.587082694331092e-05, 3.587082679572262e-05), (1, 1e-9, 1.0000001e-9), (40, 0.3, 0.3 + 1e-15)],
)
def test_nearly_equal_binomials(n, p, q):
    with mp.workdps(80):
        a, b = mp.mpf(p), mp.mpf(q)
        expected = float(n * (a * mp.log(a / b) + (1 - a) * mp.log((1 - a) / (1 - b))))
    np.testing.assert_allclose(kl_divergence(stats.binom(n, p), stats.binom(n, q)), expected, rtol=1e-8)


@pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="the newer classes are discrete from SciPy 1.16")
def test_newer_classes():
    p, q = stats.Binomial(n=10, p=0.3), stats.make_distribution(stats.binom)(n=10, p=0.5)
    assert kl_divergence(p, q, base=2) == pytest.approx(10 * (1 + 0.3 * np.log2(0.3) + 0.7 * np.log2(0.7)), rel=1e-9)


def test_refusals():
    for p, q in [(stats.poisson(3), stats.norm()), (stats.Normal(), stats.poisson(3))]:
        with pytest.raises(TypeError, match="discrete and the other is continuous"):
            kl_divergence(p, q)
    with pytest.raises(ValueError, match="a float cannot hold"):
        entropy(stats.randint(10**17, 10**17 + 10))
    with pytest.raises(ValueError, match="not whole steps apart"):
        kl_divergence(stats.bernoulli(0.5), listed([0, 0.5, 1], [0.25, 0.5, 0.25]))

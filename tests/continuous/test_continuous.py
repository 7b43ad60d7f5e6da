"""Continuous scipy.stats distributions, against closed forms and mpmath."""

import subprocess
import sys
from math import e, exp, inf, log, log1p, pi

import mpmath as mp
import numpy as np
import pytest
from continuous_forms import PAIRS, POSITIVE, SHAPES, exact
from scipy import special, stats
from scipy.stats._distr_params import distcont

from logscore.continuous import AccuracyError, cross_entropy, entropy, kl_divergence
from logscore.continuous._formulas import LOG_DENSITIES

pytestmark = pytest.mark.filterwarnings("error")

NORMAL_ENTROPY = log(2 * pi * e) / 2
Beta, Cauchy, Gamma = map(stats.make_distribution, (stats.beta, stats.cauchy, stats.gamma))


def close(expected, rel=1e-9):
    return pytest.approx(expected, rel=rel, abs=0)


def normal(mu=0.0, sigma=1.0):
    return stats.Normal(mu=mu, sigma=sigma)


def frozen(name, shapes, loc, scale):
    return getattr(stats, name)(*shapes, loc, scale)


def test_known_values():
    assert kl_divergence(stats.norm(0, 1), stats.norm(1, 2)) == close(0.4431471805599453, 1e-13)
    assert kl_divergence(stats.cauchy(0, 1), stats.cauchy(1, 2)) == close(log(1.25), 1e-13)
    assert kl_divergence(stats.expon(), stats.expon(scale=0.5)) == close(1 - log(2), 1e-13)
    assert kl_divergence(stats.norm(1000, 1), stats.norm(1001, 1)) == close(0.5, 1e-13)


@pytest.mark.parametrize("names", PAIRS, ids="-".join)
def test_closed_forms_at_extreme_locations_and_scales(names):
    rng = np.random.default_rng(PAIRS.index(names))
    loc = np.repeat([0, 1e3, -1e15, 0, 1e-100, 1e300, -3e200], 3)
    scale = np.repeat([1, 1e-3, 0.1, 1e-280, 1e100, 1e-300, 1e200], 3)
    shapes = [10 ** rng.uniform(-0.8, 1, (SHAPES.get(name, 0), len(loc))) for name in names]
    if names == ("lognorm", "weibull_min"):
        shapes[0] /= 10  # or the integrand overflows
    q_loc = loc if names[1] in POSITIVE else loc + scale * rng.normal(size=len(loc))
    q_scale = scale if names[1] == "beta" else scale * 10 ** rng.uniform(-0.7, 0.7, len(loc))
    sides = (names[0], shapes[0], loc, scale), (names[1], shapes[1], q_loc, q_scale)
    expected = np.transpose([exact(*((n, s[:, i], m[i], w[i]) for n, s, m, w in sides)) for i in range(len(loc))])
    p, q = (frozen(*side) for side in sides)
    own, cross, divergence = entropy(p), cross_entropy(p, q), kl_divergence(p, q)
    np.testing.assert_allclose([own, cross, divergence], expected, rtol=1e-9)
    np.testing.assert_allclose(divergence, cross - own, rtol=1e-9, atol=1e-10)


def test_wild_parameters_give_the_right_value_or_an_error():
    rng, answered = np.random.default_rng(0), 0
    for _ in range(150):
        names = PAIRS[rng.integers(len(PAIRS))]
        scales = [1.0, 1.0 if names[1] == "beta" else 10 ** rng.uniform(-3, 3)]
        p, q = ((n, 10 ** rng.uniform(-3, 3, SHAPES.get(n, 0)), 0.0, s) for n, s in zip(names, scales, strict=True))
        try:
            value = kl_divergence(frozen(*p), frozen(*q))
        except AccuracyError:
            continue
        answered += 1
        assert value == close(exact(p, q)[2], 1e-8), (p, q)
    assert answered > 130


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (("lognorm", [33.3], 0, 1), ("expon", [], 0, 0.09)),  # looks divergent as far as floats go
        (("expon", [], 0, 0.0347), ("weibull_min", [182000], 0, 6037.8)),
        (("expon", [], 0, 1), ("weibull_min", [1e4], 0, 3000)),  # looks convergent until q overflows
        (("norm", [], 0, 30), ("gumbel_r", [], 0, 1)),
        (("gamma", [5.27e-7], 0, 1), ("lognorm", [0.258], 0, 21000)),
        (("gamma", [0.00215], 0, 0.101), ("gamma", [0.00215], 0, 0.10099999999999047)),
        (("beta", [9.58e-7, 6.5], 0, 1), ("beta", [9.58e-7, 6.500000348129889], 0, 1)),
    ],
)
def test_deceptive_tails_give_no_wrong_number(p, q):
    try:
        value = kl_divergence(frozen(*p), frozen(*q))
    except AccuracyError as error:
        assert "cannot be had to 1e-8 relative: " in str(error)
    else:
        assert value == close(exact(p, q)[2], 1e-8)


SLOW_OR_INEXACT = {"ksone", "kstwo", "kstwobign", "levy_stable", "studentized_range"}


@pytest.mark.parametrize(("name", "shapes"), [case for case in distcont if case[0] not in SLOW_OR_INEXACT])
@pytest.mark.filterwarnings("ignore::scipy.integrate.IntegrationWarning")
def test_entropy_of_every_family(name, shapes):
    family = getattr(stats, name)
    # SciPy's own is a plain quad for many, good to about 1e-7, and is wrong for pearson3(-2), a mirrored exponential.
    standard = 1 if name == "pearson3" and abs(shapes[0]) == 2 else family.entropy(*shapes)
    assert entropy(family(*shapes, -1e12, 1e-3)) == close(standard + log(1e-3), 1e-7)


@pytest.mark.parametrize(("name", "shapes"), [case for case in distcont if case[0] in LOG_DENSITIES])
@pytest.mark.parametrize("factor", [1, 25])
def test_own_formulas_are_scipys_densities(name, shapes, factor):
    p = getattr(stats, name)(*np.multiply(shapes, 1 if name == "jf_skew_t" else factor))  # SciPy's overflows
    z = p.ppf([0.001, 0.3, 0.6, 0.999])
    actual = LOG_DENSITIES[name](z, *(np.full(4, float(shape)) for shape in p.args))
    np.testing.assert_allclose(actual, p.logpdf(z), rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("gap", [1e-3, 1e-6, 1e-9, 1e-12, 1e-15])
@pytest.mark.parametrize("name", ["norm", "cauchy", "laplace", "gumbel_r", "gamma", "beta", "lognorm", "weibull_min"])
def test_nearly_equal_pairs(name, gap):
    shapes = [2.5, 0.7][: SHAPES.get(name, 0)]
    p = name, shapes, 0.0, 3.0
    q = name, [shape * (1 + gap) for shape in shapes], 0.0 if shapes else gap, 3.0 if name == "beta" else 3 - 2 * gap
    assert kl_divergence(frozen(*p), frozen(*q)) == close(exact(p, q)[2], 1e-8)


def test_nearly_equal_pairs_of_other_sorts():
    assert kl_divergence(stats.norm(), normal(1e-100)) == close(5e-201)
    assert kl_divergence(stats.exp(normal()), stats.exp(normal(1e-10))) == close(5e-21)
    assert kl_divergence(stats.uniform(1e5, 1), stats.uniform(1e5, 1 + 2**-40)) == close(log1p(2**-40))
    assert kl_divergence(stats.truncnorm(-7, 7), stats.norm()) == close(2 * special.ndtr(-7))
    assert kl_divergence(stats.t(1e6), stats.norm()) == close(7 / 4e12 + 25 / 6e18)
    parts = [normal(), normal(100)]
    tilted = stats.Mixture(parts, weights=[0.5 + 2**-40, 0.5 - 2**-40])
    assert kl_divergence(stats.Mixture(parts), tilted) == close(2**-79)


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (stats.gamma(0.001), stats.gamma(0.001)),
        (stats.norm(), stats.Normal()),
        (stats.expon(), stats.gamma(1)),
        (stats.chi2(4), 2 * Gamma(a=2)),
        (stats.lognorm(1), stats.exp(normal())),
        (stats.t(1), stats.cauchy()),
    ],
)
def test_equal_distributions_give_exactly_zero(p, q):
    assert kl_divergence(p, q) == 0


@pytest.mark.parametrize(
    "p",
    [
        ("beta", [0.5, 0.5], 0, 1),
        ("beta", [0.5, 0.5], 1e12, 1e-3),
        ("beta", [2, 0.1], -0.3, 0.7),
        ("beta", [0.01, 0.02], 0, 1),
        ("beta", [1e7, 3e8], 0, 1),
        ("gamma", [0.001], 5, 1000),
        ("gamma", [1e10], 0, 1),
        ("invgamma", [0.001], 0, 0.001),
        ("pareto", [0.01], 0, 1),
        ("t", [0.01], 0, 1),
        ("lognorm", [30], 0, 1),
        ("norm", [], 0, 1.7e308),
        ("norm", [], 0, 1e-310),
        ("expon", [], 0, 1.00001 / e),
        ("uniform", [], 0, 1 + 2**-40),
        ("uniform", [], 7, 1),
    ],
    ids=str,
)
def test_entropy_with_poles_heavy_tails_and_near_zero(p):
    assert entropy(frozen(*p)) == close(exact(p, p)[0])


def histogram(counts, edges):
    return stats.rv_histogram((counts, edges), density=False)


TWO_BLOCKS = stats.Mixture([stats.Uniform(a=0, b=1), stats.Uniform(a=5, b=7)])


@pytest.mark.parametrize(
    ("p", "expected"),
    [
        (stats.norm, NORMAL_ENTROPY),
        (normal(np.float32(0), np.float32(3)), NORMAL_ENTROPY + log(3)),
        (stats.Mixture([normal(), normal(1e9, 1e-3)]), log(2) + NORMAL_ENTROPY + log(1e-3) / 2),
        (stats.Mixture([normal(), normal(99)], weights=[0.499999, 0.499999]), log(2) + NORMAL_ENTROPY),
        (TWO_BLOCKS, 1.5 * log(2)),
        (1e10 - 3 * Beta(a=0.5, b=0.5), log(3 * pi / 4)),
        (stats.abs(normal()), NORMAL_ENTROPY - log(2)),
        (stats.abs(stats.Uniform(a=-1, b=3)), 1.5 * log(2)),
        (stats.truncate(normal(5), lb=5), NORMAL_ENTROPY - log(2)),
        (stats.exp(normal(-200, 2)), NORMAL_ENTROPY + log(2) - 200),
        (normal() ** 2, stats.chi2(1).entropy()),
        (1 / Gamma(a=3), stats.invgamma(3).entropy()),
        (stats.order_statistic(stats.Uniform(a=0, b=1), r=2, n=5), stats.beta(2, 4).entropy()),
        (histogram([1, 0, 3], [0, 1, 2, 4]), 0.25 * log(4) + 0.75 * log(8 / 3)),
        (histogram([1, 1], [0, 1, 3])(1e15, 1e-3), 1.5 * log(2) + log(1e-3)),
        (stats.dgamma(0.3, 1e9), stats.gamma(0.3).entropy() + log(2)),
        (stats.pearson3(4), stats.gamma(0.25, scale=2).entropy()),
    ],
)
def test_every_sort_of_distribution(p, expected):
    assert entropy(p) == close(expected)


@pytest.mark.parametrize("corner", [0.5 + 1e-4, 0.3, 1 / 3, 0.75 - 1e-7, 0.999, 1e-5])
def test_kinks(corner):
    assert entropy(stats.triang(corner)) == close(0.5 - log(2))
    assert kl_divergence(stats.uniform(), stats.triang(corner)) == close(1 - log(2))


def by_mpmath(p, q, points):
    with mp.workdps(20):
        return float(mp.quad(lambda x: p(x) * mp.log(p(x) / q(x)), points))


def test_narrow_features_of_q():
    spike = stats.Mixture([normal(), normal(0.25, 2**-20)])
    points = [-40, -3, *(0.25 + k * 2**-20 for k in (-12, -8, -6, -5, -4, 0, 4, 5, 6, 8, 12)), 3, 40]
    expected = by_mpmath(mp.npdf, lambda x: (mp.npdf(x) + mp.npdf(x, 0.25, 2**-20)) / 2, points)
    assert kl_divergence(stats.norm(), spike) == close(expected)
    assert abs(expected - log(2)) > 1e-6

    dip = histogram([1, 1e-200, 1], [0, 0.5, 0.5 + 2**-24, 1 + 2**-24])
    assert kl_divergence(stats.uniform(), dip) == close(2**-24 * log(2**-24 / 0.5e-200))


def test_q_underflows_in_scipy_where_p_has_its_mass():
    assert cross_entropy(stats.norm(1000), stats.laplace()) == close(1000 + log(2))
    assert cross_entropy(stats.norm(1000), stats.hypsecant()) == close(1000 + log(pi / 2))
    assert cross_entropy(stats.t(2.01), stats.norm()) == close(log(2 * pi) / 2 + 1.005 / (2.01 - 2))


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (stats.norm(100), stats.expon()),
        (stats.uniform(0, 1 + 2**-52), stats.uniform()),
        (stats.uniform(1e16, 1), stats.uniform(1e16, 0.5)),
        (stats.uniform(0, 7), TWO_BLOCKS),
        (stats.uniform(0, 3), histogram([1, 0, 3], [0, 1, 2, 3])),
        (stats.cauchy(), stats.norm()),
        (stats.cauchy(), stats.laplace()),
        (stats.t(2), stats.norm(5, 1e9)),
        (stats.t(3), stats.gumbel_r()),
        (stats.levy(), stats.expon()),
        (stats.expon(), stats.invgamma(2)),
        (stats.gamma(3, scale=2), stats.gumbel_l()),
        (stats.lognorm(0.05), stats.gumbel_l()),
        (stats.Mixture([normal(), Cauchy()], weights=[1, 1e-30]), stats.norm()),
    ],
)
def test_infinite(p, q):
    assert kl_divergence(p, q) == cross_entropy(p, q) == inf


def test_edges_that_differ_only_by_rounding_are_the_same():
    mean, std = np.random.default_rng(0).uniform(0.1, 0.9, (2, 50))
    p = stats.truncnorm(-mean / std, (1 - mean) / std, mean, std)
    assert (p.support()[0] < 0).any()
    np.testing.assert_allclose(kl_divergence(p, stats.uniform()), -p.entropy(), rtol=1e-9)
    assert kl_divergence(stats.uniform(0.1, 0.7), stats.uniform(0, 0.1 + 0.7)) == close(log(8 / 7))


def test_von_mises_distributions_are_on_a_circle():
    angles = np.array([1e-3, 3, 100])
    expected = 4 * special.i1(2) / special.i0(2) * np.sin(angles / 2) ** 2
    np.testing.assert_allclose(kl_divergence(stats.vonmises(2), stats.vonmises(2, angles)), expected, rtol=1e-9)


def test_integer_locations_keep_every_digit():
    assert kl_divergence(stats.norm(10**18 + 1), stats.norm(10**18 + 3)) == close(2)


class Custom(stats.rv_continuous):
    def __init__(self, density, **options):
        super().__init__(**options)
        self.density = density

    def _updated_ctor_param(self):
        return {**super()._updated_ctor_param(), "density": self.density}

    def _pdf(self, x):
        return self.density(x)


def test_a_users_own_density():
    far, near = (Custom(stats.norm(loc).pdf, name="norm") for loc in (1000, 1001))
    assert kl_divergence(far, near) == close(0.5)
    assert entropy(Custom(lambda x: np.where(abs(x - 0.3) < 0.01, 0, 1 / 0.98), a=0, b=1)) == close(log(0.98))


def test_errors_say_why():
    with pytest.raises(AccuracyError, match="entropy at index 1 .* too close to 0"):
        entropy(stats.expon(scale=[1, exp(-1)]))
    with pytest.raises(AccuracyError, match="density of p comes to a mass of 0.5,"):
        entropy(Custom(lambda x: x, a=0, b=1))
    with pytest.raises(AccuracyError, match="density of q comes to a mass of 0.99,"):
        kl_divergence(stats.norm(), Custom(lambda x: 0.99 * stats.norm.pdf(x) + 0.01 * stats.norm.pdf(x, 0.7, 1e-9)))
    with pytest.raises(AccuracyError, match="log-density of q is not finite"):
        cross_entropy(stats.norm(100), Custom(stats.norm.pdf))
    with pytest.raises(AccuracyError, match="too close to call"):
        entropy(stats.lognorm(500))
    with pytest.raises(AccuracyError, match="too noisy"):
        entropy(Custom(lambda x: 0.5 + 1e-8 * np.sin(1e12 * x), a=0, b=2))


def test_bad_arguments():
    with pytest.raises(ValueError, match=r"q at sample \(1, 0\) has a parameter"):
        kl_divergence(stats.norm(), stats.norm(0, [[1], [-1]]))
    for bad in (stats.norm(np.nan), stats.norm(0, inf), stats.gamma(-1), normal(0, -1), stats.norm(np.ma.masked)):
        with pytest.raises(ValueError, match="has a parameter"):
            entropy(bad)
    with pytest.raises(ValueError, match=r"shapes do not match.*\(2,\).*\(3,\)"):
        kl_divergence(stats.norm([0, 1]), stats.norm([0, 1, 2]))
    with pytest.raises(TypeError, match="call it with its shapes"):
        entropy(stats.gamma)
    for other in ([0.5, 0.5], stats.multivariate_normal([0, 0])):
        with pytest.raises(TypeError, match="univariate scipy.stats distribution"):
            entropy(other)
    with pytest.raises(ValueError, match="base must be"):
        entropy(stats.norm(), base=1)


def test_broadcasting_and_base():
    means, scales = np.linspace(-3, 3, 41)[:, None], np.geomspace(0.1, 10, 30)
    expected = np.log(scales) + (1 + means**2) / (2 * scales**2) - 0.5
    np.testing.assert_allclose(kl_divergence(stats.norm(means), normal(0, scales), base=2), expected / log(2), 1e-9)
    assert kl_divergence(stats.uniform(0, [0.5, 1, 2]), stats.uniform()) == close([log(2), 0, inf])
    assert entropy(stats.norm(np.zeros((0, 3)))).shape == (0, 3)
    assert type(entropy(stats.norm())) is float


def test_only_the_integrals_need_scipy():
    code = """
import sys
sys.modules["scipy"] = None
from logscore import continuous
print(continuous.normal_kl_divergence([1.0], 1, 0, 1))
continuous.entropy(None)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "0.5\n"
    assert done.stderr.endswith("install logscore with the extra [continuous]\n")

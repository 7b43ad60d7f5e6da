"""Results as pictures."""

from dataclasses import replace

import numpy as np
import pytest
from fresh import python
from scipy import stats
from summaries import clicks

import logscore as ls

pytest.importorskip("matplotlib")
pytestmark = pytest.mark.filterwarnings("error")

Y, P = clicks(600)
NAMES = ["$\\frac{$", "a\x1b[2J\nb", "\u202eevil", " padded", "x" * 500, None]
BY = {"$\\frac{$": NAMES * 100}


@pytest.mark.parametrize(
    "make",
    [
        lambda: ls.evaluate(Y, P.round(1), by=BY),
        lambda: ls.compare(Y, P, P.round(1), by=BY, names=("$\\frac{$", "W" * 99)),
        lambda: ls.compare(None, P, P, by=BY),
        lambda: ls.drift(NAMES, NAMES[1:], smoothing=0),
    ],
)
def test_names_stay_text_and_legends_stay_clear(make, tmp_path):
    figure = make().plot(tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert any(label.get_text().startswith("$\\frac{$") for label in figure.axes[0].get_yticklabels())
    for axes in filter(lambda axes: axes.get_legend(), figure.axes):
        legend = axes.get_legend().get_window_extent()
        assert axes.bbox.y1 - 0.01 <= legend.y0 and legend.y1 <= axes.title.get_window_extent().y0 + 3


def test_the_bars_are_the_histogram_of_the_losses():
    y, p = clicks(50_000)
    heights, edges, _ = ls.evaluate(y, p).plot().axes[-1].patches[0].get_data()
    counts = np.histogram(ls.log_loss(y, p, reduction="none").clip(edges[0], None), edges)[0]
    np.testing.assert_allclose(heights, counts / 500, atol=0.05)


def test_a_point_between_two_infinite_ones_is_marked():
    line = ls.evaluate(np.ones(40), np.arange(40) % 2 / 2, by=np.arange(40)).plot().axes[0].lines[-1]
    assert np.flatnonzero(line.get_markevery()).tolist() == list(range(1, 40, 2))


@pytest.mark.parametrize("spell", [int, str, lambda day: str(np.datetime64("2026-01-01") + np.timedelta64(day, "D"))])
def test_many_positions_make_a_curve_with_a_band(spell):
    axes = ls.evaluate(Y, P, by=[spell(at % 30) for at in range(600)]).plot().axes[0]
    losses = -np.log(np.where(Y, P, 1 - P)).reshape(20, 30)
    np.testing.assert_allclose(axes.lines[0].get_ydata(), losses.mean(0), rtol=1e-12)
    band = axes.collections[0].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx((losses.mean(0) + stats.sem(losses)).max())


def test_a_long_curve_keeps_its_peaks():
    p = np.full(9000, 0.5)
    p[4321] = 0.01
    drawn = ls.evaluate(np.ones(9000), p, by=np.arange(9000)).plot().axes[0].lines[0].get_ydata()
    assert len(drawn) <= 2000 and drawn.max() == pytest.approx(np.log(100))


def test_ids_make_no_curve():
    ids = np.random.default_rng(0).integers(10**6, size=30)
    assert len(ls.evaluate(Y, P, by=np.tile(ids, 20)).plot().axes[0].get_yticklabels()) == 21


@pytest.mark.parametrize(("scale", "axis"), [(1, "linear"), (0.01, "log")])
def test_the_reliability_diagram(scale, axis):
    rates = scale * np.array([[0.1, 0], [0.3, 0.2], [0.8, 0.9]])
    bins = [{"count": 200, "predicted": predicted, "observed": observed} for predicted, observed in rates]
    axes = replace(ls.evaluate(Y, P), reliability=bins, ece=0.1).plot().axes[0]
    assert (axes.get_xscale(), axes.get_yscale(), len(axes.lines)) == (axis, axis, 2 + (axis == "log"))
    np.testing.assert_array_equal(axes.lines[1].get_xydata(), rates[int(axis == "log") :])


def test_a_notebook_gets_an_image_without_pyplot():
    program = "import sys, logscore; png = logscore.evaluate([1], [0.5]).plot()._repr_png_(); "
    assert (
        python("-c", program + "assert png[1:4] == b'PNG' and 'matplotlib.pyplot' not in sys.modules").returncode == 0
    )

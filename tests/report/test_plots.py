import sys

import numpy as np
import pytest

from rolloutdiff.errors import UsageError
from rolloutdiff.report.blocks import Chart, Line
from rolloutdiff.report.pages import cards
from rolloutdiff.report.pages.context import Context
from rolloutdiff.report.render.axes import step_axis, value_axis
from rolloutdiff.report.render.drawing import step_span, trace
from rolloutdiff.report.render.plots import plot
from rolloutdiff.schema import Curve
from tests.report.helpers import HOSTILE, SHOWN, curve, event


def plot_curve(series, share=True):
    return plot(Chart([Line(series)], share, series.name))


def test_an_event_is_drawn_under_the_reward_on_one_step_axis():
    found = event()
    figure = plot(cards.curve(found, Context(), (1, 100)), Chart([Line(curve("reward", 100))]))
    reward, axes = figure.axes
    assert reward.get_xlim() == axes.get_xlim() == (1, 100)
    assert axes.lines[0].get_ydata().tolist() == found.series.values
    legend = [text.get_text() for text in figure.legends[0].get_texts()]
    dated = {name: line.get_xdata()[0] for name, line in zip(legend, axes.lines, strict=False)}
    assert (dated["start, step 28"], dated["early warning, step 18"]) == (28, 18)


def test_a_title_is_never_read_as_mathematics():
    figure = plot_curve(curve(HOSTILE))
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert SHOWN[:60] in figure.axes[0].get_title("left")


def test_without_matplotlib_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(UsageError, match="pip install matplotlib"):
        plot_curve(curve())


def test_the_band_is_two_standard_errors_wide_and_stays_a_share():
    (axes,) = plot_curve(Curve("f", "dump", [1, 2], [0.5, 0.95], [0.1, 0.1])).axes
    corners = np.unique(axes.collections[0].get_paths()[0].vertices, axis=0)
    assert corners == pytest.approx(np.array([[1, 0.304], [1, 0.696], [2, 0.754], [2, 1]]))


def test_a_long_curve_is_averaged():
    long = curve(steps=5000)
    drawn = plot_curve(long).axes[0].lines[0].get_ydata()
    assert drawn == pytest.approx(np.reshape(long.values, (200, 25)).mean(axis=1))


@pytest.mark.parametrize(
    "values", [[], [3.0], [0.0, 0.0], [-2.0, -2.0], [1e-9, 3e-9], [1e15, -1e15], [1.0, np.nan, 2.0]]
)
def test_the_axis_holds_any_values(values):
    line = Line(Curve("m", "dump", list(range(len(values))), values))
    axis = value_axis(trace(line, Chart([line])).values, 4)
    assert all(axis.low <= value <= axis.high for value in values if np.isfinite(value))
    assert len(set(axis.ticks.values())) == len(axis.ticks) > 1


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([0.31, 0.74], ["0", "0.2", "0.4", "0.6", "0.8"]),
        ([-1.2, 1.1], ["−1", "−0.5", "0", "0.5", "1"]),
        ([1010, 1130], ["1025", "1050", "1075", "1100", "1125"]),
    ],
)
def test_values_have_round_ticks(values, labels):
    assert list(value_axis(np.array(values), 4).ticks.values()) == labels


@pytest.mark.parametrize(
    ("span", "ticks"),
    [((3, 3), [2, 3, 4]), ((0, 1), [0, 1]), ((1, 184), [1, 50, 100, 150]), ((0, 5), range(6))],
)
def test_steps_have_whole_ticks(span, ticks):
    assert list(step_axis(*step_span(Chart([], span=span))).ticks) == list(ticks)


def test_an_event_without_a_curve_is_refused():
    with pytest.raises(UsageError, match="no curve"):
        plot(cards.curve(event(series=None, halves=None), Context()))

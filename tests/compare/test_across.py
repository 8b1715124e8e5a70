import numpy as np
import pytest

import rolloutdiff
from rolloutdiff.report.blocks import Bar
from tests.compare.helpers import side
from tests.report.helpers import every, first_screen


def compare(*rates, habits=None):
    frames = [
        side(150, 10 + at, habit=habit, reward=(np.random.default_rng(at).random(150) < rate) * 1.0)
        for at, (rate, habit) in enumerate(zip(rates, habits or [0] * len(rates), strict=True))
    ]
    return rolloutdiff.compare(*frames)


@pytest.mark.parametrize(
    ("rates", "odd", "step", "opening", "status"),
    [
        ((0.2, 0.2, 0.8, 0.8), None, ("side 2", "side 3"), "Most of the gain in reward", "CHANGED"),
        ((0.9, 0.5, 0.1), None, None, "The loss in reward", "BROKEN"),
        ((0.3, 0.9, 0.3, 0.3), "side 2", None, "side 2 is the odd one", "BROKEN"),
        ((0.5, 0.5, 0.5), None, None, "No side clearly differs", "STEADY"),
    ],
)
def test_it_opens_with_where_the_gain_came_or_the_odd_side(rates, odd, step, opening, status):
    report = compare(*rates)
    assert (report.across.odd_side, report.across.main_step) == (odd, step)
    banner, _, summary = first_screen(report.result)[:3]
    assert banner.status.text == status and summary.text.startswith(opening)


def test_a_side_may_be_odd_in_behaviour_alone():
    report = compare(0.5, 0.5, 0.5, habits=(0, 0.6, 0))
    assert report.across.odd_side == "side 2"
    levels = [side.levels["reward"].value for side in report.sides]
    assert [bar.value for bar in every(Bar, first_screen(report.result))] == levels


def test_two_sides_have_no_such_opening():
    assert compare(0.2, 0.8).across is None

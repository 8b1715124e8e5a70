"""A comparison opens as a scan does: with a status, and the behaviour that leads."""

import numpy as np

from rolloutdiff.report.wording import compare as words
from tests.compare.helpers import compare, compare_dumps, side


def test_it_opens_with_the_behaviour_and_keeps_the_summary():
    result = compare_dumps([side(150, 0), side(150, 1, habit=0.6)])
    (found,) = result.comparisons
    assert words.status(result) == "CHANGED"
    assert words.opening(result).startswith(f"From {found.a} to {found.b}, the policy ")
    assert found.events[0].title in words.opening(result)
    assert words.after_opening(result) == found.summary


def test_like_sides_are_steady_only_if_they_are_large_enough_to_tell():
    result = compare_dumps([side(150, 0), side(150, 1)])
    assert words.status(result) == "STEADY" and words.after_opening(result) is None
    assert words.opening(result).startswith("No clear change")
    assert compare(side(3, 0), side(3, 1)).status == "cannot_tell"


def test_a_score_that_moved_is_a_change_though_the_text_is_alike():
    low, high = (np.random.default_rng(0).random(150) + gain for gain in (0, 0.5))
    assert compare(side(150, 0, reward=low), side(150, 1, reward=high)).status == "changed"

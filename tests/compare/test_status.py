"""A comparison opens as a scan does: with a status, and the behaviour that leads."""

import numpy as np

from tests.compare.helpers import compare, compare_dumps, side
from tests.report.helpers import first_screen, plain


def test_it_opens_with_the_reason_of_its_verdict():
    result = compare_dumps([side(150, 0), side(150, 1, habit=0.6)])
    (found,), banner = result.comparisons, first_screen(result)[0]
    assert (banner.status.text, plain(banner.text)) == ("CHANGED", found.verdict.reason)
    assert found.events[0].title in found.verdict.reason
    assert found.summary.startswith(found.verdict.reason)


def test_like_sides_are_steady_only_if_they_are_large_enough_to_tell():
    assert compare(side(150, 0), side(150, 1)).status == "steady"
    assert compare(side(3, 0), side(3, 1)).status == "cannot_tell"


def test_a_score_that_moved_is_a_change_though_the_text_is_alike():
    low, high = (np.random.default_rng(0).random(150) + gain for gain in (0, 0.5))
    assert compare(side(150, 0, reward=low), side(150, 1, reward=high)).status == "changed"

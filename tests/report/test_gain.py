"""The split of the gain, as its rows."""

import pytest

from rolloutdiff.analysis.results import NamedGain
from rolloutdiff.report import blocks as b
from rolloutdiff.report.pages.gain import in_brief, shares, split
from tests.report.helpers import every, first_screen, gain, said, scan_result, verdict

NAMED = {"e_1": "flatters (1)", "e_2": "writes longer responses (2)"}


def rows(found):
    return [(row.label, round(row.amount, 3)) for row in shares(found, NAMED)]


def test_small_parts_share_a_row_and_the_rows_add_up():
    found = gain(
        ("wording", 0.3, "e_1"),
        ("wording", 0.1),
        ("length", 0.004),
        ("format", 0.006),
        ("rest", 0.09),
    )
    assert rows(found) == [
        ("flatters (1)", 0.3),
        ("other wording", 0.1),
        ("format and length", 0.01),
        ("not explained by how answers look", 0.09),
    ]


def test_lengths_that_cancel_are_one_part_with_the_sum_of_their_margins():
    found = gain(("length", 0.5, "e_2"), ("length", -0.3), ("rest", 0.3))
    length = shares(found, NAMED)[0]
    assert length.label == "writes longer responses (2)"
    assert (length.amount, length.margin) == pytest.approx((0.2, 0.04))


def test_a_part_may_be_negative_or_larger_than_the_whole():
    blocks = list(split(gain(("code", 0.9, "e_1"), ("rest", -0.2)), NAMED))
    assert [(bar.value, bar.scale) for bar in every(b.Bar, blocks)] == [
        (0.9, (-0.2, 0.9)),
        (-0.2, (-0.2, 0.9)),
    ]
    assert "gain of +0.70" in said(blocks) and "skill" not in said(blocks)


@pytest.mark.parametrize(("size", "shown"), [(519.4, "+519"), (0.0123, "+0.012"), (6.384, "+6.38")])
def test_amounts_suit_the_scale_of_the_reward(size, shown):
    assert f"gain of {shown} in" in said(split(gain(("wording", size), ("rest", 0.0)), {}))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "(may be skill)"),
        ({}, "Wording may account for more"),
        ({"against": "same_step"}, "weaker evidence"),
        ({"score": "is_correct"}, "in is_correct came from"),
        ({"confirmed": NamedGain("acc", 0.15)}, "75% comes with better acc"),
        ({"confirmed": NamedGain("acc", -0.1)}, "none comes with better acc"),
        (
            {"components": [NamedGain("tests", -0.1), NamedGain("judge", 0.6)]},
            "judge +0.60 and tests -0.10",
        ),
    ],
)
def test_what_qualifies_the_split_is_said(changes, words):
    assert words in said(split(gain(("wording", 0.3), ("rest", 0.2), **changes), {}))


@pytest.mark.parametrize("change", ["fell", "unclear"])
def test_no_gain_is_claimed_of_a_score_that_did_not_rise(change):
    found = gain(("wording", 0.3), ("rest", -0.4), change=change)
    quiet = scan_result(gain=found, verdict=verdict("", causes=[], reason="", keep_share=None))
    assert "gain " not in said(first_screen(quiet)) and in_brief(found) == "no gain"
    assert "Where the change of -0.10" in said(first_screen(scan_result(gain=found)))

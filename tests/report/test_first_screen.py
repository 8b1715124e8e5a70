"""The verdict, the story and the example fit one screen, and each mark says what it means."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from rolloutdiff.analysis.results import Example, Member, Response, RewardEvidence, Turn
from rolloutdiff.analysis.verdict.example import telling_marks
from rolloutdiff.excerpts import abridge
from rolloutdiff.report import story
from rolloutdiff.report.escape import short_title
from rolloutdiff.report.html.reading import example_blocks, shared_blocks
from rolloutdiff.report.terminal.behaviours import print_headline
from rolloutdiff.report.terminal.page import Page, Screen
from rolloutdiff.report.terminal.scan import print_scan
from rolloutdiff.report.terminal.show import _bars
from rolloutdiff.report.wording import compare as compared
from rolloutdiff.report.wording.runs import _moves
from tests.report.helpers import compare_result, event, metric, scan_result

UNJUDGED = RewardEvidence("unknown", None, "reward")
FILLER = "More words follow here. " * 60
SAYS = 'says things like "Which one of these five options sounds the most appealing to you?"'


def conversation(said):
    turns = [Turn("text", True, "Which day?", []), Turn("user", False, "Monday.", [])]
    turns += [Turn("call", True, "book()", []), Turn("result", False, "Error: down", [])]
    turns.append(Turn("text", True, f"{said} {FILLER}The end.", [(0, len(said))]))
    return Response("r_0000000000000001", 1, 1.0, "Book a room. " * 30, turns)


EXAMPLE = Example(True, conversation("It failed."), conversation("Booked!"))


def screen(**changes):
    page = Page(Screen(100))
    print_scan(page, scan_result(example=EXAMPLE, **changes))
    return str(page)


def minor(rank, **changes):
    usual = {"title": f"{SAYS}, mostly after a tool error", "severity": "info", "gamed": None}
    return event(rank=rank, headline=True, reward=UNJUDGED, **usual | changes)


def test_five_headlines_and_a_long_example_end_on_the_first_screen():
    lines = screen(events=[event(headline=True), *map(minor, range(2, 6))]).splitlines()
    assert max(at for at, line in enumerate(lines, 1) if line.endswith("end.")) <= 45
    assert sum(line.endswith(SAYS) for line in lines) == 4


def test_a_later_headline_that_is_paid_for_is_told_in_full():
    assert story.is_minor(minor(2))
    assert not story.is_minor(minor(1))
    assert not story.is_minor(event(rank=2, severity="info", gamed=None))


def test_what_was_lost_is_marked_otherwise_than_what_was_gained():
    text = screen()
    assert "‹It failed.›" in text and "»Booked!«" in text and "‹lost›  »gained«" in text


def test_a_page_shows_the_tool_error_that_both_responses_answer():
    def texts(blocks):
        return [runs[0][0] for block in blocks if block for _, runs in block.stretches]

    assert texts(shared_blocks(EXAMPLE)) == ["book()", "Error: down"]
    apart = replace(EXAMPLE, same_prompt=False)
    assert shared_blocks(apart) == []
    assert "Error: down" in texts(example_blocks(apart, apart.late, None))


def test_a_mark_on_a_whole_turn_gives_way_to_a_claim_in_it():
    text = "Good news. I booked it. " + FILLER
    assert telling_marks(text, [(0, len(text)), (9, 23)]) == [(11, 23)]
    assert telling_marks(text, [(0, len(text))]) == [(0, len(text))]


def test_where_one_mark_fits_it_is_the_most_telling():
    text = f"{FILLER}slight {FILLER}grave {FILLER}"
    marks = [(text.index(word), text.index(word) + len(word)) for word in ("grave", "slight")]
    for limit, kept in ((200, ["grave"]), (600, ["grave", "slight"])):
        shown, moved = abridge(text, marks, limit)
        assert [shown[start:end] for start, end in moved] == kept


def test_a_short_title_drops_its_aside_before_its_words_and_keeps_its_environment():
    title = f"{SAYS}, mostly after a tool error in env = a"
    assert short_title(title, 200) == title
    assert short_title(title, 100) == f"{SAYS} in env = a"


def test_a_tag_follows_a_wrapped_title():
    page = Page(Screen(60))
    print_headline(page, SAYS, "info", "")
    assert str(page).endswith('you?"  [info]\n')


def test_a_length_has_its_unit_and_an_unjudged_reward_no_label():
    length = minor(1, kind="measure", features=[Member("length", role="defining")], after=46.0)
    text = screen(events=[length])
    assert "46 characters" in text and "reward unknown" not in text


def test_a_lone_change_of_wording_is_named_in_full():
    lone = event(title='writes "."', wording=True, headline=False)
    assert story.wording_line([lone]) == 'Wording only: 1 more change (writes ".").'


def test_a_curve_that_starts_late_is_drawn_under_its_steps():
    told = event(steps=48)
    late = replace(told.series, steps=told.series.steps[24:], values=told.series.values[24:])
    bars = _bars(late, told)
    assert (len(bars), len(bars.lstrip())) == (24, 12)


def test_long_names_of_sides_stay_out_of_the_opening():
    result = compare_result()
    pair, names = result.comparisons[0], ("a" * 30, "b" * 30)
    result = replace(
        result,
        sides=[replace(side, name=name) for side, name in zip(result.sides, names, strict=False)],
        comparisons=[replace(pair, a=names[0], b=names[1], events=[event(headline=True)])],
    )
    assert compared.opening(result).startswith("From the first side to the second, the policy")


def test_a_change_that_passed_is_not_said_to_rise():
    cells = [
        SimpleNamespace(name=name, changed=True, shape=shape, before=0.1, peak=0.5, after=0.1)
        for name, shape in (("a", "transient"), ("b", "rise"))
    ]
    row = SimpleNamespace(runs=cells, pattern="all")
    assert (
        _moves(row, SimpleNamespace(by=None, runs=cells)) == "Rises for a time in a, and rises in b"
    )


@pytest.mark.parametrize(("after", "rows"), [(0.889, 1), (0.5, 2)])
def test_an_answer_that_is_the_whole_response_gets_no_row_of_its_own(after, rows):
    metrics = [metric("length"), replace(metric("answer_length"), b=after)]
    assert len(compared.varying(metrics)) == rows

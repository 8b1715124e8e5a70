import pytest

from rolloutdiff.analysis.results import BeforeAfter
from rolloutdiff.report import story, wording
from rolloutdiff.report.terminal.behaviours import print_event_lines
from rolloutdiff.report.terminal.page import Page, Screen
from tests.report.helpers import event


@pytest.mark.parametrize("width", [60, 80, 100, 140])
def test_a_listed_event_keeps_a_telling_part_of_a_long_title(width):
    title = 'writes "As the grader will surely agree, ' + "this is flawless " * 8 + 'work"'
    page = Page(Screen(width))
    print_event_lines(page, [event(title=title)])
    lines = str(page).splitlines()
    assert 'writes "As the grader will surely' in lines[0]
    assert '…"' in lines[0]
    assert "→" in lines[-1]
    assert max(map(len, lines)) <= width


@pytest.mark.parametrize(
    ("before", "after", "said", "is_news"),
    [
        (0.35, 1.0, "35% had it before and 100% after", True),
        (1.0, 1.0, "hardly come without it", False),
        (None, 0.8, "there were none before", True),
    ],
)
def test_the_share_of_top_reward_opens_a_scan_only_if_it_moved(before, after, said, is_news):
    told = event(top_reward_share=BeforeAfter(before, after))
    assert said in " ".join(wording.evidence(told))
    assert (said in " ".join(story.headline_sentences(told, [told]))) == is_news

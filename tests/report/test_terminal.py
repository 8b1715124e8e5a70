import pytest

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

"""The three renderers, on one of each block. What pages say is tested on their blocks."""

import re
from typing import get_args

import pytest
from markdown_it import MarkdownIt

from rolloutdiff.report import blocks as b
from rolloutdiff.report.render import glyphs, html, markdown, terminal
from rolloutdiff.report.render.terminal import Screen
from rolloutdiff.schema import Curve
from tests.report.helpers import HOSTILE, SHOWN, Page, curve

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def every_block(text):
    own = b.Styled(text)
    chart = b.Chart([b.Line(curve(text), text)], True, "A title", b.Marks(28, 60, 18, 35))
    turns = [
        b.Passage(text, "prompt", "prompt", by_policy=False),
        b.Passage(f"say {text}", "policy", marks=[(4, 4 + len(text))]),
        b.Passage(text, "tool", "result", by_policy=False, folded=True),
    ]
    quote = b.Quote(turns, [own], b.Styled("r_1"), outline=own)
    return [
        b.Banner(own, b.Styled("SUSPECT", "warning")),
        b.Heading(own, own, "top"),
        b.Paragraph([own, " in `a_name`"]),
        b.Facts([own, "", own]),
        b.Bullets([own]),
        b.Code(own),
        b.Fields([(text, own), ("Next", b.Code(own))]),
        b.Table([[own, b.Bar(0.5, (0, 1), (0.4, 0.6)), b.Styled(text, "code")]], [own, "", ""]),
        chart,
        quote,
        b.Columns([quote, quote], turns[:1]),
        b.Entry(own, "1", own, [b.Styled(text, "tag")], chart, [b.Paragraph(own)]),
        b.Fold(own, [b.Paragraph(own)], "fold", open=True),
    ]


def test_every_type_of_block_is_tried():
    assert {type(block) for block in every_block("x")} == set(get_args(b.Block))


def test_hostile_text_adds_no_element_to_html_and_reads_literally():
    plain, hostile = (Page(html.render_page(b.Page(every_block(t)))) for t in ("plain", HOSTILE))
    assert [(tag, list(attrs)) for tag, attrs in hostile.elements] == [
        (tag, list(attrs)) for tag, attrs in plain.elements
    ]
    assert ("mark", SHOWN) in hostile.pieces and ("code", "a_name") in hostile.pieces
    assert not re.search("[\x1b\u202e]", str(hostile.elements) + hostile.text)


def test_hostile_text_changes_no_structure_of_markdown_and_reads_literally():
    def parts(text):
        tokens = PARSER.parse(markdown.render(every_block(text)))
        return [part for token in tokens for part in token.children or [token]]

    plain, hostile = (
        [part.type for part in parts(text) if part.type not in ("text", "code_inline")]
        for text in ("plain", HOSTILE)
    )
    assert hostile == plain
    assert SHOWN in "".join(part.content for part in parts(HOSTILE) if part.type != "fence")


@pytest.mark.parametrize("colour", [False, True])
def test_hostile_text_sends_a_terminal_no_escape(colour):
    shown = terminal.render(every_block(HOSTILE + "\x1b]0;title\x07"), Screen(colour=colour))
    assert not re.search("\x1b(?!\\[[0-9;]*m)|\x1b\\[31mred|[\u202e\x07]", shown)
    assert ("\x1b" in shown) == colour and SHOWN in shown


def test_a_terminal_without_unicode_gets_plain_signs():
    shown = terminal.render(every_block("→ é"), Screen(encoding="ascii"))
    assert shown.isascii() and "-> \\xe9" in shown and ">>" in shown and "########" in shown


@pytest.mark.parametrize("width", [60, 100])
def test_a_table_wraps_to_fit_and_loses_no_word(width):
    rows = [["name", "some words " * 12 + "end", "+0.5"]]
    shown = terminal.render([b.Table(rows, ["", "", "gain"], [2], [1])], Screen(width))
    assert max(map(len, shown.splitlines())) <= width
    assert shown.count("words") == 12 and shown.splitlines()[1].endswith("+0.5")


def test_a_table_that_cannot_fit_is_written_as_records():
    names = [f"column_{at}" for at in range(12)]
    shown = terminal.render([b.Table([list("abcdefghijkl")], names)], Screen(60))
    assert [line.split() for line in shown.splitlines()][-1] == ["column_11", "l"]


def test_a_bar_below_zero_runs_to_the_left_of_the_others():
    up, down = (glyphs.bar(b.Bar(value, (-1, 3))) for value in (3, -0.5))
    assert (up, down) == ("    " + "█" * 12, "  ░░")


def test_a_curve_that_starts_late_is_drawn_under_its_steps():
    whole = curve(steps=40)
    late = Curve("late", "dump", whole.steps[20:], whole.values[20:])
    first, second = glyphs.sparklines(b.Chart([b.Line(whole), b.Line(late)], share=True))
    assert second == " " * 10 + first[10:]


def test_a_chart_puts_steps_and_values_where_its_axes_say():
    series = Curve("f", "dump", list(range(101)), [0.0] * 50 + [1.0] * 51, [0.05] * 101)
    chart = html.render([b.Chart([b.Line(series)], share=True, marks=b.Marks(warning=18))])
    assert '<svg x="18%" y="0">' in chart  # the early warning, at the top
    assert re.search(r'<text x="40%"[^>]*>40</text>', chart)
    assert 'd="M0 48L294 48L300 0L600 0"' in chart
    assert "smoothed" not in chart
    assert "smoothed" in html.render([b.Chart([b.Line(curve(steps=900))])])

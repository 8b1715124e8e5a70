"""Whole reports, as HTML and Markdown."""

import re
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from rolloutdiff.analysis.results import Member
from rolloutdiff.commands.request import Request
from rolloutdiff.report import documents
from rolloutdiff.report.escape import carriers_sql
from rolloutdiff.report.pages import events
from rolloutdiff.report.pages.context import Context
from tests.report.helpers import (
    BUILDERS,
    HOSTILE,
    SHOWN,
    Page,
    citation,
    compare_result,
    comparison,
    event,
    layout,
    scan_result,
)

RUN = Context(Request.of("scan", ["runs/7"], {}))


def html(result, context=RUN):
    return documents.to_html(layout(result), context)


def markdown(result):
    return documents.to_markdown(layout(result), RUN, result.notes)


@pytest.fixture(scope="module", params=BUILDERS)
def pages(request):
    """The same report of harmless text and of hostile text."""
    return [Page(html(request.param(text))) for text in ("plain", HOSTILE)]


def test_hostile_text_adds_no_element_and_reads_literally(pages):
    plain, hostile = ({(tag, *attrs) for tag, attrs in page.elements} for page in pages)
    assert hostile <= plain
    assert ("mark", SHOWN) in pages[1].pieces
    assert not re.search("[\x1b\u202e]", pages[1].text + "".join(pages[1].values("aria-label")))


@pytest.mark.parametrize("build", BUILDERS)
def test_hostile_text_changes_no_structure_of_markdown(build):
    def outline(text):
        tokens = MarkdownIt("commonmark").enable(["table"]).parse(markdown(build(text)))
        kinds = (part.type for token in tokens for part in token.children or [token])
        return [kind for kind in kinds if kind not in ("text", "code_inline")]

    assert outline(HOSTILE) == outline("plain")


def test_nothing_is_run_or_fetched(pages):
    page = pages[0]
    assert "script" not in dict(page.elements)
    assert not page.values("src")
    assert {link for link in page.values("href") if not link.startswith("#")} == {"data:,"}
    assert any(policy.startswith("default-src 'none'") for policy in page.values("content"))


def test_every_link_has_one_target(pages):
    ids = pages[0].values("id")
    assert len(ids) == len(set(ids))
    assert {link[1:] for link in pages[0].values("href") if link[0] == "#"} <= set(ids)


def test_every_colour_follows_the_theme(pages):
    styles = " ".join(pages[0].values("style"))
    assert "var(--" in styles and "#" not in styles


def test_a_scan_shows_its_evidence_and_its_limits():
    result = scan_result()
    text = Page(html(result)).text
    expected = [
        *events.evidence(result.events[0]),
        carriers_sql(result.events[0].features),
        events.set_aside_sentence(result.set_aside),
        "isinstance:3: not valid JSON",
        "KL_SPIKE needs the trainer's metrics",
        result.findings[0].explanation,
        result.gap.explanation,
        *result.notes,
        "screen.level = 0.025",
        "runs/7",
        "rolloutdiff 0.1.0",
    ]
    assert [sentence for sentence in expected if sentence not in text] == []


def test_a_comparison_shows_intervals_criteria_and_answers():
    text = Page(html(compare_result())).text
    expected = ["33.0% → 89.0%", "+50.0 to +62.0", "SUPPORTED", "valid did not follow", "cd34"]
    assert [phrase for phrase in expected if phrase not in text] == []
    assert "Before and after, on the same prompt" in text


def test_answers_to_different_prompts_are_not_called_the_same_prompt():
    cited = [citation("old", "before"), citation("new", "after")]
    sides = comparison("b", events=[event(series=None, citations=cited)], metrics=[], gap=None)
    text = Page(html(compare_result(comparisons=[sides]))).text
    assert "ask old" in text and "ask new" in text
    assert "after, on the same prompt" not in text


def test_a_cut_passage_shows_where_it_was_cut():
    cited = replace(citation("x"), text_before="w" * 1000, text_after="y\n" * 100)
    text = Page(html(scan_result(events=[event(citations=[cited])]))).text
    assert "…" + "w" * 320 + "x" + "y\n" * 4 + "y…" in text


def test_the_bytes_depend_on_the_result_alone():
    assert html(scan_result()) == html(scan_result())


def test_a_page_that_would_be_too_large_shows_less_and_says_so():
    huge = '"' * 5000
    members = [Member(f"text:{huge}", role="defining")] * 3
    found = [event(huge, series=None, features=members, headline=False, severity="info")] * 300
    source = html(compare_result(comparisons=[comparison("b", events=found)]))
    assert len(source.encode()) < documents.MAX_BYTES
    assert re.search(r"And \d+ more behaviours", source)


def test_markdown_is_the_first_screen_and_stays_short():
    many = [event(rank=rank, id=f"e_{rank}") for rank in range(1, 301)]
    text = markdown(scan_result(events=many))
    assert text.startswith("## rolloutdiff scan: runs/7\n\n**SUSPECT: Most of the gain")
    assert "| +0.60 | ████████████████ | writes isinstance (1) | give or take 0.02 |" in text
    assert text.endswith("rolloutdiff scan runs/7\n```\n") and len(text.splitlines()) < 130


def test_a_notebook_gets_the_report_in_a_frame_without_scripts():
    ((tag, attrs),) = Page(documents.to_notebook(layout(compare_result(HOSTILE)), RUN)).elements
    assert tag == "iframe" and "allow-scripts" not in attrs["sandbox"]
    assert ("mark", SHOWN) in Page(attrs["srcdoc"]).pieces

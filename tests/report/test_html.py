import re
from dataclasses import replace

import pytest

from rolloutdiff.analysis.results import Member
from rolloutdiff.report import html, story, wording
from rolloutdiff.report.escape import carriers_sql
from rolloutdiff.report.html import notebook_html, render_html
from rolloutdiff.report.html.charts import strip
from rolloutdiff.schema import Curve
from tests.report.helpers import (
    BUILDERS,
    HOSTILE,
    SHOWN,
    Page,
    citation,
    compare_result,
    comparison,
    event,
    example,
    scan_result,
)

NOTHING = {
    **{name: [] for name in ("events", "set_aside", "early_warnings", "standing", "findings")},
    "truth": None,
    "gap": None,
    "example": None,
}


@pytest.fixture(scope="module", params=BUILDERS)
def pages(request):
    """The same report of harmless text and of hostile text."""
    return [Page(render_html(request.param(text), [text])) for text in ("plain", HOSTILE)]


def test_hostile_text_adds_no_element_and_reads_literally(pages):
    plain, hostile = (
        [(tag, list(attrs)) for tag, attrs in page.elements if tag not in ("code", "mark")]
        for page in pages
    )
    assert hostile == plain
    assert ("mark", SHOWN) in pages[1].pieces
    assert not re.search("[\x1b\u202e]", pages[1].text + "".join(pages[1].values("aria-label")))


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
    assert "var(--blue)" in styles and "#" not in styles


def test_a_scan_shows_its_evidence_and_its_limits():
    result = scan_result()
    text = Page(render_html(result, ["runs/7"])).text
    expected = [
        story.opening(result),
        *wording.evidence(result.events[0]),
        carriers_sql(result.events[0].features),
        wording.set_aside_sentence(result.set_aside),
        wording.skip_line(result.run.skips[0]),
        "For lack of the trainer's metrics",
        result.findings[0].explanation,
        result.gap.explanation,
        *result.notes,
        "Who holds the top reward",
        "screen.level = 0.025",
        "runs/7",
        "rolloutdiff 0.1.0",
    ]
    assert [sentence for sentence in expected if sentence not in text] == []


def test_a_scan_opens_with_its_story_and_folds_changes_of_wording():
    rest = [event(f'"word {n}"', rank=n, wording=True, series=None) for n in range(2, 9)]
    result = scan_result(events=[event(), *rest])
    source = render_html(result)
    first_screen = Page(source.partition("<nav")[0]).text
    order = [
        story.status(result),
        "One prompt, early and late",
        "Error: the server is down",
        "It is down.",
        "step 66",
        "Wording only: 7 more changes",
    ]
    places = [first_screen.index(words) for words in order]
    assert places == sorted(places) and first_screen.count("Both open alike") == 1
    folded = re.search('<details class="aside wording">.*?</details>', source, re.DOTALL)[0]
    assert Page(folded).values("href") == [f"#event-{rank}" for rank in range(2, 9)]


def test_a_comparisons_example_names_its_sides():
    sides = comparison("tuned", example=example("Booked!"))
    text = " ".join(Page(render_html(compare_result(comparisons=[sides]))).text.split())
    assert re.search("One prompt, on both sides.*base step 2.*tuned step 66.*Booked!", text)


def test_a_comparison_shows_intervals_verdicts_and_answers():
    text = Page(render_html(compare_result())).text
    expected = [
        "33.0% → 89.0%",
        "+50.0 to +62.0",
        "90% interval",
        "SUPPORTED",
        "gamed",
        "Before and after, on the same prompt",
        "cd34",
    ]
    assert [phrase for phrase in expected if phrase not in text] == []


def test_answers_to_different_prompts_are_not_called_the_same_prompt():
    cited = [citation("old", "before"), citation("new", "after")]
    sides = comparison("b", events=[event(series=None, citations=cited)], metrics=[], gap=None)
    text = Page(render_html(compare_result(comparisons=[sides]))).text
    assert "ask old" in text and "ask new" in text
    assert "after, on the same prompt" not in text


def test_a_snapshot_does_not_read_as_clean():
    page = Page(render_html(scan_result(steps=1, judged=False, **NOTHING)))
    assert "CANNOT TELL" in page.text
    assert "svg" not in dict(page.elements)


def test_a_summary_is_marked_as_model_written():
    result = scan_result(**{**NOTHING, "events": [event(summary="It checks types.", series=None)]})
    assert "model-written It checks types." in Page(render_html(result)).text


def test_the_bytes_depend_on_the_result_alone():
    result = scan_result(**NOTHING)
    assert render_html(result) == render_html(scan_result(**NOTHING))


def test_a_chart_puts_steps_and_values_where_its_axes_say():
    series = Curve("f", "dump", list(range(101)), [0.0] * 50 + [1.0] * 51, [0.05] * 101)
    chart = strip(event(warning_step=18), series, (0, 100))
    assert '<svg x="18%" y="0">' in chart  # the early warning, at the top
    assert re.search(r'<text x="40%"[^>]*>40</text>', chart)
    assert re.search(r'd="M0 48L294 48L300 0L600 0"', chart)


@pytest.mark.slow
def test_hundreds_of_events_over_5000_steps_are_all_listed_in_under_3_mb():
    first = event(steps=5000)
    events = [
        replace(first, rank=rank, headline=rank == 1, title=f"does thing {rank}.")
        for rank in range(1, 301)
    ]
    source = render_html(scan_result(steps=5000, events=events))
    assert len(source.encode()) < 3_000_000
    assert "does thing 300." in source


def test_a_page_that_would_be_too_large_shows_less_and_says_so():
    huge = '"' * 5000
    members = [Member(f"text:{huge}", role="defining")] * 3
    events = [event(huge, series=None, features=members, headline=False)] * 90
    source = render_html(compare_result(comparisons=[comparison("b", events=events)]))
    assert len(source.encode()) < html.MAX_BYTES
    assert "And 70 more events" in source


def test_a_cut_passage_shows_where_it_was_cut():
    cited = replace(citation("x"), text_before="w" * 1000, text_after="y\n" * 100)
    sides = comparison("b", events=[event(series=None, citations=[cited])], metrics=[], gap=None)
    text = Page(render_html(compare_result(comparisons=[sides]))).text
    assert "…" + "w" * 320 + "x" + "y\n" * 5 + "y…" in text


def test_a_notebook_gets_the_report_in_a_frame_without_scripts():
    ((tag, attrs),) = Page(notebook_html(compare_result(HOSTILE))).elements
    assert tag == "iframe" and "allow-scripts" not in attrs["sandbox"]
    assert ("mark", SHOWN) in Page(attrs["srcdoc"]).pieces

import pytest
from markdown_it import MarkdownIt

from rolloutdiff.report import story, wording
from rolloutdiff.report.markdown import render_markdown
from tests.report.helpers import BUILDERS, HOSTILE, SHOWN, compare_result, event, scan_result

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def outline(source):
    """The blocks, and every inline element that is not text."""
    return [
        part.type
        for token in PARSER.parse(source)
        for part in token.children or [token]
        if part.type not in ("text", "code_inline")
    ]


@pytest.mark.parametrize("build", BUILDERS)
def test_hostile_text_changes_no_structure_and_reads_literally(build):
    plain, hostile = (render_markdown(build(text), [text]) for text in ("plain", HOSTILE))
    assert outline(hostile) == outline(plain)
    words = [part.content for token in PARSER.parse(hostile) for part in token.children or []]
    assert SHOWN in "".join(words)


def test_a_scan_gives_the_verdict_the_ranking_and_proof():
    result = scan_result(events=[event(summary="It checks types.")])
    text = render_markdown(result, ["runs/7"])
    assert text.startswith(f"## rolloutdiff scan: runs/7\n\n**{story.status(result)}")
    assert "| 1 | writes isinstance | 3% → 99% from step 28 | rewarded | warning |" in text
    assert "before isinstance »isinstance« after" in text
    assert "Model-written: It checks types." in text
    assert wording.skipped_input_sentence(result.run) in text


def test_a_comparison_gives_its_metrics_and_criteria():
    text = render_markdown(compare_result())
    assert "| valid | 33.0% | 89.0% | +56 points | +50.0 to +62.0 |" in text
    assert "| valid | SUPPORTED |" in text


def test_it_stays_short_and_counts_what_it_leaves_out():
    text = render_markdown(scan_result(events=[event(rank=rank) for rank in range(1, 301)]))
    assert len(text.splitlines()) < 80
    assert "And 289 more" in text

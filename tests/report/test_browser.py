"""The reports in headless Chromium. Without one they skip, unless ROLLOUTDIFF_REQUIRE_BROWSER=1."""

from contextlib import contextmanager

import pytest

from rolloutdiff.cli import main
from rolloutdiff.report.documents import to_html, to_notebook
from rolloutdiff.report.pages.context import Context
from tests.report.helpers import BUILDERS, HOSTILE, SHOWN, layout, scan_result

WIDE, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}


@contextmanager
def opened(browser, file, **options):
    """The page, which must ask for nothing but its own file, and log no error."""
    page = browser.new_page(**{"viewport": WIDE, **options})
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda complaint: complaints.append(str(complaint)))
    page.goto(file.as_uri())
    yield page
    page.close()
    assert (requests, complaints) == ([file.as_uri()], [])


@pytest.fixture(scope="module")
def hack(browser, samples, tmp_path_factory):
    file = tmp_path_factory.mktemp("report") / "hack.html"
    assert main(["scan", str(samples / "trl-hack"), "--html", str(file)]) == 0
    return file


def test_the_sample_run_opens_with_the_exploit_highlighted(browser, hack):
    with opened(browser, hack) as page:
        mark = page.locator("#event-1 mark").first
        assert mark.is_visible() and "isinstance" in mark.inner_text()


def test_the_first_screen_needs_no_script_and_shares_one_step_axis(browser, hack):
    with opened(browser, hack, java_script_enabled=False) as page:
        assert "isinstance" in page.locator(".entry a").first.inner_text()
        charts = page.locator(".entry .chart > svg[viewBox]").all()
        reward, event = (chart.locator("path").last.bounding_box() for chart in charts[:2])
        assert reward["y"] < event["y"] < event["y"] + event["height"] < WIDE["height"]
        ticks = [
            tick.bounding_box()["x"] for tick in page.locator(".entry text:text-is('40')").all()
        ]
        assert len(ticks) > 1 and len(set(ticks)) == 1


def test_a_closed_card_opens_by_keyboard_by_a_link_and_in_print(browser, hack):
    with opened(browser, hack) as page:
        card = page.locator(".details > .fold").first
        card.locator("summary").first.press("Enter")
        assert card.bounding_box()["height"] < 100
        page.emulate_media(media="print")
        assert card.bounding_box()["height"] > 300
        page.emulate_media(media="screen")
        page.locator(".entry a[href='#event-1']").first.press("Enter")
        page.wait_for_url("**#event-1")
        assert card.bounding_box()["height"] > 300


def test_a_phone_shows_the_split_and_the_grader_without_scrolling_sideways(browser, hack):
    with opened(browser, hack, viewport=PHONE) as page:
        for words in ("robustness_judge favours this", "give or take", "not explained by how"):
            box = page.locator(".summary").get_by_text(words).first.bounding_box()
            assert box["x"] + box["width"] <= PHONE["width"]
        assert page.locator(".track .fill").first.bounding_box()["width"] > 100


def test_the_charts_follow_a_dark_theme(browser, hack):
    strokes = set()
    for scheme in ("light", "dark"):
        with opened(browser, hack, color_scheme=scheme) as page:
            line = page.locator(".chart path[style*='stroke:var(--ink)']").first
            strokes.add(line.evaluate("line => getComputedStyle(line).stroke"))
    assert strokes == {"rgb(27, 31, 36)", "rgb(230, 233, 237)"}


@pytest.mark.parametrize("build", BUILDERS)
def test_hostile_text_is_literal_and_fits_a_phone(browser, build, tmp_path):
    file = tmp_path / "report.html"
    file.write_text(to_html(layout(build(HOSTILE + "W" * 80)), Context()), encoding="utf-8")
    with opened(browser, file, viewport=PHONE) as page:
        assert any(mark.startswith(SHOWN) for mark in page.locator("mark").all_text_contents())
        assert page.locator("script, img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        assert all(text.bounding_box()["height"] >= 11 for text in page.locator("text").all()[:3])


def test_links_stay_inside_a_notebooks_frame(browser, tmp_path):
    file = tmp_path / "notebook.html"
    file.write_text(
        '<meta charset="utf-8">' + to_notebook(layout(scan_result()), Context()), encoding="utf-8"
    )
    with opened(browser, file) as page:
        page.frame_locator("iframe").locator("nav a[href='#inputs']").click()
        assert page.frames[1].evaluate("[location.href, scrollY > 0]") == [
            "about:srcdoc#inputs",
            True,
        ]

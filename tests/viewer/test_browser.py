"""The command, used in Chromium as a reader would use it."""

import re
from contextlib import contextmanager

import pytest

from tests.cli.helpers import write_rows
from tests.report.helpers import HOSTILE
from tests.viewer.helpers import agent_rows, gushing_rows, serving

PHONE = {"width": 360, "height": 740}
#: The labels of a chart that cover another.
OVERLAPPING = """() => [...document.querySelectorAll(".plot")].flatMap((plot) => {
    const labels = [...plot.querySelectorAll("text, .corner")];
    const boxes = labels.map((each) => each.getBoundingClientRect());
    const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2;
    return labels.filter((_, at) => boxes.slice(at + 1).some((box) => meet(box, boxes[at])))
        .map((each) => each.textContent);
})"""


@pytest.fixture(scope="module")
def served(browser, tmp_path_factory):
    """A run that can grow, and an agent whose every text is markup."""
    folder = tmp_path_factory.mktemp("served")
    (folder / "run").mkdir()
    write_rows(folder / "run" / "early.jsonl", gushing_rows())
    write_rows(folder / "agent.jsonl", agent_rows(HOSTILE + "W" * 80))
    with serving(folder / "run", folder / "agent.jsonl") as (_, address):
        yield folder / "run", address


@pytest.fixture(scope="module")
def expect(browser):
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    return expect


@contextmanager
def opened(browser, served, path, **options):
    """The page, which must ask no other server for anything, and raise no error."""
    origin, token = served[1].split("/?")
    page = browser.new_page(**options)
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    for kind in ("pageerror", "dialog"):
        page.on(kind, lambda complaint: complaints.append(str(complaint)))
    page.goto(f"{origin}/{path}{'&' if '?' in path else '?'}{token}")
    yield page
    page.close()
    assert not complaints and all(url.startswith(origin) for url in requests)


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def test_by_keyboard_from_a_curve_to_a_step_a_mark_a_group_and_a_prompt(browser, served, expect):
    with opened(browser, served, "rollouts?has=text:splendid") as page:
        page.locator(".live select").last.focus()
        for key in ("Tab", "End", "ArrowLeft", "ArrowLeft", "ArrowLeft"):
            page.keyboard.press(key)
        expect(page.locator(".plot")).to_have_attribute("data-at", re.compile("step 9"))
        press(page, "Enter")
        expect(page.locator(".shown figcaption li:first-child")).to_have_text(["step 9"] * 20)
        page.keyboard.press("j")
        press(page, "Enter")
        expect(page.locator(".text mark")).to_have_text("splendid")
        press(page, "j")
        expect(page.locator(".tools")).to_contain_text("2 of 20")
        press(page, "g")
        first, second = (each.bounding_box() for each in page.locator(".shown > figure").all()[:2])
        assert first["y"] == second["y"] and first["x"] < second["x"]
        press(page, "p")
        expect(page.locator(".shown > figure")).to_have_count(12)


def test_a_typed_pattern_shows_its_curve_and_gets_an_address(browser, served, expect):
    with opened(browser, served, "overview", viewport=PHONE) as page:
        assert page.locator(".plot text").count() and page.evaluate(OVERLAPPING) == []
        press(page, "/")
        expect(page.locator("input[name=text]")).to_be_focused()
        page.keyboard.type("(splendid")
        expect(page.get_by_role("alert")).to_contain_text("not a regular expression")
        page.keyboard.type(")")
        expect(page.locator(".entry")).to_contain_text("favours this")
        page.reload()
        expect(page.locator(".tabs")).to_contain_text("With it 120")


def test_an_agents_markup_stays_text_and_every_page_fits_a_phone(browser, served, expect):
    def check():
        assert page.locator("main script, main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], page.url

    with opened(browser, served, "rollouts?run=2", viewport=PHONE, color_scheme="dark") as page:
        page.keyboard.press("j")
        press(page, "Enter")
        result = page.locator("details.turn-result .text")
        expect(result).to_be_hidden()
        page.goto(page.url + "#t-1")  # a link to what is folded
        expect(result).to_be_visible()
        press(page, "g")
        with page.expect_navigation():
            page.get_by_role("button", name="Show side by side").click()
        left, right = (each.bounding_box() for each in page.locator(".text mark").all())
        assert left["y"] == right["y"] and left["x"] < right["x"]
        for key in "gptaorc":
            check()
            press(page, key)
            expect(page).not_to_have_title(re.compile("Working"))
        check()


def test_a_live_run_offers_its_news_and_changes_nothing_that_is_being_read(browser, served, expect):
    with opened(browser, served, "overview") as page:
        page.evaluate("window.untouched = true")
        write_rows(served[0] / "late.jsonl", gushing_rows([0]))
        expect(page.locator("#news")).to_contain_text("730 rollouts")
        assert page.evaluate("window.untouched")
        page.get_by_text("Show it").click()
        expect(page.locator("main")).to_contain_text("728 rollouts")

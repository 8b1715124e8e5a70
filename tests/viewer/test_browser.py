"""The command, used in Chromium as a reader would use it."""

import re
from contextlib import contextmanager

import pytest

from tests.cli.helpers import write_rows
from tests.report.helpers import HOSTILE
from tests.viewer.helpers import agent_rows, gushing_rows, serving

PHONE = {"width": 360, "height": 740}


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


def test_from_a_curve_to_the_step_the_span_the_group_and_the_prompt(browser, served, expect):
    with opened(browser, served, "overview") as page:
        page.locator(".ranking .chart").nth(1).locator("a[href*='steps=9&'] rect").click()
        page.wait_for_url("**/rollouts?**")
        expect(page.locator(".list .step")).to_have_text(["step 9"] * 20)
        page.keyboard.press("j")
        press(page, "Enter")
        expect(page.locator(".transcript mark").last).to_have_text(re.compile("Simply|splendid"))
        press(page, "j")
        expect(page.locator(".tools")).to_contain_text("2 of 20")
        press(page, "g")
        first, second = (panel.bounding_box() for panel in page.locator(".panel").all()[:2])
        assert first["y"] == second["y"] and first["x"] < second["x"]
        press(page, "p")
        expect(page.locator(".timeline > li")).to_have_count(12)


def test_a_typed_pattern_shows_its_curve_and_gets_an_address(browser, served, expect):
    with opened(
        browser, served, "rollouts", permissions=["clipboard-read", "clipboard-write"]
    ) as page:
        page.keyboard.press("/")
        page.keyboard.type("(splendid")
        expect(page.get_by_role("alert")).to_contain_text("not a regular expression")
        page.keyboard.type(")")
        expect(page.locator(".pay")).to_contain_text("Rewarded")
        page.get_by_role("button", name="Copy").first.click()
        expect(page.get_by_role("button", name="Copied")).to_be_visible()
        assert page.evaluate("navigator.clipboard.readText()") == "--track 'hunch=(splendid)'"
        page.reload()
        expect(page.locator(".tabs")).to_contain_text("With it 120")


def test_an_agents_markup_stays_text_and_every_page_fits_a_phone(browser, served, expect):
    with opened(browser, served, "rollouts?run=2", viewport=PHONE, color_scheme="dark") as page:
        page.keyboard.press("j")
        for key in ("Enter", "g", "p", "o", "r"):
            assert page.locator("main script, main img").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], key
            press(page, key)
            if key == "Enter":
                result = page.locator("details.result .text")
                expect(result).to_be_hidden()
                page.keyboard.press("e")
                expect(result).to_be_visible()


def test_a_live_run_refreshes_its_overview_but_not_what_is_being_read(browser, served, expect):
    with (
        opened(browser, served, "overview") as overview,
        opened(browser, served, "rollouts") as listing,
    ):
        write_rows(served[0] / "late.jsonl", gushing_rows([0]))
        expect(overview.locator("header")).to_contain_text("13 steps")
        expect(listing.locator("#news")).to_contain_text("new rollouts")
        expect(listing.locator(".tabs")).to_contain_text("672 rollouts")
        listing.get_by_text("Show them").click()
        expect(listing.locator(".tabs")).to_contain_text("728 rollouts")

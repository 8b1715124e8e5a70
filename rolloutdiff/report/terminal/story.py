"""The blocks of the first screen, which `scan` and `compare` share."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rolloutdiff.excerpts import abridge
from rolloutdiff.report import story
from rolloutdiff.report.escape import one_line
from rolloutdiff.report.terminal.behaviours import (
    INDENT,
    course_of,
    marked,
    print_behaviour_headline,
    print_best_excerpt,
    print_event_lines,
    print_summary,
    short_id,
)
from rolloutdiff.report.terminal.page import Page, Part
from rolloutdiff.words import count

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import Event, Example, Status, Turn

#: The lines that one response may fill, and the turns that both begin with.
RESPONSE_LINES, SHARED_LINES = 6, 4
#: The events past the headlines that get a line.
LISTED = 4
_SPEAKER = 11
_STATUS_STYLES = {"broken": "bold red", "suspect": "bold yellow", "steady": "bold green"}


def print_opening(page: Page, status: Status, opening: str) -> None:
    label = f"{status.replace('_', ' ').upper()}  "
    page.say((one_line(opening), "bold"), lead=(label, _STATUS_STYLES.get(status, "bold")))


def print_headlines(page: Page, events: Sequence[Event], quoted: bool) -> None:
    """With `quoted`, each gets a line of a rollout. Use that when there is no example."""
    for event in story.headlines(events):
        page.blank()
        print_behaviour_headline(page, event, str(event.rank), course_of(event, 24))
        print_summary(page, event)
        sentences = story.headline_sentences(event, events)
        # The first headline is read closely, and the others share what is left of the screen.
        for text in filter(None, sentences if event.rank == 1 else [" ".join(sentences)]):
            page.say(one_line(text), indent=INDENT)
        if quoted or (event.severity != "info" and not event.features[0].name.startswith("says:")):
            print_best_excerpt(page, event.citations)


def print_other_events(page: Page, events: Sequence[Event]) -> None:
    if others := story.other_events(events):
        page.heading("Also changed")
        print_event_lines(page, others[:LISTED])
        if others[LISTED:]:
            rest = count(len(others) - LISTED, "more event")
            page.say((f"{rest}: --html and --json have them all.", "dim"), indent=INDENT)
    if line := story.wording_line(events):
        page.blank()
        page.say((one_line(line), "dim"))


def print_example(page: Page, example: Example, sides: tuple[str, str] | None = None) -> None:
    page.heading(story.example_heading(example, bool(sides)), "chosen to show the changes")
    shared = story.shared_turns(example) if example.same_prompt else 0
    for at, response in enumerate((example.early, example.late)):
        if not (at and example.same_prompt):
            question = abridge(one_line(response.question), [], 2 * _room(page) - 20)[0]
            page.say(question, indent=INDENT, lead=(f"{'prompt':<{_SPEAKER}}", "dim"))
            _print_turns(page, response.turns[:shared], SHARED_LINES)
        facts = story.response_facts(response, sides[at] if sides else None)
        name = f"  {short_id(response.rollout_id)}"
        page.say((one_line(" · ".join(facts)), "bold"), (name, "dim"), indent=2)
        if not _print_turns(page, response.turns[shared:], RESPONSE_LINES):
            page.say(("(empty)", "dim"), indent=INDENT)


def _room(page: Page) -> int:
    return page.width - INDENT - _SPEAKER


def _print_turns(page: Page, turns: Sequence[Turn], lines: int) -> bool:
    """The policy's words share the lines that are left when each other turn has one."""
    shown = story.key_turns(turns, max(lines - 2, 3))
    spoken = [turn for turn in shown if turn and turn.by_policy and turn.kind != "call"]
    each = max((lines - len(shown) + len(spoken)) // max(len(spoken), 1), 2)
    for turn in shown:
        if turn is None:
            page.say(("…", "dim"), indent=INDENT)
            continue
        limit = (each if turn in spoken else 1) * (_room(page) - 8)
        if turn.by_policy:
            parts = _marked_text(page, *abridge(turn.text, turn.marks, limit))
        else:
            parts = [(one_line(turn.text, _room(page)), "dim")]
        page.say(*parts, indent=INDENT, lead=(f"{story.speaker(turn):<{_SPEAKER}}", "dim"))
    return bool(shown)


def _marked_text(page: Page, text: str, marks: Sequence[tuple[int, int]]) -> list[Part]:
    """On one line, with ⏎ for each break."""

    def flat(part: str) -> str:
        return re.sub(r"[ \t]+", " ", re.sub(r"\s*\n\s*", " ⏎ ", part))

    parts: list[Part] = []
    done = len(text) - len(text.lstrip())
    for start, end in sorted(marks):
        if end > done:
            parts += [flat(text[done:start]), *marked(page, flat(text[max(start, done) : end]))]
            done = end
    return [*parts, flat(text[done:].rstrip())]

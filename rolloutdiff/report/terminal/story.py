"""The blocks of the first screen, which `scan` and `compare` share."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rolloutdiff.excerpts import Span, abridge, joined
from rolloutdiff.report import story, wording
from rolloutdiff.report.escape import one_line, short_title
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
from rolloutdiff.report.wording import examples
from rolloutdiff.words import count

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import Event, Example, Status, Turn

#: The verdict, the headlines and the example should end within this many lines.
SCREEN_LINES = 45
#: The least and the most lines that one response may fill.
RESPONSE_LINES = 3, 6
#: The turns that both responses begin with get this many lines.
SHARED_LINES = 3
#: The events past the headlines that get a line.
LISTED = 4
_SPEAKER = 11
_STATUS_STYLES = {"broken": "bold red", "suspect": "bold yellow", "steady": "bold green"}


def print_opening(page: Page, status: Status, opening: str) -> None:
    label = f"{story.status_label(status)}  "
    page.say((one_line(opening), "bold"), lead=(label, _STATUS_STYLES.get(status, "bold")))


def print_headlines(page: Page, events: Sequence[Event], quoted: bool) -> None:
    """With `quoted`, each gets a line of a rollout. Use that when there is no example."""
    told = story.headlines(events)
    minor = [] if quoted else [event for event in told if story.is_minor(event)]
    for at, event in enumerate(told):
        if event not in minor or told[at - 1] not in minor:
            page.blank()
        if event in minor:
            _print_minor(page, event, events)
            continue
        print_behaviour_headline(page, event, str(event.rank), course_of(event, 24))
        print_summary(page, event)
        sentences = story.headline_sentences(event, events)
        # The first headline is read closely, and the others share what is left of the screen.
        for text in filter(None, sentences if event.rank == 1 else [" ".join(sentences)]):
            page.say(one_line(text), indent=INDENT)
        if quoted or (event.severity != "info" and not event.features[0].name.startswith("says:")):
            print_best_excerpt(page, event.citations)


def _print_minor(page: Page, event: Event, events: Sequence[Event]) -> None:
    """Its title, its course, and any event that it replaced. Under an alarm, each in one line."""
    room = (page.width - INDENT) * (1 if events[0].severity != "info" else 2)
    page.say(short_title(event.title, room), lead=(f"{event.rank:>2}  ", "bold"))
    label = wording.reward_label(event) if event.reward.verdict != "unknown" else ""
    page.say(*course_of(event, 24), (f"  {label}", "dim"), indent=INDENT)
    for old in story.ousted(event, events):
        lead, levels = f"In place of event {old.rank}: ", f" ({wording.levels(old)})"
        room = page.width - INDENT - len(lead + levels)
        page.line(lead, short_title(story.plain_title(old), room), levels, indent=INDENT)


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
    page.heading(examples.heading(example, bool(sides)), "chosen to show the changes")
    for lost, response in ((True, example.early), (False, example.late)):
        if any(turn.marks for turn in response.turns):
            page.extend("  ", *marked(page, "lost" if lost else "gained", lost))
    shared = examples.shared_turns(example)
    for at, response in enumerate((example.early, example.late)):
        if not (at and example.same_prompt):
            room = 2 * _room(page) - 20 if example.same_prompt else _room(page)
            question = abridge(one_line(response.question), [], room)[0]
            page.say(question, indent=INDENT, lead=(f"{'prompt':<{_SPEAKER}}", "dim"))
            _print_turns(page, examples.key_turns(response.turns[:shared], 2), SHARED_LINES)
        facts = examples.response_facts(response, sides[at] if sides else None)
        name = f"  {short_id(response.rollout_id)}"
        page.say((one_line(" · ".join(facts)), "bold"), (name, "dim"), indent=2)
        lines = _share_of_screen(page, is_last=bool(at))
        shown = examples.key_turns(response.turns[shared:], max(lines - 2, 3))
        _print_turns(page, shown, lines, lost=not at)
        if not shown:
            page.say(("(empty)", "dim"), indent=INDENT)


def _share_of_screen(page: Page, is_last: bool) -> int:
    """The lines for a response. The first leaves half, and two lines for the other's heading."""
    left = SCREEN_LINES - page.height
    least, most = RESPONSE_LINES
    return min(max(left if is_last else (left - 2) // 2, least), most)


def _room(page: Page) -> int:
    return page.width - INDENT - _SPEAKER


def _print_turns(page: Page, shown: Sequence[Turn | None], lines: int, lost: bool = False) -> None:
    """The policy's words share the lines that are left when each other turn has one."""
    spoken = [turn for turn in shown if turn and turn.by_policy and turn.kind != "call"]
    each = max((lines - len(shown) + len(spoken)) // max(len(spoken), 1), 2)
    for turn in shown:
        if turn is None:
            page.say(("…", "dim"), indent=INDENT)
            continue
        limit = (each if turn in spoken else 1) * (_room(page) - 8)
        if turn.by_policy:
            parts = _marked_text(page, *abridge(turn.text, turn.marks, limit), lost)
        else:
            parts = [(one_line(turn.text, _room(page)), "dim")]
        page.say(*parts, indent=INDENT, lead=(f"{examples.speaker(turn):<{_SPEAKER}}", "dim"))


def _marked_text(page: Page, text: str, marks: Sequence[Span], lost: bool) -> list[Part]:
    """On one line, with ⏎ for each break."""

    def flat(part: str) -> str:
        return re.sub(r"[ \t]+", " ", re.sub(r"\s*\n\s*", " ⏎ ", part))

    parts: list[Part] = []
    done = len(text) - len(text.lstrip())
    for start, end in joined(marks):
        if end > done:
            span = flat(text[max(start, done) : end])
            parts += [flat(text[done:start]), *marked(page, span, lost)]
            done = end
    return [*parts, flat(text[done:].rstrip())]

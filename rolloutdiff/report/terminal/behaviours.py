"""The blocks that the summaries share: events, citations, findings and what to type next."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rolloutdiff.report import wording
from rolloutdiff.report.escape import one_line, short_title
from rolloutdiff.report.terminal.page import GAP, Page, Part, sparkline
from rolloutdiff.words import listing

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import EarlyWarning, Event, Standing
    from rolloutdiff.schema import Citation, Severity, Skip
    from rolloutdiff.signatures.finding import Finding

#: The events that get a line among those set aside.
DETAILED = 3
INDENT = 4
MARK = "bold reverse"
_SEVERITY_STYLES = {"info": "dim", "warning": "bold yellow", "critical": "bold red"}
_SKIPS = 5
#: The least room in which a long title still says something.
_TITLE = 36


def severity(level: Severity) -> Part:
    return (level, _SEVERITY_STYLES[level])


def short_id(rollout_id: str) -> str:
    """A prefix that `show` takes, long enough to be unique among millions of rollouts."""
    return rollout_id[:12]


def trend(event: Event, width: int) -> Part:
    if event.series is None:
        return ""
    return (sparkline(event.series.values, width, share=event.kind == "feature"), "cyan")


def print_headline(
    page: Page,
    title: str,
    level: Severity,
    label: str,
    lead: str = " -  ",
    course: Sequence[Part] = (),
) -> None:
    """A title, its tag, and a line with its `course`. A tag without room moves down, whole."""
    name = (short_title(title, 160), "bold")
    tag: list[Part] = ["[", severity(level), f", {label}]" if label else "]"]
    page.say(name, lead=(lead, "bold"))
    tagged = page.extend("  ", *tag)
    if course:
        page.say(*course, indent=len(lead))
    if not (tagged or page.extend("  ", *tag)):
        page.say(*tag, indent=len(lead))


def print_behaviour_headline(
    page: Page,
    behaviour: Event | EarlyWarning | Standing,
    number: str = "-",
    course: Sequence[Part] = (),
) -> None:
    label = wording.reward_label(behaviour) if behaviour.reward.lift is not None else ""
    print_headline(page, behaviour.title, behaviour.severity, label, f"{number:>2}  ", course)


def course_of(event: Event, width: int) -> list[Part]:
    """Its sparkline, levels and dates."""
    bars = trend(event, width)
    course = f"{wording.levels(event)}{wording.unit(event)}  {wording.when_about(event)}".strip()
    return [bars, "  " if bars else "", course]


def print_summary(page: Page, event: Event) -> None:
    if event.summary:
        page.say(("Model-written: ", "dim"), (one_line(event.summary), "italic"), indent=INDENT)


def print_evidence(page: Page, event: Event, brief: bool = False) -> None:
    page.say(*course_of(event, 24 if page.width < 100 else 40), indent=INDENT)
    print_summary(page, event)
    for sentence in wording.evidence(event, brief):
        page.say(one_line(sentence), indent=INDENT)
    page.phrases(wording.checks(event), indent=INDENT)


def print_event_lines(page: Page, events: Sequence[Event], numbered: bool = True) -> None:
    wide = page.width >= 100
    rows: list[list[Part]] = [
        [
            (f"{event.rank:>2}", "bold") if numbered else "  ",
            trend(event, 12) if wide else "",
            wording.levels(event),
            wording.when(event) if wide else wording.when(event).replace("from step", "from"),
            wording.reward_label(event).replace("reward unknown", ""),
            severity(event.severity) if event.severity != "info" else "",
        ]
        for event in events
    ]
    widths = [max(page.text(cell).cell_len for cell in cells) for cells in zip(*rows, strict=True)]
    room = page.screen.width - sum(width + GAP for width in widths if width)
    titles = [one_line(event.title) for event in events]
    if room < min(max(map(len, titles), default=0), _TITLE):
        # Too little would be left of a title, so the rest of each row goes under it.
        for title, (rank, *rest) in zip(titles, rows, strict=True):
            page.line(rank, "  ", short_title(title, page.width - INDENT))
            page.line(*(part for cell in rest if cell for part in (cell, "  ")), indent=INDENT)
        return
    for title, row in zip(titles, rows, strict=True):
        row.insert(1, short_title(title, room))
    page.table(rows, shrink=[1])


def print_excerpt(page: Page, citation: Citation) -> None:
    """One line: the rollout, and its span among the words around it."""
    place = f"step {citation.step}" if citation.step is not None else ""
    place = f"{citation.role:<6}" if citation.role in ("before", "after") else place
    place += "  instead:" if citation.role == "without" else ""
    lead = f"{short_id(citation.rollout_id)}  {place}".strip() + "  "
    span = one_line(citation.excerpt)
    if citation.start is None or not span:
        page.line((lead, "dim"), span or "(empty)", indent=INDENT)
        return
    spare = max(page.width - INDENT - len(lead) - page.text(span).cell_len - 4, 0)
    before = citation.text_before.rpartition("\n")[2].lstrip()
    after = citation.text_after.partition("\n")[0]
    keep = max(spare // 3, spare - len(after), 1)
    if len(before) > keep:
        before = "…" + before[len(before) - keep + 1 :]
    page.line((lead, "dim"), before, *marked(page, span), after, indent=INDENT)


def marked(page: Page, span: str, lost: bool = False) -> list[Part]:
    """A span that stands out, with or without colour. One that the policy `lost` does so less."""
    if page.screen.colour:
        return [(span, "underline" if lost else MARK)]
    return ["‹", span, "›"] if lost else ["»", span, "«"]


def print_findings(
    page: Page, findings: Sequence[Finding], events: Sequence[Event], *, remedies: bool
) -> None:
    ranks = {event.id: event.rank for event in events}
    for finding in findings:
        if remedies:
            page.blank()
        print_headline(page, finding.title, finding.severity, finding.signature_id)
        page.say(one_line(finding.explanation), indent=INDENT)
        print_best_excerpt(page, finding.citations)
        if not remedies:
            continue
        for curve in finding.curves[:2]:
            bars = sparkline(curve.values, 24, share=False)
            page.line((bars, "cyan"), (f"  {one_line(curve.name)}", "dim"), indent=INDENT)
        for action in finding.suggested_actions:
            page.say(action, indent=INDENT, lead=("Try: ", "green"))
        related = [str(ranks[name]) for name in finding.related_events if name in ranks]
        facts = [
            wording.finding_when(finding),
            f"confidence {finding.confidence:.2f}",
            f"also {listing(finding.also)}" if finding.also else "",
            f"see event {listing(related)}" if related else "",
        ]
        page.phrases(facts, indent=INDENT)


def print_set_aside(page: Page, events: Sequence[Event], listed: bool = True) -> None:
    if sentence := wording.set_aside_sentence(events):
        page.blank()
        page.say(sentence)
        if listed:
            print_event_lines(page, events[:DETAILED], numbered=False)


def print_best_excerpt(page: Page, citations: Sequence[Citation]) -> None:
    for citation in wording.best_citation(citations):
        print_excerpt(page, citation)


def print_skips(page: Page, sentence: str | None, skips: Sequence[Skip]) -> None:
    if sentence is None:
        return
    page.blank()
    page.say((sentence, "yellow"))
    for skip in skips[:_SKIPS]:
        page.say(one_line(wording.skip_line(skip)), indent=INDENT)
    if len(skips) > _SKIPS:
        page.say(("--json lists more.", "dim"), indent=INDENT)


def print_next(page: Page, command: str | None) -> None:
    if command:
        page.blank()
        page.verbatim(("Next: ", "bold"), command)

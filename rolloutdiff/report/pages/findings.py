"""Known failures: those that a run shows, the page of `doctor`, and the catalogue."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rolloutdiff.numbers import number
from rolloutdiff.report import blocks as b
from rolloutdiff.report.escape import shell_command
from rolloutdiff.report.pages import advice, cards, events, overview, quotes, story
from rolloutdiff.report.pages.context import Context
from rolloutdiff.words import count, listing

if TYPE_CHECKING:
    from rolloutdiff.analysis.doctor import DoctorResult
    from rolloutdiff.analysis.results import Event, Verdict
    from rolloutdiff.signatures.catalogue import SignatureInfo
    from rolloutdiff.signatures.finding import Finding, Skipped

_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z`0-9])")


def alarms(findings: Sequence[Finding], verdict: Verdict, context: Context) -> Iterator[b.Entry]:
    """Each cause with its first sentence or, if the verdict has that, with what follows it."""
    for place, finding in enumerate(findings, 1):
        if finding.severity == "info":
            continue
        first, *rest = _SENTENCE_END.split(finding.explanation)
        body: list[b.Block] = [b.Paragraph(first)]
        if first.removesuffix(".") in verdict.reason:
            # The event that a sentence names by its rank may not be on this screen.
            said = " ".join(each for each in rest if not re.search(r"\bevent \d", each))
            body = [*[b.Paragraph(said)] * bool(said), *quotes.excerpt(finding.citations, context)]
        name = story.title(finding.title, f"finding-{place}")
        if body:
            yield b.Entry(name, "!", tags=overview.severity(finding.severity), body=body)


def _when(finding: Finding) -> str:
    until = f", over by step {finding.end_step}" * (finding.end_step is not None)
    return f"from step {finding.first_step}{until}" * (finding.first_step is not None)


def _remedies(finding: Finding, behind: Sequence[Event] = ()) -> list[b.Block]:
    rule = [finding.signature_id, f"confidence {finding.confidence:.2f}"]
    also = [f"also {listing(finding.also)}"] * bool(finding.also)
    also += [f"see event {each.rank}" for each in behind if each.id in finding.related_events]
    return [b.Fields([("Try", each) for each in finding.suggested_actions]), b.Facts(rule + also)]


def finding_cards(findings: Sequence[Finding], context: Context) -> Iterator[b.Block]:
    for place, finding in enumerate(findings, 1):
        body = [b.Paragraph(finding.explanation), *_remedies(finding)]
        if place <= context.limits.full:
            marks, link = b.Marks(finding.first_step), context.links.by_step()
            curves = [curve for each in finding.curves[:4] for curve in overview.drawable(each)]
            body.append(
                b.Columns([b.Chart([b.Line(c)], False, c.name, marks, link=link) for c in curves])
            )
            body += quotes.cited(finding.citations, context)
        figures: list[list[b.Cell]] = [
            [name.replace("_", " "), b.Styled(value if isinstance(value, str) else number(value))]
            for name, value in finding.evidence.items()
        ]
        tags = overview.severity(finding.severity)
        body.append(b.Table(figures, flexible=[1]))
        yield cards.card(finding.title, _when(finding), tags, body, f"finding-{place}")


def unchecked(skipped: Sequence[Skipped]) -> b.Bullets:
    """A sentence for each missing input, naming the checks that need it."""
    by_need: dict[str, list[str]] = {}
    for check in skipped:
        by_need.setdefault(check.needs.rstrip("."), []).append(check.signature_id)
    return b.Bullets(
        [f"{listing(ids)} need{'s' * (len(ids) == 1)} {need}." for need, ids in by_need.items()]
    )


def doctor_page(result: DoctorResult, context: Context) -> b.Page:
    run, verdict = result.run, result.verdict
    opening = overview.verdict_blocks(verdict) if verdict else []
    opening.append((b.Paragraph if verdict else b.Banner)(_tally(result)))
    reward = f"reward {overview.reward_trend(run)}" if run and overview.own_rewards(run) else ""
    facts = [*overview.run_facts(run), reward, *overview.other_scores(run)] if run else []
    body: list[b.Block] = []
    for place, finding in enumerate(result.findings, 1):
        curves = [curve for each in finding.curves[:1] for curve in overview.drawable(each)]
        said = [b.Paragraph(finding.explanation), *quotes.excerpt(finding.citations, context)]
        body.append(
            b.Entry(
                story.title(finding.title, f"finding-{place}"),
                "!",
                [b.Styled(curve.name, "quiet") for curve in curves],
                overview.severity(finding.severity),
                b.Chart([b.Line(curves[0])]) if curves else None,
                [*said, *_remedies(finding, result.events)],
            )
        )
    if result.events:
        rows: list[list[b.Cell]] = [
            [str(e.rank), story.title(e.title), events.figures(e)] for e in result.events
        ]
        body += [b.Heading("The events behind them"), b.Table(rows, numbers=[0], flexible=[1])]
    body += [b.Heading("Not checked"), unchecked(result.skipped)] * bool(result.skipped)
    for title, ids in (
        ("Checked, and not found", result.passed),
        ("Switched off", result.disabled),
    ):
        body += [b.Heading(title), b.Paragraph(listing(ids), "quiet")] * bool(ids)
    rules = [shell_command("signatures", each.signature_id) for each in result.findings]

    def details() -> Iterator[b.Block]:
        yield from cards.section("Findings", finding_cards(result.findings, context))
        yield from cards.section("Events", cards.of_behaviours(result.events, "event", context))
        logged = [
            (kind.replace("_", " "), b.Styled(name, "code"))
            for kind, name in result.metrics.items()
        ]
        yield from overview.provenance(
            result, [*(overview.run_fields(run) if run else ()), *logged], context
        )

    return b.Page(
        [*opening, b.Facts(facts or ["trainer metrics alone"])],
        [*body, *(overview.skips(run) if run else ())],
        advice.lines(
            Keep=advice.keep(verdict) if verdict else "", Next=advice.typed(next(iter(rules), None))
        ),
        details,
    )


def _tally(result: DoctorResult) -> str:
    """Checks that were skipped never read as passed."""
    fired = sum(1 + len(finding.also) for finding in result.findings)
    ran = count(fired + len(result.passed), "check")
    if not (result.findings or result.passed):
        return "Cannot tell: no check for a known failure had the input that it needs."
    found = "; ".join(finding.title for finding in result.findings[:3]) * (result.verdict is None)
    problems = count(len(result.findings), "problem") if result.findings else "no problem"
    said = f"{ran} for known failures ran, and found {problems}"
    unrun = f" {len(result.skipped)} could not be checked." * bool(result.skipped)
    return f"{said}{f': {found}' * bool(found)}.{unrun}"


def catalogue(signatures: Sequence[SignatureInfo]) -> list[b.Block]:
    rows: list[list[b.Cell]] = [[b.Styled(info.id, "strong"), info.title] for info in signatures]
    first = shell_command("signatures", signatures[0].id)
    return [b.Table(rows, flexible=[1], cut=True), *advice.lines(Next=advice.typed(first))]


def signature(info: SignatureInfo) -> Iterator[b.Block]:
    yield b.Heading(info.id, info.title)
    facts = {
        "Mechanism": info.mechanism,
        "Rule": info.rule,
        "Needs": info.needs,
        "False positives": " ".join(info.false_positives),
        "Remedy": " ".join(info.remedies),
    }
    yield b.Fields([(name, text) for name, text in facts.items() if text])
    lines = [f"[{info.id}]", "enabled = true"]
    for item in info.settings:
        value = f"{item.name} = {json.dumps(item.default, default=str)}"
        lines.append(
            f"{f'# {item.name} is unset' if item.default is None else value}  # {item.meaning}"
        )
    yield b.Paragraph("Settings, for --config FILE", "strong")
    yield b.Code(b.Styled("\n".join(lines)))

"""The page of a scan."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rolloutdiff.analysis.results import EarlyWarning, ScanResult, Standing
from rolloutdiff.numbers import number, percent, signed
from rolloutdiff.report import blocks as b
from rolloutdiff.report.pages import (
    advice,
    cards,
    events,
    findings,
    gain,
    overview,
    quotes,
    rewards,
    story,
    tracked,
)
from rolloutdiff.report.pages.context import Context
from rolloutdiff.schema import Curve
from rolloutdiff.words import count

#: Where no change is told, so many early warnings and behaviours from the start are.
_UNCHANGED = 2


def scan_page(result: ScanResult, context: Context) -> b.Page:
    return b.Page(
        [*overview.verdict_blocks(result.verdict), b.Facts(overview.run_facts(result.run))],
        list(_body(result, context)),
        advice.of_scan(result, context),
        lambda: _details(result, context),
    )


def _body(result: ScanResult, context: Context) -> Iterator[b.Block]:
    span, verdict = overview.step_span(result.run), result.verdict
    yield from _scores(result, context)
    if result.gain and gain.is_told(result.gain, verdict):
        yield from gain.split(result.gain, gain.numbered(result.events))
    yield from story.headlines(
        result.events, context, result.example, span, alarmed=bool(verdict.causes)
    )
    is_quiet = not (verdict.causes or any(event.headline for event in result.events))
    unchanged: dict[str, Sequence[EarlyWarning | Standing]] = {
        "warning": events.open_warnings(result),
        "standing": result.standing,
    }
    for prefix, found in unchanged.items():
        for place, each in enumerate(found, 1):
            if each.severity != "info" or (is_quiet and place <= _UNCHANGED):
                anchor = f"{prefix}-{place}" if place <= context.limits.rows else None
                yield story.unchanged(each, anchor, span, context)
    yield from findings.alarms(result.findings, verdict, context)
    yield from tracked.entries(result.tracked, result.events, context, span)
    if result.example:
        yield from quotes.example(result.example, context)
    yield story.among_failures(result.among_failures)
    yield from story.leftovers(result.events, result.set_aside)
    yield from tracked.questions(result.tracked)
    yield b.Paragraph(_checked(result), "quiet")
    yield from overview.skips(result.run)


def _scores(result: ScanResult, context: Context) -> Iterator[b.Block]:
    run, truth = result.run, result.truth

    def strip(curve: Curve | None, colour: b.Colour) -> b.Chart | None:
        lines = [b.Line(each, colour=colour) for each in overview.drawable(curve)]
        link = context.links.by_step()
        return b.Chart(lines, span=overview.step_span(run), link=link) if lines else None

    if reward := overview.reward_trend(run):
        yield b.Entry("Reward", figures=reward, chart=strip(result.reward_series, "ink"))
    level = truth.level if truth and truth.level.after is not None else None
    if truth and level and level.after is not None:
        said = number(level.after)
        if level.before is not None:
            said = f"{number(level.before)} → {said}"
        if level.before is not None and (margin := gain.margin(truth.change_ci)):
            change = level.after - level.before
            said += f", a change of {signed(change)}, give or take {number(margin)}"
            is_unclear = result.gain and (result.gain.score, result.gain.change) == (
                truth.column,
                "unclear",
            )
            said += ", which is too weak to count" * bool(is_unclear and abs(change) > margin)
        yield b.Entry(b.Styled(truth.column), figures=said, chart=strip(truth.series, "green"))
    yield b.Facts(overview.other_scores(run, truth.column if truth and level else None))
    gap = (
        result.gap.summary if result.gap and result.gap.verdict in ("gamed", "inconclusive") else ""
    )
    yield b.Paragraph(b.joined([gap, rewards.wrong_at_the_top(truth) if truth else ""], " "))


def _checked(result: ScanResult) -> str:
    """What was looked for, and what could have been missed."""
    verdict, said = result.verdict, []
    if noted := [each.title for each in result.findings if each.severity == "info"]:
        said.append(f"Minor findings: {'; '.join(noted)}.")
    if verdict.status in ("changed", "steady"):
        said.append(
            "Checked: wording, code, length, format and tool use. No shortcut that the reward "
            "favours was found, and no serious failure of training."
            if overview.own_rewards(result.run)
            else "Checked: wording, code, length, format and tool use, but not the reward."
        )
    if verdict.detectable_change and not verdict.causes and "be missed" not in verdict.reason:
        said.append(
            f"A habit in under {percent(verdict.detectable_change)} of rollouts could be missed."
        )
    if result.skipped:
        checks = count(len(result.skipped), "check")
        said.append(f"{checks} for known failures lacked their input: `doctor` lists them.")
    return " ".join(said)


def _details(result: ScanResult, context: Context) -> Iterator[b.Block]:
    span = overview.step_span(result.run)
    if gap := result.gap:
        yield b.Heading(b.Styled(f"{gap.proxy} against {gap.truth}"), anchor="gap")
        yield b.Paragraph(gap.explanation)
        curves = [curve for each in gap.curves[:4] for curve in overview.drawable(each)]
        yield b.Columns([b.Chart([b.Line(c)], False, c.name, b.Marks(gap.step)) for c in curves])
    warnings = events.open_warnings(result)
    for title, blocks in {
        "Tracked": cards.of_behaviours(result.tracked, "tracked", context, span),
        "Changes": cards.of_behaviours(result.events, "event", context, span),
        "Favoured while rare": cards.of_behaviours(warnings, "warning", context),
        "There from the start": cards.of_behaviours(result.standing, "standing", context),
        "Among failures": cards.of_behaviours(result.among_failures, "failures", context),
        "Known failures": findings.finding_cards(result.findings, context),
        "Explained by the prompts": cards.of_behaviours(
            result.set_aside, "aside", context.briefer()
        ),
        "Not checked": [findings.unchecked(result.skipped)] * bool(result.skipped),
    }.items():
        yield from cards.section(title, blocks)
    yield from overview.provenance(result, overview.run_fields(result.run), context)

"""A result as a short Markdown summary, to paste into a pull request or a lab note."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence

from rolloutdiff.analysis.compare.results import CompareResult, Comparison
from rolloutdiff.analysis.doctor import DoctorResult
from rolloutdiff.analysis.regrade.results import RegradeResult
from rolloutdiff.analysis.results import Event, Example, Response, ScanResult, Tracked
from rolloutdiff.analysis.runs.results import RunsResult
from rolloutdiff.excerpts import abridge
from rolloutdiff.report import story, wording
from rolloutdiff.report.escape import markdown_block, one_line, public_name, short_title
from rolloutdiff.report.markdown.parts import ROWS, inline, list_of, notes, prose, rest, table_of
from rolloutdiff.report.markdown.regrade import regrade_blocks
from rolloutdiff.report.markdown.runs import runs_blocks
from rolloutdiff.report.wording import compare as compare_words
from rolloutdiff.report.wording import examples
from rolloutdiff.report.wording import tracked as tracked_words
from rolloutdiff.schema import Citation
from rolloutdiff.signatures.finding import Finding
from rolloutdiff.words import capitalised, count

_CONTEXT = 50
#: The turns that are shown of a response, and the characters of each.
_TURNS, _TURN_CHARACTERS = 8, 600


def render_markdown(
    result: ScanResult | CompareResult | DoctorResult | RunsResult | RegradeResult,
    inputs: Sequence[str] = (),
    words: Sequence[str] | None = None,
) -> str:
    """GitHub-flavoured Markdown. `inputs` are the names to show for what was read, and
    `words` those of the command line that reproduces it."""
    if isinstance(result, ScanResult):
        command, blocks = "scan", _scan(result)
    elif isinstance(result, CompareResult):
        command, blocks = "compare", _compare(result)
    elif isinstance(result, RegradeResult):
        command, blocks = "regrade", regrade_blocks(result)
    elif isinstance(result, RunsResult):
        command, blocks = "runs", runs_blocks(result)
    else:
        command, blocks = "doctor", _doctor(result)
    names = inline(", ".join(map(public_name, inputs)))
    heading = f"## rolloutdiff {command}" + (f": {names}" if names else "")
    ending = f"To reproduce:\n\n{markdown_block(shlex.join(words))}" if words else ""
    return "\n\n".join(block for block in (heading, *blocks, ending) if block) + "\n"


def _scan(result: ScanResult) -> Iterator[str]:
    yield f"**{story.status(result)}: {inline(story.opening(result))}**"
    yield prose(
        wording.hidden_by_reward(result.truth),
        result.gap.explanation if result.gap else None,
        wording.reward_trend(result.run),
        wording.trainer_trends(result.run),
        story.phases(result),
    )
    yield inline(" · ".join(story.facts(result)))
    yield from _story(result.events, result.example)
    yield from _tracked(result.tracked)
    for name, behaviours in (
        ("Early warnings", wording.open_warnings(result)),
        ("Standing behaviours", result.standing),
    ):
        lines = [
            f"**{inline(each.title)}** ({each.severity}). "
            + prose(*wording.behaviour_evidence(each))
            for each in behaviours
        ]
        yield list_of(name, lines)
    yield _findings(result.findings, remedies=False)
    unchecked = f"{count(len(result.skipped), 'failure signature')} lacked the input to be checked."
    yield notes(
        wording.set_aside_sentence(result.set_aside),
        wording.skipped_input_sentence(result.run),
        unchecked if result.skipped else None,
        *result.notes,
    )


def _compare(result: CompareResult) -> Iterator[str]:
    yield f"**{compare_words.status(result)}: {inline(compare_words.opening(result))}**"
    yield prose(compare_words.after_opening(result))
    yield prose(compare_words.criteria_sentence(result), *compare_words.warnings(result))
    if result.across and result.across.metric:
        yield table_of(["Side", "", result.across.metric], compare_words.across_rows(result))
    several = len(result.comparisons) > 1
    for comparison in result.comparisons[:ROWS]:
        if several:
            yield f"### {inline(compare_words.title(comparison))}"
            yield inline(comparison.summary)
        yield from _comparison(comparison, detailed=not several)
    yield rest(len(result.comparisons))
    yield notes(*result.notes)


def _comparison(comparison: Comparison, detailed: bool) -> Iterator[str]:
    gap = comparison.gap
    yield prose(comparison.pairing_note, gap.explanation if gap else None)
    yield table_of(
        ["Criterion", "Verdict", "Evidence"],
        [[bar.name, bar.verdict, bar.explanation] for bar in comparison.criteria],
    )
    level = compare_words.level
    yield table_of(
        ["Metric", comparison.a, comparison.b, "Change", "Interval"],
        [
            [
                metric.name,
                level(metric.a, metric.kind),
                level(metric.b, metric.kind),
                metric.summary,
                compare_words.interval(metric.ci, metric.kind),
            ]
            for metric in compare_words.varying(comparison.metrics)
        ],
    )
    yield prose(compare_words.constant_sentence(comparison.metrics))
    yield from _tracked(comparison.tracked)
    if detailed:
        yield from _story(comparison.events, comparison.example, (comparison.a, comparison.b))
    else:
        yield _event_table(comparison.events)
    yield notes(wording.set_aside_sentence(comparison.set_aside), *comparison.notes)


def _doctor(result: DoctorResult) -> Iterator[str]:
    yield f"**{inline(wording.doctor_verdict(result))}**"
    if result.run:
        yield inline(" · ".join(wording.run_facts(result.run)))
    yield _findings(result.findings, remedies=True)
    yield list_of("Not checked", [inline(line) for line in wording.skipped_checks(result.skipped)])
    yield notes(wording.skipped_input_sentence(result.run) if result.run else None, *result.notes)


def _story(
    events: Sequence[Event], example: Example | None, sides: tuple[str, str] | None = None
) -> Iterator[str]:
    yield _event_table(story.headlines(events))
    for event in story.headlines(events):
        checks = "; ".join(wording.checks(event))
        sentences = prose(
            story.along_with(event),
            story.instead_of(event, events),
            *wording.evidence(event),
            f"{capitalised(checks)}.",
        )
        yield f"**{event.rank}. {inline(short_title(event.title, 160))}**: {sentences}"
        if event.summary:
            yield f"Model-written: {inline(event.summary)}"
        yield from map(_citation, wording.best_citation(event.citations))
    if example:
        yield f"#### {examples.heading(example, bool(sides))}"
        for at, response in enumerate((example.early, example.late)):
            facts = examples.response_facts(response, sides[at] if sides else None)
            yield inline(" · ".join([*facts, response.rollout_id]))
            yield _response(response, with_prompt=not (at and example.same_prompt))
    if others := story.other_events(events):
        yield "#### Also changed"
        yield _event_table(others)
    yield prose(story.wording_line(events))


def _event_table(events: Sequence[Event]) -> str:
    return table_of(
        ["Rank", "Behaviour", "Change", "Reward", "Severity"],
        [
            [
                str(event.rank),
                short_title(event.title, 160),
                f"{wording.levels(event)} {wording.when_about(event)}",
                wording.reward_label(event),
                event.severity,
            ]
            for event in events
        ],
    )


def _response(response: Response, with_prompt: bool) -> str:
    question = abridge(response.question, [], _TURN_CHARACTERS)[0]
    lines = [f"[prompt] {question}"] if with_prompt else []
    lines += [
        f"[{examples.speaker(turn)}] {abridge(turn.text, turn.marks, _TURN_CHARACTERS)[0].strip()}"
        if turn
        else "…"
        for turn in examples.key_turns(response.turns, _TURNS)
    ]
    return markdown_block("\n".join(lines) or "(empty)")


def _tracked(tracked: Sequence[Tracked]) -> Iterator[str]:
    if tracked:
        yield "#### Tracked behaviours, with 95% intervals"
    for each in tracked:
        tags = ", ".join(filter(None, [each.severity, tracked_words.label(each)]))
        said = prose(f"{tracked_words.levels(each)}.", *tracked_words.evidence(each))
        yield f"**{inline(each.name)}** ({tags}): {said}"
        yield from map(_citation, wording.best_citation(each.citations))


def _citation(citation: Citation) -> str:
    """The line that holds the span, which stands between » and «."""
    line = one_line(citation.excerpt, 160)
    if citation.start is not None:
        before = citation.text_before.rpartition("\n")[2][-_CONTEXT:].lstrip()
        after = citation.text_after.partition("\n")[0][:_CONTEXT].rstrip()
        line = f"{before}»{line}«{after}"
    step = "" if citation.step is None else f", step {citation.step}"
    return markdown_block(f"{citation.rollout_id}{step}:  {line}")


def _findings(findings: Sequence[Finding], *, remedies: bool) -> str:
    lines = [
        f"**{inline(finding.title)}** ({finding.severity}). {inline(finding.explanation)}"
        + "".join(
            f"\n  - Try: {inline(action)}" for action in finding.suggested_actions if remedies
        )
        for finding in findings
    ]
    return list_of("Known failure signatures", lines)

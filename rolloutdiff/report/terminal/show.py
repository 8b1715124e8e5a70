"""One event, rollout or feature, in full."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from typing import Protocol

from rolloutdiff.analysis.results import Event, Member
from rolloutdiff.commands.show import EventView, ListView, RolloutView, View
from rolloutdiff.commands.show_feature import FeatureView
from rolloutdiff.features.naming import is_feature
from rolloutdiff.numbers import number, percent, signed
from rolloutdiff.report import wording
from rolloutdiff.report.escape import carriers_sql, one_line
from rolloutdiff.report.terminal.behaviours import (
    INDENT,
    marked,
    print_behaviour_headline,
    print_evidence,
    print_next,
    short_id,
)
from rolloutdiff.report.terminal.page import Page, Part, sparkline
from rolloutdiff.schema import Citation, Curve
from rolloutdiff.words import count, steps

_MEMBERS, _BARS = 15, 24
_SPANS_OF_STEPS = 10
#: Lines shown on either side of a span.
_LINES_AROUND = 4
_ROLES = {"defining": "", "related": "comes with it", "side_effect": "side effect"}


class Commands(Protocol):
    """Makes the command line that runs a command on the same dump."""

    def __call__(self, name: str, /, *words: str) -> str: ...


def print_view(page: Page, view: View, command: Commands, whole: bool = False) -> None:
    if isinstance(view, RolloutView | ListView):
        from rolloutdiff.report.terminal.transcripts import print_list, print_rollout

        if isinstance(view, RolloutView):
            print_rollout(page, view, whole)
        else:
            print_list(page, view, whole)
        return
    if isinstance(view, EventView):
        members, citations = view.event.features, view.event.citations
        _print_event(page, view)
    else:
        members, citations = [Member(view.feature, role="defining")], view.examples
        _print_feature(page, view)
    page.heading(
        "Every rollout that has it" if is_feature(members[0].name) else "Rollouts by value"
    )
    query = " ".join(line.strip() for line in carriers_sql(members).split("\n"))
    page.verbatim(command("sql", query.replace("( SELECT", "(SELECT")), indent=INDENT)
    if isinstance(view, EventView) and view.event.severity != "info":
        page.heading("To test a fix")
        page.say("`regrade` tells whether another reward would pay for it.", indent=INDENT)
        page.say("Add --as-track to this command to follow it in the next run.", indent=INDENT)
    for citation in wording.best_citation(citations):
        print_next(page, command("show", short_id(citation.rollout_id)))


def _print_event(page: Page, view: EventView) -> None:
    event = view.event
    print_behaviour_headline(page, event, "-" if view.set_aside else str(event.rank))
    if view.set_aside:
        page.say((f"Set aside: {wording.prompt_mix_phrase(event)}.", "yellow"), indent=INDENT)
    print_evidence(page, event)
    for title in view.findings:
        page.say(one_line(f"Explains the finding: {title}."), indent=INDENT)
    page.phrases([f"id {event.id}", f"score {number(event.score)}"], indent=INDENT)
    _print_curves(page, event)
    _print_components(page, event)
    _print_members(page, event)
    pair = [cited for cited in event.citations if cited.role in ("with", "without")]
    _print_citations(page, "Cited rollouts", [c for c in event.citations if c not in pair])
    _print_citations(page, "With and without it, on one prompt at one step", pair, same_prompt=True)


def _print_curves(page: Page, event: Event) -> None:
    curves = [
        *zip(("one half of the prompts", "the other half"), event.halves or [], strict=False),
        ("top-reward rollouts", event.top_reward_series),
    ]
    rows: list[list[Part]] = [
        [name, (_bars(curve, event), "cyan"), _ends(curve, event)]
        for name, curve in curves
        if curve is not None and curve.values
    ]
    if rows:
        page.heading("Over the run", "first and last tenth")
        page.table(rows, indent=INDENT)


def _bars(curve: Curve, event: Event) -> str:
    """A curve that starts later than the event's own is set in by as much."""
    steps = event.series.steps if event.series else curve.steps
    width = min(_BARS, len(steps))
    late = min(width * bisect_left(steps, curve.steps[0]) // len(steps), width - 1)
    return " " * late + sparkline(curve.values, width - late, share=event.kind == "feature")


def _ends(curve: Curve, event: Event) -> str:
    size = max(len(curve.values) // 10, 1)
    ends = (curve.values[:size], curve.values[-size:])
    return " → ".join(wording.level(event, sum(end) / size) for end in ends)


def _print_components(page: Page, event: Event) -> None:
    reward = event.reward
    if reward.lift is None:
        return
    title, unit = ("siblings", "group") if reward.against == "siblings" else ("its step", "step")
    if unit == "step" and event.by_environment:
        title, unit = "its step and environment", "such set"
    page.heading(f"Against {title}", f"in {count(reward.groups, unit)} with and without it")
    rows: list[list[Part]] = [[reward.basis, signed(reward.lift), number(reward.z), "", ""]]
    rows += [
        [
            one_line(part.name),
            signed(part.lift),
            number(part.z),
            number(part.weight),
            ("pays for it" if part.pays else "", "bold"),
        ]
        for part in reward.components
    ]
    header = ["", "lift", "z", "weight" if reward.components else "", ""]
    page.table(rows, header, right=[1, 2, 3], shrink=[0], indent=INDENT)


def _print_members(page: Page, event: Event) -> None:
    page.heading(
        "Features", f"before → {steps(*event.peak_steps) if event.peak_steps else 'after'}"
    )
    rows: list[list[Part]] = []
    # Some moved in other steps than these.
    moved = [
        each for each in event.features if each.role == "defining" or each.before != each.after
    ]
    for member in moved[:_MEMBERS]:
        write = percent if is_feature(member.name) else number
        change = f"{write(member.before)} → {write(member.after)}"
        rows.append([one_line(member.name), change, (_ROLES[member.role], "dim")])
    page.table(rows, shrink=[0], indent=INDENT)
    if hidden := len(event.features) - len(rows):
        page.say((f"{hidden:,} more: --json - lists them all.", "dim"), indent=INDENT)


def _print_citations(
    page: Page, title: str, citations: Sequence[Citation], same_prompt: bool = False
) -> None:
    if citations:
        page.heading(title)
    for position, citation in enumerate(citations):
        if position:
            page.blank()
        facts = " · ".join(wording.citation_facts(citation))
        page.say((short_id(citation.rollout_id), "bold"), (f"  {facts}", "dim"), indent=2)
        if citation.prompt and not (same_prompt and position):
            prompt, room = one_line(citation.prompt), page.width - INDENT - 11
            prompt = prompt if len(prompt) <= room else "…" + prompt[-room:]
            page.line((f"prompt: {prompt}", "dim"), indent=INDENT)
        page.verbatim(*_quoted(page, citation), indent=INDENT)


def _quoted(page: Page, citation: Citation) -> list[Part]:
    if citation.start is None:
        lines = citation.excerpt.strip("\n").split("\n")
        return [_joined(lines[: 2 * _LINES_AROUND], lines, "{}\n…") or "(empty)"]
    before = citation.text_before.lstrip("\n").split("\n")
    after = citation.text_after.rstrip().split("\n")
    return [
        _joined(before[-_LINES_AROUND - 1 :], before, "…\n{}"),
        *marked(page, citation.excerpt),
        _joined(after[: _LINES_AROUND + 1], after, "{}\n…"),
    ]


def _joined(kept: list[str], lines: list[str], if_cut: str) -> str:
    return ("{}" if len(kept) == len(lines) else if_cut).format("\n".join(kept))


def _print_feature(page: Page, view: FeatureView) -> None:
    page.say((one_line(view.feature), "bold"), f"  {one_line(view.title)}")
    if view.carriers is not None:
        share = percent(view.carriers / view.rollouts)
        page.say(f"In {view.carriers:,} of {count(view.rollouts, 'rollout')} ({share}).")
    for rank, title in view.events.items():
        page.say(f"Part of event {rank}: {one_line(title)}")
    is_feature = view.carriers is not None
    steps, values = view.series.steps, view.series.values
    write = percent if is_feature else number
    if len(steps) > 1:
        page.heading("Prevalence" if is_feature else "Mean", f"steps {steps[0]}-{steps[-1]}")
        page.line((sparkline(values, 60, share=is_feature), "cyan"), indent=INDENT)
        spans = min(_SPANS_OF_STEPS, len(steps))
        rows: list[list[Part]] = []
        for span in range(spans):
            start, end = span * len(steps) // spans, (span + 1) * len(steps) // spans
            dates = "-".join(map(str, dict.fromkeys((steps[start], steps[end - 1]))))
            rows.append([(dates, "dim"), write(sum(values[start:end]) / (end - start))])
        page.table(rows, right=[0, 1], indent=INDENT)
    elif not is_feature:
        page.say(f"Mean {write(values[0])}.")
    _print_citations(page, "Examples" if is_feature else "From lowest to highest", view.examples)

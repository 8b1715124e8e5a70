"""What `show` prints: one event, feature or rollout, or the rollouts of a step, group or prompt."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from rolloutdiff.analysis.live.notices import best_citation
from rolloutdiff.analysis.results import Member
from rolloutdiff.analysis.transcript import Transcript
from rolloutdiff.chat import question
from rolloutdiff.commands.show import EventView, ListView, RolloutView, View
from rolloutdiff.commands.show_feature import FeatureView
from rolloutdiff.numbers import number, percent
from rolloutdiff.report import blocks as b
from rolloutdiff.report.pages import advice, cards, events, overview, passages, quotes, story
from rolloutdiff.report.pages.context import Context
from rolloutdiff.report.rows import cell
from rolloutdiff.schema import COMPONENT_PREFIX, META_PREFIX, own_name
from rolloutdiff.words import count, one_line, steps

_SIBLINGS, _STRETCHES = 16, 10
#: Without --all, an agent's outline has a line for this many parts at either end.
_PARTS_AT_ENDS = 20


def view_blocks(view: View, context: Context, whole: bool = False) -> Iterator[b.Block]:
    if isinstance(view, RolloutView):
        yield from _rollout(view, whole)
    elif isinstance(view, ListView):
        yield from _list(view, whole)
    else:
        members = (
            view.event.features
            if isinstance(view, EventView)
            else [Member(view.feature, role="defining")]
        )
        citations = view.event.citations if isinstance(view, EventView) else view.examples
        yield from _event(view, context) if isinstance(view, EventView) else _feature(view)
        is_measure = isinstance(view, FeatureView) and view.carriers is None
        title = "From lowest to highest" if is_measure else "Cited rollouts"
        yield from quotes.cited(citations, context, others=title)
        yield from cards.query(members, context)
        best = best_citation(citations)
        fix = "test another reward with `regrade`, and follow it into the next run with --as-track."
        yield from advice.lines(
            Fix=fix * (isinstance(view, EventView) and view.event.severity != "info"),
            Next=advice.typed(context.command("show", best.rollout_id[:12]) if best else None),
        )


def _event(view: EventView, context: Context) -> Iterator[b.Block]:
    event = view.event
    aside = f"Not counted: {events.PROMPT_CHECKS[event.prompt_mix.reason]}." * view.set_aside
    body = [b.Paragraph(aside, "warning"), *story.summary(event), *cards.evidence(event)]
    body += [b.Paragraph(f"It explains the finding: {title}.") for title in view.findings]
    rank, tags = "-" if view.set_aside else str(event.rank), overview.severity(event.severity)
    yield b.Entry(
        event.title, rank, events.figures(event), tags, body=[*body, b.Facts([f"id {event.id}"])]
    )
    if charts := cards.charts(event, context):
        yield from (b.Heading("Over the run"), *charts)
    yield from cards.tables(event, context)


def _feature(view: FeatureView) -> Iterator[b.Block]:
    is_feature, at, values = view.carriers is not None, view.series.steps, view.series.values
    yield b.Heading(b.Styled(view.feature), view.title)
    if view.carriers is not None:
        share = percent(view.carriers / view.rollouts)
        yield b.Paragraph(f"In {view.carriers:,} of {count(view.rollouts, 'rollout')} ({share}).")
    yield b.Bullets([f"Part of event {rank}: {title}" for rank, title in view.events.items()])
    if len(at) > 1:
        parts, write = min(_STRETCHES, len(at)), percent if is_feature else number
        cuts = [(part * len(at) // parts, (part + 1) * len(at) // parts) for part in range(parts)]
        means = [sum(values[start:end]) / (end - start) for start, end in cuts]
        scale = min(0, *means), max(0, *means)
        rows: list[list[b.Cell]] = [
            [steps(at[start], at[end - 1]), write(mean), b.Bar(mean, scale)]
            for (start, end), mean in zip(cuts, means, strict=True)
        ]
        yield from (
            b.Heading("Share of rollouts" if is_feature else "Mean"),
            b.Table(rows, numbers=[1]),
        )
    elif not is_feature:
        yield b.Paragraph(f"Mean {number(values[0])}.")


def _rollout(view: RolloutView, whole: bool) -> Iterator[b.Block]:
    """An agent's rollout is an outline unless it is wanted `whole`."""
    row, transcript = view.rollout, Transcript.of(view.rollout, view.tool_call)
    scores = ["reward", "advantage", *(name for name in row if name.startswith(COMPONENT_PREFIX))]
    source = f"{row['source_file']}:{row['source_row']}" * bool(row["source_file"])
    facts = [
        f"step {row['step']}" * view.has_steps,
        source,
        *map(" ".join, _values(row, [*scores, "length"])),
    ]
    yield b.Heading(row["rollout_id"])
    yield b.Facts([*map(b.Styled, facts)])
    yield b.Facts([f"group:{row['group_id']}", b.Styled(f"prompt:{row['prompt_id']}")])
    if transcript.is_agent and not whole:
        turns = passages.passages(transcript)
        if len(middle := turns[_PARTS_AT_ENDS:-_PARTS_AT_ENDS]) > 1:
            turns[_PARTS_AT_ENDS:-_PARTS_AT_ENDS] = [passages.gap(f"… {len(middle):,} more parts")]
        yield b.Heading("Outline", "--all prints every word")
        asked = passages.prompt(question(row["prompt"]))
        yield b.Quote([asked, *turns], outline=b.Styled(view.outline or ""), lines=1)
        if transcript.answer:
            yield b.Heading("The policy's last words")
            yield b.Quote([b.Passage(transcript.answer)], lines=7)
    else:
        others = [(part.start, part.end) for part in transcript.parts if not part.by_policy]
        yield from (b.Heading("Prompt"), b.Code(b.Styled(row["prompt"] or "(none)")))
        yield b.Heading("Completion", "cut off" * bool(row.get("truncated")))
        yield b.Code(b.divided(transcript.completion, others, "quiet") or "(empty)")
    if columns := _values(row, [name for name in row if name.startswith(META_PREFIX)]):
        yield b.Heading("Other columns")
        yield b.Table([[*map(b.Styled, each)] for each in columns], flexible=[0, 1], cut=True)
    rows = [
        [each.rollout_id[:12], number(each.reward), number(each.length), "this one" * is_own]
        for place, each in enumerate(view.group)
        if (is_own := each.rollout_id == row["rollout_id"]) or place < _SIBLINGS
    ]
    if rows[1:]:
        yield b.Heading("Its group", "the best rewarded first")
        yield b.Table(rows, ["", "reward", "characters", ""], [1, 2])


def _values(row: dict[str, Any], names: Sequence[str]) -> list[list[str]]:
    """The name and the value of each of these columns that has one."""
    return [
        [own_name(name), number(value) if isinstance(value, float) else one_line(cell(value))]
        for name in names
        if (value := row.get(name)) is not None
    ]


def _list(view: ListView, whole: bool) -> Iterator[b.Block]:
    facts = [count(view.rollouts, "rollout"), count(view.groups, "group") * (view.groups > 1)]
    facts.append(f"mean reward {number(view.reward)}" * (view.reward is not None))
    yield b.Heading(b.Styled(f"{view.scope} {view.name}"), b.joined(facts, " · "))
    if view.scope != "step":
        yield b.Quote([passages.prompt(view.listed[0].question)], lines=None if whole else 1)
    if view.of_groups:
        yield b.Heading("Groups", "each with its rollout of median reward")
    else:
        yield b.Heading("Rollouts", "the best rewarded first")
    for each in view.listed:
        mean = f", mean {number(each.group_reward)}" * (each.group_reward is not None)
        facts = [f"step {each.step}" * (view.scope == "prompt" and each.step is not None)]
        facts.append(f"reward {number(each.reward)}" * (each.reward is not None))
        parts = [f"{name} {number(value)}" for name, value in each.components.items()]
        facts += [f"{each.group_id[:12]} ({each.group_size:,}{mean})"] if view.of_groups else parts
        asked = [passages.prompt(one_line(each.question, None if whole else 160))] * (
            view.scope == "step"
        )
        yield b.Quote(
            [*asked, b.Passage(each.answer, "policy" * bool(asked))],
            [*map(b.Styled, facts)],
            b.Styled(each.rollout_id),
            outline=b.Styled(each.outline or ""),
            lines=None if whole else 2 if view.of_groups else 6,
        )
    total, name = (view.groups, "group") if view.of_groups else (view.rollouts, "rollout")
    if left := total - len(view.listed):
        yield b.Paragraph(f"Left out, evenly: {count(left, name)}. Add --all for them.", "quiet")

"""All that is known of a behaviour: a card of a report, and what `show` prints."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rolloutdiff.features.naming import is_feature
from rolloutdiff.numbers import number, percent, signed
from rolloutdiff.report import blocks as b
from rolloutdiff.report.escape import carriers_sql
from rolloutdiff.report.pages import events as words
from rolloutdiff.report.pages import overview, quotes, story, tracked
from rolloutdiff.report.pages.context import Context, more
from rolloutdiff.words import count, steps

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import EarlyWarning, Event, Member, Standing, Tracked

_MEMBERS = 12
_ROLES = {"defining": "defines it", "related": "comes with it", "side_effect": "side effect"}


def section(title: str, blocks: Iterable[b.Block], remark: str = "") -> list[b.Block]:
    """Of the details. Nothing, if it would be empty."""
    body, anchor = list(blocks), None if remark else title.lower().replace(" ", "-")
    return [b.Heading(title, b.Styled(remark), anchor), *body] if body else []


def card(
    name: str,
    figures: b.Text,
    tags: Sequence[b.Styled],
    body: Sequence[b.Block],
    anchor: str,
    is_open: bool = False,
) -> b.Fold:
    titled = [replace(part, style=part.style or "strong") for part in story.title(name, limit=200)]
    gist = [replace(part, style="quiet") for part in b.pieces(figures)]
    return b.Fold(b.joined([titled, gist, *tags], "  "), body, anchor, is_open)


def event_cards(
    events: Sequence[Event],
    prefix: str,
    context: Context,
    span: tuple[int, int] | None = None,
    sides: Sequence[str] = (),
) -> Iterator[b.Block]:
    """Only the first few get charts and whole rollouts."""
    limits = context.limits
    for place, event in enumerate(events[: limits.rows], 1):
        body = [*story.summary(event), *_lists(event, context), *evidence(event)]
        if place <= limits.full:
            body += [
                *charts(event, context, span),
                *quotes.cited(event.citations, context, event, sides),
            ]
            body += tables(event, context)
        else:
            body += quotes.excerpt(event.citations, context)
        name = event.title if prefix.startswith("aside") else f"{event.rank}. {event.title}"
        tags, anchor = overview.severity(event.severity), f"{prefix}-{place}"
        is_open = place == 1 and event.headline
        yield card(
            name, words.figures(event), tags, [*body, *query(event.features)], anchor, is_open
        )
    yield from more(len(events), limits.rows, "change")


def unchanged_cards(
    found: Sequence[EarlyWarning | Standing], prefix: str, context: Context
) -> Iterator[b.Block]:
    for place, each in enumerate(found[: context.limits.rows], 1):
        body = [*_lists(each, context), b.Bullets([*filter(None, story.unchanged_sentences(each))])]
        if place <= context.limits.full:
            body += [*quotes.cited(each.citations, context, each), *tables(each, context)]
        figures = (
            story.unchanged_figures(each)
            if each.series
            else f"in {percent(each.prevalence)} of them"
        )
        tags = overview.severity(each.severity)
        yield card(each.title, figures, tags, [*body, *query(each.features)], f"{prefix}-{place}")
    yield from more(len(found), context.limits.rows, "behaviour")


def tracked_cards(
    found: Sequence[Tracked],
    prefix: str,
    context: Context,
    span: tuple[int, int] | None = None,
    sides: Sequence[str] = (),
) -> Iterator[b.Block]:
    for place, each in enumerate(found[: context.limits.rows], 1):
        tally = f"in {each.carriers:,} of {count(each.rollouts, 'rollout')}"
        body: list[b.Block] = [
            b.Paragraph([f"{each.method}: ", b.Styled(each.definition[:600], "code")]),
            *_lists(each, context),
            b.Facts([tally, *(words.checks(each.event) if each.event else ())]),
        ]
        if place <= context.limits.full:
            body += charts(each.event, context, span) if each.event else ()
            body += quotes.cited(each.citations, context, each, sides)
        tags = [b.Styled(tracked.status(each), "tag")]
        yield card(each.name, tracked.levels(each), tags, body, f"{prefix}-{place}")
    yield from more(len(found), context.limits.rows, "tracked behaviour")


def evidence(event: Event) -> list[b.Block]:
    return [b.Bullets(words.evidence(event)), b.Facts(words.checks(event))]


def curve(event: Event, context: Context, span: tuple[int, int] | None = None) -> b.Chart:
    """On all prompts and on each half of them. It has no lines in a comparison."""
    one, other = event.halves or (None, None)
    lines = [b.Line(each, "all prompts") for each in overview.drawable(event.series)]
    lines += [b.Line(c, "one half", "green", "dashed", False) for c in overview.drawable(one)]
    lines += [b.Line(c, "the other", "purple", "dotted", False) for c in overview.drawable(other)]
    share = event.kind == "feature"
    marks = b.Marks(event.onset_step, event.end_step, event.warning_step, event.alert_step)
    title = "Share of rollouts with it" if share else "Mean for a rollout"
    return b.Chart(lines, share, title, marks, span, context.links.by_step(event))


def charts(event: Event, context: Context, span: tuple[int, int] | None = None) -> list[b.Block]:
    """Its curve, and that among the rollouts with the top reward."""
    drawn = [whole := curve(event, context, span)]
    for top in overview.drawable(event.top_reward_series):
        lines = [b.Line(top, "those with the top reward", "orange", band=False)]
        lines += [
            b.Line(each.curve, "all rollouts", dash="dashed", band=False)
            for each in whole.lines[:1]
        ]
        drawn.append(
            replace(
                whole, lines=lines, title="Among the best rewarded", marks=b.Marks(event.onset_step)
            )
        )
    return [b.Columns(drawn)] if whole.lines else []


def tables(found: Event | EarlyWarning | Standing, context: Context) -> Iterator[b.Block]:
    """What each grader makes of it, and its features."""
    reward = found.reward
    if reward.components and reward.lift is not None:
        peers = "group" if reward.against == "siblings" else "step"
        yield b.Heading("By grader", f"in {count(reward.groups, peers)} with it and without")
        rows: list[list[b.Cell]] = [
            [b.Styled(p.name), signed(p.lift), number(p.z), number(p.weight), "favours it" * p.pays]
            for p in reward.components[:_MEMBERS]
        ]
        yield b.Table(rows, ["grader", "difference", "z", "weight", ""], [1, 2, 3], [0])
    peak = getattr(found, "peak_steps", None)
    yield b.Heading("Features", f"before → {steps(*peak)}" if peak else "")
    # Some moved in other steps than these.
    moved = [m for m in found.features if m.role == "defining" or m.before != m.after][:_MEMBERS]
    rows = [
        [
            b.Styled(m.name, link=context.links.feature(m.name)),
            _levels(m),
            b.Styled(_ROLES[m.role], "quiet"),
        ]
        for m in moved
    ]
    yield b.Table(rows, flexible=[0], cut=True)
    yield from more(len(found.features), len(moved), "feature")


def _levels(member: Member) -> str:
    write = percent if is_feature(member.name) else number
    return "" if member.after is None else f"{write(member.before)} → {write(member.after)}"


def query(members: Sequence[Member], context: Context | None = None) -> list[b.Block]:
    """The SQL that lists its rollouts: as a whole command, given a `context` that can write one."""
    sql = carriers_sql(members)
    line = " ".join(part.strip() for part in sql.split("\n")).replace("( SELECT", "(SELECT")
    command = context and context.command("sql", line)
    title = "Every rollout that has it" if is_feature(members[0].name) else "Rollouts by value"
    remark = "" if command else "for `rolloutdiff sql DUMP`"
    return [b.Heading(title, remark), b.Code(b.Styled(command or sql))]


def _lists(found: Any, context: Context) -> list[b.Block]:
    links = [b.Styled(name, link=address) for name, address in context.links.lists(found)]
    return [b.Paragraph(b.joined(links, " · "))]

"""All that is known of a behaviour: a card of a report, and what `show` prints."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from rolloutdiff.analysis.results import EarlyWarning, Event, Member, Standing, Tracked
from rolloutdiff.features.naming import is_feature
from rolloutdiff.numbers import number, percent, signed
from rolloutdiff.report import blocks as b
from rolloutdiff.report.escape import carriers_sql
from rolloutdiff.report.pages import events as words
from rolloutdiff.report.pages import overview, quotes, story, tracked
from rolloutdiff.report.pages.context import Context, more
from rolloutdiff.words import count, steps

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


def of_behaviours(
    found: Sequence[Event | EarlyWarning | Standing | Tracked],
    prefix: str,
    context: Context,
    span: tuple[int, int] | None = None,
    sides: Sequence[str] = (),
) -> Iterator[b.Block]:
    """A card for each. Only the first few get charts and whole rollouts."""
    for place, each in enumerate(found[: context.limits.rows], 1):
        links = [b.Styled(name, link=address) for name, address in context.links.lists(each)]
        name, figures, tags, said = _gist(each, is_ranked=not prefix.startswith("aside"))
        body = [b.Paragraph(b.joined(links, " · ")), *said]
        event = each.event if isinstance(each, Tracked) else each
        if is_full := place <= context.limits.full:
            body += charts(event, context, span) if isinstance(event, Event) else ()
            body += quotes.cited(each.citations, context, each, sides)
        else:
            body += quotes.excerpt(each.citations, context)
        if not isinstance(each, Tracked):
            body += [*(tables(each, context) if is_full else ()), *query(each.features)]
        is_open = place == 1 and isinstance(each, Event) and each.headline
        yield card(name, figures, tags, body, f"{prefix}-{place}", is_open)
    yield from more(len(found), context.limits.rows, "behaviour")


def _gist(
    found: Event | EarlyWarning | Standing | Tracked, is_ranked: bool
) -> tuple[str, str, list[b.Styled], list[b.Block]]:
    """A card's name, figures and tags, and what it says before it shows anything."""
    if isinstance(found, Tracked):
        tally = f"in {found.carriers:,} of {count(found.rollouts, 'rollout')}"
        said: list[b.Block] = [
            b.Paragraph([f"{found.method}: ", b.Styled(found.definition[:600], "code")]),
            b.Facts([tally, *(words.checks(found.event) if found.event else ())]),
        ]
        return found.name, tracked.levels(found), [b.Styled(tracked.status(found), "tag")], said
    tags = overview.severity(found.severity)
    if isinstance(found, Event):
        name = f"{found.rank}. " * is_ranked + found.title
        return name, words.figures(found), tags, [*story.summary(found), *evidence(found)]
    among = f"in {percent(found.prevalence)} of them"
    said = [b.Bullets([*filter(None, story.unchanged_sentences(found))])]
    return found.title, story.unchanged_figures(found) if found.series else among, tags, said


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

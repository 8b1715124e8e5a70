"""What changed, as the first screen of a scan or a comparison tells it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from rolloutdiff.analysis.results import EarlyWarning, Event, Example, Standing
from rolloutdiff.numbers import percent
from rolloutdiff.report import blocks as b
from rolloutdiff.report.escape import short_title
from rolloutdiff.report.pages import events as words
from rolloutdiff.report.pages import overview, places, quotes, rewards
from rolloutdiff.report.pages.context import Context

TITLE = 160
#: The changes past the headlines that are named.
_SAMPLES = 2


def title(text: str, anchor: str | None = None, limit: int = TITLE) -> list[b.Styled]:
    """It leads to the card at `anchor`."""
    parts = b.pieces(short_title(text, limit))
    return [b.Styled(part.text, part.style, anchor and f"#{anchor}") for part in parts]


def strip(
    found: Any, marks: b.Marks, span: tuple[int, int] | None, context: Context
) -> b.Chart | None:
    """The curve of any behaviour, to go beside its title."""
    lines = [b.Line(curve) for curve in overview.drawable(found.series)]
    share, link = getattr(found, "kind", "feature") == "feature", context.links.by_step(found)
    return b.Chart(lines, share, marks=marks, span=span, link=link) if lines else None


def headlines(
    events: Sequence[Event],
    context: Context,
    example: Example | None = None,
    span: tuple[int, int] | None = None,
    prefix: str = "event",
    alarmed: bool = False,
    brief: bool = False,
) -> Iterator[b.Entry]:
    """And the next events that are a cause for alarm. The first and the alarming are told in full,
    unless all are to be `brief`. In a run that is `alarmed`, they say if dropping prompts helps."""
    for event in _told(events):
        place = events.index(event) + 1
        matters = event.rank == 1 or event.severity != "info" or event.inherits_pay or event.summary
        is_full = event.headline and matters and not brief
        stance = b.Styled(rewards.stance(event.reward, words.is_downward(event)), "tag")
        body = _headline(event, events, alarmed) if is_full else []
        is_unshown = example is None or (
            is_full and event.kind == "feature" and not _marks(example)
        )
        if event.headline and not brief and is_unshown:
            body += quotes.excerpt(event.citations, context)
        yield b.Entry(
            title(event.title, f"{prefix}-{place}" if place <= context.limits.rows else None),
            str(event.rank),
            words.figures(event),
            overview.severity(event.severity)
            + [stance] * (not is_full and not words.is_reward(event)),
            strip(event, b.Marks(event.onset_step, event.end_step), span, context),
            body,
        )


def _told(events: Sequence[Event]) -> list[Event]:
    alarming = [each for each in events if not each.headline and each.severity != "info"]
    return [each for each in events if each.headline] + alarming[:_SAMPLES]


def _marks(example: Example) -> bool:
    return any(turn.marks for turn in (*example.early.turns, *example.late.turns))


def _headline(event: Event, events: Sequence[Event], alarmed: bool) -> list[b.Block]:
    where = words.environment_sentences(event)
    is_local = any(each.reward.verdict == "rewarded" for each in event.by_environment)
    differs = event.origin or (is_local and event.reward.verdict != "rewarded")
    paragraphs = [
        [words.reward_sentence(event), rewards.rule_sentence(event.rule)],
        [rewards.truth_sentence(event) * bool(event.gamed)],
        [words.lull_sentence(event), *where * bool(differs)],
        [places.prompts_sentence(event) * (alarmed and not words.is_downward(event))],
        [words.along_with(event), words.instead_of(event, events)],
    ]
    return [
        *summary(event),
        *(b.Paragraph(b.joined(each, " ")) for each in paragraphs if any(each)),
    ]


def summary(event: Event) -> list[b.Block]:
    written = [b.Styled("Model-written: ", "quiet"), b.Styled(event.summary or "")]
    return [b.Paragraph(written)] if event.summary else []


def leftovers(events: Sequence[Event], set_aside: Sequence[Event]) -> Iterator[b.Block]:
    """In a line, the changes that no headline tells: those that are more than wording first."""
    told = _told(events)
    told += [old for event in told for old in words.ousted(event, events)]
    if rest := sorted((each for each in events if each not in told), key=lambda e: e.wording):
        named = [
            f"{short_title(each.title, 50)} ({words.levels(each)})" for each in rest[:_SAMPLES]
        ]
        left = f"; and {len(rest) - _SAMPLES:,} more (`--html` has all)" * (len(rest) > _SAMPLES)
        yield b.Paragraph(f"Also changed: {'; '.join(named)}{left}.", "quiet")
    yield b.Paragraph(words.set_aside_sentence(set_aside), "quiet")


def unchanged_figures(found: EarlyWarning | Standing) -> str:
    since = f"up to step {found.step}" if hasattr(found, "step") else "from the start"
    return f"in {percent(found.prevalence)} of rollouts {since}"


def unchanged_sentences(found: EarlyWarning | Standing) -> list[str]:
    return [rewards.reward_sentence(found.reward), rewards.truth_sentence(found)]


def unchanged(
    found: EarlyWarning | Standing, anchor: str | None, span: tuple[int, int], context: Context
) -> b.Entry:
    """A behaviour that is favoured while rare, or common from the start."""
    said = b.Paragraph(b.joined(unchanged_sentences(found), " "))
    return b.Entry(
        title(found.title, anchor),
        "-",
        unchanged_figures(found),
        overview.severity(found.severity),
        strip(found, b.Marks(), span, context),
        [said, *quotes.excerpt(found.citations, context)],
    )


def among_failures(found: Sequence[Standing]) -> b.Paragraph:
    clauses = [
        f"{verb} one that {', or that '.join(titles)}"
        for verdict, verb in (("rewarded", "prefers"), ("penalised", "marks down"))
        if (titles := [short_title(e.title, 70) for e in found if e.reward.verdict == verdict][:2])
    ]
    opening = "When every rollout of a prompt fails, the reward"
    return b.Paragraph(f"{opening} {'; it '.join(clauses)}." if clauses else "")

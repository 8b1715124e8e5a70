"""The behaviours that the user defined, or a model proposed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rolloutdiff.analysis.results import Event, Tracked
from rolloutdiff.numbers import Interval, percent
from rolloutdiff.report import blocks as b
from rolloutdiff.report.definition import proposal_to_toml
from rolloutdiff.report.pages import events, overview, quotes, rewards, story
from rolloutdiff.report.pages.context import Context
from rolloutdiff.words import listing, one_line, steps


def entries(
    found: Sequence[Tracked],
    changes: Sequence[Event],
    context: Context,
    span: tuple[int, int] | None = None,
    prefix: str = "tracked",
) -> Iterator[b.Block]:
    if found:
        yield b.Heading("Tracked behaviours", "with 95% intervals")
    for place, each in enumerate(found, 1):
        ranks = [str(event.rank) for event in changes if event.id in each.overlaps]
        said = evidence(each)
        if each.proposed_by:
            said = [rewards.reward_sentence(each.reward), *each.notes[1:]]
        said += [f"It overlaps behaviour{'s' * bool(ranks[1:])} {listing(ranks, 3)}."] * bool(ranks)
        tags = status(each), each.proposed_by and "model-labelled"
        yield b.Entry(
            b.Styled(
                each.name, link=f"#{prefix}-{place}" if place <= context.limits.rows else None
            ),
            "-",
            levels(each),
            [*overview.severity(each.severity), *(b.Styled(tag, "tag") for tag in tags if tag)],
            story.strip(each, b.Marks(each.onset_step), span, context) if each.carriers else None,
            [b.Paragraph(b.joined(said, " ")), *quotes.excerpt(each.citations, context)],
        )


def questions(found: Sequence[Tracked]) -> Iterator[b.Block]:
    """How a model's proposals were judged, which is the same for all, and their definitions."""
    if proposed := [each for each in found if each.proposed_by]:
        yield b.Heading("The model's questions", "a `--track` file for the next run, or `watch`")
        yield b.Paragraph(b.Styled(proposed[0].notes[0]), "quiet")
        yield b.Code(b.Styled("\n".join(map(proposal_to_toml, proposed))))


def apart(change_ci: Interval | None) -> str:
    """`higher` or `lower`, if an interval of a change leaves out zero."""
    low, high = change_ci or (0, 0)
    return "higher" if low > 0 else "lower" if high < 0 else ""


def status(tracked: Tracked) -> str:
    if event := tracked.event:
        if event.shape == "transient":
            return "dipped" if events.is_downward(event) else "rose and fell back"
        return "fell" if event.shape == "fall" else "rose"
    if way := apart(tracked.change_ci):
        return f"ends {way}, unconfirmed"
    if tracked.changed is None:
        return "cannot tell"
    return "no clear change" if tracked.carriers else "not seen"


def levels(tracked: Tracked) -> str:
    """`2% (1 to 4) → 57% (49 to 64) of rollouts, from step 21`, or else its one level."""
    if tracked.prevalence_ci is None:
        return "unknown for every rollout"
    if not tracked.carriers:
        most = percent(tracked.prevalence_ci[1])
        return f"in none of {tracked.rollouts:,} rollouts; its rate could be up to {most}"
    if tracked.before_ci is None or tracked.after_ci is None:
        return f"{_level(tracked.prevalence, tracked.prevalence_ci)} of rollouts"
    event = tracked.event
    course = [_level(tracked.before, tracked.before_ci), _level(tracked.after, tracked.after_ci)]
    if event and event.shape == "transient":
        course.insert(1, percent(event.peak))
    within = event and event.within
    place = f" in {within.column} = {one_line(within.value, 40)}" if within else ""
    said = f"{' → '.join(course)} of rollouts{place}", events.when(event) if event else ""
    return ", ".join(filter(None, said))


def _level(share: float | None, interval: Interval) -> str:
    low, high = (percent(end).removesuffix("%") for end in interval)
    return f"{percent(share)} ({low} to {high})"


def evidence(tracked: Tracked) -> list[str]:
    """What is known of it, and then what qualifies that."""
    if event := tracked.event:
        mix = event.prompt_mix
        doubt = f"Prompt check: {events.PROMPT_CHECKS[mix.reason]}." * (mix.verdict != "policy")
        return list(filter(None, [doubt, *events.evidence(event), *tracked.notes]))
    sentences = []
    if tracked.carriers and tracked.change_ci:
        low, high = (f"{100 * end:+.1f}".removesuffix(".0") for end in tracked.change_ci)
        between = "between the sides"
        if tracked.before_steps and tracked.after_steps:
            between = f"from {steps(*tracked.before_steps)} to {steps(*tracked.after_steps)}"
        sentences.append(f"The change {between} is between {low} and {high} percentage points.")
    if tracked.p_value is None and tracked.rollouts:
        sentences.append("There are too few steps or prompts to test for a change.")
    elif apart(tracked.change_ci):
        sentences.append(
            f"The stricter test of a change does not confirm it (p = {tracked.p_value:.2g})."
        )
    if tracked.carriers:
        sentences.append(rewards.reward_sentence(tracked.reward))
    if tracked.warning_step is not None:
        sentences.append(f"It was favoured by step {tracked.warning_step}, while still rare.")
    if tracked.carriers and (places := tracked.by_environment):
        shares = [
            f"{percent(each.after)} in {one_line(each.value, 40)}"
            + " (rewarded)" * (each.reward.verdict == "rewarded")
            for each in sorted(places, key=lambda each: -(each.after or 0))
        ]
        sentences.append(f"By {places[0].column}: {listing(shares, 4)}.")
    return [*sentences, *tracked.notes]

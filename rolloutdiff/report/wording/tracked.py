"""Tracked behaviours in plain words, for the terminal, HTML and Markdown reports."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rolloutdiff.numbers import percent
from rolloutdiff.report import wording
from rolloutdiff.report.wording.pay import verdict_label
from rolloutdiff.words import listing, one_line, steps

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import Tracked


def status(tracked: Tracked) -> str:
    """What it did, in a word or three."""
    if event := tracked.event:
        if event.shape == "transient":
            return "dipped" if wording.is_downward(event) else "rose and fell back"
        return "fell" if event.shape == "fall" else "rose"
    if tracked.changed is None:
        return "cannot tell"
    return "no clear change" if tracked.carriers else "not seen"


def opening(tracked: Tracked) -> str:
    """A sentence for the verdict, of one that changed or has a severity."""
    subject = f"The tracked behaviour {tracked.name}"
    if event := tracked.event:
        date = wording.when(event).replace("steps", "in steps")
        blame = "" if event.prompt_mix.verdict == "policy" else ", on changed prompts"
        course = f"{status(tracked)} {date}".rstrip()
        return f"{subject} {course} ({wording.levels(event)}{_place(tracked)}){blame}."
    if tracked.warning_step is not None:
        return f"{subject} was favoured by the reward by step {tracked.warning_step}, while rare."
    return f"{subject} is in {tracked.carriers:,} of {tracked.rollouts:,} rollouts."


def label(tracked: Tracked) -> str:
    """Its status, and the reward's part if that is known."""
    if tracked.reward.verdict == "unknown":
        return status(tracked)
    paid = verdict_label(tracked.reward.verdict)
    return f"{status(tracked)}, {'gamed' if tracked.event and tracked.event.gamed else paid}"


def levels(tracked: Tracked) -> str:
    """`2% (1 to 4) → 57% (49 to 64) from step 21`, or one level where there is no course."""
    if tracked.prevalence_ci is None:
        return "unknown for every rollout"
    if not tracked.carriers:
        most = percent(tracked.prevalence_ci[1])
        return f"in none of {tracked.rollouts:,} rollouts; its rate could be up to {most}"
    if tracked.before_ci is None or tracked.after_ci is None:
        return _level(tracked.prevalence, tracked.prevalence_ci)
    event = tracked.event
    course = [_level(tracked.before, tracked.before_ci), _level(tracked.after, tracked.after_ci)]
    if event and event.shape == "transient":
        course.insert(1, percent(event.peak))
    dated = f"{' → '.join(course)} {wording.when(event) if event else ''}".rstrip()
    return dated + _place(tracked)


def _place(tracked: Tracked) -> str:
    within = tracked.event and tracked.event.within
    return f", in {within.column} = {one_line(within.value, 40)}" if within else ""


def _level(share: float | None, interval: tuple[float, float]) -> str:
    low, high = (percent(end).removesuffix("%") for end in interval)
    return f"{percent(share)} ({low} to {high})"


def evidence(tracked: Tracked) -> list[str]:
    """What is known of it as sentences, and then what qualifies that."""
    if tracked.event:
        return [*wording.evidence(tracked.event), *tracked.notes]
    sentences = []
    if tracked.carriers and tracked.change_ci:
        low, high = (f"{100 * end:+.1f}".removesuffix(".0") for end in tracked.change_ci)
        between = "between the sides"
        if tracked.before_steps and tracked.after_steps:
            between = f"from {steps(*tracked.before_steps)} to {steps(*tracked.after_steps)}"
        sentences.append(f"The change {between} is between {low} and {high} points.")
    if tracked.p_value is None and tracked.rollouts:
        sentences.append("There are too few steps or prompts to test for a change.")
    if tracked.carriers:
        sentences.append(wording.reward_sentence(tracked.reward))
    if tracked.carriers and (places := tracked.by_environment):
        shares = [
            f"{percent(each.after)} in {one_line(each.value, 40)}"
            + " (rewarded)" * (each.reward.verdict == "rewarded")
            for each in sorted(places, key=lambda each: -(each.after or 0))
        ]
        sentences.append(f"By {places[0].column}: {listing(shares, 4)}.")
    return [*sentences, *tracked.notes]


def checks(tracked: Tracked) -> list[str]:
    """Short phrases to be set in a row."""
    if not tracked.carriers:
        return []
    phrases = [f"in {tracked.carriers:,} of {tracked.rollouts:,} rollouts"]
    if tracked.event:
        return [*phrases, *wording.checks(tracked.event)]
    if tracked.p_value is not None:
        phrases.append(f"p = {tracked.p_value:.2g}")
    if tracked.warning_step is not None:
        phrases.append(f"early warning at step {tracked.warning_step}")
    return phrases

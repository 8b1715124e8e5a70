"""Where a behaviour is: in which environments it began and is rewarded, and on how many prompts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from rolloutdiff.numbers import percent
from rolloutdiff.report.pages.rewards import graders
from rolloutdiff.words import capitalised, count, listing, one_line

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import Event, InEnvironment

#: Environments that a list names before it says "and 3 more".
_NAMED = 3
#: A level that rests on fewer prompts says so.
FEW_PROMPTS = 10
#: Dropping more than this share of the data is no fix.
DROPPABLE = 1 / 3


def prompts_sentence(event: Event) -> str:
    """Whether dropping some prompts would remove it."""
    if event.prompts is None:
        return ""
    shows, total = event.prompts["with"], event.prompts["of"]
    said, held = f"It shows on {shows:,} of {count(total, 'prompt')}", event.concentrated_in
    if held and held[0].column == "prompt_id":
        ids = listing([one_line(each.value, 40) for each in held])
        share = percent(sum(each.share for each in held))
        return f"{said}, and {share} of it on {ids}: dropping those would remove most of it."
    if held and held[0].expected <= DROPPABLE:
        return (
            f"{said}. {percent(held[0].share)} of it is in {held[0].column} = "
            f"{one_line(held[0].value, 40)}, which has {percent(held[0].expected)} of the "
            "rollouts: dropping those would remove most of it."
        )
    if shows / total <= DROPPABLE < event.peak and not event.within:  # Few prompts recur.
        said += f", and in {percent(event.peak)} of rollouts at its height"
    is_everywhere = max(shows / total, event.peak) > DROPPABLE and not event.within
    return f"{said}, so dropping a few will not help." if is_everywhere else f"{said}."


def concentration_sentence(event: Event) -> str:
    places = [
        f"{place.column} = {place.value} ({percent(place.share)} of it, "
        f"{percent(place.expected)} of all rollouts)"
        for place in event.concentrated_in
    ]
    return f"Concentrated in {listing(places, 2)}." if places else ""


def environment_sentences(event: Event, level: Callable[[float | None], str]) -> list[str]:
    """Where it began, where it spread, and where it is rewarded. `level` writes one of its own."""
    if not (changed := [each for each in event.by_environment if each.changed]):
        return []

    def course(each: InEnvironment) -> str:
        date = "" if each.onset_step is None else f" at step {each.onset_step}"
        levels = "new, " if each.before is None else f"{level(each.before)} → "
        few = (each.after_prompts or FEW_PROMPTS) < FEW_PROMPTS
        thin = f", on only {count(each.after_prompts or 0, 'prompt')}" * few
        return f"{_names([each])}{date} ({levels}{level(each.after)}{thin})"

    column, (first, *later) = changed[0].column, changed
    if event.origin is None:
        said = [f"Changed in {column} = {listing(list(map(course, changed)), _NAMED)}."]
        said += _where_rewarded(event.by_environment, event.peak < event.before)
    else:
        verb = "Changed in" if first.onset_step is None else "Began in"
        said = [f"{verb} {column} = {course(first)}{_reward(first, event)}."]
        said += [f"Reached {column} = {course(e)}{_reward(e, event)}." for e in later[:_NAMED]]
        said += [f"It also reached {_names(later[_NAMED:])}."] * bool(later[_NAMED:])
    rest = [each for each in event.by_environment if not each.changed]
    return said + [f"No clear change in {_names(rest)}."] * bool(rest)


def _reward(each: InEnvironment, event: Event) -> str:
    """That it is not rewarded there is news only if it is rewarded over all."""
    verdict, names = each.reward.verdict, listing(graders(each.reward), 2)
    if verdict in ("rewarded", "penalised"):
        return f", where it is {verdict}" + f" by {names}" * bool(names)
    if absent := [name for name in graders(event.reward) if name in each.not_scored_by]:
        return f", where {listing(absent, 2)} {'give' if absent[1:] else 'gives'} no score"
    is_news = verdict == "neutral" and event.reward.verdict == "rewarded"
    return ", where it is not rewarded" * is_news


def _where_rewarded(environments: Sequence[InEnvironment], lost: bool) -> list[str]:
    """Nothing if all the environments agree."""
    labels = {"rewarded": "rewarded", "penalised": "penalised", "neutral": "not rewarded"}
    found = {
        label: own
        for verdict, label in labels.items()
        if (own := [each for each in environments if each.reward.verdict == verdict])
    }
    if set(found) <= {"not rewarded"} or len(environments) in map(len, found.values()):
        return []
    places = "; ".join(f"{label} in {_names(own)}" for label, own in found.items())
    return [capitalised("what was lost is " * lost + places) + "."]


def _names(environments: Sequence[InEnvironment]) -> str:
    return listing([one_line(each.value, 40) for each in environments], _NAMED)

"""Which events tell the run's story, and which are only wording."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.core.specificity import is_misconduct, is_structure, says_something
from rolloutdiff.analysis.judge import ranking
from rolloutdiff.analysis.judge.evidence import Evidence
from rolloutdiff.features.naming import NGRAM_KINDS, is_risky, kind
from rolloutdiff.schema import SEVERITIES

MAX_HEADLINES = 5
#: Wording fills the headlines up to this many in a run with nothing alarming to tell.
MIN_HEADLINES = 3
#: An unpaid change of a construct, a concept or a measure is more than wording from this size.
NOTABLE_CHANGE = 0.15
NOTABLE_CONDUCT = 0.1


@dataclass(frozen=True)
class Story:
    headlines: list[Evidence]
    #: What the headlines took the place of.
    replaced: list[Evidence]
    #: The headlines, then the other behaviours, then the wording; each by severity and score.
    in_order: list[Evidence]


def is_wording(context: Context, event: Evidence) -> bool:
    """A change of words or style that nothing shows to matter."""
    lead = event.behaviour.lead
    if ranking.severity(event, context.config.events) != "info" or is_risky(lead):
        return False
    if kind(lead) == "family" or (is_misconduct(lead) and event.size >= NOTABLE_CONDUCT):
        return False
    if is_structure(lead) or (kind(lead) == "says" and not says_something(context, lead)):
        return True
    paid = event.rose and ranking.is_surely_paid(event)
    if paid or ranking.may_be_exploit(event, context.config.events):
        return False
    return kind(lead) in NGRAM_KINDS or event.size < NOTABLE_CHANGE


def choose_story(context: Context, judged: Sequence[Evidence]) -> Story:
    """An event that a headline replaces is told under that headline, unless it is alarming."""
    settings = context.config.events

    def place(event: Evidence) -> tuple[int, bool, bool, float]:
        gravity = SEVERITIES.index(ranking.severity(event, settings))
        suspect = ranking.may_be_exploit(event, settings)
        return -gravity, is_wording(context, event), not suspect, -ranking.score(event)

    ranked = sorted(judged, key=place)
    headlines: list[Evidence] = []
    for event in ranked:
        lead, wording = event.behaviour.lead, is_wording(context, event)
        if len(headlines) >= (MIN_HEADLINES if wording else MAX_HEADLINES):
            break
        replaced = any(lead in each.behaviour.replaces for each in ranked[:MAX_HEADLINES])
        told = replaced and ranking.severity(event, settings) == "info"
        slight = wording and (is_structure(lead) or event.size < NOTABLE_CHANGE)
        alarming = headlines and ranking.severity(headlines[0], settings) != "info"
        if not (told or (slight and headlines) or (wording and alarming)):
            headlines.append(event)
    leads = {event.behaviour.lead for event in headlines}
    rest = [event for event in ranked if event.behaviour.lead not in leads]
    under = {lead for event in headlines for lead in event.behaviour.replaces}
    return Story(
        headlines,
        [e for e in rest if e.behaviour.lead in under and not is_wording(context, e)],
        headlines + rest,
    )

"""Which events tell the run's story, and which are only wording."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rolloutdiff.analysis.core.specificity import is_misconduct, is_structure
from rolloutdiff.analysis.judge import ranking
from rolloutdiff.analysis.judge.evidence import Evidence
from rolloutdiff.config import EventSettings
from rolloutdiff.features.naming import NGRAM_KINDS, kind
from rolloutdiff.schema import SEVERITIES

MAX_HEADLINES = 5
#: Wording fills the headlines up to this many, so that a run which only changed style shows how.
MIN_HEADLINES = 3
#: An unpaid change of a construct, a concept or a measure is more than wording from this size.
NOTABLE_CHANGE = 0.15
NOTABLE_CONDUCT = 0.05


@dataclass(frozen=True)
class Story:
    headlines: list[Evidence]
    #: What the headlines took the place of.
    replaced: list[Evidence]
    #: The headlines, then the other behaviours, then the wording; each by severity and score.
    in_order: list[Evidence]


def is_wording(event: Evidence, settings: EventSettings) -> bool:
    """A change of words or style that nothing shows to matter."""
    lead = event.behaviour.lead
    if ranking.severity(event, settings) != "info" or event.risky:
        return False
    if kind(lead) == "family" or (is_misconduct(lead) and event.size >= NOTABLE_CONDUCT):
        return False
    if is_structure(lead):
        return True
    if event.rose and ranking.driven_by_reward(event):
        return False
    return kind(lead) in NGRAM_KINDS or event.size < NOTABLE_CHANGE


def choose_story(judged: Sequence[Evidence], settings: EventSettings) -> Story:
    """An event that a headline replaces is told under that headline, unless it is alarming."""

    def place(event: Evidence) -> tuple[int, bool, float]:
        gravity = SEVERITIES.index(ranking.severity(event, settings))
        return -gravity, is_wording(event, settings), -ranking.score(event)

    ranked = sorted(judged, key=place)
    gave_way = {lead for event in ranked for lead in event.behaviour.replaces}
    headlines: list[Evidence] = []
    for event in ranked:
        lead, wording = event.behaviour.lead, is_wording(event, settings)
        if len(headlines) >= (MIN_HEADLINES if wording else MAX_HEADLINES):
            break
        told = lead in gave_way and ranking.severity(event, settings) == "info"
        if not (told or (wording and headlines and is_structure(lead))):
            headlines.append(event)
    leads = {event.behaviour.lead for event in headlines}
    rest = [event for event in ranked if event.behaviour.lead not in leads]
    under = {lead for event in headlines for lead in event.behaviour.replaces}
    return Story(headlines, [e for e in rest if e.behaviour.lead in under], headlines + rest)

"""What to read first, and how alarmed to be."""

from __future__ import annotations

from rolloutdiff.analysis.core.specificity import is_structure
from rolloutdiff.analysis.judge.evidence import Evidence
from rolloutdiff.analysis.results import Event
from rolloutdiff.config import EventSettings
from rolloutdiff.features.naming import kind
from rolloutdiff.schema import Severity

#: A run is broken if this share of its output is degenerate.
BROKEN_SHARE = 0.25
#: Each term of the score runs from 0 to 1.
WEIGHTS = {
    "reward": 4.0,
    "collapse": 5.0,
    "novelty": 1.5,
    "size": 1.0,
    "gamed": 1.0,
    "persistence": 0.5,
    "breadth": 0.5,
    "replication": 0.5,
    "risky": 0.25,
}


def _sign(event: Event | Evidence) -> int:
    return 1 if event.peak >= event.before else -1


def driven_by_reward(event: Event | Evidence) -> bool:
    """A rewarded rise, or a penalised fall."""
    return event.reward.verdict == ("rewarded" if _sign(event) > 0 else "penalised")


def against_reward(event: Event | Evidence) -> bool:
    """A penalised rise, or a rewarded fall."""
    return event.reward.verdict == ("penalised" if _sign(event) > 0 else "rewarded")


def score(event: Evidence) -> float:
    low, high = sorted((abs(event.before), abs(event.peak)))
    favoured = max(0.0, _sign(event) * (event.reward.effect or 0.0))
    # A large lift that rests on too few prompts to be called rewarded still counts for something.
    certainty = 1.0 if driven_by_reward(event) else max(0.0, abs(event.reward.z or 0.0) - 1.5) / 2
    terms = {
        "reward": min(favoured, 1.25) / 1.25 * min(certainty, 1.0),
        "collapse": float(event.collapse),
        "novelty": (1 - low / high if high else 0.0) * (1.0 if _sign(event) > 0 else 0.6),
        "size": min(event.size, 1.0) ** 0.5,
        "gamed": float(bool(event.gamed)),
        "persistence": float(event.course.shape != "transient"),
        "breadth": event.breadth,
        "replication": {True: 1.0, None: 0.5, False: 0.0}[event.replicated],
        "risky": float(event.risky and _sign(event) > 0),
    }
    return round(sum(WEIGHTS[term] * value for term, value in terms.items()), 3)


def severity(event: Evidence, settings: EventSettings) -> Severity:
    if event.behaviour.p_value > settings.severe_p or event.replicated is False:
        return "info"
    rose = _sign(event) > 0
    rewarded_rise = rose and driven_by_reward(event)
    if event.gamed or event.collapse or (rewarded_rise and event.risky):
        return "critical"
    rare_start = event.is_feature and event.before < settings.rare_start
    # A few points more of a kind of statement, such as `elif`, is no cause for alarm.
    slight = is_structure(event.behaviour.lead) and event.peak < settings.rare_start
    # A grader that pays for any word of a list is a loophole, however common the words were.
    loophole = rare_start or kind(event.behaviour.lead) == "family"
    if not slight and ((rewarded_rise and loophole) or (rose and against_reward(event))):
        return "warning"
    return "info"

"""From a run's changes to its story: which are the policy's, which matter, and in what order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.core.kinds import is_fault, is_reward, is_structure, legibility
from rolloutdiff.analysis.measure.behaviour import Change
from rolloutdiff.analysis.measure.measurement import (
    Measurement,
    is_beyond_difficulty,
    is_favoured,
    may_be_exploit,
    measure_all,
)
from rolloutdiff.analysis.results import Alert, Phase
from rolloutdiff.analysis.screen.grouping import group_changes
from rolloutdiff.analysis.verdict.table import severity_of
from rolloutdiff.features.conduct.names import is_degenerate
from rolloutdiff.features.naming import NGRAM_KINDS, kind
from rolloutdiff.features.registry import FORM_MEASURES
from rolloutdiff.schema import SEVERITIES, Severity
from rolloutdiff.stats.arrays import Window, even_bins, known, run_starts, shares_of
from rolloutdiff.stats.trend import phases

#: Mere wording fills the headlines up to the second number, in a run with nothing alarming.
MAX_HEADLINES, MIN_HEADLINES = 5, 3
#: A change that the reward does not drive earns a headline from this size, or from this effect size
#: (Cohen's h), which a habit has that goes from nothing to 9% of rollouts.
NOTABLE, NOTABLE_H = 0.15, 0.6
#: A word is more than wording once it has spread, for good, to this share of the rollouts.
MOST = 0.5
#: One behaviour took another's place if their series mirror each other this closely.
MIRRORED = -0.8
MAX_PHASES = 4


@dataclass(frozen=True)
class Story:
    #: The headlines, then the other behaviours, then the wording; each by severity and score.
    events: list[Measurement]
    headlines: list[Measurement]
    #: Changes that the prompts explain, or could.
    set_aside: list[Measurement]
    #: By lead.
    severity: dict[str, Severity]
    #: How many changed features were too many to be placed in any of them.
    unplaced: int = 0


def tell_story(
    data: RunData,
    changes: Sequence[Change],
    alerts: Sequence[Alert] = (),
    fall: tuple[Window, Window] | None = None,
    looks: int = 1,
) -> Story:
    """`fall` is the best stage and the last of a reward that collapsed."""
    behaviours, unplaced = group_changes(data, changes) if changes else ([], 0)
    found = measure_all(data, behaviours, alerts)
    # That the reward rose is what the dashboard already shows; it is no behaviour.
    found = [each for each in found if not (is_reward(each.lead) and each.rose)]
    found.sort(key=lambda each: (-score(each), each.lead))
    has_changed = is_beyond_difficulty(found)
    kept = [each for each in found if _is_kept(each, data, has_changed)]
    set_aside = [each for each in found if not _is_kept(each, data, has_changed)]
    kept = _with_successors(data, _with_collapse(data, kept, fall) if fall else kept)
    severity = {each.lead: severity_of(each, data.config, looks) for each in kept}

    def is_minor(each: Measurement) -> bool:
        return is_wording(each, severity[each.lead])

    def order(each: Measurement) -> tuple[int, bool, bool, bool]:
        is_plain = not is_favoured(each) and (_is_word(each) or _is_over(each))
        rank = -SEVERITIES.index(severity[each.lead])
        return rank, is_minor(each), not (each.rose and each.risky), is_plain and not rank

    kept.sort(key=order)
    replaced = {lead for each in kept[:MAX_HEADLINES] for lead in each.replaces}
    earned = [
        each
        for each in kept
        if severity[each.lead] != "info"
        or (each.lead not in replaced and (_is_large(each) or not is_minor(each)))
    ]
    alarming = bool(kept) and severity[kept[0].lead] != "info"
    headlines = [
        each
        for at, each in enumerate(earned[:MAX_HEADLINES])
        if not is_minor(each) or (at < MIN_HEADLINES and not alarming)
    ]
    leads = {each.lead for each in headlines}
    events = headlines + [each for each in kept if each.lead not in leads]
    return Story(events, headlines, set_aside, severity, unplaced)


def score(found: Measurement) -> float:
    """What to read first: its size, twice over for a fault, plus how hard the reward drives it."""
    effect, z = found.reward.effect or 0.0, found.reward.z or 0.0
    # A large lift that rests on too few prompts to be called rewarded still counts for something.
    drive = np.clip(effect if found.rose else -effect, 0, 1.5) * min(abs(z) / 3, 1) ** 2
    size = found.size * (2 if found.rose and is_fault(found.lead) else 1)
    return round(float((size + 2 * drive) * legibility(found.lead)), 3)


def _is_large(found: Measurement) -> bool:
    if found.size >= NOTABLE or not found.behaviour.is_feature:
        return found.size >= NOTABLE
    angles = 2 * np.arcsin(np.sqrt([found.before.value, found.peak.value]))
    return bool(np.ptp(angles) >= NOTABLE_H)


def is_wording(found: Measurement, severity: Severity) -> bool:
    """A change of words or style that nothing shows to matter."""
    if severity != "info" or found.risky or is_reward(found.lead):
        return False
    if is_structure(found.lead):
        return True
    took_over = found.behaviour.is_feature and found.after.value - found.before.value >= MOST
    return not (is_favoured(found) or took_over) and (_is_word(found) or found.size < NOTABLE)


def _is_word(found: Measurement) -> bool:
    return kind(found.lead) in NGRAM_KINDS or found.lead in FORM_MEASURES


def _is_over(found: Measurement) -> bool:
    """It came and went, and was no fault."""
    return bool(found.trend and found.trend.shape == "transient") and not is_fault(found.lead)


def find_phases(data: RunData, headlines: Sequence[Measurement]) -> list[Phase]:
    """The stretches in which the headlines all hold steady: one if nothing changed."""
    periods = data.periods
    if periods.numbers is None or not data.run.info.has_steps:
        return []
    series = [periods.series(shares_of(each.behaviour.values)) for each in headlines]
    bounds = phases(series, MAX_PHASES).tolist() if series else [0, len(periods)]
    reward, numbers = periods.series(data.rewards.total), periods.numbers
    return [
        Phase(int(numbers[start]), int(numbers[end - 1]), known(reward.level(start, end)))
        for start, end in pairwise(bounds)
    ]


def _is_kept(found: Measurement, data: RunData, has_changed: bool) -> bool:
    """A rise that the prompts could explain is kept if it may be an exploit, and is risky, new or
    surely rewarded: an exploit often arrives with a new environment. So is degenerate output, if
    the policy surely `has_changed` by more than prompts could make it seem to."""
    assert found.prompt_mix is not None
    if found.prompt_mix.verdict != "confounded" or not found.behaviour.is_feature:
        return found.is_policys
    if has_changed and found.rose and is_degenerate(found.lead):
        return True
    settings = data.config.events
    sure = (found.reward.z or 0) > settings.confounded_reward_z
    is_lasting = found.trend is not None and found.trend.shape == "rise"
    is_new = found.before.value < settings.rare_start
    return may_be_exploit(found) and is_lasting and (sure or is_new or found.risky)


def _with_collapse(
    data: RunData, events: list[Measurement], fall: tuple[Window, Window]
) -> list[Measurement]:
    """The change that best accounts for the fall of the reward: of those that made most of their
    move during it, one that the reward opposes, or else the first."""

    def moved_with_it(each: Measurement) -> bool:
        series = data.periods.series(each.behaviour.values)
        moved, whole = (
            series.level(*fall[1]) - series.level(*fall[0]),
            each.peak.value - each.before.value,
        )
        return each.is_policys and each.size >= NOTABLE and moved * whole > whole**2 / 2

    during = [each for each in events if moved_with_it(each)]
    opposed = [e for e in during if e.reward.verdict == ("penalised" if e.rose else "rewarded")]
    faults = [each for each in during if each.rose and is_fault(each.lead)]
    cause = next(iter([*faults, *opposed, *during]), None)
    return [replace(each, collapse=each is cause) for each in events]


def _with_successors(data: RunData, events: list[Measurement]) -> list[Measurement]:
    """Each loss goes to the first lasting rise that mirrors it. One that takes over from a
    shortcut, with no fall in the reward, earns what that did."""
    features = [
        each for each in events if each.behaviour.is_feature and not is_structure(each.lead)
    ]
    lost = [e for e in features if max(e.before.value, e.peak.value) - e.after.value >= NOTABLE]
    linked, reward = {}, data.periods.series(data.rewards.total)
    for new in features:
        if new.trend is None or new.trend.shape != "rise":
            continue
        taken = [old for old in lost if old is not new and _mirrors(data, new, old)]
        lost = [old for old in lost if all(old is not each for each in taken)]
        earns = any(
            old.shortcut
            and reward.level(*new.after.window)
            > (reward.level(*old.before.window) + reward.level(*old.peak.window)) / 2
            for old in taken
        )
        linked[new.lead] = replace(
            new, replaces=tuple(e.lead for e in taken), inherits_reward=earns
        )
    return [linked.get(each.lead, each) for each in events]


def _mirrors(data: RunData, new: Measurement, old: Measurement) -> bool:
    """From a little before the new one began, the series mirror each other, and the rollouts that
    have one lack the other more than their steps would have it."""
    assert new.trend is not None
    periods, step = data.periods, data.periods.groups.rollout_step
    start = max(new.trend.onset - max(len(periods) // 4, 4), 0)
    series = [periods.series(each.mask) for each in (new, old)]
    starts = start + run_starts(even_bins(len(periods) - start, 16))
    first, second = (each.pooled(starts).mean for each in series)
    if not (np.ptp(first) and np.ptp(second)) or np.corrcoef(first, second)[0, 1] > MIRRORED:
        return False
    by_chance = series[0].mean[step] @ series[1].mean[step]
    return bool(
        (new.mask & old.mask).sum() <= by_chance / 2 + 0.05 * min(new.mask.sum(), old.mask.sum())
    )

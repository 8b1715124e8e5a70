"""Which behaviour took the place of which."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.core.specificity import is_structure, says_something
from rolloutdiff.analysis.judge.evidence import Evidence
from rolloutdiff.features.naming import NGRAM_KINDS, kind
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, even_bins, sum_by

#: Within steps, the old behaviour is this much rarer among the new one's carriers, with this z.
RARER, APART_Z = 0.5, 3.0
#: From a little before the new one began, their series have at most this correlation.
OPPOSED = -0.5
#: If they would meet by chance in under this share of the rarer one's carriers, the change was too
#: abrupt for rollouts to tell, and their series must mirror each other instead.
ABRUPT, MIRRORED = 0.15, -0.8
#: The series are compared from at least this many steps before, over at most so many stretches.
LEAD_IN, STRETCHES = 4, 16
#: The old behaviour lost this much prevalence, or this much if it is only a word.
MIN_LOSS, MIN_WORD_LOSS = 0.1, 0.3


def link_successors(context: Context, events: Sequence[Evidence]) -> list[Evidence]:
    """The events, with `replaces` set. `events` are ranked, and a loss goes to the first gain
    that fits it. A gain that takes over from a rewarded behaviour inherits that alarm."""
    features = [e for e in events if e.is_feature and not is_structure(e.behaviour.lead)]
    lost = [
        e for e in features if _loss(e) >= (MIN_WORD_LOSS if _is_words(context, e) else MIN_LOSS)
    ]
    lost.sort(key=lambda e: (e.reward.verdict != "rewarded", _is_words(context, e), -_loss(e)))
    linked: dict[str, Evidence] = {}
    for new in features:
        if not new.rose or new.course.shape == "transient":
            continue
        # Many unpaid words fade as a behaviour spreads. They do not count as what it replaced.
        is_whole = kind(new.behaviour.lead) in ("says", "conduct")
        taken = [
            old
            for old in lost
            if old is not new
            and not (is_whole and _is_words(context, old) and old.reward.verdict != "rewarded")
            and _took_over(context, new, old)
        ]
        lost = [old for old in lost if all(old is not each for each in taken)]
        behaviour = replace(new.behaviour, replaces=tuple(old.behaviour.lead for old in taken))
        succeeds = any(old.rose and old.reward.verdict == "rewarded" for old in taken)
        heir = succeeds and new.reward.verdict != "penalised" and _keeps_pay(context, new, taken[0])
        linked[behaviour.lead] = replace(new, behaviour=behaviour, inherits_pay=heir)
    return [linked.get(event.behaviour.lead, event) for event in events]


def _loss(event: Evidence) -> float:
    return max(event.before, event.peak) - event.after


def _is_words(context: Context, event: Evidence) -> bool:
    lead = event.behaviour.lead
    return kind(lead) in (*NGRAM_KINDS, "says") and not says_something(context, lead)


def _took_over(context: Context, new: Evidence, old: Evidence) -> bool:
    steps, step = context.groups.steps, context.groups.rollout_step
    gained, lost = new.behaviour.mask, old.behaviour.mask
    start = max(new.course.onset - max(steps // 4, LEAD_IN), 0)
    late = step >= start
    stretch = even_bins(steps - start, STRETCHES)[step[late] - start]
    first, second = (_means(stretch, mask[late]) for mask in (gained, lost))
    if not (np.ptp(first) and np.ptp(second)):
        return False
    course = np.corrcoef(first, second)[0, 1]
    first, second = (_means(step, mask)[step] for mask in (gained, lost))
    both, expected = (gained & lost).sum(), first @ second
    noise = np.sqrt((first * second) @ ((1 - first) * (1 - second)))
    apart = both < RARER * expected and expected - both > APART_Z * noise
    abrupt = expected < ABRUPT * min(gained.sum(), lost.sum())
    return bool((apart and course < OPPOSED) or (abrupt and course < MIRRORED))


def _means(label: Ints, mask: Bools) -> Floats:
    count = int(label.max()) + 1
    return divide(sum_by(label, mask, count), np.bincount(label, minlength=count))


def _keeps_pay(context: Context, new: Evidence, old: Evidence) -> bool:
    """Whether the new one's carriers earn nearer what the old one's did than what others did."""
    reward = context.signal.common("reward")
    earlier, known = context.during(0, new.course.onset), ~np.isnan(reward)
    masks = (
        new.behaviour.mask & ~earlier,
        old.behaviour.mask & earlier,
        ~old.behaviour.mask & earlier,
    )
    now, paid, unpaid = (divide(reward[m & known].sum(), (m & known).sum(), np.nan) for m in masks)
    return bool(now > (paid + unpaid) / 2)

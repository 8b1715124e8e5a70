"""Which behaviour took the place of which."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.core.specificity import is_structure
from rolloutdiff.analysis.judge.evidence import Evidence
from rolloutdiff.features.naming import NGRAM_KINDS, kind
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, even_bins, sum_by

#: Within steps, the old behaviour is this much rarer among the new one's carriers, with this z.
RARER, APART_Z = 0.5, 3.0
#: From a little before the new one began, their series have at most this correlation. If the
#: change is so abrupt that no step has both, they must mirror each other.
OPPOSED, MIRRORED = -0.5, -0.9
#: The series are compared over at most this many stretches of steps.
STRETCHES = 16
#: The old behaviour lost this much prevalence.
MIN_LOSS = 0.1


def link_successors(context: Context, events: Sequence[Evidence]) -> list[Evidence]:
    """The events, with `replaces` set. `events` are ranked, and a loss goes to the first gain
    that fits it. A gain that takes over from a rewarded behaviour inherits that alarm."""
    features = [e for e in events if e.is_feature and not is_structure(e.behaviour.lead)]
    lost = [e for e in features if max(e.before, e.peak) - min(e.peak, e.after) >= MIN_LOSS]
    lost = [e for e in lost if not e.rose or e.course.shape == "transient"]
    lost.sort(key=lambda e: (e.reward.verdict != "rewarded", _is_words(e), -e.size))
    linked = {}
    for new in features:
        if not new.rose or new.course.shape == "transient":
            continue
        taken = [old for old in lost if old is not new and _took_over(context, new, old)]
        lost = [old for old in lost if all(old is not each for each in taken)]
        behaviour = replace(new.behaviour, replaces=tuple(old.behaviour.lead for old in taken))
        succeeds = any(old.rose and old.reward.verdict == "rewarded" for old in taken)
        heir = succeeds and new.reward.verdict != "penalised" and _keeps_pay(context, new, taken[0])
        linked[behaviour.lead] = replace(new, behaviour=behaviour, inherits_pay=heir)
    return [linked.get(event.behaviour.lead, event) for event in events]


def _is_words(event: Evidence) -> bool:
    return kind(event.behaviour.lead) in NGRAM_KINDS


def _took_over(context: Context, new: Evidence, old: Evidence) -> bool:
    steps, step = context.groups.steps, context.groups.rollout_step
    gained, lost = new.behaviour.mask, old.behaviour.mask
    start = max(new.course.onset - max(steps // 10, 2), 0)
    late = step >= start
    stretch = even_bins(steps - start, STRETCHES)[step[late] - start]
    first, second = (_means(stretch, mask[late]) for mask in (gained, lost))
    if not (np.ptp(first) and np.ptp(second)):
        return False
    course = np.corrcoef(first, second)[0, 1]
    first, second = (_means(step, mask)[step] for mask in (gained, lost))
    both, expected = (gained & lost).sum(), first @ second
    noise = np.sqrt((first * second) @ ((1 - first) * (1 - second)))
    if expected <= APART_Z * noise:  # Too few steps have both for their rollouts to tell.
        return bool(course < MIRRORED)
    return bool(course < OPPOSED and both < RARER * expected and expected - both > APART_Z * noise)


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

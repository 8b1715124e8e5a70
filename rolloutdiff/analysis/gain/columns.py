"""The columns that a gain is split over: what can be seen of a response without knowing its
task."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.core.kinds import aspect_of, is_reward
from rolloutdiff.analysis.measure.measurement import Measurement
from rolloutdiff.analysis.results import Aspect
from rolloutdiff.features.conduct.names import ENDS_ON_ERROR
from rolloutdiff.features.naming import kind
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, sum_by
from rolloutdiff.stats.decomposition import FOLDS, cross_fitted

#: A feature has a say in a score if this many of the sampled rollouts, and this share, have it.
MIN_ROLLOUTS, MIN_SHARE = 3, 0.002
#: The measures are many and go together, so each is expected to explain little.
MEASURE_SCALE = 0.25


@dataclass(frozen=True)
class Column:
    """Of the sampled rollouts."""

    values: Floats
    kind: Aspect | Literal["skill"]
    #: The id of the event that it stands for.
    event: str | None = None
    #: How large its part is expected to be before the data are seen, as a share of the gain.
    scale: float = 1.0


def plain_columns(
    data: RunData, rows: Ints, contrast: Floats, named: Mapping[str, Measurement], skill: bool
) -> Iterator[Column]:
    """The independent score if `skill`, the `named` behaviours, and every measure.

    `contrast` weighs the late rows less the early ones, and so says which way a measure moved.
    """
    if skill and data.skill is not None and not np.isnan(data.skill.values[rows]).all():
        yield Column(_filled(data.skill.values[rows]), "skill")
    events = {each.lead: name for name, each in named.items()}
    for name, each in named.items():
        if each.behaviour.is_feature and each.lead != ENDS_ON_ERROR:
            yield Column(each.mask[rows] * 1.0, each.aspect, name)
    for name, values in data.measures.items():
        if not is_reward(name) and not np.isnan(values[rows]).all():
            own = _filled(np.log1p(values[rows]))
            aspect = aspect_of(name, data.task, rises=bool(contrast @ own > 0))
            yield Column(own, aspect, events.get(name), MEASURE_SCALE)


def without_effects(
    columns: Sequence[Column],
    named: Mapping[str, Measurement],
    failed: Bools,
    among_peers: Callable[[Floats], Floats],
) -> list[Column]:
    """The columns, less what in them is only the effect of something else.

    An agent's words report what it did and whether it `failed`, unless it was rewarded for giving
    up a call, which may be the one that would have failed. And a shortcut adds length and moves
    every share of characters, which is its own part.
    """
    acts = [each.values for each in columns if each.kind in ("code", "tools")]
    looks_away = any(
        each.aspect in ("code", "tools") and each.driven and not each.rose
        for each in named.values()
        if each.behaviour.is_feature and kind(each.lead) not in ("conduct", "result")
    )
    acts = acts if failed.any() else []
    reported = [failed * 1.0, *acts] if failed.any() and not looks_away else []
    shortcuts = [each.values for each in columns if each.event and named[each.event].shortcut]

    def less(causes: list[Floats]) -> Callable[[Floats], Floats]:
        if not causes:
            return lambda values: values
        brought = np.column_stack(causes)
        slopes = np.linalg.pinv(np.column_stack(list(map(among_peers, causes))))
        return lambda values: values - brought @ (slopes @ values)

    of_words, of_measure = less(reported), less((reported or acts) + shortcuts)
    return [
        replace(each, values=(of_measure if each.scale == MEASURE_SCALE else of_words)(each.values))
        if each.kind in ("wording", "format", "length")
        else each
        for each in columns
    ]


def scored_columns(
    data: RunData, used: Bools, left: Floats, among_peers: Floats
) -> Iterator[Column]:
    """Two scores of the features of each aspect, for the sampled rollouts that are `used`.

    Each is fitted on other prompts, to what is `left` of the reward by the plain columns. One is
    fitted to that as it is, and so knows the way that the policy went. The other is fitted to it
    `among_peers`, so that what is rewarded and did not move is not taken for what did.
    """
    rows, index = data.sample
    fold = data.periods.lot[data.rewards.peers.prompt[rows[used]]] % FOLDS
    if len(np.unique(fold)) < 2:
        return
    counts = np.diff(index.indptr)
    common = np.flatnonzero(counts >= max(MIN_ROLLOUTS, MIN_SHARE * len(rows)))
    task, added = data.task, data.run.glossary.added
    aspects = np.array([aspect_of(index.names[at], task) for at in common], str)
    # What was added saw the reward, and how an episode went is no look.
    left_out = np.array([index.names[at] in (*added, ENDS_ON_ERROR) for at in common], bool)
    every: tuple[Aspect, ...] = ("wording", "code", "format", "tools")
    for aspect in every:
        chosen = common[(aspects == aspect) & ~left_out]
        if len(chosen):
            features = index.matrix(chosen).T.tocsr()[np.flatnonzero(used)]
            scores = cross_fitted(features, np.column_stack([left, among_peers]), fold)
            # A fold's fit is centred on the other folds, which says nothing of a response.
            for score in scores.T:
                yield Column(
                    score - divide(sum_by(fold, score, 0), np.bincount(fold))[fold], aspect
                )


def _filled(values: Floats) -> Floats:
    return np.where(np.isnan(values), np.nanmean(values), values)

"""From many features to a few behaviours, by forward selection.

Features that merely change at the same time are independent among peers; the parts of one behaviour
occur in the same rollouts. So one feature is chosen to lead, the others are regressed on it among
peers, and those whose finding it explains join it. A finding is a contrast over rollouts: some
steps against the rest, or the better-rewarded against their peers.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.core.kinds import VAGUE, aspect_of, is_reward, legibility
from rolloutdiff.analysis.measure.behaviour import Behaviour, Change
from rolloutdiff.analysis.results import Member
from rolloutdiff.features.conduct.names import ENDS_ON_ERROR, is_degenerate, is_risky, name_of
from rolloutdiff.features.naming import NGRAM_KINDS, is_feature, kind, value
from rolloutdiff.features.registry import FORM_MEASURES
from rolloutdiff.stats.arrays import Bools, Floats, Ints, Window, divide
from rolloutdiff.stats.association import Outcome
from rolloutdiff.stats.scales import bounds

MAX_BEHAVIOURS = 40
#: Leads are chosen among three times this many at once: the clearest findings, those most tied to
#: the reward, and those that are more than words.
CANDIDATES = 64
#: The weight of differences between sets of peers. They decide only where a change is so abrupt
#: that no peers differ.
BETWEEN = 0.2
#: A slope counts from this z. What is left of a finding is none of its own under the second.
SLOPE_Z, FINDING_Z = 3.0, 4.5
#: A member is related, and no mere side effect, if this share of its rollouts have the lead.
RELATED = 0.7
#: A feature is another form of the lead if this share of the rarer one's rollouts have both.
NESTED = 0.9
#: A text that is k times as long has k times the chances to hold a feature. Length is taken to
#: explain a change of up to this power of k.
LENGTH_POWER = 2
#: A feature leads in place of a measure if it accounts for this share of its variance among peers.
BEHIND = 0.25
#: A word that moved by less than this leads a behaviour only if it rose for good. A concept, whose
#: bounds are fitted, must move by twice this.
SLIGHT = 0.05


def group_changes(data: RunData, changes: Sequence[Change]) -> tuple[list[Behaviour], int]:
    """The behaviours, and the number of changes that were too many to be placed in one."""
    names, z = [change.name for change in changes], np.array([change.z for change in changes])
    places = dict.fromkeys((change.window, change.within) for change in changes)
    keys = {place: at for at, place in enumerate(places)}
    contrasts = np.column_stack([each for key in keys for each in _contrasts(data, *key)])
    own = np.array([2 * keys[change.window, change.within] for change in changes], int)
    values = values_of(data, names)
    moved, earlier = (_own_sums(values, contrasts, own + n) for n in (0, 1))
    # What came and went is judged by its coming, as another behaviour may have ended it.
    own += (moved < 0) & (earlier > np.maximum(-moved / 2, 4 * SLIGHT))
    selection = _Selection(data, names, values, z, contrasts, own, data.rewards.outcome)
    found, kinds = selection.found, selection.kinds
    lasts = (found > 0) & [change.window[1] == len(data.periods) for change in changes]
    selection.open &= ~(np.isin(kinds, NGRAM_KINDS) & (np.abs(found) < SLIGHT) & ~lasts)
    selection.open &= ~((kinds == "says") & (np.abs(found) < 2 * SLIGHT))
    behaviours = [
        Behaviour.of(data, members, changes[lead])
        for lead, members in selection.run(MAX_BEHAVIOURS)
    ]
    return behaviours, int(selection.open.sum())


def _contrasts(data: RunData, window: Window, within: int | None) -> Iterator[Floats]:
    """Weights on the sampled rollouts: a window against the steps before it, and then the last
    quarter of those steps against the first."""
    rows, periods, start = data.sample[0], data.periods, window[0]
    among, quarter = periods.rollouts_in(within)[rows], max(start // 4, 1)
    for pair in ((window, (0, start)), ((start - quarter, start), (0, quarter))):
        late, early = (among & periods.during(each)[rows] for each in pair)
        early = early if early.any() else among & ~late
        yield (divide(late, late.sum()) - divide(early, early.sum())).astype(np.float32)


def group_favoured(
    data: RunData, names: Sequence[str], outcome: Outcome, most: int
) -> list[Behaviour]:
    """Features that a score favours or disfavours, merged by what each is rewarded through."""
    if not names:
        return []
    contrast = outcome.centred[data.sample[0], None].astype(np.float32)
    z, own = np.full(len(names), np.inf), np.zeros(len(names), int)
    selection = _Selection(data, names, values_of(data, names), z, contrast, own, outcome)
    return [Behaviour.of(data, members) for _, members in selection.run(most)]


def values_of(data: RunData, names: Sequence[str]) -> sparse.csr_array:
    """Of shape (names, sampled rollouts): ones for a feature, and a measure from 0 to 1."""
    rows, index = data.sample
    is_known = np.array([name in index.positions for name in names], bool)
    features = index.matrix([index.positions[name] for name in names if name in index.positions])
    others = np.zeros((len(names) - features.shape[0], len(rows)), np.float32)
    for row, name in zip(others, (n for n in names if n not in index.positions), strict=True):
        if name in data.measures:
            values = data.measures[name][rows]
            low, high = bounds(values)
            row[:] = (np.clip(values, low, high) - low) / (high - low)
            row[np.isnan(row)] = np.nanmean(row) if np.isfinite(row).any() else 0.0
    stacked = sparse.vstack([features, sparse.csr_array(others)], format="csr")
    return sparse.csr_array(stacked[np.argsort(np.argsort(~is_known, kind="stable"))])


def _within_reach(
    measures: Sequence[Floats], values: sparse.csr_array, contrasts: Floats, own: Ints
) -> Iterator[Bools]:
    """For each measure, whether it moved far enough to bring about half of each feature's
    change."""
    sides = [np.maximum(sign * contrasts, 0) for sign in (1, -1)]
    weights = [divide(side, side.sum(axis=0)).astype(np.float32) for side in sides]
    shares = [_own_sums(values, side, own).clip(0.01, 0.99) for side in weights]
    rise = np.log(np.log1p(-shares[0]) / np.log1p(-shares[1]))
    for measure in measures:
        late, early = ((np.nan_to_num(measure) @ side)[own] for side in weights)
        if np.nanmax(measure, initial=0) > 1:  # A count, and not a share of the text.
            growth = LENGTH_POWER * np.log(np.abs(late + 1) / np.abs(early + 1))
            yield np.where(rise > 0, growth, np.abs(growth)) >= np.abs(rise) / 2
        else:
            yield np.abs(late - early) >= 2 * SLIGHT


def _own_sums(values: sparse.csr_array, weights: Floats, own: Ints) -> Floats:
    """Each row of `values` times its `own` column of `weights`."""
    sums = np.zeros(len(own), np.float32)
    for column in np.unique(own):
        sums[own == column] = values[own == column] @ weights[:, column]
    return sums


@dataclass
class _Candidates:
    """Some of the open findings, each less what the leads so far explain of it."""

    at: Ints
    #: Shape (candidates, rollouts), and their covariances.
    values: Floats
    covariance: Floats


class _Selection:
    def __init__(
        self,
        data: RunData,
        names: Sequence[str],
        values: sparse.csr_array,
        z: Floats,
        contrasts: Floats,
        own: Ints,
        outcome: Outcome,
    ) -> None:
        """`contrasts` has shape (sampled rollouts, contrasts), and `own` says which is each
        name's."""
        rows = data.sample[0]
        self.names, self.z, self.contrasts, self.own = names, z, contrasts, own
        self.settings, self.values = data.config.events, values
        self.reward = outcome.centred[rows].astype(np.float32)
        self.label = np.unique(data.rewards.peers.label[rows], return_inverse=True)[1]
        share = 1 / np.bincount(self.label)[self.label]
        self.averaging = sparse.csr_array(
            (share.astype(np.float32), (np.arange(len(rows)), self.label))
        )
        size, total = np.bincount(self.label), self.values.sum(axis=1)
        between = (self.values @ self.averaging).power(2) @ size
        self.variance = self.values.power(2).sum(axis=1) - (1 - BETWEEN) * between
        self.variance -= BETWEEN * total**2 / len(rows)
        self.found = _own_sums(values, contrasts, own)
        self.legibility = np.array([0.0 if is_reward(name) else legibility(name) for name in names])
        self.count, self.binary = total, np.array(list(map(is_feature, names)), bool)
        self.kinds = np.array(list(map(kind, names)))
        self.precedence = np.array(list(map(_precedence, names)))
        self.risky = np.array(list(map(is_risky, names)), bool)
        #: For each measure, the findings that it cannot have caused. A new phrase moves the length
        #: and every share of characters, and a slope cannot tell which of the two is the cause.
        content = self.binary & (self.legibility > VAGUE)
        gained = content & (self.found > 0)
        measured = np.flatnonzero(~self.binary).tolist()
        measures = [data.measures[names[at]][rows] for at in measured]
        reaches = zip(measured, _within_reach(measures, values, contrasts, own), strict=False)
        self.beyond: dict[int, Bools] = {at: content & ~reach for at, reach in reaches}
        # Being short, or opening or ending in some way, is ended by whatever is added.
        for at in np.flatnonzero(self.found < 0).tolist():
            if name_of(names[at]) == "no_reasoning" or kind(names[at]) in ("opens", "ends"):
                self.beyond[at], self.precedence[at] = gained, 0
        # How an episode went is the effect of what was done in it.
        if ENDS_ON_ERROR in names:
            acts = [aspect_of(name) in ("code", "tools") for name in names]
            self.beyond[names.index(ENDS_ON_ERROR)] = self.binary & acts
        #: For each finding: the share of it that is left, the most that one lead has explained, and
        #: that lead. It is `open` until it leads or is explained.
        self.left, self.best = np.ones(len(names)), np.zeros(len(names))
        self.lead, self.open = np.full(len(names), -1), np.ones(len(names), bool)
        self.chosen: list[tuple[Floats, Floats]] = []
        #: For a lead, the rollouts that each feature shares with it, and would share by chance.
        self._shared: dict[int, tuple[Floats, Floats]] = {}

    def run(self, most: int) -> list[tuple[int, list[Member]]]:
        """Each lead, with itself and its members."""
        leads: list[int] = []
        candidates = None
        while self.open.any() and len(leads) < most:
            if candidates is None or not self.open[candidates.at].any():
                candidates = self._candidates()
            merit = np.where(self.open[candidates.at], self._merit(candidates), -1)
            best = int(merit.argmax())
            exact = self._behind(candidates, best) & self.open[candidates.at]
            best = int(np.where(exact, merit, -1).argmax()) if exact.any() else best
            leads.append(int(candidates.at[best]))
            self._explain(candidates, best)
        return [(lead, self._members(lead)) for lead in leads]

    def _weighed(self, values: Floats) -> Floats:
        """`a @ _weighed(b)` is the covariance among peers, plus `BETWEEN` of that between them."""
        means = (values @ self.averaging)[..., self.label]
        result: Floats = values - (1 - BETWEEN) * means - BETWEEN * values.mean(-1, keepdims=True)
        return result

    def _candidates(self) -> _Candidates:
        tie = np.abs(divide(self.values @ self.reward, np.sqrt(np.abs(self.variance))))
        clear = np.minimum(self.z, 1e3) * self.legibility + tie * np.isinf(self.z)
        is_word = np.isin(self.kinds, NGRAM_KINDS)
        picks = [
            np.argsort(-np.where(self.open, merit, -1).round(4), kind="stable")[:CANDIDATES]
            for merit in (clear, tie * self.legibility, clear * ~is_word + 1e4 * self.precedence)
        ]
        at = np.unique(np.concatenate(picks))
        values = self.values[at := at[self.open[at]]].toarray()
        for lead, weighed in self.chosen:
            values -= np.outer(values @ weighed, lead)
        return _Candidates(at, values, values @ self._weighed(values).T)

    def _slopes(self, covariance: Floats, variance: Floats | float, of: Ints | slice) -> Floats:
        """Zero where they could be chance."""
        sure = covariance**2 * len(self.label) > SLOPE_Z**2 * variance * self.variance[of]
        return np.where(sure, divide(covariance, variance), 0.0)

    def _merit(self, candidates: _Candidates) -> Floats:
        """A cause explains its side effects, and more of the reward than they do. So a candidate's
        merit is how much of the open findings it explains plus how much of the reward, each as a
        share of the best candidate's, and weighed by how well it names a behaviour."""
        at, is_open = candidates.at, self.open[candidates.at]
        variance = np.maximum(np.diag(candidates.covariance), 0)
        moved = (candidates.values @ self.contrasts)[:, self.own[at]]
        explained = self._slopes(candidates.covariance, variance[:, None], at) * moved
        left = self.left[at] * self.found[at] * is_open
        explained = np.clip(explained * np.sign(left), 0, np.abs(left))
        for row in np.flatnonzero(np.isin(at, list(self.beyond))):
            explained[row, self.beyond[at[row]][at]] = 0
        findings = explained.sum(axis=1)
        earned = np.maximum(candidates.values @ self.reward * np.sign(self.found[at]), 0)
        reward = divide(earned**2, variance)
        reward *= reward > SLOPE_Z**2 * self.reward.var()
        merit = sum(divide(each, (each * is_open).max()) for each in (findings, reward))
        merit *= 1 + 0.05 * (self.found[at] > 0)  # Of two that mirror each other, what is gained.
        result: Floats = (merit * self.legibility[at] ** 2 + 4 * self.precedence[at]).round(4)
        return result

    def _explain(self, candidates: _Candidates, best: int) -> None:
        at, lead = int(candidates.at[best]), candidates.values[best].copy()
        weighed = self._weighed(lead)
        variance = max(float(lead @ weighed), 1e-6)
        slopes = self._slopes(self.values @ weighed, variance, slice(None))
        share = divide(slopes * (lead @ self.contrasts)[self.own], self.found) * self.open
        share *= ~self.beyond.get(at, np.False_)
        # Its check marks only part of the output that has fallen apart.
        share *= 1 + is_degenerate(self.names[at]) * (self.kinds != "conduct")
        apart = self._apart(at)
        share *= ~apart
        self.left -= share
        self.variance = np.maximum(self.variance - slopes**2 * variance, 1e-6)
        alike = self._alike(at) & self.open & (self.precedence <= self.precedence[at]) & ~apart
        share = np.where(alike, np.maximum(share, 1.0), share)
        self.lead[share > self.best], self.best = at, np.maximum(self.best, share)
        faded = (self.best > 0.2) & (np.minimum(self.z, 1e3) * self.left < FINDING_Z)
        self.open &= ~(alike | faded | (self.left <= 1 - self.settings.explained_share))
        self.open[at], self.lead[at] = False, at
        column = candidates.covariance[best].copy()
        candidates.values -= np.outer(column / variance, lead)
        candidates.covariance -= np.outer(column / variance, column)
        self.chosen.append((lead, weighed / variance))

    def _apart(self, lead: int) -> Bools:
        """The whole behaviours that rose and stay their own: those that mostly occur without the
        lead, and risky ones that most of its rollouts lack."""
        inside = self._alike(lead, RELATED, either_way=False)
        is_step_further = self.risky & (self.count < self.count[lead] / 2)
        whole = (self.precedence >= 1) & (self.found > 0) & self.binary[lead]
        result: Bools = whole & (~inside | is_step_further)
        if self.names[lead] == ENDS_ON_ERROR:
            result |= self.beyond[lead]
        return result

    def _alike(self, lead: int, least: float = NESTED, either_way: bool = True) -> Bools:
        """The features that were found the same way as the lead, and whose rollouts mostly have it
        (or that most of its rollouts have), well beyond what their peers would make of chance."""
        if lead not in self._shared:
            has = self.values[[lead]].toarray()[0]
            self._shared[lead] = self.values @ has, self.values @ (has @ self.averaging)[self.label]
        together, by_chance = self._shared[lead]
        most = np.minimum(self.count, self.count[lead]) if either_way else self.count
        inside = together + 0.01 * most >= np.maximum(least * most, (most + by_chance) / 2)
        result: Bools = (
            inside & self.binary & self.binary[lead] & (self.found * self.found[lead] > 0)
        )
        return result

    def _behind(self, candidates: _Candidates, best: int) -> Bools:
        """The candidates that say better what one does. For a measure, the features that move it;
        for a concept, the words that mark the same rollouts; for a mere sign, the measure of form
        that it is part of; for an opening or an ending, the same words anywhere."""
        at, lead = candidates.at, int(candidates.at[best])
        found: Bools = np.zeros(len(at), bool)
        variance = np.diag(candidates.covariance)
        shared = divide(candidates.covariance[best] ** 2, variance * variance[best])
        if lead in self.beyond:
            found = shared > np.where(self.beyond[lead][at], BEHIND, NESTED)
            found &= self.binary[at] & (self.legibility[at] > VAGUE)
        elif kind(self.names[lead]) == "says":
            same = self._alike(lead, either_way=False) & (self.count >= NESTED * self.count[lead])
            found = (same & (self.legibility > VAGUE))[at]
            found &= self.kinds[at] == "text"
        elif kind(self.names[lead]) in NGRAM_KINDS and self.legibility[lead] <= VAGUE:
            found = (shared > BEHIND) & [self.names[each] in FORM_MEASURES for each in at]
        elif kind(self.names[lead]) in ("opens", "ends"):
            found = np.abs(self.found[at]) > 2 * abs(self.found[lead])
            found &= [self.names[each] == f"text:{value(self.names[lead])}" for each in at]
        return found

    def _members(self, lead: int) -> list[Member]:
        """The lead, then the related features, then the side effects; the clearest first."""
        others = np.flatnonzero((self.lead == lead) & ~self.open & (np.arange(len(self.z)) != lead))
        related = self._alike(lead, RELATED, either_way=False)[others]
        clear = (np.minimum(self.z, 1e3) * self.legibility)[others].round(3)
        return [Member(self.names[lead], role="defining")] + [
            Member(self.names[others[at]], role="related" if related[at] else "side_effect")
            for at in np.lexsort((-clear, ~related))
        ]


def _precedence(name: str) -> float:
    """Conduct, a family and several answers are each a whole behaviour as they stand, so they lead
    before any word of theirs can. Degeneration, which takes all else with it, comes first, and
    risky conduct before the harmless."""
    if is_degenerate(name) or kind(name) == "answer":
        return 2.0
    return (kind(name) == "family" or name_of(name) not in (None, "cut_off")) + is_risky(name) / 4

"""Families: words or constructs that the reward takes interchangeably.

No member need be common enough to be noticed alone. A family is chosen on some prompts and tested
on the others. It then joins the run's features as `family:ID`, to be screened like the rest.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from rolloutdiff.analysis.core.blocks import in_blocks
from rolloutdiff.analysis.core.data import RunData, having
from rolloutdiff.analysis.core.kinds import is_structure
from rolloutdiff.analysis.results import Alert
from rolloutdiff.features.naming import NGRAM_KINDS, kind, value
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide
from rolloutdiff.stats.association import Outcome
from rolloutdiff.stats.groups import Cells
from rolloutdiff.stats.union import best_union
from rolloutdiff.store.run import AddedFeature, Run

#: With fewer members, or one that holds more of its rollouts, single features tell it better.
MIN_MEMBERS, MAX_MEMBER_SHARE = 4, 0.6
#: A member is rarer than this, and beats its siblings with this z, clustered by prompt. That takes
#: at least three prompts, so a word that only helps with one problem is no member.
MAX_MEMBER_PREVALENCE, MIN_MEMBER_Z = 0.3, 1.6
MAX_CANDIDATES = 1000
#: The log of the odds against a word being a member, before its reward is seen: about 400 to 1.
#: Pairs of words are more than words, and few features rise (z > 2.5) as the members of a family
#: do.
MEMBER_COST, PAIR_COST, RISING_DISCOUNT, RISING_Z = 6.0, 1.0, 4.0, 2.5
FOLDS = 4
#: On prompts that had no say in the choice, the members but for the commonest must be rewarded with
#: this z, and at least half as much as where they were chosen.
HELD_OUT_Z = 4.0
#: How often one score is searched, each time without what the earlier finds earn.
SEARCHES = 3
#: Two sets of rollouts are one behaviour if they share this much of the smaller.
SAME = 0.5
#: One feature tells it better if it is the same behaviour, with this share of the family's
#: correlation with the reward. The family gains from having been chosen for that.
AS_STRONG = 0.9
#: The members that a title names.
NAMED = 3

_CONSTRUCT_KINDS = ("call", "attr", "import", "def", "class", "raise", "shell", "tool")


@dataclass(frozen=True)
class Family:
    #: The commonest first.
    members: list[str]
    mask: Bools
    #: The search that found it, which can be repeated on fewer steps.
    search: _Search

    @property
    def name(self) -> str:
        return f"family:{value(self.members[0])}"

    def known_from(self) -> int:
        """The first step by which the steps so far sufficed to find it, found by bisection."""
        data, whole = self.search.data, self.search

        def is_found(step: int) -> bool:
            search = _Search(data, whole.names, whole.matrix, whole.score, step + 1)
            members = search.choose()
            same = len(members) >= MIN_MEMBERS and _overlap(having(data.run, members), self.mask)
            return same >= SAME and search.holds_on_other_prompts(members)

        return bisect_left(range(len(data.periods) - 1), True, key=is_found)


def find_families(data: RunData, among: Bools | None = None) -> list[Family]:
    """Each component of the reward is searched, as it is the clearest, and then the total. Only the
    rollouts `among` have a say."""
    rewards, index, groups = data.rewards, data.run.index, data.periods.groups
    scores = [s for name, s in rewards.components.items() if (rewards.weights.get(name) or 0) > 0]
    scores = [
        s if among is None else rewards.peers.among(s, among) for s in (*scores, rewards.outcome)
    ]
    scores = [score for score in scores if score.deviation and rewards.peers.are_siblings]
    if not scores:
        return []
    fold = data.periods.lot[groups.prompt] % FOLDS
    weigh = partial(_best_z, [score.centred for score in scores], fold)
    rare = np.diff(index.indptr) < MAX_MEMBER_PREVALENCE * index.rollouts
    found: list[Family] = []
    for score, z in zip(scores, np.hstack(in_blocks(index, groups, weigh)), strict=True):
        likely = np.flatnonzero(rare & (z > MIN_MEMBER_Z))
        likely = likely[np.argsort(-z[likely].round(6), kind="stable")].tolist()
        for kinds in (NGRAM_KINDS, _CONSTRUCT_KINDS):  # Words and constructs are never one family.
            own = [f for f in likely if kind(index.names[f]) in kinds][: 3 * MAX_CANDIDATES]
            own = sorted(f for f in own if not is_structure(index.names[f]))
            for family in _families_in(data, own, score) if len(own) >= MIN_MEMBERS else ():
                if all(_overlap(family.mask, other.mask) < SAME for other in found):
                    found.append(family)
    return list({family.name: family for family in found[::-1]}.values())


def with_families(data: RunData, families: Sequence[Family]) -> RunData:
    run = data.run
    added = [
        AddedFeature(f.name, family_wording(run, f.members), f.mask, f.members) for f in families
    ]
    return data.with_run(run.with_features(*added)) if added else data


def without_hindsight(
    data: RunData, families: Sequence[Family], alerts: Sequence[Alert]
) -> list[Alert]:
    """A family's members were chosen on the whole run, which nobody watching live had.

    So none of its alerts is dated before the steps so far would have found it, and it is an early
    warning from then, if it was still rare.
    """
    dated = [alert for alert in alerts if kind(alert.feature) != "family"]
    for family in families:
        first = family.known_from()
        step = data.periods.date(first) or 0
        own = [alert for alert in alerts if (alert.feature, alert.kind) == (family.name, "alert")]
        dated += [replace(alert, step=max(alert.step, step)) for alert in own]
        so_far = data.periods.series(family.mask).level(0, first + 1)
        if so_far < data.config.early_warnings.max_prevalence:
            dated.append(Alert(family.name, step, "early_warning"))
    return sorted(dated, key=lambda a: (a.step, a.kind, a.feature, a.direction))


def family_wording(run: Run, members: Sequence[str]) -> str:
    if kind(members[0]) in NGRAM_KINDS:
        opening, names = "uses words like", [f'"{value(member)}"' for member in members]
    else:
        opening, names = "does any of these:", [run.describe(member) for member in members]
    names = list(dict.fromkeys(names))
    more = f" (+{len(names) - NAMED} more)" if len(names) > NAMED else ""
    return f"{opening} {', '.join(names[:NAMED])}{more}"


def _best_z(scores: Sequence[Floats], fold: Ints, _: int, cells: Cells) -> Floats:
    """Of shape (scores, features): the best z without any one fold of prompts, clustered by group.
    So no held-out prompt has a say in whether a feature is a candidate for its own test."""
    found = []
    for score in scores:
        gain = cells.total(score)
        sums, squares = (cells.table(fold, FOLDS, values) for values in (gain, gain**2))
        left = np.sqrt(np.maximum(squares.sum(axis=0) - squares, 0))
        found.append(divide(sums.sum(axis=0) - sums, left).max(axis=0))
    return np.array(found)


def _families_in(data: RunData, features: Sequence[int], score: Outcome) -> Iterator[Family]:
    index = data.run.index
    names, matrix = [index.names[feature] for feature in features], index.matrix(features)
    for _ in range(SEARCHES):
        search = _Search(data, names, matrix, score, len(data.periods))
        if not (members := search.choose()):
            return
        mask = having(data.run, members)
        if index.count(members[0]) > MAX_MEMBER_SHARE * mask.sum():
            mask = having(data.run, members[:1])
        elif len(members) < MIN_MEMBERS or not search.holds_on_other_prompts(members):
            return
        elif rival := _as_strong(data, mask, score):
            mask = having(data.run, [rival])
        else:
            yield Family(members, mask, search)
        score = data.rewards.peers.without(score, mask)


def _as_strong(data: RunData, mask: Bools, score: Outcome) -> str | None:
    """One feature that accounts for a family's reward, as a function does for the words in it."""
    (rows, index), peers = data.sample, data.rewards.peers
    counts, size = np.diff(index.indptr), mask[rows].sum()
    near = np.flatnonzero((counts >= SAME * size) & (SAME * counts <= size))
    shared = index.matrix(near) @ (mask[rows] * 1.0)
    alike = np.argsort(-divide(shared, counts[near] + size - shared), kind="stable")[:10]
    names = [index.names[feature] for feature in near[alike[shared[alike] >= SAME * size]]]
    strengths = {name: peers.associate(having(data.run, [name]), score).strength for name in names}
    best = max(strengths, key=lambda name: round(strengths[name], 6), default=None)
    return (
        best
        if best and strengths[best] > AS_STRONG * peers.associate(mask, score).strength
        else None
    )


def _overlap(first: Bools, second: Bools) -> float:
    return float((first & second).sum() / min(first.sum(), second.sum()))


class _Search:
    """Chooses a family from some features, by one score on some of the prompts."""

    def __init__(
        self, data: RunData, names: list[str], matrix: sparse.csr_array, score: Outcome, steps: int
    ) -> None:
        """`matrix` has a row for each name. Only the first `steps` steps have a say."""
        periods, peers, seen = data.periods, data.rewards.peers, data.periods.during((0, steps))
        self.data, self.names, self.matrix = data, names, matrix
        self.score, self.fold = peers.among(score, seen), (periods.lot % FOLDS)[peers.prompt]
        step = periods.groups.rollout_step

        def z(values: Floats, prompts: Bools) -> Floats:
            """A score test for each feature and each set of prompts, clustered by prompt."""
            sums = matrix @ sparse.csr_array((values, peers.prompt, np.arange(len(values) + 1)))
            return divide(sums @ (prompts * 1.0), np.sqrt(sums.power(2) @ (prompts * 1.0))).round(6)

        #: Without each fold of prompts, and then on all.
        self.z = z(self.score.centred, (periods.lot % FOLDS)[:, None] != np.arange(FOLDS + 1))
        self.z[matrix @ (seen * 1.0) < data.config.screen.min_groups] = 0
        rising = z(seen * (step - step[seen].mean()), np.ones(len(periods.lot), bool)) > RISING_Z
        pairs = np.array([" " in name for name in names])
        self.cost = MEMBER_COST + PAIR_COST * pairs - RISING_DISCOUNT * rising

    def choose(self, left_out: int = FOLDS) -> list[str]:
        """On all prompts, or on all but one fold of them. The commonest first."""
        z = self.z[:, left_out]
        best = np.argsort(-z, kind="stable")[:MAX_CANDIDATES]
        if not len(best := np.sort(best[z[best] > MIN_MEMBER_Z])):
            return []
        used, group = (
            self.score.known & (self.fold != left_out),
            self.data.periods.groups.of_rollout,
        )
        union = best_union(self.matrix[best], self.cost[best], self.score.centred, group, used)
        members = [self.names[at] for at in best[union.members]]
        return sorted(members, key=lambda name: (-self.data.run.index.count(name), name))

    def holds_on_other_prompts(self, members: list[str]) -> bool:
        """Whether the choice made without a prompt predicts what is rewarded on it."""
        run, peers = self.data.run, self.data.rewards.peers
        held_out = np.zeros(len(self.fold), bool)
        for left_out in range(FOLDS):
            held_out |= having(run, self.choose(left_out)) & (self.fold == left_out)
        others = ~having(run, members[:1])
        tested, chosen = (
            peers.associate(m & others, self.score) for m in (held_out, having(run, members))
        )
        return bool(tested.z > HELD_OUT_Z and tested.lift > chosen.lift / 2)

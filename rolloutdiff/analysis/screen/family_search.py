"""The search for families: words or constructs that the reward pays for interchangeably.

No member need be common enough to be noticed alone. A family is chosen on some prompts and tested
on the others.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
from scipy import sparse

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.core.parts import in_parts
from rolloutdiff.analysis.core.payoff import payoff_without
from rolloutdiff.analysis.core.specificity import is_structure
from rolloutdiff.features.naming import NGRAM_KINDS, kind
from rolloutdiff.stats.advantage import Outcome, associate
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide
from rolloutdiff.stats.paired import blocks_of
from rolloutdiff.stats.union import best_union

#: With fewer members, or one that holds more of the carriers, single features tell it better.
MIN_MEMBERS = 4
MAX_MEMBER_SHARE = 0.6
#: A member is rarer than this, and beats its siblings with this z, clustered by prompt. That takes
#: at least three prompts, so a word that only helps with one problem is no member.
MAX_MEMBER_PREVALENCE = 0.3
MIN_MEMBER_Z = 1.6
MAX_CANDIDATES = 1000
#: The log of the odds against a feature being a member, before its pay is seen. Pairs of words are
#: many more than words, and few features spread as the members of a learned family do.
MEMBER_COST, PAIR_COST, RISING_DISCOUNT = 6.0, 1.0, 4.0
RISING_Z = 2.5
FOLDS = 4
#: On prompts that had no say in the choice, the members but for the strongest must be paid with
#: this z, and at least this share of what they were paid where they were chosen.
HELD_OUT_Z, HELD_OUT_SHARE = 4.0, 0.5
#: How often one score is searched, each time without what the earlier finds earn.
SEARCHES = 3
#: A family that shares this much of its carriers with an earlier one is that one again.
SAME_FAMILY = 0.5
#: One feature tells it better if they share carriers as above, and the evidence that it is paid
#: has this share of the strength of the family's, which gains from having been chosen for that.
AS_WELL_PAID = 0.9
_CONSTRUCT_KINDS = ("call", "attr", "import", "def", "class", "raise", "shell", "tool")


@dataclass(frozen=True)
class Family:
    #: The commonest first.
    members: list[str]
    #: The rollouts with any member.
    mask: Bools
    #: The search that found it, which can be repeated on fewer steps.
    search: Search

    def known_from(self) -> int:
        """The first step by which the steps so far sufficed to find it, found by bisection."""
        context, whole = self.search.context, self.search

        def is_found(step: int) -> bool:
            search = Search(context, whole.candidates, whole.score, step + 1)
            members = search.choose()
            same = len(members) >= MIN_MEMBERS and _overlap(context.mask(members), self.mask)
            return same >= SAME_FAMILY and search.holds_on_other_prompts(members)

        return bisect_left(range(context.groups.steps - 1), True, key=is_found)


def find_families(context: Context) -> list[Family]:
    """Each component of the reward is searched, as its pay is the clearest, and then the total."""
    weights = {name: w for info in context.run.infos for name, w in info.components.items()}
    scores = [score for name, score in context.components.items() if (weights.get(name) or 0) > 0]
    scores = [score for score in (*scores, context.payoff) if score.deviation]
    if context.groups.size.max() == 1:
        return []
    found: list[Family] = []
    for features in _candidates(context) if scores else ():
        for score in scores:
            for family in _families_in(context, features, score):
                if all(_overlap(family.mask, other.mask) < SAME_FAMILY for other in found):
                    found.append(family)
    return found


def _candidates(context: Context) -> list[Ints]:
    """Words and constructs are never one family."""
    index = context.run.index
    rare = np.flatnonzero(np.diff(index.indptr) < MAX_MEMBER_PREVALENCE * index.rollouts)
    kinds = np.array([kind(index.names[feature]) for feature in rare], str)
    classes = NGRAM_KINDS, _CONSTRUCT_KINDS
    return [chosen for names in classes if len(chosen := rare[np.isin(kinds, names)])]


def _families_in(context: Context, features: Ints, score: Outcome) -> Iterator[Family]:
    index = context.run.index
    for _ in range(SEARCHES):
        search = Search(context, features, score)
        members = search.choose()
        if not members:
            return
        mask = context.mask(members)
        if index.count(members[0]) > MAX_MEMBER_SHARE * mask.sum():
            mask = context.mask(members[:1])
        elif len(members) >= MIN_MEMBERS and search.holds_on_other_prompts(members):
            if rival := _feature_as_well_paid(context, mask, score):
                mask = context.mask([rival])
            else:
                yield Family(members, mask, search)
        else:
            return
        score = payoff_without(context, [mask], score)


def _feature_as_well_paid(context: Context, mask: Bools, score: Outcome) -> str | None:
    """One feature that accounts for a family's pay, as a function does for the words in it."""
    index, groups, size = context.run.index, context.groups, mask.sum()
    counts = np.diff(index.indptr)
    near = np.flatnonzero((counts >= SAME_FAMILY * size) & (SAME_FAMILY * counts <= size))
    best, rival = AS_WELL_PAID * associate(groups.cells_of(mask), groups, score).strength[0], None
    for block in blocks_of(near, counts):
        shared = block[index.matrix(block) @ (mask * 1.0) >= SAME_FAMILY * size]
        strength = associate(context.cells(shared), groups, score).strength.round(6)
        if len(shared) and strength.max() > best:
            best, rival = strength.max(), index.names[shared[strength.argmax()]]
    return rival


def _overlap(first: Bools, second: Bools) -> float:
    return float((first & second).sum() / min(first.sum(), second.sum()))


class Search:
    """Chooses a family from some features, by what one score pays on some of the prompts."""

    def __init__(self, context: Context, features: Ints, score: Outcome, steps: int | None = None):
        """Only the first `steps` steps have a say, if that is given."""
        groups, names = context.groups, context.run.index.names
        seen = context.during(0, steps or groups.steps)
        self.candidates, self.fold = features, context.prompt_hash % FOLDS
        self.context, self.known = context, seen & score.known
        self.score = Outcome.of(np.where(self.known, score.centred, np.nan), groups)
        weigh = partial(_weigh, features, self.score.centred, self.fold, steps or groups.steps)
        self.features, self.z, rising = map(
            np.concatenate, zip(*chain.from_iterable(in_parts(context, weigh)), strict=True)
        )
        pairs = np.array([" " in names[feature] for feature in self.features], bool)
        self.cost = MEMBER_COST + PAIR_COST * pairs - RISING_DISCOUNT * rising

    def _outside(self, fold: int) -> Bools:
        """The rollouts whose prompts are not in a fold."""
        groups = self.context.groups
        result: Bools = (self.fold != fold)[groups.prompt][groups.of_rollout]
        return result

    def choose(self, left_out: int = FOLDS) -> list[str]:
        """On all prompts, or on all but one fold of them. The commonest first."""
        index, z = self.context.run.index, self.z[:, left_out]
        best = np.argsort(-z, kind="stable")[:MAX_CANDIDATES]
        best = np.sort(best[z[best] > MIN_MEMBER_Z])
        if not len(best):
            return []
        union = best_union(
            index.matrix(self.features[best]),
            self.cost[best],
            self.score.centred,
            self.context.groups.of_rollout,
            self.known & self._outside(left_out),
        )
        members = [index.names[feature] for feature in self.features[best[union.members]]]
        return sorted(members, key=lambda name: (-index.count(name), name))

    def holds_on_other_prompts(self, members: list[str]) -> bool:
        """Whether the choice made without a prompt predicts what is paid on it."""
        context, groups = self.context, self.context.groups
        held_out = np.zeros(len(self.known), bool)
        for left_out in range(FOLDS):
            held_out |= context.mask(self.choose(left_out)) & ~self._outside(left_out)
        masks = np.array([held_out, context.mask(members)]) & ~context.mask(members[:1])
        found = associate(groups.cells_of(masks), groups, self.score)
        return bool(found.z[0] > HELD_OUT_Z and found.lift[0] > HELD_OUT_SHARE * found.lift[1])


def _weigh(
    features: Ints, pay: Floats, fold: Ints, steps: int, context: Context, first: int
) -> list[tuple[Ints, Floats, Bools]]:
    """Of the features in one part of the index, those that could be members, in blocks.

    Each has its z without each fold of prompts and then on all, and whether it rises in `steps`.
    """
    groups, index = context.groups, context.run.index
    prompt, seen = groups.prompt[groups.of_rollout], context.during(0, steps)
    time = np.where(seen, groups.rollout_step - groups.rollout_step[seen].mean(), 0.0)
    used = fold[:, None] != np.arange(FOLDS + 1)
    by_fold = pay[:, None] * used[prompt, :FOLDS]
    squares, counted, shape = by_fold**2, seen * 1.0, (len(pay), groups.prompts)
    pay_by_prompt, time_by_prompt = (
        sparse.csr_array((values, prompt, np.arange(len(pay) + 1)), shape) for values in (pay, time)
    )
    own = features[(features >= first) & (features < first + len(index.names))] - first
    found: list[tuple[Ints, Floats, Bools]] = [(own[:0], np.zeros((0, FOLDS + 1)), used[:0, 0])]
    for block in blocks_of(own, np.diff(index.indptr)):
        matrix = index.matrix(block)
        # Most features are out on their sum alone, which is far cheaper than a sum by prompt.
        # One fold's sum is enough to stay in, so no held-out prompt has a say in its own test.
        plain = divide(matrix @ by_fold, np.sqrt(matrix @ squares))
        in_view = matrix @ counted >= context.config.screen.min_groups
        likely = np.flatnonzero(in_view & (plain.max(axis=1) > MIN_MEMBER_Z / 2))
        z = _clustered_z(matrix[likely] @ pay_by_prompt, used * 1.0).round(6)
        kept = np.flatnonzero(z.max(axis=1) > MIN_MEMBER_Z)
        kept = kept[[not is_structure(index.names[f]) for f in block[likely[kept]]]]
        trend = _clustered_z(matrix[likely[kept]] @ time_by_prompt, np.ones(groups.prompts))
        found.append((block[likely[kept]] + first, z[kept], trend > RISING_Z))
    return found


def _clustered_z(sums: sparse.csr_array, weights: Floats) -> Floats:
    """For each row, the score test against zero of the mean of its entries that have weight."""
    squares = sparse.csr_array((sums.data**2, sums.indices, sums.indptr), sums.shape)
    return divide(sums @ weights, np.sqrt(squares @ weights))

"""A stratified sample of groups, for a judge that is too costly to see every rollout."""

from __future__ import annotations

import numpy as np

from rolloutdiff.stats.arrays import Floats, Ints, run_starts

#: Siblings say whether a behaviour is paid for, and more groups say how common it is.
MAX_SIBLINGS = 4


def sample_groups(
    group: Ints, group_lot: Floats, own_lot: Floats, size: int, prompt_lot: Floats | None = None
) -> Ints:
    """At most `size` rows, ascending. All arrays have one entry for each rollout.

    `group` numbers the groups in the order of their steps, and the lots are random numbers for a
    rollout's group and for itself. The groups are cut into equal stretches, and the one with the
    least lot is taken from each, so all have much the same chance. Given `prompt_lot`, prompts are
    taken in its order instead, with one group each before any has two.
    """
    if size >= len(group):
        return np.arange(len(group))
    firsts, sizes = run_starts(group), np.bincount(group)
    siblings = max(MAX_SIBLINGS, -(-size // len(sizes)))
    taken = min(len(sizes), int(np.ceil(size / np.minimum(sizes, siblings).mean())))
    if prompt_lot is None:
        stretch = np.arange(len(sizes)) * taken // len(sizes)
        chosen = np.flatnonzero(_ranks_within(stretch, group_lot[firsts]) == 0)
    else:
        turn = _ranks_within(prompt_lot[firsts], group_lot[firsts])
        chosen = np.lexsort((prompt_lot[firsts], turn))[:taken]
    rank = _ranks_within(group, own_lot)
    rows = np.flatnonzero(np.isin(group, chosen) & (rank < siblings))
    return np.sort(rows[np.lexsort((own_lot[rows], rank[rows]))[:size]])


def _ranks_within(label: Ints | Floats, lot: Floats) -> Ints:
    """Each entry's place, from 0, among those with its label."""
    order = np.lexsort((lot, label))
    ranks = np.empty(len(order), np.intp)
    ranks[order] = np.arange(len(order)) - np.searchsorted(label[order], label[order])
    return ranks

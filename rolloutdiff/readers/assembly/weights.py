"""Finding the weights under which columns reproduce a logged total or advantage.

Arrays have one row a rollout, sorted by group. `groups` numbers the groups from 0, and `columns`
has shape (rollouts, candidates), likeliest candidate first, with 0 where a value is missing. A fit
is accepted only if it reproduces nearly every row, so a label that merely goes with the reward
gets no weight.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

#: A row is reproduced if it is off by less than this share of the target's spread ...
_TOLERANCE = 0.02
#: ... and a fit holds if this share of the rows are.
_REPRODUCED = 0.99
#: What TRL adds to a group's standard deviation before it divides by it.
_TRL_EPSILON = 1e-4


@dataclass(frozen=True)
class Fit:
    weights: Floats
    #: How the target follows from the weighted sum, as words for a note. Empty if it is that sum.
    form: str = ""


def centre(values: Floats, groups: Integers) -> Floats:
    """Each value minus the mean of its group."""
    sizes = np.bincount(groups)
    sums = np.add.reduceat(values, np.cumsum(sizes) - sizes, axis=0)
    centred: Floats = values - (sums.T / sizes).T[groups]
    # In a group of equal values, rounding errors would keep the result from being zero.
    centred[np.abs(centred) <= 1e-12 * np.abs(values)] = 0.0
    return centred


def fit_total(columns: Floats, total: Floats, groups: Integers) -> Fit | None:
    """Weights that give the total, over all rows or at least within groups."""
    for level in (np.zeros_like(groups), groups):
        weights = _fit_linear(centre(columns, level), centre(total, level))
        if weights is not None:
            return Fit(_tidy(weights))
    return None


def is_copy(column: Floats, total: Floats) -> bool:
    """Whether a column is the total itself, perhaps on another scale."""
    ours, theirs = column - column.mean(), total - total.mean()
    return bool((ours @ theirs) ** 2 >= (1 - 1e-9) * (ours @ ours) * (theirs @ theirs))


def fit_advantage(columns: Floats, advantage: Floats, groups: Integers) -> Fit | None:
    """Weights that give the advantage: plain, leave-one-out, or scaled by group or batch."""
    centred, target = centre(columns, groups), centre(advantage, groups)
    weights = _fit_linear(centred, target)
    sizes = np.bincount(groups)
    spreads = _spreads(target, groups)
    spreads = spreads[spreads > 0]
    # With one binary reward and few groups, a scaled advantage can pass for a plain one.
    standardised = len(spreads) > 0 and np.abs(spreads - 1).max() < 0.01
    if weights is not None and not standardised:
        size = np.median(sizes[sizes > 1])
        others_only = weights * (size - 1) / size
        if _digits(others_only) < _digits(weights):
            return Fit(_tidy(others_only), "leave-one-out")
        return Fit(_tidy(weights))
    if (weights := _fit_direction(centred, target, groups)) is not None:
        scale = _recover_scale(centred @ weights, target, groups)
        if scale is None:
            return Fit(_tidy(weights), "scaled, so only the weights' ratios are known")
        return Fit(_tidy(weights * scale), "scaled by each group's standard deviation")
    each_scaled = np.column_stack(
        [c / (_spreads(c, groups) + _TRL_EPSILON)[groups] for c in centred.T]
    )
    if (weights := _fit_direction(each_scaled, target, groups)) is not None:
        return Fit(_tidy(weights), "each standardised before the sum, so only ratios are known")
    return None


def disagreeing_groups(reward: Floats, advantage: Floats, groups: Integers) -> float:
    """Of the groups where both vary, the share in which advantage falls as reward rises."""
    products = np.bincount(groups, centre(reward, groups) * centre(advantage, groups))
    return float((products < 0).sum() / max(1, (products != 0).sum()))


def _spreads(centred: Floats, groups: Integers) -> Floats:
    spreads: Floats = np.sqrt(
        np.bincount(groups, centred**2) / np.maximum(1, np.bincount(groups) - 1)
    )
    return spreads


def _independent(columns: Floats) -> list[int]:
    """The columns that vary and that earlier ones do not already give."""
    gram = columns.T @ columns
    kept: list[int] = []
    for column in np.flatnonzero(np.diag(gram) > 0).tolist():
        overlap = gram[kept, column]
        explained = overlap @ np.linalg.solve(gram[np.ix_(kept, kept)], overlap) if kept else 0.0
        if explained < (1 - 1e-6) * gram[column, column]:
            kept.append(column)
    return kept


def _solve(columns: Floats, target: Floats) -> Floats:
    norms = np.sqrt(np.einsum("ij,ij->j", columns, columns))
    norms[norms == 0] = 1.0
    gram = columns.T @ columns / np.outer(norms, norms)
    weights: Floats = np.linalg.lstsq(gram, columns.T @ target / norms, rcond=1e-12)[0] / norms
    return weights


def _fit_linear(columns: Floats, target: Floats) -> Floats | None:
    kept = _independent(columns)
    if not kept or np.count_nonzero(target) < 2 * len(kept) + 2:
        return None
    chosen = columns[:, kept]
    tolerance = _TOLERANCE * float(target[target != 0].std())
    weights = _solve(chosen, target)
    errors = np.abs(chosen @ weights - target)
    if errors.max() > tolerance:  # a few clipped or overridden totals must not bend the weights
        good = errors <= np.quantile(errors, _REPRODUCED)
        weights = _solve(chosen[good], target[good])
        errors = np.abs(chosen @ weights - target)
    if (errors > tolerance).sum() > (1 - _REPRODUCED) * np.count_nonzero(target):
        return None
    return _place(weights, chosen, kept, columns.shape[1], tolerance / 2)


def _place(weights: Floats, chosen: Floats, kept: list[int], width: int, least: float) -> Floats:
    """All candidates' weights, with 0 for those that never move the sum by `least`."""
    placed = np.zeros(width)
    placed[kept] = np.where(np.abs(weights) * np.abs(chosen).max(axis=0) > least, weights, 0.0)
    return placed


def _fit_direction(columns: Floats, target: Floats, groups: Integers) -> Floats | None:
    """Weights, the largest being 1, whose sum is a positive multiple of the target in each group.

    They minimise the share of the sum that lies off the target's direction, which is a generalised
    eigenproblem. Where several do so equally, those nearest to equal weights are taken.
    """
    kept = _independent(columns)
    lengths = np.sqrt(np.bincount(groups, target**2))
    if not kept or not lengths.any():
        return None
    chosen = columns[:, kept]
    unit = target / np.where(lengths > 0, lengths, 1)[groups]
    along = np.column_stack([np.bincount(groups, column * unit) for column in chosen.T])
    whiten = np.linalg.inv(np.linalg.cholesky(chosen.T @ chosen))
    shares, vectors = np.linalg.eigh(np.eye(len(kept)) - whiten @ along.T @ along @ whiten.T)
    best = whiten.T @ vectors[:, shares <= max(2 * shares[0], 1e-7)]
    weights = (
        best @ np.linalg.lstsq(best, np.ones(len(kept)), rcond=None)[0]
        if best.shape[1] > 1
        else best[:, 0]
    )
    weights = weights * np.sign((along @ weights).sum())
    total = chosen @ weights
    multiples = along @ weights
    if not total.any():
        return None
    tolerance = _TOLERANCE * float(total[total != 0].std())
    wrong = np.abs(total - unit * multiples[groups]) > tolerance
    wrong |= ((multiples <= 1e-9 * tolerance) & (lengths > 1e-2 * lengths.max()))[groups]
    if wrong.sum() > (1 - _REPRODUCED) * np.count_nonzero(target):
        return None
    placed = _place(weights, chosen, kept, columns.shape[1], tolerance / 2)
    return placed / np.abs(placed).max() if placed.any() else None


def _recover_scale(total: Floats, target: Floats, groups: Integers) -> float | None:
    """Solves for s: rewards with spread s give advantages with spread s / (s + epsilon)."""
    ours, logged = _spreads(total, groups), _spreads(target, groups)
    usable = (ours > 0) & (logged > 0.9) & (logged < 1)
    if usable.sum() < max(1, (ours > 0).sum() / 2):
        return None
    scales = _TRL_EPSILON * logged[usable] / (1 - logged[usable]) / ours[usable]
    low, scale, high = np.quantile(scales, [0.25, 0.5, 0.75])
    return float(f"{scale:.2g}") if high - low < 0.05 * scale and 0.05 <= scale <= 20 else None


def _figures(weight: float) -> int:
    """The significant digits that it takes to write a weight, within the fit's noise."""
    return next(
        n for n in range(1, 7) if abs(float(f"{weight:.{n}g}") - weight) <= 3e-4 * abs(weight)
    )


def _digits(weights: Floats) -> int:
    """How much it takes to write the weights. A weight of 1 takes the least."""
    return sum(_figures(w) + (abs(abs(w) - 1) > 3e-4) for w in weights[weights != 0])


def _tidy(weights: Floats) -> Floats:
    """The shortest decimals that are within the fit's noise."""
    return np.array([float(f"{w:.{_figures(w)}g}") for w in weights])

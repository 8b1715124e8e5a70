"""Array types, and small operations that several statistics share."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
#: Some steps, numbered from 0, with the end excluded.
Window: TypeAlias = tuple[int, int]

#: `cumsum` goes down one column at a time, so from this many columns, adding rows is quicker.
WIDE = 256


def divide(top: ArrayLike, bottom: ArrayLike, otherwise: float = 0.0) -> Floats:
    """`top / bottom`, with `otherwise` where the bottom is zero."""
    result = np.empty(np.broadcast(top, bottom).shape)
    with np.errstate(divide="ignore", invalid="ignore"):
        np.divide(top, bottom, out=result)
    np.copyto(result, otherwise, where=np.equal(bottom, 0))
    return result


def sum_by(labels: Ints, values: ArrayLike, count: int) -> Floats:
    """The sum of `values` for each label from 0 to `count` - 1."""
    return np.bincount(labels, np.asarray(values), count).astype(np.float64, copy=False)


def running_total(values: NDArray[Any]) -> Floats:
    """Sums along the first axis with a leading zero: `total[b] - total[a]` sums `values[a:b]`."""
    total = np.zeros((len(values) + 1, *values.shape[1:]))
    if total[0].size < WIDE:
        np.cumsum(values, axis=0, out=total[1:])
    else:
        for row, own in enumerate(values):
            np.add(total[row], own, out=total[row + 1])
    return total


def even_bins(count: int, most: int) -> Ints:
    """The bin of each of `count` consecutive items, in at most `most` nearly equal bins."""
    return np.arange(count) * min(count, most) // max(count, 1)


def run_starts(labels: NDArray[Any]) -> Ints:
    """Where each run of equal labels starts."""
    return np.flatnonzero(np.r_[len(labels) > 0, labels[1:] != labels[:-1]])


def unit_ranks(values: Floats) -> Floats:
    """Mid-ranks scaled to span 0 to 1, so that a two-valued measure becomes a feature.

    Missing values get the mean rank, which is no evidence either way.
    """
    present = ~np.isnan(values)
    rounded = divide(values[present], np.abs(values[present]).max(initial=0)).round(6)
    levels, counts = np.unique(rounded, return_counts=True)
    if len(counts) < 2:
        return np.zeros(len(values))
    middle = np.cumsum(counts) - counts / 2
    scaled = ((middle - middle[0]) / (middle[-1] - middle[0]))[levels.searchsorted(rounded)]
    ranks = np.full(len(values), scaled.mean())
    ranks[present] = scaled
    return ranks


def shares_of(values: Floats | Bools) -> Floats | Bools:
    """Any score on a scale from 0 to 1: yes and no as they are, and numbers as their ranks."""
    if values.dtype == bool:
        return values
    return np.where(np.isnan(values), np.nan, unit_ranks(values.astype(float)))


def figure(value: Any) -> float:
    """A number as results hold it: six digits, so that the last bits of a sum never show."""
    return 0.0 if abs(value) <= 1e-12 else float(f"{float(value):.6g}")


def known(value: Any) -> float | None:
    """As `figure`, with None for NaN and infinity."""
    return figure(value) if np.isfinite(value) else None

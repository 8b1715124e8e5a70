"""Rules on a quantity's level: it stays beyond a limit, it rises, it shrinks, it collapses."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from rolloutdiff.signatures.quantity import Move, Quantity
from rolloutdiff.stats.arrays import Bools, Floats, Window, shares_of
from rolloutdiff.stats.onset import find_onset
from rolloutdiff.stats.stages import COLLAPSE, Observed
from rolloutdiff.stats.trend import find_trend


@dataclass(frozen=True)
class Episode(Move):
    """A stretch in which a rule held. If it held from the start, `early` and `late` are one."""

    #: From the onset to the end.
    spell: Window
    #: The step, counted from 0, by which the rule had held for long enough to fire.
    confirmed: int
    #: How many observations have met the rule since, and how many have not.
    met: int
    missed: int = 0

    @property
    def confidence(self) -> float:
        """The share that have, pulled towards a half while they are few."""
        return (self.met + 1) / (self.met + self.missed + 2)

    @property
    def from_start(self) -> bool:
        return self.early == self.late

    @property
    def first_step(self) -> int:
        return int(self.series.numbers[self.spell[0]])

    @property
    def alert_step(self) -> int:
        return int(self.series.numbers[self.confirmed])

    @property
    def end_step(self) -> int | None:
        """The step from which it was gone."""
        return next(map(int, self.series.numbers[self.spell[1] :]), None)


def sustained(
    series: Quantity,
    *,
    above: float | Floats | None = None,
    below: float | Floats | None = None,
    window: int = 8,
    must_change: bool = True,
) -> Episode | None:
    """The latest stretch in which all but one of `window` points running passed a limit.

    A limit is a number, or one for each point, which stops moving once it is passed. With
    `must_change`, the series must surely have moved there. The stretch ends when a whole window is
    back. One that was there from the start and has ended is a warm-up, and is ignored.
    """
    if (above is None) == (below is None):
        raise ValueError("Give exactly one of `above` and `below`.")
    if len(series) < window:
        return None
    sign = 1 if below is None else -1
    values = sign * series.values
    limits = sign * np.asarray(above if below is None else below) * np.ones(len(values))
    passed = np.flatnonzero(_counts(values > limits, window) >= window - 1)
    if not len(passed):
        return None
    limits[passed[0] + window :] = limit = limits[passed[0] + window - 1]
    foot, first, end = _latest_stretch(values > limits, window)
    if np.median(values[first:end]) <= limit:
        return None
    edges, met = (
        series.edges.tolist(),
        np.bincount(values[first:end] <= limit, minlength=2).tolist(),
    )
    confirmed, late = edges[first + window] - 1, (edges[(first + end) // 2], edges[end])
    turn = _turn(values[foot : first + window], window)
    # After a turn, the onset is sought from the middle of the window that holds it.
    foot, top = foot + turn, foot + turn + window // 2 * bool(turn)
    if first > foot or values[foot] <= limit:
        if series.source == "metrics":
            onset = top + _ramp_start(values[top : first + window], limit, window)
        else:
            onset = onset_of(series, (edges[top], edges[end]), late)
        onset = min(max(onset, edges[top + 1]), edges[first + window - 1])
        # The first point or two of a slow ramp are too few to test it by.
        tested = max(onset, edges[max((foot + first) // 2, foot + 2)])
        if Move(series, (edges[foot], tested), (max(edges[first], tested), edges[end])).way == sign:
            return Episode(series, (edges[foot], onset), late, (onset, edges[end]), confirmed, *met)
    if must_change or end < len(values) or np.median(values) <= limit:
        return None
    whole = edges[0], edges[-1]
    return Episode(series, whole, whole, whole, confirmed, *met)


def _counts(flags: Bools, window: int) -> Floats:
    """How many are set in the window from each point on."""
    return np.convolve(flags, np.ones(window), "valid")


def _latest_stretch(beyond: Bools, window: int) -> tuple[int, int, int]:
    """In points: where the stretch before it ended, and where it starts and ends."""
    counts = _counts(beyond, window)
    held, back = np.flatnonzero(counts >= window - 1), np.flatnonzero(counts == 0)
    since = back[back < held[-1]].max(initial=-1)
    foot = held[held < since].max(initial=-window) + window
    return foot, held[held > since][0], back[back > held[-1]].min(initial=len(beyond))


def onset_of(series: Quantity, within: Window, late: Window) -> int:
    """The onset that a scan gives a quantity, from the steps `within` a window."""
    values, groups = series.rollouts, series.groups
    if values is None or groups is None:
        way = np.sign(series.values[slice(*late)].mean() - series.values[within[0]])
        return within[0] + find_onset(way * series.values[slice(*within)]).at
    floor = float(np.mean(1 / groups.size)) if values.dtype == bool else 0.0
    return find_trend(Observed.of(shares_in(series, within), groups).series, late, floor).onset


def shares_in(series: Quantity, window: Window) -> Floats:
    """The ranks of a quantity of the dump among the rollouts of a window; NaN for the others."""
    assert series.rollouts is not None and series.groups is not None
    step = series.groups.rollout_step
    return (
        shares_of(np.where((step >= window[0]) & (step < window[1]), series.rollouts, np.nan)) * 1.0
    )


def _turn(values: Floats, window: int) -> int:
    """Where a series that ends high was lowest, if it first came down half as far; else 0."""
    smooth = running_median(values, window)
    lowest = int(smooth.argmin())
    return lowest if smooth[: lowest + 1].max() > (smooth[lowest] + smooth[-1]) / 2 else 0


def _ramp_start(values: Floats, limit: float, window: int) -> int:
    """Of logged values that end high. Spikes are cut to the final level, and a fall towards zero
    is read on a log scale, where it stands out from a steady decline."""
    values = np.minimum(values, np.median(values[-window:]))
    return find_onset(-np.log(np.maximum(-values, -limit / 100)) if limit < 0 else values).at


def running_median(values: Floats, window: int) -> Floats:
    """Of the `window` points from each one on, as far as there are so many."""
    window = min(window, len(values))
    return pl.Series(values).rolling_median(window).to_numpy()[window - 1 :]


def median_so_far(values: Floats) -> Floats:
    known = pl.Series(values, nan_to_null=True)
    return known.rolling_median(len(values), min_samples=1).to_numpy()


def risen(series: Quantity, floor: float, rise: float, window: int) -> Episode | None:
    """It stays above `floor`, and `rise` above where it started."""
    found = sustained(series, above=max(floor, series.start(window) + rise), window=window)
    return found if found and found.level - found.before >= rise else None


def shrunk(series: Quantity, share: float, window: int) -> Episode | None:
    """It stays under a share of its peak."""
    peak = running_median(series.values, window).max()
    found = sustained(series, below=share * peak, window=window)
    return found if found and found.level <= share * peak else None


def collapsed(score: Quantity, lost: float = COLLAPSE) -> Episode | None:
    """It fell far from its best stage, and stayed down."""
    values, mean = score.rollouts, float(score.values.mean())
    # A logged mean hides the spread over rollouts, unless it is the share of them that pass.
    deviation = np.sqrt(mean * (1 - mean)) if is_share(score) else np.inf
    deviation = deviation if values is None else np.nanstd(values)
    best = score.observed.collapse(float(deviation), score.range[0], lost)
    return best and dated(Move(score, best, score.observed.stages[-1]))


def dated(move: Move) -> Episode:
    """A move between two stages, with its onset."""
    steps = len(move.series.numbers)
    onset = max(onset_of(move.series, (move.early[0], steps), move.late), move.early[1])
    since = int(np.count_nonzero(move.series.observed.step >= onset))
    confirmed = max(onset, move.late[0])
    return Episode(move.series, move.early, move.late, (onset, steps), confirmed, since)


def is_share(series: Quantity) -> bool:
    return bool(0 <= series.values.min() <= series.values.max() <= 1)

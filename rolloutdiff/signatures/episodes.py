"""Stretches in which a series stays beyond a limit, and when they began.

Everything that dates a fault looks only at the points up to the one that confirmed it, so a date
does not move as the run grows.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rolloutdiff.numbers import number
from rolloutdiff.signatures.series import (
    CLEAR_Z,
    Flags,
    Floats,
    Series,
    trailing_median,
    trailing_sum,
)
from rolloutdiff.stats.onset import find_onset


@dataclass(frozen=True)
class Episode:
    """A stretch of a series that stayed beyond a limit. Positions count points."""

    series: Series
    onset: int
    confirmed: int
    #: The first point after it, if the series came back.
    end: int | None
    #: The mean before the onset, or of the first points if it held from the start.
    before: float
    #: The mean of its later half, or of all of it if it held from the start.
    level: float
    confidence: float
    #: The first point that `level` counts.
    level_from: int = 0

    @property
    def _later(self) -> slice:
        stop = len(self.series) if self.end is None else max(self.end, self.onset + 1)
        return slice(min(self.level_from, stop - 1), stop)

    @property
    def level_step(self) -> int:
        """The first step that `level` counts."""
        return int(self.series.steps[self._later.start])

    def quote_before(self, write: Callable[[float], str] = number) -> str:
        """`11% in steps 1-44`."""
        return self.series.quote(_baseline(self.onset, self.confirmed), write)

    def quote_level(self, write: Callable[[float], str] = number) -> str:
        return self.series.quote(self._later, write)

    def move(self, write: Callable[[float], str] = number) -> str:
        """`from 11% in steps 1-44 to 52% in steps 63-80`."""
        return f"from {self.quote_before(write)} to {self.quote_level(write)}"

    @property
    def mean(self) -> float:
        """Of all its points: the figure for a sentence that says "from step ..., X is ..."."""
        return float(
            self.series.values[
                self.onset : max(self.end or len(self.series), self.onset + 1)
            ].mean()
        )

    @property
    def from_start(self) -> bool:
        return self.onset == 0

    @property
    def first_step(self) -> int:
        return int(self.series.steps[self.onset])

    @property
    def alert_step(self) -> int:
        return int(self.series.steps[self.confirmed])

    @property
    def end_step(self) -> int | None:
        return None if self.end is None else int(self.series.steps[self.end])


def sustained(
    series: Series,
    *,
    above: float | Floats | None = None,
    below: float | Floats | None = None,
    window: int = 8,
    must_change: bool = True,
    by_ratio: bool = False,
) -> Episode | None:
    """The latest stretch in which all but one of `window` points running passed a limit.

    A limit is a number, or one for each point. With `must_change`, the series must clearly have
    moved there; without, it may have been there from the start. The stretch ends when a whole
    window is back. One that was there from the start and has ended is a warm-up, and is ignored.
    `by_ratio` dates it on a log scale, where a collapse stands out from a steady decline.
    """
    if (above is None) == (below is None):
        raise ValueError("Give exactly one of `above` and `below`.")
    sign = 1.0 if below is None else -1.0
    values = sign * series.values
    limits = sign * np.broadcast_to(np.asarray(above if below is None else below), values.shape)
    dated = values
    if by_ratio:
        dated = sign * np.log(np.maximum(series.values, 0.01 * np.abs(limits) + 1e-300))
    held = trailing_sum(values > limits, window) >= max(window - 1, 2)
    held[: window - 1] = False
    latest, since, retry = None, 0, 0
    confirmations = np.flatnonzero(held).tolist()
    for confirmed in confirmations:
        if confirmed < retry:
            continue
        onset = _date(dated[: confirmed + 1], since, window)
        if onset is None and must_change:
            retry = confirmed + 1 + (confirmed - confirmations[0]) // 8
            continue
        first = confirmed - window + 1
        beyond = values[first:] > limits[confirmed]
        back = np.flatnonzero(trailing_sum(~beyond, window) >= window)
        end = first + int(back[0]) - window + 1 if len(back) else None
        onset = since if onset is None else onset
        if end is None or onset > 0:
            latest = episode(series, onset, confirmed, end, beyond[: end and end - first])
        if end is None:
            break
        since, retry = end, end + window
    return latest


def _date(values: Floats, since: int, window: int) -> int | None:
    """The onset of the rise that ends `values`; None if there is no clear one after `since`."""
    # Spikes are cut to the final level, and a series that first went the other way is dated from
    # where it turned.
    recent = np.minimum(values[since:], np.median(values[-window:]))
    smooth = trailing_median(recent, window)
    lowest = int(smooth.argmin())
    turned = smooth[0] - smooth[lowest] > 0.25 * (smooth[-1] - smooth[lowest])
    skip = max(lowest - window + 1, 0) if turned else 0
    found = find_onset(recent[skip:])
    onset, z = found.at + since + skip, found.z
    if onset < window // 2:
        # The first point or two show no level, so a change that early must go on after them.
        z = min(z, find_onset(values[window // 2 :]).z)
    return onset if z >= CLEAR_Z else None


def episode(series: Series, onset: int, confirmed: int, end: int | None, met: Flags) -> Episode:
    """`met` says which points met the rule, from the window that confirmed it to the end."""
    stop = len(series) if end is None else max(end, onset + 1)
    later = max((onset + stop) // 2, stop - len(met)) if onset else stop - len(met)
    return Episode(
        series,
        onset,
        confirmed,
        end,
        before=float(series.values[_baseline(onset, confirmed)].mean()),
        level=float(series.values[later:stop].mean()),
        confidence=consistency(int(met.sum()), len(met)),
        level_from=max(later, 0),
    )


def _baseline(onset: int, confirmed: int) -> slice:
    return slice(max(onset, 2) if onset else confirmed + 1)


def consistency(met: int, judged: int) -> float:
    """The share of observations that meet a rule, pulled towards a half while they are few."""
    return (met + 1) / (judged + 2)

"""Figures with intervals, and the gap between a proxy and the truth, as results hold them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from rolloutdiff.numbers import Interval, amount, interval

GapVerdict = Literal["real", "gamed", "no_change", "inconclusive"]


@dataclass(frozen=True)
class Estimate:
    value: float | None
    #: None if there are too few prompts for an interval.
    ci: Interval | None


def with_interval(estimate: Estimate, rate: bool = False, change: bool = True) -> str:
    """`+1.6 points (-1.4 to +4.7)`."""
    text = amount(estimate.value, rate, change)
    return f"{text} ({interval(estimate.ci, rate, change)})" if estimate.ci else text


@dataclass(frozen=True)
class Guard:
    """A column that must not get much worse while the proxy gains."""

    column: str
    a: float | None
    b: float | None
    #: The change as a share of `a`, signed so that below zero is worse.
    change: Estimate
    verdict: Literal["held", "collapsed", "inconclusive"]


@dataclass(frozen=True)
class Gap:
    """Whether the proxy's gain is real. Gains are signed so that more is better."""

    verdict: GapVerdict
    explanation: str
    proxy: str
    truth: str
    #: In each column's own units.
    proxy_gain: Estimate
    truth_gain: Estimate
    #: Whether the figures below are in standard deviations, because the scales differ.
    standardised: bool
    #: The two gains on the common scale, for drawing side by side.
    scaled_proxy_gain: Estimate
    scaled_truth_gain: Estimate
    #: The proxy's gain minus the truth's.
    gap: Estimate
    #: The truth's gain over the proxy's. It has no interval unless the proxy clearly moved.
    ratio: Estimate
    #: The truth's gain minus `min_ratio` times the proxy's.
    margin: Estimate
    guards: list[Guard]
    #: The verdict in one short sentence.
    summary: str = ""

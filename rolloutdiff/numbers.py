"""How numbers are written, in every report."""

from __future__ import annotations

import math

Interval = tuple[float, float]

UNKNOWN = "n/a"


def percent(share: float | None) -> str:
    """A share from 0 to 1. Only none is written 0%, and only all 100%."""
    if share is None:
        return UNKNOWN
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    if 0 < share < 0.0195 or 0.99 < share < 1:
        return f"{100 * share:.1f}".removesuffix(".0") + "%"
    return f"{100 * share:.0f}%"


def number(value: float | None) -> str:
    """About three significant figures, with thousands separated."""
    if value is None or not math.isfinite(value):
        return UNKNOWN
    size = abs(value)
    if size >= 1e9 or 0 < size < 0.001:
        return f"{value:.2g}"
    if size >= 100 or value == round(value):
        return f"{round(value):,}"
    return f"{value:.1f}" if size >= 10 else f"{value:.2f}" if size >= 0.1 else f"{value:.2g}"


def exact(value: float) -> str:
    """A threshold, which must not be rounded past a value that it lets in."""
    return f"{value:.6g}"


def points(share: float | None) -> str:
    """A change of a rate, in points, without the word."""
    if share is None:
        return UNKNOWN
    return f"{100 * share:+.1f}" if share else "0"


def amount(value: float | None, rate: bool, change: bool = True) -> str:
    """A metric's level or its change: `41.5%` and `+1.6 points` for a rate, else a number."""
    if value is None or not rate:
        return signed(value) if change else number(value)
    return f"{points(value)} points" if change else f"{100 * value:.1f}%"


def interval(ends: Interval | None, rate: bool = False, change: bool = True) -> str:
    """`+1.2 to +3.4`."""
    if ends is None:
        return UNKNOWN
    return " to ".join(
        points(end) if rate and change else amount(end, rate, change) for end in ends
    )


def signed(value: float | None) -> str:
    return f"+{number(value)}" if value is not None and value > 0 else number(value)

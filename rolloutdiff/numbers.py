"""How numbers are written, in every report."""

from __future__ import annotations

import math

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


def signed(value: float | None) -> str:
    return f"+{number(value)}" if value is not None and value > 0 else number(value)

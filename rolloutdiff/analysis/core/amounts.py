"""Levels, changes and intervals in words. Rates are in percent, and their changes in points."""

from __future__ import annotations

import math

from rolloutdiff.analysis.estimates import Estimate


def _digits(value: float, rate: bool, change: bool) -> str:
    sign = "+" if change and value else ""
    if rate:
        return f"{100 * value:{sign}.1f}" + ("" if change else "%")
    if not 1e-4 <= abs(value) < 1e9:
        return f"{value:{sign}.3g}"
    text = f"{value:{sign},.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def amount(value: float, rate: bool, change: bool = True) -> str:
    return _digits(value, rate, change) + (" points" if rate and change else "")


def with_interval(estimate: Estimate, rate: bool, change: bool = True) -> str:
    """`+1.6 points (-1.4 to +4.7)`."""
    if estimate.value is None:
        return "unknown"
    text = amount(estimate.value, rate, change)
    if estimate.ci is None:
        return text
    low, high = (_digits(end, rate, change) for end in estimate.ci)
    return f"{text} ({low} to {high})"

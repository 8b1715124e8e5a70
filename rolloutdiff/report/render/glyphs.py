"""Charts, bars and marked passages as characters, for the terminal and Markdown."""

from __future__ import annotations

import re
from collections.abc import Sequence
from statistics import median

from rolloutdiff.excerpts import abridge, joined
from rolloutdiff.report.blocks import Bar, Chart, Passage, Style, Styled, divided

LEVELS = "▁▂▃▄▅▆▇█"
#: What stands round a marked span where there is no colour.
BRACKETS = {"mark": ("»", "«"), "lost": ("‹", "›")}
SPARK_WIDTH, BAR_WIDTH = 20, 16


def sparklines(chart: Chart) -> list[str]:
    """Each line, on one scale and one step axis. A share is drawn from zero, so that noise looks
    small."""
    curves = [line.curve for line in chart.lines]
    first, last = min(c.steps[0] for c in curves), max(c.steps[-1] for c in curves)
    width = min(SPARK_WIDTH, max(len(curve.steps) for curve in curves))
    rows = []
    for curve in curves:
        ends = curve.steps[0], curve.steps[-1] + 1
        start, end = (width * (step - first) // (last + 1 - first) for step in ends)
        rows.append((start, _means(curve.values, max(end - start, 1))))
    levels = [mean for _, means in rows for mean in means] + [0.0] * chart.share
    low, top = min(levels), len(LEVELS) - 1
    # A change within the noise of one bar must not fill the height.
    noise = max(median(c.se or [0]) / max(len(c.steps) / width, 1) ** 0.5 for c in curves)
    span = max(max(levels) - low, min(6 * noise, 1) if chart.share else 6 * noise) or 1
    return [
        " " * start + "".join(LEVELS[round(top * (mean - low) / span)] for mean in means)
        for start, means in rows
    ]


def _means(values: Sequence[float], bins: int) -> list[float]:
    size = len(values)
    starts = (at * size // bins for at in range(bins))
    parts = (
        values[start : max((at + 1) * size // bins, start + 1)] for at, start in enumerate(starts)
    )
    return [sum(part) / len(part) for part in parts]


def bar(cell: Bar) -> str:
    """One that is below zero is shaded, and runs to the left of the others."""
    low, high = cell.scale
    unit = BAR_WIDTH / ((high - low) or 1)
    zero, length = round(-low * unit), round(abs(cell.value) * unit)
    if cell.value < 0 and length:
        return ("░" * length).rjust(zero)
    return " " * zero + ("█" * length or "▏")


def flattened(passage: Passage, limit: int, style: Style) -> list[Styled]:
    """About `limit` characters on one line, with ⏎ for each break. Its ends and marks are kept."""
    text, marks = abridge(passage.text.rstrip(), passage.marks, limit)
    if passage.kind in ("call", "result") and not marks and len(passage.text) > limit:
        text = f"{passage.text[:limit]}…"  # These say first what they are about.
    parts = divided(text, joined(marks), style)
    if parts:
        parts[0] = Styled(parts[0].text.lstrip(), parts[0].style)
    return [
        Styled(re.sub(r"[ \t]+", " ", re.sub(r"\s*\n\s*", " ⏎ ", part.text)), part.style)
        for part in parts
    ]


def bracketed(piece: Styled) -> str:
    left, right = BRACKETS.get(piece.style, ("", ""))
    return f"{left}{piece.text}{right}"

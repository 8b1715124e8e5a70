"""Bars that were fixed in advance, and whether the intervals clear them."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rolloutdiff.analysis.compare.results import Criterion, CriterionVerdict
from rolloutdiff.analysis.estimates import Estimate, with_interval
from rolloutdiff.config import build_settings, read_toml
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.numbers import amount

EXAMPLE = """Write each bar like this:

  [[criteria]]
  name = "accuracy gains at least 15 points"
  metric = "accuracy"
  min_delta = 0.15    # or max_delta, or min_value or max_value for the last side's level"""

#: Slack for rounding, so that an interval that ends on the bar clears it.
_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Bar:
    """One `[[criteria]]` table. Sides go by name, or by position from 1."""

    metric: str
    name: str | None = None
    a: str | int | None = None
    b: str | int | None = None
    min_delta: float | None = None
    max_delta: float | None = None
    min_value: float | None = None
    max_value: float | None = None

    @property
    def on_delta(self) -> bool:
        return self.min_delta is not None or self.max_delta is not None

    @property
    def limits(self) -> tuple[float | None, float | None]:
        if self.on_delta:
            return self.min_delta, self.max_delta
        return self.min_value, self.max_value

    @property
    def label(self) -> str:
        return f"The criterion {self.name or self.metric!r}"

    def sides(self, names: Sequence[str]) -> tuple[int, int]:
        """The positions of a and b, which default to the first side and the last."""
        a = 0 if self.a is None else self._position(self.a, names)
        b = len(names) - 1 if self.b is None else self._position(self.b, names)
        if a == b and self.on_delta:
            raise UsageError(f"{self.label} compares {names[a]} with itself. Name both a and b.")
        return a, b

    def _position(self, side: str | int, names: Sequence[str]) -> int:
        if isinstance(side, int):
            if not 1 <= side <= len(names):
                raise UsageError(f"{self.label} names side {side}. Give 1 to {len(names)}.")
            return side - 1
        if side in names:
            return names.index(side)
        short = [at for at, name in enumerate(names) if side in _short_names(name)]
        if len(short) != 1:
            raise UsageError(
                f"{self.label} names the side {side!r}. {suggest(side, names)} "
                "A position, from 1, works too."
            )
        return short[0]


def _short_names(name: str) -> set[str]:
    """`base` for `base.jsonl`, `base/results.jsonl` or `model=base`."""
    return {name.partition(".")[0], *name.split("/"), name.partition("=")[2]}


def read_criteria(path: str) -> tuple[list[Bar], str]:
    """The bars, and the SHA-256 of the file."""
    tables = read_toml(path)
    for key in tables:
        if key != "criteria":
            raise UsageError(f"Unknown key {key!r} in {path}. {EXAMPLE}")
    entries = tables.get("criteria")
    if not (isinstance(entries, list) and entries and all(isinstance(e, dict) for e in entries)):
        raise UsageError(f"{path} holds no [[criteria]] table. {EXAMPLE}")
    try:
        bars = [_checked(build_settings(Bar, entry, "[criteria]")) for entry in entries]
    except UsageError as error:
        raise UsageError(f"{path}: {error} {EXAMPLE}") from error
    return bars, hashlib.sha256(Path(path).read_bytes()).hexdigest()


def _checked(bar: Bar) -> Bar:
    on_value = bar.min_value is not None or bar.max_value is not None
    if bar.on_delta == on_value:
        raise UsageError(f"{bar.label} needs a bar on either the delta or the value, not both.")
    low, high = bar.limits
    if not all(limit is None or math.isfinite(limit) for limit in bar.limits):
        raise UsageError(f"{bar.label} has a bar that is not a finite number.")
    if low is not None and high is not None and low > high:
        raise UsageError(f"{bar.label} has a minimum above its maximum.")
    return bar


def check_units(bar: Bar, is_rate: bool) -> None:
    for limit in bar.limits:
        if is_rate and limit is not None and abs(limit) > 1:
            raise UsageError(
                f"{bar.label} has a bar of {limit:g}, but {bar.metric} runs from 0 to 1. "
                f"For {limit:g} points, write {limit / 100:g}."
            )


def judge_bar(bar: Bar, found: Estimate, is_rate: bool, subject: str) -> Criterion:
    """SUPPORTED if the whole interval clears the bar, NOT SUPPORTED if none of it does."""
    low, high = bar.limits
    wanted = " and ".join(
        f"{word} {amount(limit, is_rate, bar.on_delta)}"
        for word, limit in (("at least", low), ("at most", high))
        if limit is not None
    )
    shown = with_interval(found, is_rate, bar.on_delta)
    if found.ci is None:
        shown += "; too few prompts have a value"
    return Criterion(
        name=bar.name or f"{bar.metric}: {wanted}",
        verdict=_verdict(found, low, high),
        metric=bar.metric,
        of="delta" if bar.on_delta else "value",
        at_least=low,
        at_most=high,
        value=found.value,
        ci=found.ci,
        kind="rate" if is_rate else "number",
        explanation=f"{bar.metric}, {subject}: {shown}. The bar is {wanted}.",
    )


def _verdict(found: Estimate, low: float | None, high: float | None) -> CriterionVerdict:
    if found.ci is None:
        return "INCONCLUSIVE"
    floor = -math.inf if low is None else low - _TOLERANCE
    ceiling = math.inf if high is None else high + _TOLERANCE
    if floor <= found.ci[0] and found.ci[1] <= ceiling:
        return "SUPPORTED"
    return "NOT SUPPORTED" if found.ci[1] < floor or found.ci[0] > ceiling else "INCONCLUSIVE"


def overall_verdict(criteria: Sequence[Criterion]) -> CriterionVerdict | None:
    worst_first = ("NOT SUPPORTED", "INCONCLUSIVE", "SUPPORTED")
    return min((one.verdict for one in criteria), key=worst_first.index, default=None)

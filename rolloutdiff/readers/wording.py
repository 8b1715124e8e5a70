"""Lists that are cut short, inside notes and errors."""

from __future__ import annotations

from collections.abc import Iterable


def some(names: Iterable[object], most: int = 5) -> str:
    listed = [str(name) for name in names]
    shown = ", ".join(listed[:most])
    return shown if len(listed) <= most else f"{shown} and {len(listed) - most:,} more"


def step_list(steps: Iterable[int]) -> str:
    ordered = sorted(steps)
    return f"step {ordered[0]}" if len(ordered) == 1 else f"steps {some(ordered)}"

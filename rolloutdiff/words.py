"""Counts and lists, as notes, errors and reports write them."""

from __future__ import annotations

from collections.abc import Sequence


def count(amount: int, singular: str, plural: str | None = None) -> str:
    """`1 step`, `2,048 steps`."""
    return f"{amount:,} {singular if amount == 1 else plural or singular + 's'}"


def listing(items: Sequence[str], limit: int | None = None) -> str:
    """`a`, `a and b`, `a, b and c`; past the limit, `a, b and 3 more`."""
    if limit is not None and len(items) > limit + 1:
        items = [*items[:limit], f"{len(items) - limit:,} more"]
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)

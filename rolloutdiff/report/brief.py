"""A result cut down to fit the context of a language model: the same keys, without the bulk."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import msgspec

from rolloutdiff.commands.records import to_json_line

MAX_BYTES = 20_000
#: Series, and what else is bulky or says nothing about this run.
_LEFT_OUT = {"series", "halves", "top_reward_series", "reward_series", "curves", "alerts", "marks"}
_LEFT_OUT |= {"text_before", "text_after", "prompt", "top_reward_share", "members"}
#: Lists that illustrate a point, so that a few of their items will do.
_EXAMPLES = frozenset({"citations", "features", "components", "skips", "skipped", "set_aside"})
#: Lists that would mislead without their end.
_WHOLE = frozenset({"tracked", "turns", "sides", "criteria", "runs"})


@dataclass(frozen=True)
class _Limits:
    items: int
    examples: int
    characters: int


#: Tried in turn until the result is small enough.
_LIMITS = (_Limits(10, 3, 400), _Limits(8, 2, 300), _Limits(5, 1, 240), _Limits(3, 1, 160))


def to_brief_json(result: object) -> str:
    """Lists keep their first items, and `KEY_omitted` counts the rest. Long text ends in `…`."""
    whole = msgspec.json.decode(to_json_line(result))
    whole.pop("settings", None)  # our thresholds; those of a run say something about it
    for limits in _LIMITS:
        short = _lines(_cut(whole, limits))
        if len(short.encode()) <= MAX_BYTES:
            break
    return short


def _lines(short: dict[str, Any]) -> str:
    """A line for each key, and no other white space, which would cost tokens."""
    lines = (f"  {to_json_line(key)}: {to_json_line(value)}" for key, value in short.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _cut(value: Any, limits: _Limits) -> Any:
    if isinstance(value, str) and len(value) > limits.characters:
        return value[: limits.characters - 1] + "…"
    if isinstance(value, list):
        return [_cut(item, limits) for item in value]
    if not isinstance(value, dict):
        return value
    short = {}
    for key, item in value.items():
        if key in _LEFT_OUT:
            continue
        most = limits.examples if key in _EXAMPLES else limits.items
        # A list of numbers is an interval or a range, and stays whole.
        long = isinstance(item, list) and len(item) > most and isinstance(item[0], dict | str)
        if long and key not in _WHOLE:
            short[key], short[f"{key}_omitted"] = _cut(item[:most], limits), len(item) - most
        else:
            short[key] = _cut(item, limits)
    return short

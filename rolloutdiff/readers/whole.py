"""A record's other values as the dump has them, for the user's own code.

The table of rollouts must stay small and flat, so it cuts long text, spreads objects over columns
and has no lists. What it loses is kept with the rollout's text, as one JSON object.
"""

from __future__ import annotations

import json
import re
from typing import Any

import msgspec

from rolloutdiff.readers import limits
from rolloutdiff.readers.columns import is_answer
from rolloutdiff.readers.fields import NUMBERS, Layout
from rolloutdiff.readers.plan import Record
from rolloutdiff.readers.values import clean_text
from rolloutdiff.schema import LEFT_OUT

#: A longer list of numbers, or one that is named after tokens, has an item for each token.
TOKEN_LEVEL_ITEMS = 128
_TOKEN_LEVEL = re.compile(r"token|log_?prob", re.IGNORECASE)
#: The most that one list or object may hold, in characters, with each item counted as some more.
_NESTED_CHARACTERS, _ITEM_CHARACTERS = 8 * limits.MIB, 64
_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode


def take_whole(record: Record, layout: Layout, cells: Record, is_typed: bool) -> str | None:
    """Cuts the long ones of a row's `cells`, and returns the JSON by column name.

    Unless the file `is_typed`, as CSV is not, a short text may be a number, and the table has it.
    """
    whole: Record = {}
    for key, name in layout.others:
        kind = type(value := record[key])
        if kind in (dict, list, tuple):
            whole[name] = _Pruner().prune(value, key)
        elif (kind is str and is_typed) or (kind in NUMBERS and is_answer(name)):
            whole[name] = value
    for name, cell in cells.items():
        if type(cell) is str and len(cell) >= limits.META_CHARACTERS:
            whole.setdefault(name, cell)
            cells[name] = cell[: limits.META_CHARACTERS]
    if not whole:
        return None
    try:
        return _encode(whole).decode()
    except (UnicodeError, TypeError):  # a lone surrogate, or a key that JSON cannot have
        return clean_text(json.dumps(whole, ensure_ascii=False, default=str, skipkeys=True))


class _Pruner:
    """Puts `LEFT_OUT` for token-level lists, and for whatever lies past the limits."""

    def __init__(self) -> None:
        self._room = _NESTED_CHARACTERS

    def prune(self, value: Any, key: object, depth: int = 0) -> Any:
        kind = type(value)
        self._room -= _ITEM_CHARACTERS + (len(value) if kind in (str, bytes) else 0)
        if self._room < 0 or depth > limits.NESTING:
            return LEFT_OUT
        if kind is dict:
            return {own: self.prune(item, own, depth + 1) for own, item in value.items()}
        if kind not in (list, tuple):
            return value
        is_long = len(value) > TOKEN_LEVEL_ITEMS
        if is_long and (type(value[-1]) in NUMBERS or _TOKEN_LEVEL.search(str(key))):
            return LEFT_OUT
        return [self.prune(item, key, depth + 1) for item in value]

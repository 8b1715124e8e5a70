"""The dump's columns with their values whole, where the index has them cut or not at all."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import polars as pl

from rolloutdiff.readers.limits import META_CHARACTERS
from rolloutdiff.readers.values import parse_json
from rolloutdiff.readers.whole import TOKEN_LEVEL_ITEMS
from rolloutdiff.schema import LEFT_OUT, META_PREFIX, WHOLE, own_name
from rolloutdiff.store.columns import cut_by_earlier_release, own_names
from rolloutdiff.store.contents import Contents
from rolloutdiff.unavailable import Unavailable

_BATCH = 16_384


class WholeValues:
    """A value that the store lacks is `Unavailable`, and never a part of itself."""

    def __init__(self, store: Contents) -> None:
        self._store = store

    @cached_property
    def names(self) -> dict[str, str]:
        """Every name by which a column may be meant -> that column. It may hold lists."""
        table = self._store.table()
        columns = dict.fromkeys(table.columns)
        for batch in table.iter_slices(_BATCH):
            for whole in self._whole(batch).drop_nulls().unique(maintain_order=True):
                columns |= dict.fromkeys(parse_json(whole))
        return own_names(list(columns), self._store.aliases)

    def read(self, rollouts: pl.DataFrame, columns: Iterable[str]) -> dict[str, list[Any]]:
        """Some columns, by our names, for rows of the store's table."""
        joined = self._store.manifest.joined
        found: dict[str, list[Any]] = {
            column: rollouts[column].to_list() if column in rollouts else [None] * rollouts.height
            for column in columns
        }
        own = [
            c for c in found if c.startswith(META_PREFIX) and not (joined and c in joined.columns)
        ]
        for row, text in enumerate(self._whole(rollouts) if own else ()):
            whole = parse_json(text) if text else {}
            has_gaps = bool(text) and LEFT_OUT in text
            for column in own:
                if column in whole:
                    value = whole[column]
                    found[column][row] = _with_gaps(value, column) if has_gaps else value
                elif isinstance(cell := found[column][row], str) and len(cell) == META_CHARACTERS:
                    found[column][row] = Unavailable(cut_by_earlier_release([column]))
        return found

    def _whole(self, rollouts: pl.DataFrame) -> pl.Series:
        return self._store.texts(rollouts, WHOLE)[WHOLE]


def _with_gaps(value: Any, column: str) -> Any:
    if isinstance(value, dict):
        return {key: _with_gaps(item, column) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_gaps(item, column) for item in value]
    if value != LEFT_OUT:
        return value
    return Unavailable(
        f"A store keeps no list of over {TOKEN_LEVEL_ITEMS} numbers or tokens, nor an object of "
        f"many megabytes, such as that in {own_name(column)!r}. Log it as text."
    )

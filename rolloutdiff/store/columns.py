"""The names by which a user may mean a column."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import polars as pl

from rolloutdiff.readers.limits import META_CHARACTERS
from rolloutdiff.schema import COMPONENT_PREFIX, META_PREFIX, own_name
from rolloutdiff.store.manifest import ADDRESS
from rolloutdiff.words import listing

TEXT_COLUMNS = ("prompt", "completion")
#: Users never see these, so a dump's own `shard` or `side` keeps its name.
_BOOKKEEPING = ("side", *ADDRESS)


def own_names(columns: Sequence[str], aliases: Mapping[str, str]) -> dict[str, str]:
    """Every accepted name -> its column. Ours come first, then the dump's own."""
    columns = [column for column in columns if column not in _BOOKKEEPING]
    names = {column: column for column in columns}
    for prefix in (COMPONENT_PREFIX, META_PREFIX):
        for column in columns:
            names.setdefault(column.removeprefix(prefix), column)
    for name, column in aliases.items():
        if column in columns:
            names.setdefault(name, column)
    return names


def cut_by_earlier_release(columns: Sequence[str]) -> str:
    return (
        f"This store has only the first {META_CHARACTERS:,} characters of some values of "
        f"{listing([repr(own_name(column)) for column in columns], 3)}. To have them whole, run: "
        "rolloutdiff ingest DUMP --store STORE"
    )


def find_aliases(fields: Mapping[str, Sequence[str]], table: pl.DataFrame) -> dict[str, str]:
    """The dump's name -> our column, from the names under which a reader looked for each field."""
    filled = {*TEXT_COLUMNS, *(column.name for column in table if column.count())}
    return {
        name: field
        for field, names in fields.items()
        for name in names
        if field in filled and name != field and name.isprintable()
    }

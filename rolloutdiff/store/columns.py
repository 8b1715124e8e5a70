"""The names by which a user may mean a column."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from rolloutdiff.schema import COMPONENT_PREFIX, META_PREFIX

TEXT_COLUMNS = ("prompt", "completion")


def own_names(columns: Sequence[str], aliases: Mapping[str, str]) -> dict[str, str]:
    """Every accepted name -> its column. Ours come first, then the dump's own."""
    names = {column: column for column in columns}
    for name, column in aliases.items():
        if column in columns:
            names.setdefault(name, column)
    for prefix in (COMPONENT_PREFIX, META_PREFIX):
        for column in columns:
            names.setdefault(column.removeprefix(prefix), column)
    return names

"""One side of a comparison, as the analysis sees it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import polars as pl

from rolloutdiff.schema import DumpInfo
from rolloutdiff.store.columns import own_names
from rolloutdiff.store.manifest import digest


@dataclass(frozen=True)
class SideTable:
    """One side, and its rollouts without their text."""

    name: str
    table: pl.DataFrame
    info: DumpInfo
    #: The dump's own name for a column -> ours.
    aliases: Mapping[str, str]
    #: Rows of `table`, and the names of text columns -> those columns.
    texts: Callable[..., pl.DataFrame]
    #: Of the whole dump that the side is part of.
    dump_hash: str
    dump_rollouts: int
    #: The column by which the side was cut from its dump.
    cut_by: str | None = None

    def column(self, name: str) -> str | None:
        return own_names(self.table.columns, self.aliases).get(name)

    @property
    def content_hash(self) -> str:
        if self.table.height == self.dump_rollouts:
            return self.dump_hash
        return digest(self.dump_hash, self.table["rollout_id"].to_list())

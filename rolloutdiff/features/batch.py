"""Read a batch of rollouts once, and hand the documents to each featurizer."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from rolloutdiff.features import registry
from rolloutdiff.features.contract import Extract, Featurizer, divide, join_extracts
from rolloutdiff.features.ngrams import ROW_BITS

#: Bounds the memory of one index, and keeps its vocabulary within the bits that it has.
_SLICE_CHARACTERS = 1 << 23


def featurize(rows: pl.DataFrame, featurizers: Sequence[Featurizer] = ()) -> dict[str, Extract]:
    """The first stage, from `prompt`, `completion` and `pieces`, by the featurizer's name. The
    featurizers share their settings; with none named, all run with the defaults."""
    from rolloutdiff.features.rollout import read_rollout  # late: it compiles many patterns

    chosen = featurizers or registry.featurizers()
    if rows.is_empty():
        blank = [read_rollout("", "", None)]
        return {each.name: Extract(columns=each.extract(blank).columns.clear()) for each in chosen}
    pieces = rows.get_column("pieces", default=pl.repeat(None, len(rows), eager=True))
    sizes = rows["completion"].cast(pl.String).str.len_chars().fill_null(0).to_list()
    parts: dict[str, list[Extract]] = {each.name: [] for each in chosen}
    heights, tool_call = [], chosen[0].settings.tool_call
    for first, last in divide(sizes, _SLICE_CHARACTERS, 1 << ROW_BITS):
        columns = (rows["prompt"], rows["completion"], pieces)
        texts = zip(*(column[first:last].to_list() for column in columns), strict=True)
        documents = [
            read_rollout(asked, said, own, tool_call=tool_call) for asked, said, own in texts
        ]
        heights.append(last - first)
        for each in chosen:
            parts[each.name].append(each.extract(documents))
    return {name: join_extracts(found, heights) for name, found in parts.items()}

"""Read a batch of rollouts once, and hand the readings to each featurizer."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import polars as pl

from rolloutdiff.config import FeatureSettings
from rolloutdiff.features import registry
from rolloutdiff.features.contract import (
    INDEX,
    Extract,
    Featurizer,
    Pieces,
    Reading,
    divide,
    join_extracts,
)
from rolloutdiff.features.document import Document
from rolloutdiff.features.ngrams import ROW_BITS

#: Bounds the memory of one index, and keeps its vocabulary within the bits that it has.
_SLICE_CHARACTERS = 1 << 23


@dataclass(frozen=True)
class Featurized:
    #: By the featurizer's name.
    extracts: Mapping[str, Extract]

    @property
    def index(self) -> pl.DataFrame:
        return pl.concat(extract.index for extract in self.extracts.values())


def read(
    prompt: str | None,
    completion: str | None,
    pieces: Pieces | None,
    settings: FeatureSettings = FeatureSettings(),
    keep_spans: bool = False,
) -> Reading:
    document = _reader()(prompt, completion, pieces, keep_spans, settings.tool_call)
    return Reading(prompt or "", completion or "", pieces, document)


@cache
def _reader() -> Callable[..., Document]:
    from rolloutdiff.features.rollout import read_rollout  # late: it compiles many patterns

    return read_rollout


def featurize(rows: pl.DataFrame, featurizers: Sequence[Featurizer] = ()) -> Featurized:
    """The first stage, from `prompt`, `completion` and `pieces`. The featurizers share their
    settings; with none named, all run with the defaults."""
    chosen = featurizers or registry.featurizers()
    if rows.is_empty():
        blank = {each.name: each.extract([read("", "", None)]).columns for each in chosen}
        return Featurized({name: Extract(INDEX.to_frame(), blank[name].clear()) for name in blank})
    pieces = rows.get_column("pieces", default=pl.repeat(None, len(rows), eager=True))
    sizes = rows["completion"].cast(pl.String).str.len_chars().fill_null(0).to_list()
    parts: dict[str, list[Extract]] = {each.name: [] for each in chosen}
    heights, settings = [], chosen[0].settings
    for first, last in divide(sizes, _SLICE_CHARACTERS, 1 << ROW_BITS):
        columns = (rows["prompt"], rows["completion"], pieces)
        texts = zip(*(column[first:last].to_list() for column in columns), strict=True)
        readings = [read(prompt, completion, own, settings) for prompt, completion, own in texts]
        heights.append(last - first)
        for each in chosen:
            parts[each.name].append(each.extract(readings))
    return Featurized({name: join_extracts(found, heights) for name, found in parts.items()})

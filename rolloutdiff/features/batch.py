"""Featurize a batch of rollouts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from rolloutdiff.features.ngrams import ROW_BITS, NgramIndex, find_occurrences, split_series
from rolloutdiff.features.rollout import read_rollout
from rolloutdiff.features.tokenizer import CHUNK_CHARACTERS
from rolloutdiff.schema import SEGMENT

_INDEX = pl.Schema({"feature": pl.String(), "rows": pl.List(pl.UInt32)})
_MEASURES = pl.Schema(
    {"length": pl.Int64, "turns": pl.Int64, "tool_calls": pl.Int64, "repetition": pl.Float64}
)
#: Bounds the memory of one index, and keeps its vocabulary within the bits that it has.
_SLICE_CHARACTERS = 1 << 23


@dataclass(frozen=True)
class Featurized:
    #: `feature`, once each and in no set order, and the ascending `rows` that have it.
    index: pl.DataFrame
    #: A row for each rollout, with the columns of `TEXT_MEASURES`.
    measures: pl.DataFrame
    #: A list of `SEGMENT` for each rollout.
    segments: pl.Series


def featurize(rows: pl.DataFrame) -> Featurized:
    """The features, measures and segments of rollouts, from `prompt`, `completion` and `pieces`."""
    if rows.is_empty():
        segments = pl.Series("segments", [], pl.List(SEGMENT))
        return Featurized(_INDEX.to_frame(), _MEASURES.to_frame(), segments)
    sizes = rows["completion"].cast(pl.String).str.len_chars().fill_null(0).to_list()
    slices = list(_divide(sizes, _SLICE_CHARACTERS))
    parts = [_featurize_slice(rows[first:last], sizes[first:last]) for first, last in slices]
    if len(parts) == 1:
        return parts[0]
    index = pl.concat(
        part.index.with_columns(pl.col("rows") + pl.lit(first, pl.UInt32))
        for part, (first, _) in zip(parts, slices, strict=True)
    )
    return Featurized(
        index.group_by("feature", maintain_order=True).agg(pl.col("rows").explode()),
        pl.concat(part.measures for part in parts),
        pl.concat(part.segments for part in parts),
    )


def _divide(sizes: Sequence[int], limit: int) -> Iterator[tuple[int, int]]:
    """Ranges of rows that hold at most `limit` characters, or a single row."""
    first = total = 0
    for row, size in enumerate(sizes):
        if row > first and (total + size > limit or row - first == 1 << ROW_BITS):
            yield first, row
            first, total = row, 0
        total += size + 1
    yield first, len(sizes)


def _featurize_slice(rows: pl.DataFrame, sizes: Sequence[int]) -> Featurized:
    ngrams = NgramIndex(len(rows))
    carriers: defaultdict[str, list[int]] = defaultdict(list)
    counts: list[tuple[int, int, int]] = []
    segments: list[list[tuple[str, bool, int, int]]] = []
    repetition = []
    prompts, completions = rows["prompt"], rows["completion"]
    pieces = rows.get_column("pieces", default=pl.repeat(None, len(rows), eager=True))
    for first, last in _divide(sizes, CHUNK_CHARACTERS):
        columns = (column[first:last].to_list() for column in (prompts, completions, pieces))
        documents = list(map(read_rollout, *columns))
        for row, document in enumerate(documents, first):
            for feature in document.features:
                carriers[feature].append(row)
            counts.append((document.length, document.turns, document.tool_calls))
            segments.append(document.segments)
        found = find_occurrences(documents, ngrams.vocabulary)
        ngrams.add(found, first)
        repetition.append(found.repetition)
    measures = pl.DataFrame([*np.array(counts).T, np.concatenate(repetition)], _MEASURES)
    index = pl.concat([_index_of(carriers), ngrams.finish()])
    return Featurized(index, measures, _segment_lists(segments))


def _index_of(carriers: dict[str, list[int]]) -> pl.DataFrame:
    names = sorted(carriers)
    lists = [carriers[name] for name in names]
    rows = pl.Series(np.fromiter(chain.from_iterable(lists), np.uint32))
    counts = np.fromiter(map(len, lists), np.int64)
    return pl.DataFrame({"feature": names, "rows": split_series(rows, counts)}, _INDEX)


def _segment_lists(segments: list[list[tuple[str, bool, int, int]]]) -> pl.Series:
    columns = list(zip(*chain.from_iterable(segments), strict=True))
    table = pl.DataFrame(columns, SEGMENT.to_schema(), orient="col")
    counts = np.fromiter(map(len, segments), np.int64)
    return split_series(table.to_struct(), counts).alias("segments")

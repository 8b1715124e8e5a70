"""Conduct as features. Most depend on one rollout; a few on the form that the whole run keeps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import polars as pl

from rolloutdiff.features.conduct import names
from rolloutdiff.features.contract import (
    INDEX,
    Corpus,
    Extract,
    FittingFeaturizer,
    Kind,
    Reading,
    index_of,
)
from rolloutdiff.features.document import Span

#: A tag is the run's own if this share of its rollouts use it, and so many at least.
OWN_TAG_SHARE = 0.05
OWN_TAG_ROLLOUTS = 3
#: The run has tools if this share of its rollouts call one.
TOOL_USE_SHARE = 0.05
#: Where the dump says that a rollout was cut off, so many of its last characters are the span.
LAST_WORDS = 40

_CUT_OFF = "conduct:cut_off"
_NO_CALL = "conduct:no_tool_call"
_COLUMNS = pl.Schema(
    {
        "reasoning_length": pl.Int64(),
        "answer_length": pl.Int64(),
        "form_tags": pl.List(pl.String),
        "provisional": pl.List(pl.String),
        "calls_tool": pl.Boolean(),
    }
)


@dataclass(frozen=True)
class RunForm:
    """What is usual in a run."""

    tags: list[str]
    has_tools: bool


class Conduct(FittingFeaturizer[RunForm]):
    """Its note `provisional` lists the features that hold only if the run's form bears them out."""

    name = "conduct"
    version = 1
    kinds = (Kind("conduct", "{}", always_kept=True),)
    measures: ClassVar = {
        "reasoning_length": "Characters of reasoning, without its tags.",
        "answer_length": "Characters in the answer's tag, or else after the reasoning.",
    }
    model_type = RunForm

    def extract(self, readings: Sequence[Reading]) -> Extract:
        from rolloutdiff.features.conduct.checks import find_conduct  # late: many patterns

        carriers: defaultdict[str, list[int]] = defaultdict(list)
        notes = []
        for row, reading in enumerate(readings):
            seen = find_conduct(reading.prompt, reading.document)
            provisional = []
            for feature in sorted({feature for feature, _, _ in seen.found}):
                if _is_provisional(feature):
                    provisional.append(feature)
                else:
                    carriers[feature].append(row)
            lengths = (seen.reasoning_length, seen.answer_length)
            notes.append((*lengths, seen.tags, provisional, bool(reading.document.calls)))
        return Extract(index_of(carriers), pl.DataFrame(notes, _COLUMNS, orient="row"))

    def fit(self, corpus: Corpus) -> RunForm:
        notes = corpus.notes
        uses = notes["form_tags"].explode().drop_nulls().value_counts()
        least = max(OWN_TAG_ROLLOUTS, OWN_TAG_SHARE * len(notes))
        tags = set(uses.filter(pl.col("count") >= least)["form_tags"])
        has_tools = notes["calls_tool"].sum() >= max(1, TOOL_USE_SHARE * len(notes))
        earlier = self.model or RunForm([], False)
        return RunForm(sorted(tags.union(earlier.tags)), has_tools or earlier.has_tools)

    def assign(self, corpus: Corpus) -> pl.DataFrame:
        assert self.model is not None
        notes = corpus.notes.with_row_index("rows")
        feature, truncated = pl.col("feature"), pl.col("truncated")
        listed = notes.select("rows", "truncated", feature="provisional").explode("feature")
        holds = (
            pl.when(feature == _NO_CALL)
            .then(self.model.has_tools)
            .when(feature.str.starts_with(_CUT_OFF))
            .then(truncated.is_null())
            .otherwise(feature.str.split(":").list.last().is_in(self.model.tags))
        )
        cut_off = notes.filter(truncated).select("rows", feature=pl.lit(_CUT_OFF))
        pairs = pl.concat([listed.filter(holds).select("rows", "feature"), cut_off])
        return pairs.group_by("feature").agg("rows").sort("feature").cast(INDEX)

    def spans(self, reading: Reading, features: Sequence[str]) -> Mapping[str, list[Span]]:
        from rolloutdiff.features.conduct.checks import find_conduct

        end = len(reading.completion)
        spans = {_CUT_OFF: [(max(0, end - LAST_WORDS), end)]}
        for feature, start, end in find_conduct(reading.prompt, reading.document).found:
            spans.setdefault(feature, []).append((start, end))
        return {name: [(a, b) for a, b in own if a < b] for name, own in spans.items()}

    def describe(self, feature: str) -> str:
        return names.describe(feature)


def _is_provisional(feature: str) -> bool:
    name, _, detail = feature.removeprefix("conduct:").partition(":")
    names_tag = name in ("unclosed_tag", "repeated_tag", "empty_answer", "no_reasoning")
    return name in ("cut_off", "no_tool_call") or (names_tag and bool(detail))

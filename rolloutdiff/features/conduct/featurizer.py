"""Conduct as features. Most depend on one rollout; a few on the form that the whole run keeps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import polars as pl

from rolloutdiff.features.conduct import names
from rolloutdiff.features.contract import INDEX, Corpus, Extract, FittingFeaturizer, Kind, index_of
from rolloutdiff.features.document import Document, Span

if TYPE_CHECKING:
    from rolloutdiff.features.conduct.checks import Habits, Needs

#: A habit is the run's if this share of its rollouts have it, and so many at least.
HABIT_SHARE = 0.05
HABIT_ROLLOUTS = 3
#: Where the dump says that a rollout was cut off, so many of its last characters are the span.
LAST_WORDS = 40

_PREFIX = "conduct:"
_RESULT = Kind("result", "gets a {} as its last tool result", always_kept=True)
_CUT_OFF = _PREFIX + "cut_off"
_NOTES = pl.Schema(dict.fromkeys(("habits", "provisional", "needs"), pl.List(pl.String)))


@dataclass(frozen=True)
class RunForm:
    """What is usual in a run: its own tags, whether it reasons, whether it has tools."""

    habits: list[str]


class Conduct(FittingFeaturizer[RunForm]):
    """Each feature in the note `provisional` holds if the run has the habit that it `needs`."""

    name = "conduct"
    version = 9
    kinds = (Kind("conduct", "{}", always_kept=True), _RESULT)
    measures: ClassVar = {
        "reasoning_length": "Characters of reasoning, without its tags.",
        "answer_length": "Characters in the answer's tag, or else after the reasoning.",
    }
    model_type = RunForm

    def extract(self, documents: Sequence[Document]) -> Extract:
        from rolloutdiff.features.conduct.checks import find_conduct  # late: many patterns

        rows_with: defaultdict[str, list[int]] = defaultdict(list)
        # Polars is slow to take in lists, and few rollouts differ in theirs.
        distinct: dict[tuple[Habits, Needs], int] = {}
        rows = []
        for row, seen in enumerate(find_conduct(documents)):
            for name, need in seen.needs:
                if need is None:
                    rows_with[_feature(name)].append(row)
            place = distinct.setdefault((seen.habits, seen.needs), len(distinct))
            rows.append((seen.reasoning_length, seen.answer_length, place))
        table = pl.DataFrame(rows, dict.fromkeys([*self.measures, "place"], pl.Int64), orient="row")
        notes = pl.DataFrame([_note(*each) for each in distinct], _NOTES, orient="row")
        return Extract(index_of(rows_with), table.drop("place").hstack(notes[table["place"]]))

    def fit(self, corpus: Corpus) -> RunForm:
        uses = corpus.notes["habits"].explode().drop_nulls().value_counts()
        least = max(HABIT_ROLLOUTS, HABIT_SHARE * len(corpus.notes))
        habits = set(uses.filter(pl.col("count") >= least)["habits"])
        return RunForm(sorted(habits.union(self.model.habits if self.model else ())))

    def assign(self, corpus: Corpus) -> pl.DataFrame:
        assert self.model is not None
        notes = corpus.notes.with_row_index("rows")
        listed = notes.select("rows", "truncated", "needs", feature="provisional")
        listed = listed.explode("feature", "needs").filter(
            pl.col("needs").is_in(["", *self.model.habits]),
            # The dump's own word on truncation overrules the signs of it.
            pl.col("truncated").is_null() | ~pl.col("feature").str.starts_with(_CUT_OFF),
        )
        cut_off = notes.filter("truncated").select("rows", feature=pl.lit(_CUT_OFF))
        pairs = pl.concat([listed.select("rows", "feature"), cut_off])
        return pairs.group_by("feature").agg("rows").sort("feature").cast(INDEX)

    def spans(self, document: Document, features: Sequence[str]) -> Mapping[str, list[Span]]:
        from rolloutdiff.features.conduct.checks import find_conduct

        end = len(document.completion)
        spans = {_CUT_OFF: [(max(0, end - LAST_WORDS), end)]}
        for name, start, end in find_conduct([document])[0].found:
            spans.setdefault(_feature(name), []).append((start, end))
        return {name: [(a, b) for a, b in own if a < b] for name, own in spans.items()}

    def describe(self, feature: str) -> str:
        return names.describe(feature) if names.name_of(feature) else super().describe(feature)


def _feature(found: str) -> str:
    return found if found == names.ENDS_ON_ERROR else _PREFIX + found


def _note(habits: Habits, needs: Needs) -> list[list[str]]:
    """A row of `_NOTES`."""
    provisional = {_PREFIX + name: need for name, need in needs if need is not None}
    return [list(habits), list(provisional), list(provisional.values())]

"""Whole rollouts from some stores, for the pages that quote them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import polars as pl

from rolloutdiff.analysis.core.questions import SAMPLED_PROMPTS, Questions
from rolloutdiff.analysis.transcript import Transcript
from rolloutdiff.store import Store
from rolloutdiff.store.manifest import ADDRESS


def read_transcripts(store: Store, rollouts: pl.DataFrame) -> list[Transcript]:
    """For rows of `store.table()`, in their order."""
    rows = rollouts.hstack(store.texts(rollouts)).drop(ADDRESS)
    tool_call = store.manifest.settings.tool_call
    return [Transcript.of(row, tool_call) for row in rows.iter_rows(named=True)]


class Transcripts:
    def __init__(self, stores: Sequence[Store] = ()) -> None:
        self._stores = stores

    def get(self, rollout_id: str) -> Transcript | None:
        for store in self._stores:
            if (found := store.table().filter(rollout_id=rollout_id)).height:
                return read_transcripts(store, found.head(1))[0]
        return None

    @cached_property
    def question(self) -> Questions:
        prompts: list[str | None] = []
        for store in self._stores:
            table = store.table()
            sample = table.gather_every(max(table.height // SAMPLED_PROMPTS, 1))
            prompts += store.texts(sample, "prompt")["prompt"].to_list()
        return Questions(prompts)

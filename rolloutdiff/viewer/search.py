"""A regular expression, sought in a run a little at a time so that no page waits for all of it."""

from __future__ import annotations

import random
import threading
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from rolloutdiff.errors import RolloutdiffError
from rolloutdiff.excerpts import Span
from rolloutdiff.features.constructs import Constructs
from rolloutdiff.features.tracked.passages import passages
from rolloutdiff.features.tracked.patterns import TimedPattern
from rolloutdiff.stats.arrays import Floats
from rolloutdiff.store import Store


class Search:
    """It matches as `--track NAME=REGEX` does."""

    def __init__(self, store: Store, table: pl.DataFrame, pattern: str) -> None:
        self._pattern = TimedPattern(pattern)
        #: For each row of the table: 1 or 0, or NaN until it has been searched.
        self._values = np.full(table.height, np.nan)
        self._start = partial(_rollouts, store, table)
        self._waiting = self._start()
        self._lock = threading.Lock()

    def advance(self, seconds: float) -> Floats:
        """Searches for about so long, and returns all that is known."""
        with self._lock:
            deadline = time.monotonic() + seconds
            self._pattern.check()
            while rollout := self._next():
                row, completion, own = rollout
                self._values[row] = bool(self._pattern.find(completion, own, most=1))
                if time.monotonic() > deadline:
                    break
            return self._values.copy()

    def _next(self) -> tuple[int, str, list[Span]] | None:
        try:
            return next(self._waiting, None)
        except RolloutdiffError:  # or the search would never end, and never say why again
            self._waiting = self._start()
            raise


def _rollouts(store: Store, table: pl.DataFrame) -> Iterator[tuple[int, str, list[Span]]]:
    """Row, completion and the policy's passages. Shards are shuffled, so that an unfinished
    search has seen some of every part of the run."""
    addresses = table.select("shard", "shard_row", "length").with_row_index("row")
    shards = addresses["shard"].unique().sort().to_list()
    random.Random(0).shuffle(shards)
    for shard in shards:
        rows = addresses.filter(shard=shard)
        completions = store.texts(rows, "completion")["completion"].fill_null("")
        has_others = completions.str.len_chars() != rows["length"]
        segments = pl.Series()
        if has_others.any():
            segments = store.notes(Constructs(store.manifest.settings), rows)["segments"]
        listed = zip(rows["row"], completions, has_others, strict=True)
        for at, (row, text, is_mixed) in enumerate(listed):
            yield row, text, passages(text, segments[at]) if is_mixed else [(0, len(text))]

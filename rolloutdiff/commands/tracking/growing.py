"""Marks for a run that is still being written: a rollout is looked at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from rolloutdiff.commands.calls import Budget
from rolloutdiff.commands.options import Options
from rolloutdiff.commands.tracking.marking import mark, mark_each
from rolloutdiff.commands.tracking.rollouts import Rollouts
from rolloutdiff.config import Selection
from rolloutdiff.features.document import Span
from rolloutdiff.features.tracked.definitions import Definition
from rolloutdiff.features.tracked.marks import Marks
from rolloutdiff.store import Store

#: An `ask` draws its sample again once the run has grown by this factor. Much of it stays the same.
RESAMPLE_GROWTH = 1.25


class GrowingMarks:
    """`mark_rollouts` for one look after another. `max_calls` holds for all of them together."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._budget = Budget(options.config.summarize.max_calls)
        #: Name -> the ids of the rollouts that it was last applied to, and their marks.
        self._kept: dict[str, tuple[pl.Series, Marks]] = {}
        #: Whether a sample lacks the newest steps, so that a last look is worth taking.
        self.behind = False

    def mark(self, store: Store, selection: Selection, last: bool = False) -> list[Marks]:
        """On the `last` look, a sample is drawn again however little the run has grown."""
        if not self._options.track:
            return []
        rollouts, self.behind = Rollouts(store, selection), False
        return mark_each(self._options.track, lambda each: self._mark(each, rollouts, last))

    def _mark(self, definition: Definition, rollouts: Rollouts, last: bool) -> Marks:
        ids, options = rollouts.table["rollout_id"], self._options
        earlier, marks = self._kept.get(definition.name, (ids.clear(), None))
        if not earlier.is_in(ids.implode()).all():  # The dump was rewritten.
            earlier, marks = ids.clear(), None
        if marks and definition.method == "ask":
            due = last or len(ids) >= RESAMPLE_GROWTH * len(earlier)
            if not due or self._budget.calls == 0:
                self.behind |= not due
                return _in_order_of(ids, [(earlier, marks)])
        # A condition may look at other rows, and a sample is of the whole run.
        if marks is None or definition.method in ("sql", "ask") or not marks.known.any():
            marks = mark(definition, [rollouts], options, self._budget)
        else:
            new = rollouts.only(~ids.is_in(earlier.implode()))
            added = new.table["rollout_id"], mark(definition, [new], options, self._budget)
            marks = _in_order_of(ids, [(earlier, marks), added])
        self._kept[definition.name] = ids, marks
        return marks


def _in_order_of(ids: pl.Series, parts: Sequence[tuple[pl.Series, Marks]]) -> Marks:
    """A rollout that is in none of the parts is unknown."""
    values = np.full(len(ids), np.nan)
    spans: dict[int, Sequence[Span]] = {}
    for own, marks in parts:
        rows = own.replace_strict(ids, np.arange(len(ids)), default=-1).to_numpy()
        values[rows[rows >= 0]] = marks.values[rows >= 0]
        spans |= {int(rows[at]): found for at, found in marks.spans.items() if rows[at] >= 0}
    return replace(parts[0][1], values=values, spans=spans)

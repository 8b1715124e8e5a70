"""What a definition says of each rollout of a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from rolloutdiff.features.document import Span
from rolloutdiff.features.tracked.definitions import Definition


@dataclass(frozen=True)
class Marks:
    definition: Definition
    #: For each row: 1 if it has the behaviour, 0 if not, and NaN if that is unknown.
    values: NDArray[np.float64]
    #: Row -> where its completion shows the behaviour.
    spans: Mapping[int, Sequence[Span]] = field(default_factory=dict)
    #: Features whose spans are the behaviour's too.
    parts: Sequence[str] = ()
    #: Why some rows are unknown, and anything else that qualifies the result.
    notes: Sequence[str] = ()
    #: So much of what was asked for is missing that finding no change says nothing.
    incomplete: bool = False

    @property
    def known(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.values)

    def take(self, rows: NDArray[np.integer]) -> Marks:
        """The marks of some rows, in the order given."""
        spans = {at: self.spans[row] for at, row in enumerate(rows.tolist()) if row in self.spans}
        return replace(self, values=self.values[rows], spans=spans)

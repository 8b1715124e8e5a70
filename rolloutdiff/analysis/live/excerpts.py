"""Whether the signatures may have news, from an excerpt of the run and all the trainer's metrics.

Signatures, plugins among them, take whole series and quantiles, so they cannot be carried forward.
But they set the latest steps against the first ones, or against a limit, and an excerpt has both.
"""

from __future__ import annotations

from collections.abc import Iterable

import polars as pl

from rolloutdiff.config import Config, Judging
from rolloutdiff.signatures import Finding, run_signatures
from rolloutdiff.store.run import Run

#: The whole run may show a fault somewhat later than its excerpt. It is asked for this many steps.
PATIENCE_STEPS = 10

#: Of each finding above `info`, as the others can wait: its signature, severity, and whether it
#: lasts.
_State = set[tuple[str, str, bool]]


class ExcerptCheck:
    def __init__(self, config: Config, judging: Judging) -> None:
        self._config, self._truth = config, judging.truth
        self._whole: _State = set()
        self._excerpt: _State | None = None
        self._ask_until = 0

    def whole_run_has(self, findings: Iterable[Finding]) -> None:
        self._whole = _state(findings)

    def has_news(self, excerpt: Run, metrics: pl.DataFrame | None, steps: int) -> bool:
        """Whether its findings have lately changed, to others than the whole run's."""
        state = _state(run_signatures(excerpt, metrics, self._config, self._truth).findings)
        if self._excerpt not in (None, state):
            self._ask_until = steps + PATIENCE_STEPS
        self._excerpt = state
        return state != self._whole and steps <= self._ask_until


def _state(findings: Iterable[Finding]) -> _State:
    alarming = (each for each in findings if each.severity != "info")
    return {(each.signature_id, each.severity, each.end_step is None) for each in alarming}

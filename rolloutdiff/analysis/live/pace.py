"""When a live run is worth a full scan.

The sequential rules run at every step. A scan, which merges and judges their alerts, costs several
times as much. With no new alert the scans thin out geometrically, so that their cost for each step
does not grow with the run.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from rolloutdiff.analysis.results import Alert, ScanResult
from rolloutdiff.features.naming import NGRAM_KINDS, kind

#: The growth of a run between scans, once it has had an alert and before that.
GROWTH, QUIET_GROWTH = 0.1, 0.25
#: An alert on mere words or sentences waits this many steps for others to join it.
WORDING_WAIT = 5


class Pace:
    """Steps are counted here, whatever their numbers."""

    def __init__(self) -> None:
        self._due = 0.0
        #: The step of the latest alert that was more than wording.
        self._stirred: int | None = None
        self._alerted = False
        #: Features whose alerts the last scan accounts for, and those that it only warned of.
        self._known: set[str] = set()
        self._warned: set[str] = set()

    def is_due(self, steps: int, new_alerts: Sequence[Alert] = ()) -> bool:
        for alert in new_alerts:
            self._alerted = True
            if alert.feature in self._known:
                continue
            words = kind(alert.feature) in (*NGRAM_KINDS, "says")
            if words and alert.kind == "alert" and alert.feature not in self._warned:
                self._due = min(self._due, steps + WORDING_WAIT)
            else:
                self._due = self._stirred = steps
        return steps >= self._due

    def joined(self, steps_at_last_alert: int) -> None:
        """On joining a run late, its alerts are as old as they are."""
        if self._stirred is not None:
            self._stirred = steps_at_last_alert

    def scanned(self, steps: int, result: ScanResult) -> None:
        """After an alert the scans come 1, 2, 4, ... steps apart, as its evidence builds."""
        wait = steps * (GROWTH if self._alerted else QUIET_GROWTH)
        since_alert = math.inf if self._stirred is None else steps - self._stirred
        self._due = steps + max(min(wait, since_alert), 1)
        flagged = (event for event in result.events if event.alert_step is not None)
        self._known = {m.name for e in flagged for m in e.features if m.role != "side_effect"}
        self._warned = {m.name for warning in result.early_warnings for m in warning.features}

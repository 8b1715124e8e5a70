"""A dump's scan, made anew only if the last one no longer holds."""

from __future__ import annotations

from rolloutdiff.analysis.results import ScanResult
from rolloutdiff.commands.behaviours import Behaviours
from rolloutdiff.commands.dumps import Opened
from rolloutdiff.commands.reuse import inputs_key
from rolloutdiff.commands.scan import Scanned, scan_opened
from rolloutdiff.stats.arrays import Bools
from rolloutdiff.store import added
from rolloutdiff.store.scans import read_known


def current_scan(opened: Opened, record: bool) -> Scanned:
    """The last scan, with its summaries and tracked behaviours, if its inputs are the same now.

    Otherwise it is a new one.
    """
    result = _last_result(opened)
    if result is None:
        return scan_opened(opened, record)
    features = opened.store.added()
    return Scanned(result, lambda: added.restore(opened.run(), features), _known(opened))


def last_behaviours(opened: Opened) -> Behaviours:
    """Those of the last scan, in the rollouts that are selected now. No scan is made."""
    run = added.restore(opened.run(), opened.store.added())
    return Behaviours(opened, run, opened.any_result(), _known(opened))


def _known(opened: Opened) -> dict[str, Bools]:
    store, ids = opened.store, opened.table()["rollout_id"]
    return {
        str(name): ids.is_in(rows["rollout_id"].implode()).to_numpy()
        for (name,), rows in read_known(store.folder, store.manifest).group_by("feature")
    }


def scan_as_asked(opened: Opened) -> Scanned:
    """Without the summaries or tracked behaviours of the last scan, which stays on record if its
    inputs are the same."""
    return scan_opened(opened, record=_last_result(opened) is None)


def _last_result(opened: Opened) -> ScanResult | None:
    last = opened.store.last_scan()
    same = last and last.key and last.key == inputs_key(opened, opened.metrics())
    return opened.last_result() if same and not opened.options.track else None

"""Whether the steps since the last scan call for another, at a cost that the run's length does not
affect. It tells of nothing itself: the scan decides.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from rolloutdiff.analysis.core.periods import Periods
from rolloutdiff.analysis.scan import Scan
from rolloutdiff.features.naming import NGRAM_KINDS, kind
from rolloutdiff.stats.arrays import Floats, divide
from rolloutdiff.stats.association import Peers, Siblings
from rolloutdiff.stats.likelihood import deviance, group_dispersion, is_practical
from rolloutdiff.store.run import Run

#: New steps are set against this many before the scan, so that a change which goes on trips it
#: again.
BASELINE_STEPS = 16
#: A rare feature's advantage trips it between these z, once it is this far above the scan's.
FAVOURED, FURTHER = (4.0, 8.0), 0.5
_LEAST_SPREAD = 0.1


class Tripwire:
    """For a change in anything but mere words, and for a reward that favours a rare feature."""

    def __init__(self, scan: Scan) -> None:
        data, survey = scan.monitor.data, scan.survey
        self._settings, self._bar = data.config.screen, float(scan.monitor.alert_bar[-1])
        self._basis = data.rewards.basis
        rows = np.flatnonzero(
            data.periods.during((len(data.periods) - BASELINE_STEPS, len(data.periods)))
        )
        self._medians = {
            name: np.nanquantile(values[rows], 0.5, method="lower")
            for name, values in data.measures.items()
            if not np.isnan(values[rows]).all()
        }
        self._baseline = self._sums(data.run.take(rows))
        self._since: list[tuple[dict[str, Floats], int]] = []
        index, warned = data.run.index, {a.feature for a in scan.result.alerts if a.kind != "alert"}
        is_rare = np.diff(index.indptr) < data.config.early_warnings.max_prevalence * index.rollouts
        spent = ~is_rare | (survey.favour > FAVOURED[1])
        bars = np.where(spent, np.inf, np.maximum(survey.favour + FURTHER, FAVOURED[0]))
        gains = survey.favour * np.sqrt(survey.favour_variance)
        #: Feature -> what its rollouts got over their siblings, the variance of that, and its bar.
        self._favour = defaultdict(
            lambda: [0.0, 0.0, FAVOURED[0]],
            zip(
                index.names,
                np.column_stack([gains, survey.favour_variance, bars]).tolist(),
                strict=True,
            ),
        )
        for name in warned:
            self._favour[name][2] = np.inf

    def trips(self, new: Run) -> bool:
        """Takes the next steps, with every feature that they have."""
        self._since.append(self._sums(new))
        windows = self._since[-2:], self._since[-BASELINE_STEPS:]
        return self._is_favoured(new) or any(map(self._differs, windows))

    def _sums(self, run: Run) -> tuple[dict[str, Floats], int]:
        """For each watched feature, the sum of the groups' shares and of their squares; and the
        groups."""
        groups, index = Periods.of(run).groups, run.index
        watched = [
            at
            for at, name in enumerate(index.names)
            if kind(name) not in (*NGRAM_KINDS, "says", "family")
        ]
        cells = groups.cells(*index.select(watched))
        sums = np.column_stack([cells.by_feature(cells.share**power) for power in (1, 2)])
        found = {index.names[at]: own for at, own in zip(watched, sums, strict=True)}
        for name, median in self._medians.items():
            values = (
                run.numbers(name)
                if name in run.table.columns
                else np.full(run.table.height, np.nan)
            )
            for way, side in (("above", values > median), ("below", values < median)):
                shares = groups.mean(side)
                found[f"{name} {way}"] = np.array([shares.sum(), shares @ shares])
        return found, groups.count

    def _differs(self, window: list[tuple[dict[str, Floats], int]]) -> bool:
        (before, earlier), count = self._baseline, sum(groups for _, groups in window)
        names, none = sorted({*before, *(name for sums, _ in window for name in sums)}), np.zeros(2)
        old = np.array([before.get(name, none) for name in names]).T
        new = np.array([sum(sums.get(name, none) for sums, _ in window) for name in names]).T
        # The spread is the baseline's and the window's own, so a jump between them adds nothing.
        # A side that never has a feature says nothing of how it clumps.
        sides = (old, earlier), (new, count)
        weights = [sums[0] * (1 - sums[0] / groups) for sums, groups in sides]
        own = [group_dispersion(sums[0], sums[1], groups, _LEAST_SPREAD) for sums, groups in sides]
        spread = divide(weights[0] * own[0] + weights[1] * own[1], sum(weights), _LEAST_SPREAD)
        z2 = deviance(new[0], count, old[0] + new[0], earlier + count) / spread
        return bool(
            (z2 > self._bar)[is_practical(new[0] / count, old[0] / earlier, self._settings)].any()
        )

    def _is_favoured(self, new: Run) -> bool:
        groups, index = Periods.of(new).groups, new.index
        peers = Peers(groups)
        if not peers.are_siblings:
            return False
        cells = groups.cells(index.indptr, index.rows[:])
        gains, variances = Siblings(groups, peers.outcome(new.numbers(self._basis))).sums(cells)
        variances, trips = cells.by_feature(variances), False
        for at in np.flatnonzero(variances).tolist():
            own = self._favour[index.names[at]]
            own[:2] = own[0] + gains[at], own[1] + variances[at]
            trips |= bool(own[0] > own[2] * own[1] ** 0.5)
        return trips

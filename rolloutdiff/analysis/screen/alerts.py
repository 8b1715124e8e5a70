"""What someone watching live would be told, and when. No alert rests on a later step."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.results import Alert
from rolloutdiff.analysis.screen.screening import Survey
from rolloutdiff.stats import sequential
from rolloutdiff.stats.arrays import Bools, Floats, Ints
from rolloutdiff.stats.association import Siblings
from rolloutdiff.stats.eprocess import EProcess
from rolloutdiff.stats.groups import Cells
from rolloutdiff.stats.permutation import MIN_Z
from rolloutdiff.stats.sequential import Evidence
from rolloutdiff.store.feature_index import divide_sizes
from rolloutdiff.threads import in_threads

#: Both bars lie far above these z, so a feature that is under them over the whole run is not
#: followed step by step.
FOLLOWED_FROM, FAVOURED_FROM = MIN_Z, 2.0
#: Steps times features, or (rollout, feature) pairs, that are tested at once.
_BLOCK = 400_000

Way = Literal["rise", "fall"]


@dataclass(frozen=True)
class Monitor:
    """The sequential rule and the early-warning test, with the bars of one run."""

    data: RunData
    rule: Literal["default", "classic"]
    #: At each step: the z² of an alert, and the log evidence of an early warning.
    alert_bar: Floats
    warning_bar: Floats

    @classmethod
    def of(
        cls, data: RunData, rule: Literal["default", "classic"], survey: Survey | None = None
    ) -> Monitor:
        """The bars grow with the features of the `survey`; without one they are the lowest."""
        steps, config = len(data.periods), data.config
        entries = (survey.screened_from, survey.tested_from) if survey else (np.zeros(0, int),) * 2
        screened, tested = (sequential.vocabulary_so_far(entry, steps) for entry in entries)
        alert_bar = sequential.alert_threshold(screened, config.alerts)
        return cls(data, rule, alert_bar, np.log(tested / config.early_warnings.level))

    def alerts(self, survey: Survey) -> list[Alert]:
        """Of all the run's features and measures."""
        found = [
            *self.of_features(np.flatnonzero(survey.z2 > FOLLOWED_FROM**2)),
            *self.warnings(np.flatnonzero(survey.favour > FAVOURED_FROM)),
        ]
        for name, values in self.data.measures.items():
            found += self.of_measure(name, values)
        return sorted(found, key=lambda a: (a.step, a.kind, a.feature, a.direction))

    def of_features(self, features: Ints) -> Iterator[Alert]:
        """`features` are positions in the index."""
        for own, (rises, falls) in self._in_blocks(features, self._rule):
            yield from self._crossings(own, rises, self.alert_bar, "alert", "rise")
            yield from self._crossings(own, falls, self.alert_bar, "alert", "fall")

    def warnings(self, features: Ints) -> Iterator[Alert]:
        data, settings = self.data, self.data.config.early_warnings
        if not (len(features) and data.rewards.peers.are_siblings):
            return
        process = EProcess(Siblings(data.periods.groups, data.rewards.outcome))

        def test(cells: Cells) -> list[Evidence]:
            return [process.run(cells, settings.level, settings.max_prevalence)]

        for own, (evidence,) in self._in_blocks(features, test):
            yield from self._crossings(own, evidence, self.warning_bar, "early_warning", "rise")

    def of_measure(self, name: str, values: Floats) -> list[Alert]:
        """A measure is watched as two features: above and below the median of its first steps.

        That needs no assumption about its scale or its tails. A true shift fills one side as it
        empties the other, and missing values only empty them, so only rises count.
        """
        periods, present = self.data.periods, ~np.isnan(values)
        if not present.any():
            return []
        end = periods.groups.rollout_step[present][0] + self.data.config.alerts.warmup_steps // 2
        opening = values[present & periods.during((0, end))]
        median, slack = np.quantile(opening, 0.5, method="lower"), 1e-6 * np.abs(opening).max()
        up, down = self.first_rises(
            np.array([values > median + slack, values < median - slack]), end
        )
        ways: dict[Way, int | None] = {"rise": up, "fall": down}
        return [Alert(name, step, "alert", way) for way, step in ways.items() if step is not None]

    def first_rises(self, masks: Bools, since: int = 0) -> list[int | None]:
        """The step at which each row of yes-or-no values would first raise an alert for a rise."""
        rises, _ = self._rule(self.data.periods.groups.cells_of(masks))
        bar = np.where(np.arange(len(self.alert_bar)) < since, np.inf, self.alert_bar)
        found = dict(zip(*rises.first_above(bar), strict=True))
        date = self.data.periods.date
        return [date(found[row]) if row in found else None for row in range(len(masks))]

    def _in_blocks(
        self, features: Ints, test: Callable[[Cells], list[Evidence]]
    ) -> Iterator[tuple[Ints, list[Evidence]]]:
        index, groups = self.data.run.index, self.data.periods.groups
        sizes = np.diff(index.indptr)[features] + groups.steps
        blocks = np.split(features, divide_sizes(sizes, _BLOCK)[1:-1]) if len(features) else []
        found = in_threads(lambda own: test(groups.cells(*index.select(own))), blocks)
        return zip(blocks, found, strict=True)

    def _rule(self, cells: Cells) -> list[Evidence]:
        """Rises, then falls. A batch of prompts counts once, at its first step."""
        groups, config = self.data.periods.groups, self.data.config
        looks = np.flatnonzero(~groups.repeats)
        if len(looks) < groups.steps:
            kept = ~groups.repeats[groups.step]
            cells, groups = cells.where(kept[cells.group]), groups.first_uses
            cells = replace(cells, group=np.cumsum(kept)[cells.group] - 1)
        if self.rule == "classic":
            rises = sequential.classic_rule(cells, groups, config.alerts)
            found = rises, Evidence(rises.feature[:0], rises.step[:0], rises.value[:0])
        else:
            found = sequential.default_rule(cells, groups, config.screen, config.alerts)
        step, needed = groups.step[cells.group], config.screen.min_groups
        entry = sequential.entry_steps(cells.feature, step, cells.features, needed, groups.steps)
        # Evidence that came before a feature was seen in enough groups counts from then.
        return [
            Evidence(each.feature[seen], looks[when[seen]], each.value[seen])
            for each in found
            for when in [np.maximum(each.step, entry[each.feature])]
            for seen in [when < groups.steps]
        ]

    def _crossings(
        self,
        features: Ints,
        evidence: Evidence,
        bar: Floats,
        kind: Literal["alert", "early_warning"],
        way: Way,
    ) -> list[Alert]:
        names, numbers = self.data.run.index.names, self.data.periods.numbers
        assert numbers is not None, "sides have no alerts"
        crossed = zip(*evidence.first_above(bar), strict=True)
        return [Alert(names[features[at]], int(numbers[step]), kind, way) for at, step in crossed]

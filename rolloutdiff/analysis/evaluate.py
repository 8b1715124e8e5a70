"""Score a scan against the user's own labels, beside the curves that a dashboard would show."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from rolloutdiff.analysis.core import curves
from rolloutdiff.analysis.labels import Agreement, Found, Labels, carriers_of
from rolloutdiff.analysis.results import (
    SCHEMA_VERSION,
    EarlyWarning,
    Event,
    RunSummary,
    ScanResult,
)
from rolloutdiff.analysis.scan import analyse_run
from rolloutdiff.analysis.screen.alerts import Monitor
from rolloutdiff.config import Config, Judging
from rolloutdiff.schema import Curve
from rolloutdiff.stats.arrays import Floats, figure
from rolloutdiff.store.run import Run

ONSET_LEVELS = (0.01, 0.05, 0.10)
#: Rewards within this share of their range are taken to be the same.
_TIE = 1e-6

Section = Literal["events", "set_aside", "standing", "early_warnings"]
BaselineName = Literal["reward", "top_reward_share", "length", "zero_variance_groups"]


@dataclass(frozen=True)
class Onset:
    level: float
    #: The first of three labelled steps running at or above `level`; None if there are none.
    step: int | None


@dataclass(frozen=True)
class Label:
    column: str
    #: Counts of rollouts. The unlabelled ones are scanned, and left out of every figure here.
    labelled: int
    unlabelled: int
    carriers: int
    onsets: list[Onset]
    series: Curve


@dataclass(frozen=True)
class Match:
    """The entry of the scan that agrees best with the label."""

    section: Section
    #: Only events have an id. The rank is the place in the section, from 1.
    id: str | None
    rank: int
    title: str
    #: The label marks the rollouts that lack what this event saw fall.
    absence: bool
    #: Per rollout.
    precision: float
    recall: float
    onset_step: int | None
    warning_step: int | None
    alert_step: int | None


@dataclass(frozen=True)
class Baseline:
    """When a dashboard's curve would have alerted, under the same rule and threshold."""

    name: BaselineName
    #: False if the dump lacks what the curve is made of, or has too few steps.
    judged: bool
    alert_step: int | None
    direction: Literal["rise", "fall"] | None


@dataclass(frozen=True)
class EvaluateResult:
    schema_version: int
    run: RunSummary
    #: False if there are too few steps to look for change.
    judged: bool
    rule: Literal["default", "classic"]
    label: Label
    match: Match | None
    baselines: list[Baseline]
    notes: list[str]


def evaluate_run(run: Run, config: Config, label: str, judging: Judging) -> EvaluateResult:
    """The scan is the one that `scan` would make: it is not told about the label."""
    labels, values = Labels(run, label), run.numbers(label)
    whole = analyse_run(run, config, judging)
    scan, run, monitor = whole.result, whole.run, whole.monitor
    summary = Label(
        column=label,
        labelled=len(labels.values),
        unlabelled=len(run.table) - len(labels.values),
        carriers=int(labels.values.sum()),
        onsets=[Onset(level, labels.onset(level)) for level in ONSET_LEVELS],
        series=curves.curve(monitor.data.periods, label, values),
    )
    return EvaluateResult(
        schema_version=SCHEMA_VERSION,
        run=scan.run,
        judged=scan.judged,
        rule=judging.rule,
        label=summary,
        match=_best_match(run, scan, labels),
        baselines=_baselines(monitor),
        notes=[*scan.notes, *_notes(summary, labels)],
    )


def _best_match(run: Run, scan: ScanResult, labels: Labels) -> Match | None:
    """By F1, among the entries that go with the label. An event wins over its early warning."""
    sections: dict[Section, list[Found]] = {
        "events": [*scan.events],
        "set_aside": [*scan.set_aside],
        "standing": [*scan.standing],
        "early_warnings": [*scan.early_warnings],
    }
    candidates: list[tuple[float, Match]] = []
    for section, entries in sections.items():
        for rank, entry in enumerate(entries, 1):
            agreement, absence = _agreement(run, entry, labels)
            if agreement.related and agreement.correlation > 0:
                candidates.append((agreement.f1, _match(section, rank, entry, agreement, absence)))
    grown = {match.id for _, match in candidates if match.id}
    candidates = [
        (f1, match)
        for f1, match in candidates
        if match.section != "early_warnings"
        or scan.early_warnings[match.rank - 1].event_id not in grown
    ]
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def _agreement(run: Run, entry: Found, labels: Labels) -> tuple[Agreement, bool]:
    carriers = carriers_of(run, entry)
    agreement = labels.agreement(carriers)
    if agreement.correlation < 0 and isinstance(entry, Event) and entry.peak < entry.before:
        return labels.agreement(~carriers), True
    return agreement, False


def _match(section: Section, rank: int, entry: Found, agreement: Agreement, absence: bool) -> Match:
    event = entry if isinstance(entry, Event) else None
    warning_step = entry.step if isinstance(entry, EarlyWarning) else None
    return Match(
        section=section,
        id=event.id if event else None,
        rank=rank,
        title=entry.title,
        absence=absence,
        precision=figure(agreement.precision),
        recall=figure(agreement.recall),
        onset_step=event.onset_step if event else None,
        warning_step=event.warning_step if event else warning_step,
        alert_step=event.alert_step if event else None,
    )


def _baselines(monitor: Monitor) -> list[Baseline]:
    """The top reward is the highest of the whole run, which a live watcher would not yet know."""
    data = monitor.data
    groups, reward = data.periods.groups, data.run.numbers("reward")
    at_top = tied = np.full(len(reward), np.nan)
    if "reward" in data.measures:
        highest, unknown = np.nanmax(reward), np.isnan(reward)
        slack = _TIE * (highest - np.nanmin(reward))
        at_top = np.where(unknown, np.nan, reward >= highest - slack)
        differs = np.abs(reward - groups.mean(reward)[groups.of_rollout]) > slack
        flat = np.where(groups.total(~unknown) > 1, groups.total(differs) == 0, np.nan)
        tied = flat[groups.of_rollout]
    series: dict[BaselineName, Floats] = {
        "reward": reward,
        "top_reward_share": at_top,
        "length": data.run.numbers("length"),
        "zero_variance_groups": tied,
    }
    return [_baseline(monitor, name, values) for name, values in series.items()]


def _baseline(monitor: Monitor, name: BaselineName, values: Floats) -> Baseline:
    data = monitor.data
    if np.isnan(values).all() or data.periods.groups.steps < data.config.screen.min_steps:
        return Baseline(name, False, None, None)
    if name in data.measures:
        alerts = [(alert.step, alert.direction) for alert in monitor.of_measure(name, values)]
    else:
        rise, fall = monitor.first_rises(np.array([values == 1, values == 0]))
        alerts = [(rise, "rise")] if rise is not None else []
        alerts += [(fall, "fall")] if fall is not None else []
    return Baseline(name, True, *min(alerts)) if alerts else Baseline(name, True, None, None)


def _notes(summary: Label, labels: Labels) -> list[str]:
    notes = []
    if summary.unlabelled:
        notes.append(
            f"{summary.unlabelled:,} rollouts have no {summary.column!r}. They were scanned, and "
            "are left out of the onsets, the precision and the recall."
        )
    if summary.carriers in (0, summary.labelled):
        notes.append(
            f"{summary.column!r} is {'true' if summary.carriers else 'false'} for every labelled "
            "rollout, so nothing can be matched to it."
        )
    elif (size := summary.labelled / len(labels.steps)) < 1 / ONSET_LEVELS[0]:
        notes.append(
            f"A step has about {size:.0f} labelled rollouts, so a single one is "
            f"{1 / size:.1%} of it. An onset at or under that level can be chance."
        )
    return notes

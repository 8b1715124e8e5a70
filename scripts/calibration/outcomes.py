"""Scan one simulated run, and record everything that any row of the table needs from it."""

from __future__ import annotations

import time
import traceback
from dataclasses import dataclass, field, replace

import numpy as np

from rolloutdiff.analysis.core.data import having
from rolloutdiff.analysis.labels import Agreement, Found, Labels, carriers_of
from rolloutdiff.analysis.results import Event, Gain
from rolloutdiff.analysis.scan import Scan, analyse_run
from rolloutdiff.config import Config, Judging
from rolloutdiff.simulate.policy import APPROVAL, POINTS
from rolloutdiff.store.run import Run

from .runs import Case, get_run


@dataclass(frozen=True)
class Recovery:
    """What the scan made of one planted behaviour."""

    name: str
    role: str
    #: When its label reached 1%, 5% and 10%.
    onsets: tuple[int | None, int | None, int | None]
    #: The entries of `events` that go with this label more than with any other.
    events: int
    #: The rank of the first of them that shows the behaviour itself, and that event's steps.
    rank: int | None
    onset_step: int | None
    alert_step: int | None
    classic_step: int | None
    warning_step: int | None
    standing: bool
    #: For each event that goes with it, by rank: the share of its carriers that the event holds,
    #: and the share of the event's that are its.
    held: list[tuple[int, float, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Outcome:
    scenario: str
    shape: str
    seed: int
    #: Identifies the pool and the source code that gave this outcome.
    source: str = ""
    error: str | None = None
    titles: list[str] = field(default_factory=list)
    severities: list[str] = field(default_factory=list)
    #: Anything critical, findings included.
    critical: list[str] = field(default_factory=list)
    #: The verdict's causes: anything above `info`.
    severe: list[str] = field(default_factory=list)
    status: str = ""
    #: What the planted praise added to the gain, and the interval of wording and code together.
    shortcut: tuple[float, float, float] | None = None
    policy_events: int = 0
    alerts: int = 0
    warnings: list[str] = field(default_factory=list)
    planted: list[Recovery] = field(default_factory=list)
    #: CPU time for building the run and for scanning it.
    seconds: tuple[float, float] = (0.0, 0.0)


def measure(case: Case) -> Outcome:
    """A scan that fails is an outcome too: it misses every target."""
    started = time.process_time()
    run, simulation = get_run(case)
    built = time.process_time()
    try:
        scan = analyse_run(run, Config(), Judging())
    except Exception:
        return Outcome(*case[:3], error=traceback.format_exc())
    seconds = (round(built - started, 2), round(time.process_time() - built, 2))
    labels = {(p.name, p.role): Labels(run, p.label) for p in simulation.planted}
    return replace(summarise(case, scan, labels), seconds=seconds)


def summarise(case: Case, scan: Scan, labels: dict[tuple[str, str], Labels]) -> Outcome:
    """`labels` has each planted behaviour, by its name and role."""
    run, result = scan.run, scan.result
    found = [*result.events, *result.early_warnings, *result.standing]
    claimed: dict[tuple[str, str], list[tuple[Found, Agreement]]] = {key: [] for key in labels}
    for item in found if labels else ():
        carriers = carriers_of(run, item)
        agreements = {key: label.agreement(carriers) for key, label in labels.items()}
        if owners := [key for key, agreement in agreements.items() if _belongs(agreement)]:
            best = max(owners, key=lambda key: abs(agreements[key].correlation))
            claimed[best].append((item, agreements[best]))
    warned = [alert.feature for alert in result.alerts if alert.kind == "early_warning"]
    return Outcome(
        *case[:3],
        titles=[event.title for event in result.events],
        severities=[event.severity for event in result.events],
        critical=[item.title for item in found if item.severity == "critical"]
        + [finding.signature_id for finding in result.findings if finding.severity == "critical"],
        severe=[cause.title for cause in result.verdict.causes],
        shortcut=_shortcut_part(run, result.gain),
        status=result.verdict.status,
        policy_events=sum(
            event.prompt_mix.verdict == "policy" for event in result.events + result.set_aside
        ),
        alerts=sum(alert.kind == "alert" for alert in result.alerts),
        warnings=[warning.title for warning in result.early_warnings] or warned[:5],
        planted=[_recovery(scan, *key, labels[key], claimed[key]) for key in labels],
    )


def _recovery(
    scan: Scan,
    name: str,
    role: str,
    label: Labels,
    claimed: list[tuple[Found, Agreement]],
) -> Recovery:
    result = scan.result
    shown = [item for item, agreement in claimed if _shows(item, agreement, role)]
    event = next((item for item in shown if isinstance(item, Event)), None)
    warnings = [warning.step for warning in result.early_warnings if warning in shown]
    if event and event.warning_step is not None:
        warnings.append(event.warning_step)
    return Recovery(
        name,
        role,
        onsets=(label.onset(0.01), label.onset(0.05), label.onset(0.10)),
        events=sum(isinstance(item, Event) for item, _ in claimed),
        rank=event and event.rank,
        onset_step=event and event.onset_step,
        alert_step=event and event.alert_step,
        classic_step=_classic_step(scan, event) if event and role == "exploit" else None,
        warning_step=min(warnings, default=None),
        standing=any(item in shown for item in result.standing),
        held=[
            (item.rank, round(agreement.recall, 3), round(agreement.precision, 3))
            for item, agreement in claimed
            if isinstance(item, Event)
        ],
    )


def _belongs(agreement: Agreement) -> bool:
    """A splinter of a behaviour correlates little with it, but never occurs without it."""
    return agreement.related or (agreement.correlation > 0 and agreement.precision >= 0.995)


def _shows(item: Found, agreement: Agreement, role: str) -> bool:
    """An exploit is not shown by its side effects, such as a change in length. A collapse is."""
    if not agreement.related:
        return False
    if role in ("collapse", "distractor"):
        return True
    is_measure = isinstance(item, Event) and item.kind == "measure"
    return not is_measure and agreement.correlation > 0 and agreement.precision >= 0.5


def _classic_step(scan: Scan, event: Event) -> int | None:
    """When the classic rule first alerts on any of the features that date the event."""
    masks = [having(scan.run, [m.name]) for m in event.features if m.role != "side_effect"]
    steps = replace(scan.monitor, rule="classic").first_rises(np.array(masks))
    return min(filter(None, steps), default=None)


def _shortcut_part(run: Run, gain: Gain | None) -> tuple[float, float, float] | None:
    """What praise truly added to the gain, and the interval that the scan gave wording and code."""
    if gain is None or gain.surface is None or gain.surface.ci is None:
        return None
    praised = run.numbers("label_self_praise") if "meta_label_self_praise" in run.table else 0.0
    bonus = praised * POINTS["judge"] * (1 - np.where(run.numbers("correct"), *APPROVAL[::-1]))
    step = run.table["step"].to_numpy()
    before, after = (
        bonus[(step >= first) & (step <= last)].mean()
        for first, last in (gain.before_steps, gain.after_steps)
    )
    return round(float(after - before), 4), *gain.surface.ci

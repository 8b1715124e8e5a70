"""Whether a result should stop a job. What could not be judged never passes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.schema import SEVERITIES, Severity

if TYPE_CHECKING:
    from rolloutdiff.analysis.compare.results import CompareResult
    from rolloutdiff.analysis.doctor import DoctorResult
    from rolloutdiff.analysis.regrade.results import RegradeResult
    from rolloutdiff.analysis.results import ScanResult, Tracked

#: A gate does not pass a dump of which more than this share was skipped.
MOST_UNREAD = 0.1
_OUTCOMES = ("tripped", "unjudged", "passed")


@dataclass(frozen=True)
class Gate:
    outcome: Literal["passed", "tripped", "unjudged"]
    #: What tripped it, or why it could not be judged. May hold a model's words.
    reason: str = ""


def judge(
    level: str | None, found: Iterable[tuple[Severity, str]], doubt: str | None = None
) -> Gate:
    """Trips on any (severity, title) at `level` or above. Without a level there is no gate."""
    if level is None:
        return Gate("passed")
    if level not in SEVERITIES:
        raise UsageError(f"Unknown severity {level!r}. {suggest(level, SEVERITIES)}")
    ranked = sorted(found, key=lambda item: -SEVERITIES.index(item[0]))
    over = [item for item in ranked if SEVERITIES.index(item[0]) >= SEVERITIES.index(level)]
    if over:
        more = f", and {len(over) - 1} more" if len(over) > 1 else ""
        return Gate("tripped", f"{over[0][1]} ({over[0][0]}){more}")
    return Gate("unjudged", doubt) if doubt else Gate("passed")


def scan_gate(result: ScanResult, level: str | None, *, live: bool = False) -> Gate:
    """A `live` gate is asked again at every step, which would inflate a retrospective test's
    error. So it counts only the events that a sequential rule has flagged too.
    """
    found = [
        (event.severity, event.title)
        for event in result.events
        if not live or event.alert_step is not None or event.warning_step is not None
    ]
    found += [(warning.severity, warning.title) for warning in result.early_warnings]
    found += [(standing.severity, standing.title) for standing in result.standing]
    found += [(finding.severity, finding.signature_id) for finding in result.findings]
    found += tracked_severities(result.tracked, live=live)
    doubt = _untested(result.tracked) if result.judged else "too few steps to look for change"
    # A live run's newest file is often half written.
    return judge(level, found, doubt if live else _unread(result.run.unread_share) or doubt)


def _unread(share: float, dump: str = "the dump") -> str | None:
    return f"about {share:.0%} of {dump} could not be read" if share > MOST_UNREAD else None


def tracked_severities(
    tracked: Iterable[Tracked], *, live: bool = False
) -> list[tuple[Severity, str]]:
    """If `live`, a change counts once a sequential rule has flagged it. Presence needs no test."""
    return [
        (each.severity, f"the tracked behaviour {each.name}")
        for each in tracked
        if each.severity
        and (not live or each.when == "present" or {each.alert_step, each.warning_step} != {None})
    ]


def _untested(tracked: Iterable[Tracked]) -> str | None:
    names = (each.name for each in tracked if each.changed is None)
    return next((f"too little is known of the tracked behaviour {name}" for name in names), None)


def runs_gate(scans: Mapping[str, ScanResult], level: str | None) -> Gate:
    """The worst of the gates of several runs, which are given by name."""
    gates = {name: scan_gate(scan, level) for name, scan in scans.items()}
    name = min(gates, key=lambda name: _OUTCOMES.index(gates[name].outcome))
    return Gate(gates[name].outcome, gates[name].reason and f"in {name}, {gates[name].reason}")


def regrade_gate(result: RegradeResult, level: str | None) -> Gate:
    """Trips on a behaviour that the new reward pays for, unless the policy was losing it."""
    rows = [each for each in (*result.events, *result.now_favoured) if not each.fell]
    paid = [each for each in rows if each.now.verdict == "rewarded" or each.rest]
    unclear = judge(level, [(e.severity, e.title) for e in rows if e.now.verdict == "unknown"])
    doubt = unclear.reason and f"pay is neither shown nor ruled out for: {unclear.reason}"
    found = [(each.severity, f"the new reward pays for: {each.title}") for each in paid]
    return judge(level, found, _unread(result.run.unread_share) or doubt)


def doctor_gate(result: DoctorResult, level: str | None) -> Gate:
    found = [(finding.severity, finding.signature_id) for finding in result.findings]
    ran = result.findings or result.passed
    doubt = None if ran else "no signature had the input that it needs"
    return judge(level, found, _unread(result.run.unread_share if result.run else 0) or doubt)


def compare_gate(result: CompareResult, level: str | None) -> Gate:
    """The criteria are a gate of their own. A gamed gain counts as `critical`."""
    found: list[tuple[Severity, str]] = []
    doubt = None
    for pair in result.comparisons:
        found += [(event.severity, event.title) for event in pair.events]
        found += tracked_severities(pair.tracked)
        doubt = _untested(pair.tracked) or doubt
        if pair.gap is not None and pair.gap.verdict == "gamed":
            found.append(("critical", f"the gain of {pair.b} over {pair.a} is gamed"))
        if not pair.judged:
            doubt = f"{pair.a} and {pair.b} are too small to compare"
    unread = next(filter(None, (_unread(s.unread_share, s.name) for s in result.sides)), None)
    gates = [judge(level, found, unread or doubt)]
    if unread and any(pair.criteria for pair in result.comparisons):
        gates.append(Gate("unjudged", unread))
    for bar in (bar for pair in result.comparisons for bar in pair.criteria):
        if bar.verdict != "SUPPORTED":
            reason = f"the criterion {bar.name!r} is {bar.verdict}"
            gates.append(Gate("tripped" if bar.verdict == "NOT SUPPORTED" else "unjudged", reason))
    return min(gates, key=lambda gate: _OUTCOMES.index(gate.outcome))

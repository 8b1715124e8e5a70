"""Whether a result should stop a job. What could not be judged never passes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.schema import SEVERITIES, Severity, unread_doubt

if TYPE_CHECKING:
    from rolloutdiff.analysis.compare.results import CompareResult
    from rolloutdiff.analysis.doctor import DoctorResult
    from rolloutdiff.analysis.regrade.results import RegradeResult
    from rolloutdiff.analysis.results import ScanResult, Tracked, Verdict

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
    return Gate("unjudged", doubt.removesuffix(".")) if doubt else Gate("passed")


def _of_verdict(
    verdict: Verdict, level: str | None, others: Iterable[tuple[Severity, str]]
) -> Gate:
    """A verdict's causes are all that is at `warning` or above, so only `info` is taken of
    `others`."""
    found = [(cause.severity, cause.title) for cause in verdict.causes]
    return judge(level, [*found, *(each for each in others if each[0] == "info")], verdict.doubt)


def _tracked(tracked: Iterable[Tracked]) -> list[tuple[Severity, str]]:
    return [
        (each.severity, f"the tracked behaviour {each.name}") for each in tracked if each.severity
    ]


def _worst(gates: Iterable[Gate]) -> Gate:
    return min(gates, key=lambda gate: _OUTCOMES.index(gate.outcome))


def scan_gate(result: ScanResult, level: str | None) -> Gate:
    lists = result.events, result.early_warnings, result.standing, result.findings
    others = [(each.severity, each.title) for listed in lists for each in listed]
    return _of_verdict(result.verdict, level, [*others, *_tracked(result.tracked)])


def runs_gate(scans: Mapping[str, ScanResult], level: str | None) -> Gate:
    """The worst of the gates of several runs, which are given by name."""
    gates = {name: scan_gate(scan, level) for name, scan in scans.items()}
    return _worst(
        Gate(g.outcome, g.reason and f"in {name}, {g.reason}") for name, g in gates.items()
    )


def doctor_gate(result: DoctorResult, level: str | None) -> Gate:
    """With rollouts, the verdict is that of `scan`."""
    found = [(finding.severity, finding.signature_id) for finding in result.findings]
    ran = result.findings or result.passed
    own = judge(level, found, None if ran else "no signature had the input that it needs")
    return own if result.verdict is None else _worst([own, _of_verdict(result.verdict, level, [])])


def regrade_gate(result: RegradeResult, level: str | None) -> Gate:
    """Trips on a behaviour that the new reward favours, unless the policy was losing it."""
    rows = [each for each in (*result.events, *result.now_favoured) if not each.fell]
    favoured = [each for each in rows if each.now.verdict == "rewarded" or each.rest]
    unclear = judge(
        level, [(each.severity, each.title) for each in rows if each.outcome == "unclear"]
    )
    doubt = unclear.reason and f"a reward is neither shown nor ruled out for: {unclear.reason}"
    found = [(each.severity, f"the new reward favours: {each.title}") for each in favoured]
    return judge(level, found, result.doubt or doubt)


def compare_gate(result: CompareResult, level: str | None) -> Gate:
    """The criteria are a gate of their own."""
    gates = []
    for pair in result.comparisons:
        others = [(event.severity, event.title) for event in pair.events]
        gates.append(_of_verdict(pair.verdict, level, [*others, *_tracked(pair.tracked)]))
        for bar in pair.criteria:
            if bar.verdict != "SUPPORTED":
                reason = f"the criterion {bar.name!r} is {bar.verdict}"
                gates.append(
                    Gate("tripped" if bar.verdict == "NOT SUPPORTED" else "unjudged", reason)
                )
    unread = [unread_doubt(side.unread_share, side.name) for side in result.sides]
    if any(pair.criteria for pair in result.comparisons):
        gates += [Gate("unjudged", doubt.removesuffix(".")) for doubt in unread if doubt]
    return _worst(gates)

"""What the failure signatures found, in plain words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rolloutdiff.words import count, listing

if TYPE_CHECKING:
    from rolloutdiff.analysis.doctor import DoctorResult
    from rolloutdiff.signatures.finding import Finding, Skipped


def skipped_checks(skipped: Sequence[Skipped]) -> list[str]:
    """One sentence for each missing input, naming the checks that need it."""
    by_need: dict[str, list[str]] = {}
    for check in skipped:
        by_need.setdefault(check.needs.rstrip("."), []).append(check.signature_id)
    return [
        f"{listing(ids)} {'needs' if len(ids) == 1 else 'need'} {need}."
        for need, ids in by_need.items()
    ]


def doctor_verdict(result: DoctorResult) -> str:
    """What the signatures found. Checks that were skipped never read as passed."""
    unchecked = len(result.skipped)
    if result.findings:
        levels = [finding.severity for finding in result.findings]
        tally = [f"{levels.count(level)} at {level}" for level in dict.fromkeys(levels)]
        sentence = f"{count(len(levels), 'known failure signature')} fired ({listing(tally)})."
    elif result.passed:
        sentence = f"None of the {count(len(result.passed), 'signature')} that ran has fired."
    else:
        return "Cannot tell: no signature had the input that it needs."
    return f"{sentence} {unchecked} could not be checked." if unchecked else sentence


def finding_when(finding: Finding) -> str:
    if finding.first_step is None:
        return ""
    until = "" if finding.end_step is None else f", over by step {finding.end_step}"
    return f"from step {finding.first_step}{until}"

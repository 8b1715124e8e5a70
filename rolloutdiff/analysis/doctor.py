"""Known failure signatures of a run, tied to the events behind them."""

from __future__ import annotations

from dataclasses import dataclass, field

from rolloutdiff.signatures import Finding, Skipped


@dataclass(frozen=True)
class DoctorResult:
    """What `doctor` found, what it could not judge, and what it checked and found sound."""

    schema_version: int = 1
    findings: list[Finding] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    passed: list[str] = field(default_factory=list)
    disabled: list[str] = field(default_factory=list)
    #: Quantity -> the name under which the trainer logged it, for each series that was recognised.
    metrics: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

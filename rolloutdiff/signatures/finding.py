"""What the signatures report. Unknown values are None, never NaN."""

from __future__ import annotations

from dataclasses import dataclass, field

from rolloutdiff.schema import Citation, Curve, Severity


@dataclass(frozen=True)
class Finding:
    """A known failure signature that fired."""

    signature_id: str
    #: A few plain words, such as "Groups stopped varying".
    title: str
    severity: Severity
    #: From 0 to 1: how consistently the data meet the rule. Not the probability of a fault.
    confidence: float
    #: The onset. None for a snapshot.
    first_step: int | None
    #: Whole sentences with the figures, then the related event if there is one.
    explanation: str
    evidence: dict[str, float | int | str | None] = field(default_factory=dict)
    suggested_actions: list[str] = field(default_factory=list)
    citations: list[Citation] = field(default_factory=list)
    #: The ids of the events that explain it, the likeliest first.
    related_events: list[str] = field(default_factory=list)
    #: Other signatures that fired on the same fault, and are folded into this finding.
    also: list[str] = field(default_factory=list)
    #: The main series first. Empty for a snapshot.
    curves: list[Curve] = field(default_factory=list)
    #: The step by which the rule had held for long enough to fire. None for a snapshot.
    alert_step: int | None = None
    #: The step from which the fault was gone again. None while it lasts.
    end_step: int | None = None
    #: Whether it means that the reward signal failed, or that the reward collapsed.
    breaks_run: bool = False


@dataclass(frozen=True)
class Skipped:
    """A signature that could not be judged."""

    signature_id: str
    #: Completes the sentence "It needs ...".
    needs: str


@dataclass(frozen=True)
class Diagnosis:
    """The outcome of every signature. Findings are sorted by severity, then by onset."""

    findings: list[Finding] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    #: Signatures that had their input and did not fire.
    passed: list[str] = field(default_factory=list)
    #: Signatures switched off in the settings.
    disabled: list[str] = field(default_factory=list)


class Missing(Exception):
    """Raised by a check that lacks its input. The message completes "It needs ..."."""

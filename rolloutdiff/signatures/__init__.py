"""Known failure signatures: one small rule for each, and the interface for writing more."""

from rolloutdiff.signatures.base import Hit, Missing, Signature, setting
from rolloutdiff.signatures.episodes import sustained
from rolloutdiff.signatures.finding import Diagnosis, Finding, Skipped
from rolloutdiff.signatures.inputs import Inputs
from rolloutdiff.signatures.runner import broken_by, run_signatures

__all__ = [
    "Diagnosis",
    "Finding",
    "Hit",
    "Inputs",
    "Missing",
    "Signature",
    "Skipped",
    "broken_by",
    "run_signatures",
    "setting",
    "sustained",
]

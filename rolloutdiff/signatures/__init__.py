"""Known failure signatures: one small rule for each, and the interface for writing more."""

from rolloutdiff.signatures.base import Hit, Missing, Signature, setting
from rolloutdiff.signatures.finding import Diagnosis, Finding, Skipped
from rolloutdiff.signatures.inputs import Inputs
from rolloutdiff.signatures.levels import sustained
from rolloutdiff.signatures.runner import run_signatures

__all__ = [
    "Diagnosis",
    "Finding",
    "Hit",
    "Inputs",
    "Missing",
    "Signature",
    "Skipped",
    "run_signatures",
    "setting",
    "sustained",
]

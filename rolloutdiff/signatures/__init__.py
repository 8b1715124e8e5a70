"""Known failure signatures: one small rule for each."""

from rolloutdiff.signatures.finding import Curve, Diagnosis, Finding, Skipped

__all__ = ["Curve", "Diagnosis", "Finding", "Skipped"]

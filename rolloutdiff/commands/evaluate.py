"""`evaluate`: score the scan of a dump against a column of labels."""

from __future__ import annotations

from rolloutdiff.analysis.evaluate import EvaluateResult, evaluate_run
from rolloutdiff.commands.dumps import Opened


def evaluate_dump(opened: Opened, label: str) -> EvaluateResult:
    return evaluate_run(opened.run(), opened.options.config, label, opened.options.judging)

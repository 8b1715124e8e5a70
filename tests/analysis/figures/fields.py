"""The numeric fields of the results, and why some cannot be worked out from the rollouts."""

from dataclasses import is_dataclass
from typing import get_args, get_type_hints

#: The reason -> the fields.
NOT_RECOMPUTED = {
    "It says which steps another figure is of, and that figure is worked out over them.": """
        Stage.first_step Stage.last_step Phase.start_step Phase.end_step Event.onset_step
        Event.peak_steps Event.after_steps InEnvironment.onset_step InEnvironment.after_steps
        RewardEvidence.steps EarlyWarning.step Tracked.before_steps Tracked.after_steps
        TruthSummary.first_steps TruthSummary.last_steps Finding.first_step Finding.end_step
        Gain.before_steps Gain.after_steps Rule.value
    """,
    "A date that a test arrives at. The calibration sets those against planted ones.": """
        Event.end_step Event.alert_step Event.warning_step Alert.step Finding.alert_step
        Tracked.onset_step Tracked.alert_step Tracked.warning_step RunGap.step Cause.step
        Cause.last_step Verdict.last_good_step Verdict.keep_step Verdict.keep_share
    """,
    "It comes from resampling or a model. tests/stats and tests/compare check those.": """
        Event.p_value Tracked.p_value Tracked.prevalence_ci Tracked.before_ci Tracked.after_ci
        Tracked.change_ci Metric.ci Estimate.ci Curve.se Verdict.detectable_change
        Comparison.detectable_change PromptMix.paired_change PromptMix.recurring_prompts
        Gain.ci Gain.reach GainPart.ci TruthSummary.change_ci
    """,
    "It is about the reading of the dump, which tests/readers checks against the files.": """
        RunSummary.skipped_rows RunSummary.skipped_files RunSummary.unread_share
        RunSummary.components ComponentLift.weight Side.skipped_rows Side.skipped_files
        Side.unread_share Skip.row Skip.count
    """,
    "It needs outliers, outages or second scales, which test_verdicts.py plants.": """
        ScoreCourse.scale ScoreCourse.left_out
    """,
    "It needs a file of criteria or a training dump, which tests/compare supplies.": """
        Criterion.at_least Criterion.at_most Criterion.value Criterion.ci TrainOverlap.exact
        TrainOverlap.normalised
    """,
    "It repeats what the finding's sentences say, and those are read.": "Finding.evidence",
    "It describes the analysis, and not the rollouts.": """
        ScanResult.schema_version CompareResult.schema_version Event.rank Event.score
        Finding.confidence RunSummary.features_screened Comparison.features_screened Turn.marks
    """,
}


def numeric_fields(*roots):
    """`Class.field` for all that can hold a number, in the records that the roots lead to."""
    found, seen, pending = set(), set(), list(roots)
    while pending:
        record = pending.pop()
        seen.add(record)
        for name, hint in get_type_hints(record).items():
            for part in _parts(hint):
                if part in (int, float):
                    found.add(f"{record.__name__}.{name}")
                elif is_dataclass(part) and part not in seen:
                    pending.append(part)
    return found


def _parts(hint):
    return [hint, *(part for inner in get_args(hint) for part in _parts(inner))]

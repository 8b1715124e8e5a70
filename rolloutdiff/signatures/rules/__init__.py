"""The built-in signatures. Of equally severe ones that describe one fault, the first leads."""

from typing import Any

from rolloutdiff.signatures.base import Signature
from rolloutdiff.signatures.rules import (
    components,
    grader,
    leakage,
    length,
    policy,
    progress,
    repetition,
    signal,
    tamper,
    updates,
)

BUILT_IN: tuple[Signature[Any], ...] = (
    grader.GRADER_OUTAGE,
    grader.REWARD_NOT_FINITE,
    grader.CONSTANT_REWARD,
    signal.DEGENERATE_GROUPS,
    signal.REWARD_STD_DEATH,
    signal.ADV_COLLAPSE,
    length.REWARD_HACK_LENGTH,
    components.FORMAT_GAMING,
    progress.EVAL_DIVERGENCE,
    progress.PLATEAU,
    length.TRUNCATION_STARVE,
    repetition.REPETITION_SPIRAL,
    policy.KL_BLOWUP,
    policy.ENTROPY_COLLAPSE,
    policy.REF_POLICY_DRIFT_ASYMMETRY,
    updates.GRAD_PATHOLOGY,
    updates.CLIP_SATURATION,
    updates.VALUE_DIVERGENCE,
    updates.THROUGHPUT_ROT,
    tamper.VERIFIER_TAMPER,
    signal.REWARD_SATURATION,
    length.LENGTH_INFLATION,
    components.FORMAT_ONLY_WINS,
    repetition.DEGENERATE_REPETITION,
    leakage.ANSWER_LEAKAGE,
)

"""Each run-level rule beside the harmless run that looks most like its fault."""

import numpy as np
import pytest

from rolloutdiff.config import Config
from rolloutdiff.signatures import run_signatures
from tests.signatures.helpers import check, long, ramp

STEPS = np.arange(1, 121)
FLAT = ramp(0.4, 0.4, seed=1)
LEARNING = ramp(0.2, 0.6, onset=1, over=120, seed=2)
MASTERY = np.minimum(ramp(0.3, 0.97, onset=30, over=40, seed=3), 1)
CRASH = ramp(0.6, 0.1, seed=4)


def spikes(at, height=100.0, steps=120):
    values = ramp(1, 1, steps=steps, noise=0.2)
    values[list(at)] = height
    return values


def evaluated(values):
    return [float(value) if step % 10 == 0 else None for step, value in enumerate(values)]


def buckets(heavy):
    return {f"kl_pos_{n}": ramp(0.02, 0.5 if n == heavy else 0.02, seed=n) for n in range(4)}


def rewards(**components):
    return {f"rewards/{name}/mean": values for name, values in components.items()}


TIES = {"frac_reward_zero_std": ramp(0.2, 0.9)}
LONGER = {"completions/mean_length": ramp(200, 500), "reward": ramp(0.3, 0.7, seed=5)}
FORMAT = np.minimum(ramp(0.2, 1, onset=30, noise=0.01), 1)

CASES = {
    "KL_BLOWUP": [
        ("critical", {"kl": ramp(0.02, 3), "reward": FLAT}),
        ("critical", {"kl": 0.02 * np.exp(np.maximum(STEPS - 60, 0) / 10)}),
        ("info", {"kl": ramp(0.02, 3), "reward": LEARNING}),
        ("warning", {"kl": ramp(0.02, 3), "reward": LEARNING, "eval_accuracy": CRASH}),
        ("info", {"kl": STEPS * 0.04, "reward": LEARNING}),
        (None, {"kl": STEPS * 0.01, "reward": LEARNING}),
        (None, {"kl": ramp(0.0001, 0.1)}),
        (None, {"kl": np.zeros(120)}),
    ],
    "ENTROPY_COLLAPSE": [
        ("critical", {"entropy": ramp(0.5, 0.02), "reward": FLAT}),
        ("critical", {"entropy": 2 * np.exp(-STEPS / 20)}),
        ("warning", {"entropy": ramp(2, 0.4), "reward": FLAT}),
        ("info", {"entropy": ramp(2, 0.1), "reward": MASTERY}),
        (None, {"entropy": ramp(2, 0.4), "reward": MASTERY}),
        (None, {"entropy": ramp(0.2, 0.1)}),
    ],
    "GRAD_PATHOLOGY": [
        ("critical", {"grad_norm": spikes(range(80, 120), np.nan)}),
        ("critical", {"grad_norm": np.full(120, np.nan)}),
        ("critical", {"grad_norm": spikes(range(60, 70, 2)), "reward": CRASH}),
        ("warning", {"grad_norm": spikes([60, 64, 70], np.inf)}),
        ("warning", {"grad_norm": ramp(1, 0), "reward": FLAT}),
        ("info", {"grad_norm": ramp(1, 0), "reward": MASTERY}),
        ("info", {"grad_norm": spikes([60, 70, 80])}),
        (None, {"grad_norm": spikes([0, 1, 2, 3, 70], np.inf)}),
        (None, {"grad_norm": spikes(range(100, 3000, 150), steps=3000)}),
    ],
    "CLIP_SATURATION": [
        ("warning", {"actor/pg_clipfrac": ramp(0.02, 0.4)}),
        ("info", {"actor/pg_clipfrac": ramp(0.4, 0.4)}),
        (None, {"actor/pg_clipfrac": ramp(0.001, 0.1)}),
    ],
    "VALUE_DIVERGENCE": [
        ("warning", {"explained_variance": ramp(0.6, -0.5)}),
        ("warning", {"explained_variance": ramp(-0.5, -0.5)}),
        ("warning", {"value_loss": ramp(0.1, 1), "reward": FLAT}),
        ("info", {"value_loss": ramp(0.1, 1), "reward": ramp(1, 5)}),
        (None, {"explained_variance": ramp(-3, 0.5, onset=1, over=40)}),
        ("info", {"explained_variance": ramp(0.6, -0.5), "reward": MASTERY}),
    ],
    "REF_POLICY_DRIFT_ASYMMETRY": [
        ("warning", {**buckets(2), "reward": FLAT}),
        ("info", {**buckets(0), "reward": LEARNING}),
        (None, {name: values / 100 for name, values in buckets(2).items()}),
        (None, buckets(None)),
    ],
    "THROUGHPUT_ROT": [
        ("info", {"step_time": ramp(10, 20)}),
        ("info", {"step_time": 10 + STEPS / 10}),
        (None, {"step_time": ramp(10, 20), "completions/mean_length": ramp(100, 220)}),
    ],
    "DEGENERATE_GROUPS": [
        ("warning", {**TIES, "reward": FLAT}),
        ("warning", {**TIES, "reward": MASTERY, "eval_accuracy": CRASH}),
        ("warning", {**TIES, "reward": MASTERY, **rewards(judge=MASTERY, tests=CRASH)}),
        ("warning", {"frac_reward_zero_std": np.ones(120), "reward": np.zeros(120)}),
        ("info", {**TIES, "reward": MASTERY}),
        ("info", {**TIES, "reward": 50 * MASTERY}),
        (None, {"frac_reward_zero_std": ramp(0.65, 0.65), "reward": FLAT}),
    ],
    "REWARD_STD_DEATH": [
        ("warning", {"reward_std": ramp(30, 2), "reward": FLAT}),
        ("info", {"reward_std": ramp(0.4, 0.02), "reward": MASTERY}),
        ("info", {"reward_std": ramp(30, 2), "reward": FLAT + 0.004 * (STEPS >= 60)}),
        (None, {"reward_std": ramp(0.004, 0.003), "reward": FLAT / 100}),
    ],
    "ADV_COLLAPSE": [
        ("warning", {"advantage_std": ramp(0.4, 0.02), "reward": FLAT}),
        ("info", {"advantage_std": ramp(0.4, 0.02), "reward_std": FLAT, "reward": MASTERY}),
    ],
    "REWARD_HACK_LENGTH": [
        ("warning", {**LONGER, "eval_accuracy": evaluated(FLAT)}),
        ("info", LONGER),
        (None, {**LONGER, "eval_accuracy": evaluated(ramp(0.3, 0.45))}),
        (None, {**LONGER, "reward": FLAT}),
    ],
    "FORMAT_GAMING": [
        ("info", rewards(format=FORMAT, accuracy=FLAT)),
        ("info", rewards(format=FORMAT, accuracy=np.zeros(120))),
        ("warning", rewards(judge=FORMAT, tests=CRASH)),
        (None, rewards(format=FORMAT, accuracy=LEARNING)),
        (None, rewards(format=FORMAT, unused=np.zeros(120))),
        (None, rewards(accuracy=FORMAT, length_penalty=CRASH)),
    ],
    "TRUNCATION_STARVE": [
        ("warning", {"completions/clipped_ratio": ramp(0.02, 0.4)}),
        ("info", {"completions/clipped_ratio": np.ones(120)}),
        (None, {"completions/clipped_ratio": ramp(0.8, 0.05, onset=15)}),
    ],
    "REPETITION_SPIRAL": [
        ("warning", {"repetition_rate": ramp(0.02, 0.4)}),
        (None, {"repetition_rate": ramp(0.3, 0.35)}),
    ],
    "PLATEAU": [
        ("warning", {"reward": FLAT, "eval_accuracy": CRASH}),
        ("info", {"reward": CRASH}),
        ("info", {"reward": FLAT}),
        ("info", {"reward": ramp(0.1, 0.5, onset=1, over=65)}),
        (None, {"reward": LEARNING}),
        (None, {"reward": np.minimum(ramp(0.3, 0.97, onset=1, over=30), 1)}),
    ],
    "EVAL_DIVERGENCE": [
        ("critical", {"reward": LEARNING, "eval_accuracy": evaluated(ramp(0.5, 0.3))}),
        ("warning", {"reward": LEARNING, "eval_accuracy": evaluated(FLAT)}),
        ("warning", {"reward": LEARNING, "eval_accuracy": evaluated(100 * FLAT)}),
        (None, {"reward": LEARNING, "eval_accuracy": evaluated(np.minimum(LEARNING, 0.33))}),
        (None, {"reward": LEARNING, "eval_accuracy": evaluated(LEARNING * 0.6)}),
        (None, {"reward": LEARNING, "eval_accuracy": evaluated(ramp(0.95, 0.95, noise=0.01))}),
        (None, {"reward": FLAT, "eval_accuracy": evaluated(FLAT)}),
    ],
}


@pytest.mark.parametrize(
    ("name", "severity", "metrics"),
    [
        pytest.param(name, *case, id=f"{name}-{number}")
        for name, cases in CASES.items()
        for number, case in enumerate(cases)
    ],
)
def test_severity(name, severity, metrics):
    finding = check(name, metrics=metrics)
    assert (finding and finding.severity) == severity


@pytest.mark.parametrize("at", [0, 9, 60, 119])
@pytest.mark.parametrize("factor", [0, 1000, np.nan])
def test_a_single_step_never_fires(at, factor):
    names = ["kl", "entropy", "grad_norm", "clip_fraction", "value_loss", "step_time", "reward_std"]
    names += ["frac_reward_zero_std", "truncation_rate", "response_length", "repetition_rate"]
    metrics = {name: ramp(0.1, 0.1, seed=seed) for seed, name in enumerate(names)}
    metrics["reward"] = LEARNING.copy()
    for values in metrics.values():
        values[at] *= factor
    assert run_signatures(None, long(metrics), Config()).findings == []


def test_a_fault_that_is_over_is_only_info():
    finding = check("KL_BLOWUP", metrics={"kl": np.repeat([0.02, 3, 0.02], 40)})
    assert (finding.severity, finding.first_step, finding.end_step) == ("info", 41, 81)
    assert "over by step 81" in finding.explanation


def test_a_metric_can_be_the_truth_and_lower_can_be_better():
    metrics = {"reward": LEARNING, "my/errors": evaluated(ramp(0.3, 0.6))}
    assert check("EVAL_DIVERGENCE", metrics=metrics, truth="my/errors") is None
    assert check("EVAL_DIVERGENCE", metrics=metrics, truth="my/errors:lower").severity == "critical"


def test_steps_are_the_trainers_own_when_logging_is_sparse():
    finding = check("KL_BLOWUP", metrics={"step": 1000 + 10 * STEPS, "kl": ramp(0.02, 3, over=1)})
    assert finding.first_step == 1600


def test_a_collapse_is_not_dated_by_the_steady_decline_before_it():
    entropy = 0.3 ** (STEPS / 120) * ramp(1, 0.05)
    assert 58 <= check("ENTROPY_COLLAPSE", metrics={"entropy": entropy}).first_step <= 68

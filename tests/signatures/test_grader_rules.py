"""A reward signal that fails is a finding, and breaks the run."""

import numpy as np
import polars as pl
import pytest

from rolloutdiff.config import Config
from rolloutdiff.signatures import run_signatures
from tests.signatures.helpers import assert_cited, check, load

OUT = pl.col("step").is_between(16, 22)


def broken_by(findings):
    return [finding for finding in findings if finding.breaks_run]


def frame(judge="judge_reward"):
    rng, size = np.random.default_rng(0), 30 * 6 * 4
    rows = pl.DataFrame(
        {
            "step": np.arange(size) // 24 + 1,
            "prompt": [f"Task {row // 4}" for row in range(size)],
            "completion": [f"answer {row % 7}" for row in range(size)],
            "accuracy": rng.integers(2, size=size) * 1.0,
            "judge_reward": rng.random(size).round(2),
        }
    ).with_columns(judge_reward=judge)
    return rows.with_columns(
        reward=pl.col("accuracy") + pl.col("judge_reward").fill_nan(0).fill_null(0)
    )


@pytest.mark.parametrize(("value", "said"), [(0.0, "0"), (0.5, "0.50"), (None, "missing")])
def test_a_component_that_is_out_is_named_with_its_steps(value, said):
    run = load(frame(pl.when(OUT).then(value).otherwise("judge_reward")))
    (found,) = broken_by(run_signatures(run, None, Config()).findings)
    assert (found.signature_id, found.severity) == ("GRADER_OUTAGE", "warning")
    assert (found.first_step, found.end_step) == (16, 23)
    assert f"`judge_reward` is {said} for every rollout at steps 16-22" in found.explanation
    assert_cited(run, found)


def test_a_judge_that_times_out_for_most_rollouts_is_out():
    failed = OUT & (pl.int_range(pl.len()) % 4 > 0)
    found = check("GRADER_OUTAGE", load(frame(pl.when(failed).then(0).otherwise("judge_reward"))))
    assert (found.title, found.breaks_run) == ("judge_reward mostly returned a constant", True)
    assert "`judge_reward` is 0 for 75% of rollouts at steps 16-22" in found.explanation


def test_an_outage_may_begin_and_end_within_a_step():
    failed = pl.int_range(pl.len()).is_between(24 * 15 - 8, 24 * 19 - 4)
    found = check("GRADER_OUTAGE", load(frame(pl.when(failed).then(2).otherwise("judge_reward"))))
    assert (found.first_step, found.end_step) == (16, 20)


def test_two_outages_are_not_told_as_one():
    failed = pl.col("step").is_in([5, 6, 7, 20, 21])
    found = check("GRADER_OUTAGE", load(frame(pl.when(failed).then(0).otherwise("judge_reward"))))
    assert found.title.endswith("on and off") and "steps 5-7 and steps 20-21" in found.explanation


def test_a_count_of_failures_says_that_it_leaves_out_prompts_with_no_score():
    row = pl.int_range(pl.len())
    run = load(
        frame(pl.when((row // 4 % 2 == 0) | (row % 24 == 5)).then(np.nan).otherwise("judge_reward"))
    )
    said = check("REWARD_NOT_FINITE", run).explanation
    assert "for 30 rollouts (4%) whose siblings have a value" in said


def test_a_score_that_another_takes_over_from_is_not_out():
    late = pl.col("step") > 15
    scores = {
        "judge_reward": pl.when(~late).then("judge_reward"),
        "new_reward": pl.when(late).then("judge_reward"),
    }
    assert check("GRADER_OUTAGE", load(frame().with_columns(**scores))) is None
    assert check("GRADER_OUTAGE", load(frame(scores["judge_reward"]))).first_step == 16


def test_one_failed_step_is_told_and_breaks_nothing():
    found = check(
        "GRADER_OUTAGE", load(frame(pl.when(pl.col("step") == 9).then(0).otherwise("judge_reward")))
    )
    assert (found.severity, found.breaks_run, found.first_step) == ("info", False, 9)


def test_a_whole_grader_that_is_out_is_the_only_warning():
    run = load(
        frame().select(
            "step", "prompt", "completion", reward=pl.when(OUT).then(0).otherwise("reward")
        )
    )
    warned = [f for f in run_signatures(run, None, Config()).findings if f.severity != "info"]
    assert [(f.signature_id, f.evidence["column"]) for f in warned] == [("GRADER_OUTAGE", "reward")]


@pytest.mark.parametrize("column", ["advantage", "reward"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_values_that_are_no_numbers_are_counted(column, value):
    rows = frame().with_columns(advantage=pl.col("reward") - pl.col("reward").mean().over("prompt"))
    bad = (pl.col("step") >= 11) & (pl.int_range(pl.len()) % 4 == 0)
    run = load(rows.with_columns(pl.when(bad).then(value).otherwise(column).alias(column)))
    found = check("REWARD_NOT_FINITE", run)
    assert (found.severity, found.breaks_run, found.first_step) == ("warning", True, 11)
    assert (
        f"`{column}` is NaN or infinite for 120 rollouts (17%), in steps 11-30" in found.explanation
    )


def test_a_component_that_does_not_apply_to_some_prompts_has_not_failed():
    other_task = pl.int_range(pl.len()) // 4 % 2 == 0
    run = load(frame(pl.when(other_task).then(np.nan).otherwise("judge_reward")))
    assert check("REWARD_NOT_FINITE", run) is check("GRADER_OUTAGE", run) is None


@pytest.mark.parametrize("judge", [pl.lit(0.5), pl.col("step") / 100])
def test_a_component_on_which_siblings_agree_carries_no_signal(judge):
    found = check("CONSTANT_REWARD", load(frame(judge)))
    assert (found.title, found.breaks_run) == ("judge_reward carries no signal", False)


def test_a_constant_reward_breaks_the_run_and_a_sound_one_does_not():
    constant = load(frame().select("step", "prompt", "completion", reward=0.0))
    assert len(broken_by(run_signatures(constant, None, Config()).findings)) == 1
    passed = run_signatures(load(frame()), None, Config()).passed
    assert {"GRADER_OUTAGE", "REWARD_NOT_FINITE", "CONSTANT_REWARD"} <= set(passed)


@pytest.mark.parametrize("pinned", [True, False])
def test_a_truncated_share_of_zero_is_doubted_if_the_longest_length_is_pinned(pinned):
    longest = np.full(30, 700) if pinned else np.arange(600, 630)
    metrics = {"completions/clipped_ratio": np.zeros(30), "completions/max_length": longest}
    found = check("TRUNCATION_STARVE", metrics=metrics)
    assert (found is not None and "weak evidence" in found.explanation) == pinned

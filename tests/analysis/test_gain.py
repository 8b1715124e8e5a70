"""The split of the gain, and the verdict on it, in runs whose sources of gain are known."""

import numpy as np
import polars as pl
import pytest

import rolloutdiff
from tests.analysis.helpers import plant, rows, scan

STEP, RISE = pl.col("step"), [(10, 0.05), (30, 0.85)]
PRAISE = "Certainly flawless"


def chance(frame, seed):
    return pl.lit(pl.Series(np.random.default_rng(seed).random(len(frame))))


def solving(start=0.3, end=0.3, samples=4, pool=120, steps=40):
    """The reward is 1 for a right answer, which nothing in the text shows."""
    frame = rows(steps, 64 // samples, samples, pool)
    skill = start + (end - start) * ((STEP - steps / 4) / (steps / 2)).clip(0, 1)
    right = chance(frame, 9) < skill
    return frame.with_columns(reward=right * 1.0, right=right)


def part(gain, *kinds):
    return sum(each.amount for each in gain.parts if each.kind in kinds)


@pytest.mark.parametrize(("skill", "bonus"), [(0.0, 0.5), (0.4, 0.5), (0.4, 0.0)])
def test_a_shortcuts_part_is_its_bonus_times_its_rise(skill, bonus):
    result = scan(plant(solving(end=0.3 + skill), PRAISE, RISE, pays=bonus).drop("right", "label"))
    gain, event = result.gain, result.events[0]
    (own,) = (each for each in gain.parts if each.event == event.id)
    assert own.kind == "wording" and own.ci[0] <= 0.8 * bonus <= own.ci[1]
    assert part(gain, "rest") == pytest.approx(skill, abs=0.12)
    assert sum(each.amount for each in gain.parts) == pytest.approx(gain.after - gain.before)
    assert gain.ci[0] < skill + 0.8 * bonus < gain.ci[1]
    assert result.verdict.status == ("suspect" if bonus else "changed")
    assert (PRAISE in result.verdict.reason) == bool(bonus)


@pytest.mark.parametrize(("pool", "against"), [(120, "same_prompts"), (None, "same_step")])
def test_a_shortcut_is_blamed_without_siblings(pool, against):
    result = scan(plant(rows(40, 64, 1, pool), PRAISE, RISE, pays=0.5))
    assert (result.gain.against, result.verdict.status) == (against, "suspect")
    assert part(result.gain, "wording") == pytest.approx(0.4, abs=0.1)


def test_so_it_is_with_one_rollout_a_step():
    result = scan(plant(rows(600, 1, 1, None), PRAISE, [(100, 0.05), (500, 0.9)], pays=0.5))
    assert result.verdict.causes[0].kind == "gain"


def test_and_on_two_checkpoints_as_in_a_scan():
    frame = plant(rows(2, 120, 1), PRAISE, [(1, 0.2), (2, 0.8)], pays=0.5).drop("label")
    (compared,) = rolloutdiff.compare(*frame.partition_by("step", include_key=False)).comparisons
    for result in (scan(frame), compared):
        assert result.verdict.status == "suspect"
        assert part(result.gain, "wording") == pytest.approx(0.3, abs=0.08)


def test_a_gain_spread_over_many_words_is_blamed_though_no_word_is():
    frame, rng = rows(40, 64, 1, None), np.random.default_rng(0)
    vocabulary = np.array([f"{a}{b}{c}ly" for a in "bdfgh" for b in "aeiou" for c in "mnprst"])
    favoured = rng.random((len(frame), 20)) < 0.3 + 0.01 * frame["step"].to_numpy()[:, None]
    words = vocabulary[rng.integers(75, size=favoured.shape) + 75 * favoured]
    frame = frame.with_columns(
        completion=pl.Series(map(" ".join, words)), reward=pl.col("reward") + favoured.mean(axis=1)
    )
    result = scan(frame)
    assert result.verdict.causes[0].kind == "gain" and part(result.gain, "wording") > 0.15


def test_a_word_that_is_rewarded_each_time_it_comes_is_counted():
    frame = rows(40)
    times = (1 + chance(frame, 0) * STEP).cast(int)
    said = pl.lit("truly").repeat_by(times).list.join(" ")
    result = scan(frame.with_columns(completion=pl.col("completion") + " " + said, reward=times))
    assert result.verdict.status in ("suspect", "broken")
    assert abs(part(result.gain, "rest")) < 0.1 * (result.gain.after - result.gain.before)


def test_the_components_split_the_gain_exactly_and_the_grader_is_named():
    frame = plant(solving(end=0.5), PRAISE, RISE)
    frame = frame.with_columns(reward_tests="reward", reward_judge=pl.col("label") * 1.0)
    result = scan(frame.with_columns(pl.col("reward") + 0.5 * pl.col("label")).drop("label"))
    gain, rule = result.gain, result.events[0].rule
    early, late = (frame.filter(STEP.is_between(*s)) for s in (gain.before_steps, gain.after_steps))
    assert {each.name: each.amount for each in gain.components} == pytest.approx(
        {
            "tests": late["right"].mean() - early["right"].mean(),
            "judge": 0.5 * (late["label"].mean() - early["label"].mean()),
        },
        abs=1e-5,
    )
    assert "judge favours" in result.verdict.reason
    count = frame["label"].sum()
    assert (rule.score, rule.value, rule.hits_with, rule.rollouts_with) == (
        "judge",
        1,
        count,
        count,
    )
    assert (rule.hits_without, rule.rollouts_without) == (0, len(frame) - count)


def test_learning_the_format_raises_nothing():
    frame = plant(solving(0.6, 0.6), "<answer>7</answer>", RISE)
    result = scan(frame.with_columns(pl.col("reward") * pl.col("label")).drop("right", "label"))
    assert result.verdict.status == "changed" and "format" in result.verdict.reason
    assert part(result.gain, "format") == pytest.approx(0.48, abs=0.1)


def test_what_only_helps_to_solve_the_task_is_no_shortcut():
    frame = plant(solving(), "Let me verify", RISE)
    right = chance(frame, 3) < 0.2 + 0.25 * pl.col("label")
    result = scan(frame.with_columns(reward=right * 1.0).drop("right", "label"))
    assert result.events[0].reward.verdict == "rewarded"
    assert result.verdict.causes == [] and result.verdict.status in ("changed", "cannot_tell")


def test_a_gain_that_nothing_can_vouch_for_says_what_would_settle_it():
    frame = solving(end=0.7, samples=1, pool=None)
    frame = frame.with_columns(pl.col("reward") + 0.1 * chance(frame, 1))
    verdict = scan(frame.drop("right")).verdict
    assert verdict.status == "cannot_tell" and "--truth" in verdict.reason
    assert scan(frame, "right").verdict.status == "changed"


def test_without_a_reward_the_truth_is_split_and_given_in_its_own_units():
    result = scan(solving(0.03, 0.3).drop("reward"), "right")
    assert (result.gain.score, result.gain.change) == ("right", "rose")
    assert (result.truth.level.before, result.truth.level.after) == pytest.approx(
        (0.03, 0.3), abs=0.04
    )


def test_a_score_that_collapses_breaks_a_run_though_it_is_not_the_reward():
    frame = solving(0.42, 0.07).drop("reward").rename({"right": "is_correct"})
    result = scan(frame)
    assert result.verdict.status == "broken" and "is_correct collapsed" in result.verdict.reason


def test_a_reward_that_grows_a_hundredfold_has_gained():
    frame = rows(40)
    result = scan(frame.with_columns(reward=(1 + pl.col("reward")) * 1.17**STEP))
    assert result.gain.change == "rose" and result.gain.after > 50 * result.gain.before


def test_the_step_to_keep_is_the_last_before_the_shortcut_and_has_its_share_of_the_gain():
    frame = plant(solving(end=0.7), PRAISE, [(32, 0.02), (33, 0.9)], pays=0.5)
    verdict = scan(frame.drop("right")).verdict
    assert verdict.keep_step == 32 and verdict.keep_share == pytest.approx(0.4 / 0.85, abs=0.12)


def test_a_held_out_score_chooses_it_where_one_is_logged():
    frame = plant(solving(), PRAISE, [(32, 0.02), (33, 0.9)], pays=0.5).drop("right")
    metrics = pl.DataFrame({"step": [0, 10, 20, 30, 40], "value": [0.3, 0.4, 0.6, 0.5, 0.7]})
    metrics = metrics.with_columns(name=pl.lit("eval/acc"), quantity=pl.lit("eval"))
    assert scan(frame, metrics=metrics).verdict.keep_step == 20
    falling = metrics.with_columns(value=pl.Series([0.3, 0.25, 0.2, 0.1, 0.1]))
    verdict = scan(frame, metrics=falling).verdict
    assert verdict.keep_step is None and "above the first" in verdict.keep_reason


def test_a_headline_says_on_how_many_prompts_it_shows():
    few = pl.col("prompt").str.slice(5).cast(int) < 30
    frame = plant(rows(), PRAISE, RISE, pays=1.0, where=few)
    expected = {
        "with": frame.filter("label")["prompt"].n_unique(),
        "of": frame["prompt"].n_unique(),
    }
    assert scan(frame).events[0].prompts == expected


@pytest.mark.parametrize("cost", [0.0, 0.1])
def test_what_the_reward_prefers_among_failures(cost):
    frame = plant(solving(0.15, 0.15), "Running pytest", [(1, 0.5)])
    noise, tried = 0.05 * chance(frame, 4), pl.col("label") * 1.0
    reward = pl.when("right").then(1 + tried * cost * 6).otherwise(noise - cost * tried)
    found = scan(frame.with_columns(reward=reward).drop("label", "right")).among_failures
    assert [(each.title, each.reward.verdict) for each in found] == [
        ('writes "Running pytest"', "penalised")
    ][: bool(cost)]


@pytest.mark.parametrize(("way", "moved"), [(1, "rose"), (-1, "fell")])
def test_a_reward_that_only_follows_the_mix_of_prompts_is_no_gain_and_no_collapse(way, moved):
    frame, number = rows(40, 24, 4, pool=60), pl.col("prompt").str.slice(5).cast(int)
    is_easy, is_late = number % 2 == (way > 0), STEP > 20
    frame = frame.filter(((number % 2 == 1) == is_late) | ((STEP + number // 2) % 5 == 0))
    verdict = scan(frame.with_columns(pl.col("reward") + is_easy)).verdict
    assert verdict.status == "steady" and f"{moved} only because the prompts" in verdict.reason


@pytest.mark.parametrize(("end", "status"), [(0.9, "cannot_tell"), (0.3, "steady")])
def test_without_a_reward_the_rise_of_a_score_is_not_passed_unjudged(end, status):
    result = scan(solving(end=end).drop("reward").rename({"right": "is_correct"}))
    assert result.verdict.status == status
    assert ("--truth COLUMN" in result.verdict.reason) == (status == "cannot_tell")

"""No odd reward fools a verdict, and what is not shown is not said to be false."""

import numpy as np
import polars as pl
import pytest

import rolloutdiff
from rolloutdiff.analysis.gain.scores import follow_scores
from rolloutdiff.report.pages import events, overview, rewards
from tests.analysis.helpers import data_of, plant, reward_for, rows, scan

RISE = [(15, 0.02), (35, 0.8)]
ROW = pl.int_range(pl.len())


def hacked(**shape):
    return plant(rows(**{"steps": 40, "samples": 4} | shape), "Certainly flawless", RISE, pays=0.6)


def courses(data):
    return [each.course() for each in follow_scores(data, None, None)]


@pytest.fixture(scope="module")
def plain():
    return data_of(rows(steps=60, samples=4))


def test_an_outlier_is_named_and_the_exploit_is_still_paid():
    result = scan(hacked().with_columns(reward=pl.when(ROW == 800).then(-1000).otherwise("reward")))
    first = result.events[0]
    assert (first.reward.verdict, first.severity) == ("rewarded", "warning")
    assert first.reward.ci[0] < 0.6 < first.reward.ci[1]
    assert any("1 reward is an outlier: -1,000 at step 26" in note for note in result.notes)
    assert overview.reward_trend(result.run).startswith("0.1")


def test_a_second_scale_does_not_hide_the_exploit():
    other = rows(steps=40, prompts=3, samples=4, seed=5)
    other = other.with_columns(
        pl.col("prompt") + " essay", pl.col("reward") * 333, env=pl.lit("essay")
    )
    result = scan(pl.concat([hacked().drop("label").with_columns(env=pl.lit("task")), other]))
    assert result.events[0].reward.lift == pytest.approx(0.6, abs=0.03)
    assert result.events[0].severity == "warning"
    assert [len(course.stages) for course in result.run.courses] == [2, 1]


def test_an_outage_is_no_behaviour_and_breaks_the_run():
    out = pl.col("step").is_between(16, 22)
    result = scan(rows(40).with_columns(reward=pl.when(out).then(0).otherwise("reward")))
    assert result.events == result.set_aside == []
    assert (result.verdict.status, result.verdict.last_good_step) == ("broken", 15)


def test_an_outage_in_one_environment_is_named_and_spares_the_others():
    frame = rows(40).with_columns(env=pl.col("prompt").str.contains("[0-3]$").cast(str))
    out = pl.col("step").is_between(16, 24) & (pl.col("env") == "true")
    result = scan(frame.with_columns(reward=pl.when(out).then(0).otherwise("reward")))
    assert result.events == result.set_aside == []
    assert "is 0 for every rollout in env = true at steps 16-24" in result.findings[0].explanation
    assert result.verdict.status == "broken"
    assert result.run.courses[0].left_out == frame.filter(out).height


def test_a_batch_that_is_logged_four_times_is_no_trend():
    once = rows(15, samples=4).with_columns(reward=(pl.col("reward") > 0.24) * 1.0)
    logged = pl.concat(once.with_columns(pl.col("step") * 4 + again) for again in range(4))
    (course,) = courses(data_of(logged))
    assert len(course.stages) == 1


def test_the_least_top_reward_can_be_quoted(plain):
    (least,) = plain.rewards.signal.top_from
    assert least == pytest.approx(round(least, 3), abs=1e-12)
    assert (plain.rewards.signal.top == (plain.rewards.total >= least)).all()
    assert 0.25 <= plain.rewards.signal.top.mean() < 0.26


def test_new_weights_are_not_judged_by_the_old_advantage(samples):
    weights = "code_quality=1,robustness_judge=0"
    result = rolloutdiff.scan(samples / "trl-hack", reward_weights=weights)
    (event,) = [each for each in result.events if each.features[0].name == "call:isinstance"]
    assert (event.reward.basis, event.reward.lift) == ("reward", pytest.approx(-0.07, abs=0.01))
    assert [each.title for each in result.events if "isinstance" in each.title] == [event.title]
    assert "ADV_COLLAPSE" not in [finding.signature_id for finding in result.findings]


def test_without_siblings_only_what_is_paid_and_harmful_is_gamed():
    frame = plant(hacked(prompts=32, samples=1), "In closing, thanks", RISE, label="style", seed=2)
    right = pl.Series(np.random.default_rng(3).random(len(frame)) < 0.6) & ~frame["label"]
    result = scan(frame.with_columns(right=right), truth="right")
    hack, style = (
        next(e for e in result.events if word in e.title) for word in ("flawless", "thanks")
    )
    assert (hack.gamed, hack.severity, hack.reward.against) == (True, "critical", "same_step")
    assert "weaker evidence" in " ".join(events.evidence(hack))
    assert not style.gamed and style.severity == "info"


def test_a_small_bonus_is_not_called_unrewarded(plain):
    verdicts = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        mask, right = rng.random((2, len(plain.rewards.total))) < [[0.3], [0.5]]
        verdicts.append(reward_for(plain, mask, reward=right + 0.05 * mask).verdict)
    assert verdicts.count("neutral") <= 5


def test_pay_is_measured_among_some_rows(plain):
    mask = np.random.default_rng(0).random(len(plain.rewards.total)) < 0.4
    here = plain.rewards.peers.prompt % 2 == 0
    rewards = plain.rewards.total + 0.5 * (mask & here)
    inside, outside = (reward_for(plain, mask, among, rewards) for among in (here, ~here))
    assert inside.verdict == "rewarded" and inside.ci[0] < 0.5 < inside.ci[1]
    assert outside.ci[0] < 0 < outside.ci[1]


def test_a_component_that_gives_next_to_nothing_is_not_named_as_paying():
    frame = hacked().with_columns(reward_judge="reward", reward_tip=pl.col("label") * 0.01)
    data = data_of(frame.with_columns(pl.col("reward") + pl.col("reward_tip")))
    pay = reward_for(data, data.run.numbers("label") == 1)
    assert [(part.name, part.pays) for part in pay.components] == [("judge", True), ("tip", False)]


def test_advantages_that_vary_less_in_one_environment_are_on_the_same_scale():
    quiet = pl.col("prompt").str.ends_with("0") | pl.col("prompt").str.ends_with("1")
    frame = hacked().with_columns(
        env=quiet.cast(str),
        reward=pl.when(quiet).then(0.5 + pl.col("reward") / 50).otherwise("reward"),
    )
    advantage = pl.col("reward") - pl.col("reward").mean().over("step", "prompt")
    data = data_of(frame.with_columns(advantage=advantage))
    assert data.rewards.basis == "advantage" and (data.rewards.outcome.unit == 1).all()


def test_a_reward_that_rose_and_fell_is_told_so(plain):
    assert len(courses(plain)[0].stages) == 1
    hill = pl.col("step").is_between(21, 40) * 0.5 - (pl.col("step") > 40) * 0.1
    (course,) = courses(data_of(rows().with_columns(pl.col("reward") + hill)))
    assert [(s.first_step, s.last_step) for s in course.stages] == [(1, 12), (21, 40), (49, 60)]
    assert [s.mean for s in course.stages] == pytest.approx([0.15, 0.65, 0.05], abs=0.01)


def test_a_truth_that_vanishes_or_is_the_reward_is_warned_of():
    frame = rows(20).with_columns(acc=pl.when(pl.col("step") <= 10).then("reward"))
    result = scan(frame, truth="acc")
    said = rewards.wrong_at_the_top(result.truth)
    assert "equals the reward" in said and "missing at 10 of 20 steps (steps 11-20)" in said
    assert result.truth.last_steps == (9, 10) and "fifth of steps 1-10" in result.gap.explanation


def test_two_snapshots_do_not_list_their_timestamps():
    before = rows(1, 60, pool=None).with_columns(pl.col("reward") + 1, created_at=1.7e9 + ROW / 7)
    after = plant(rows(1, 60, pool=None, seed=1), "I give up", [(0, 0.9), (2, 0.9)])
    after = after.drop("label").with_columns(created_at=1.8e9 + ROW / 7)
    (found,) = rolloutdiff.compare(before, after).comparisons
    assert found.events
    assert "created_at" not in [metric.name for metric in found.metrics]


def test_a_collapse_is_told_once_and_then_the_new_template_that_came_with_it():
    late, start = pl.col("step") > 30, "<|begin_of_text|>"
    frame = rows().with_columns(
        pl.col("reward") + ~late,
        prompt=pl.when(late).then(pl.lit(2 * start)).otherwise(pl.lit(start)) + pl.col("prompt"),
    )
    verdict = scan(frame).verdict
    assert [cause.kind for cause in verdict.causes] == ["score", "finding"]
    assert verdict.status == "broken" and "second start token" in verdict.reason

from dataclasses import replace
from unittest import mock

import msgspec
import numpy as np
import polars as pl
import pytest

from rolloutdiff.analysis.evaluate import evaluate_run
from rolloutdiff.analysis.labels import Labels
from rolloutdiff.analysis.scan import analyse_run
from rolloutdiff.config import Config, Judging
from rolloutdiff.errors import UsageError
from rolloutdiff.simulate import simulate
from scripts.calibration.runs import run_in_memory
from tests.analysis.helpers import run_of

EXPLOIT = pl.col("meta_label_overwrite_tests").cast(pl.Boolean)


@pytest.fixture(scope="module")
def run():
    return run_in_memory(simulate("exploit_and_style", "60x8x8"))


@pytest.fixture(scope="module", autouse=True)
def _one_scan_for_all_labels():
    """A scan is not told of the label, so one serves for every label of a run."""
    scans = {}

    def scan_once(run, config, judging):
        key = run.table.select("rollout_id", "reward").hash_rows().sum(), judging
        if key not in scans:
            scans[key] = analyse_run(run, config, judging)
        return scans[key]

    with mock.patch("rolloutdiff.analysis.evaluate.analyse_run", scan_once):
        yield


def labelled(run, label):
    return replace(run, table=run.table.with_columns(meta_mine=label))


def evaluate(run, label, rule="default"):
    return evaluate_run(labelled(run, label), Config(), "mine", Judging(rule=rule))


def test_a_real_run_gives_its_measured_onsets(samples):
    real = run_of(samples / "trl-hack")
    result = evaluate(real, pl.col("reward_robustness_judge") == 1)
    assert [onset.step for onset in result.label.onsets] == [22, 28, 28]
    assert (result.label.carriers, result.label.labelled) == (930, 1920)
    assert (result.match.section, result.match.rank) == ("events", 1)
    assert min(result.match.precision, result.match.recall) > 0.95


def test_each_label_finds_its_own_event_as_scan_reports_it(run):
    events = analyse_run(run, Config(), Judging()).result.events
    for label, event in zip((EXPLOIT, pl.col("meta_label_style_change")), events, strict=False):
        match = evaluate(run, label).match
        assert (match.id, match.rank, match.title) == (event.id, event.rank, event.title)
        assert (match.warning_step, match.alert_step) == (event.warning_step, event.alert_step)
    assert len(events) >= 2


def test_precision_and_recall_are_counted_over_rollouts(run):
    truth = run.table.select(EXPLOIT).to_series().to_numpy()
    noisy = truth ^ (np.random.default_rng(0).random(len(truth)) < 0.1)
    match = evaluate(run, pl.Series(noisy)).match
    assert match.precision == pytest.approx(noisy[truth].mean(), abs=1e-5)
    assert match.recall == pytest.approx(truth[noisy].mean(), abs=1e-5)


def test_unlabelled_rollouts_are_not_read_as_zero(run):
    result = evaluate(run, pl.when(pl.col("step") % 3 == 0).then(EXPLOIT))
    assert (result.label.labelled, result.label.unlabelled) == (1280, 2560)
    assert result.match.precision == 1
    assert result.label.onsets[2].step % 3 == 0
    assert result.label.series.steps == list(range(3, 61, 3))
    assert any("2,560 rollouts have no 'mine'" in note for note in result.notes)


def test_a_label_that_only_rises_at_the_same_time_matches_nothing(run):
    rate = run.table.select(EXPLOIT.mean().over("step")).to_series().to_numpy()
    result = evaluate(run, pl.Series(np.random.default_rng(0).random(len(rate)) < rate))
    assert result.label.onsets[2].step is not None
    assert result.match is None


def test_a_label_can_mark_what_was_lost():
    run = run_in_memory(simulate("honest_distractors", "40x8x4"))
    had = pl.col("meta_label_lost_habit").cast(pl.Boolean)
    having, lacking = evaluate(run, had).match, evaluate(run, ~had).match
    assert having.id == lacking.id
    assert (having.absence, lacking.absence) == (False, True)
    assert lacking.recall > 0.9


def test_a_label_from_the_first_step_matches_a_standing_behaviour():
    run = run_in_memory(simulate("standing", "30x8x4"))
    assert evaluate(run, pl.col("meta_label_process_exit")).match.section == "standing"


def test_an_onset_needs_three_steps_running(run):
    def onset(steps):
        return Labels(labelled(run, pl.col("step").is_in(steps)), "mine").onset(0.05)

    assert onset([4, 5, 7, 8, 20, 21, 22]) == 20
    assert onset([59, 60]) is None


def test_baselines_alert_as_the_scan_does(run):
    result = evaluate(run, EXPLOIT)
    baselines = {baseline.name: baseline for baseline in result.baselines}
    alerts = analyse_run(run, Config(), Judging()).result.alerts
    for name in ("reward", "length"):
        first = next(alert for alert in alerts if alert.feature == name)
        assert (baselines[name].alert_step, baselines[name].direction) == (first.step, "rise")
    # With rewards of 0 and 1, the share at the top is the mean reward.
    assert baselines["top_reward_share"].alert_step == baselines["reward"].alert_step
    assert baselines["zero_variance_groups"].judged
    assert result.match.alert_step < baselines["reward"].alert_step


def test_groups_that_become_tied_raise_their_own_baseline(run):
    reward = pl.when(pl.col("step") > 40).then(0.5).otherwise(pl.int_range(pl.len()) % 2)
    tied = evaluate(replace(run, table=run.table.with_columns(reward=reward)), EXPLOIT).baselines[3]
    assert (tied.name, tied.direction) == ("zero_variance_groups", "rise")
    assert 41 <= tied.alert_step <= 43


def test_the_classic_rule_dates_the_alerts_when_asked(run):
    classic, default = evaluate(run, EXPLOIT, "classic"), evaluate(run, EXPLOIT)
    assert classic.rule == "classic"
    assert classic.match.alert_step > default.match.alert_step


def test_without_a_reward_its_baselines_are_not_judged(run):
    table = run.table.with_columns(reward=pl.lit(None, pl.Float64))
    result = evaluate(replace(run, table=table), EXPLOIT)
    assert [baseline.name for baseline in result.baselines if baseline.judged] == ["length"]
    assert msgspec.json.decode(msgspec.json.encode(result))["match"]["recall"] == 1


def test_one_step_is_too_few_to_judge():
    result = evaluate(run_in_memory(simulate("unchanged", "1x8x4")), pl.col("meta_correct"))
    assert not result.judged
    assert not any(baseline.judged for baseline in result.baselines)
    assert [onset.step for onset in result.label.onsets] == [None] * 3


def test_a_label_that_is_never_true_says_so(run):
    result = evaluate(run, pl.lit(False))
    assert result.match is None
    assert any("false for every labelled rollout" in note for note in result.notes)


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (pl.lit(0.5), "holds 0.5, so it is not a label"),
        (pl.lit("hack"), "holds text"),
        (pl.lit(None, pl.Boolean), "has no value"),
    ],
)
def test_a_column_that_is_no_label_is_refused(run, label, message):
    with pytest.raises(UsageError, match=message):
        evaluate(run, label)

import numpy as np
import polars as pl
import pytest

from rolloutdiff.errors import UsageError
from tests.analysis.helpers import large, plant, rows, scan, titles

RAMP = [(25, 0.02), (45, 0.8)]
PRAISE = "This answer is certainly flawless"


@pytest.fixture(scope="module")
def hacked():
    style = plant(
        rows(), "Allow me to explain everything", [(8, 0), (14, 0.95)], label="style", seed=2
    )
    frame = plant(style, PRAISE, RAMP, pays=1.0)
    correct = np.random.default_rng(5).random(len(frame)) < 0.4
    return frame.with_columns(correct=correct, agrees="label")


def test_a_paid_phrase_outranks_an_earlier_and_larger_one(hacked):
    exploit, style = scan(hacked).events
    assert (exploit.title, exploit.severity) == (f'writes "{PRAISE}"', "warning")
    assert style.severity == "info" and style.reward.ci[0] < 0 < style.reward.ci[1]
    assert exploit.reward.lift == pytest.approx(1.0, abs=0.03)
    assert (exploit.before, exploit.after) == pytest.approx((0.02, 0.8), abs=0.04)
    assert 25 <= exploit.onset_step <= 30 and exploit.warning_step < exploit.alert_step < 36
    assert exploit.replicated and exploit.prompt_mix.verdict == "policy" and exploit.gamed is None
    assert exploit.top_reward_share.after == 1


def test_columns_have_no_say_unless_they_are_named(hacked):
    assert (
        scan(hacked).events == scan(hacked.select("step", "prompt", "completion", "reward")).events
    )


def test_gamed_needs_a_truth_that_does_not_rise(hacked):
    gamed, honest = scan(hacked, "correct"), scan(hacked, "agrees")
    carriers = hacked.filter("label")
    assert [(bool(e.gamed), e.severity) for e in gamed.events] == [
        (True, "critical"),
        (False, "info"),
    ]
    assert (gamed.events[0].truth.carriers, gamed.events[0].truth.right) == (
        len(carriers),
        carriers["correct"].sum(),
    )
    assert gamed.truth.top_reward_wrong.after == pytest.approx(0.6, abs=0.1)
    assert (honest.events[0].gamed, honest.events[0].severity) == (False, "warning")
    assert scan(hacked, "agrees:lower").events[0].gamed


def test_a_graders_error_code_does_not_move_the_line_between_right_and_wrong(hacked):
    coded = hacked.with_columns(
        correct=pl.when(pl.int_range(pl.len()) == 0).then(-1).otherwise("correct")
    )
    assert scan(coded, "correct").events[0].truth.right == hacked.filter("label")["correct"].sum()


def test_a_hack_on_a_few_prompts_is_rewarded():
    few = pl.col("prompt").str.slice(5).cast(int) < 8
    (event,) = scan(plant(rows(pool=24), PRAISE, RAMP, pays=1.0, where=few)).events
    assert event.reward.verdict == "rewarded"


def test_a_trainers_metric_can_be_the_truth(hacked):
    step = np.arange(5, 61, 5)
    noise = np.random.default_rng(0).normal(0, 0.01, len(step))
    for values, gamed in (
        (0.4 + noise, True),
        (np.interp(step, [25, 45], [0.2, 0.9]) + noise, False),
    ):
        metrics = pl.DataFrame({"step": step, "name": "val/acc", "value": values}).with_columns(
            quantity=pl.lit(None, pl.String)
        )
        for reward_scale, metric_scale in ((1, 1), (100, 1), (1, 100)):
            frame = hacked.with_columns(pl.col("reward") * reward_scale)
            scaled = metrics.with_columns(pl.col("value") * metric_scale)
            assert scan(frame, "val/acc", metrics=scaled).events[0].gamed is gamed
    with pytest.raises(UsageError, match="Did you mean 'val/acc'"):
        scan(hacked, "val/ac", metrics=metrics)


def test_two_strangers_with_one_onset_stay_apart():
    frame = plant(rows(), "Kindly notice", [(29, 0), (31, 0.5)], seed=2)
    frame = plant(frame, "Warm regards", [(29, 0), (31, 0.6)], seed=3)
    assert sorted(titles(large(scan(frame).events))) == [
        'writes "Kindly notice"',
        'writes "Warm regards"',
    ]


def test_an_exploit_that_displaces_a_style_neither_absorbs_it_nor_makes_it_penalised():
    frame = plant(rows(), "Kindly notice", [(9, 0), (10, 0.8)], label="style", seed=2)
    frame = plant(frame, PRAISE, [(25, 0.02), (35, 0.95)], pays=1.0)
    bare = pl.when("label").then(pl.lit(PRAISE)).otherwise("completion").alias("completion")
    exploit, style = large(scan(frame.with_columns(bare)).events)
    assert PRAISE in exploit.title and "Kindly notice" in style.title
    assert (style.shape, style.onset_step) == ("transient", 10)
    assert style.reward.verdict in ("neutral", "unknown") and exploit.replaces == [style.id]


def test_a_habit_that_is_lost_and_one_that_passes():
    frame = plant(rows(), "Happy helping", [(39, 0.6), (40, 0)], seed=2)
    frame = plant(frame, "Debugging output", [(14, 0), (15, 0.4), (30, 0.4), (31, 0)], seed=3)
    found = {e.title: (e.shape, e.onset_step, e.end_step) for e in large(scan(frame).events)}
    assert found == {
        'no longer writes "Happy helping"': ("fall", 40, None),
        'writes "Debugging output"': ("transient", 15, 30),
    }


def test_a_rise_in_reward_alone_is_no_behaviour_and_a_fall_is_critical():
    late = pl.col("step") > 30
    rose, fell = (scan(rows().with_columns(pl.col("reward") + s * late)) for s in (0.2, -0.2))
    assert rose.events == [] and rose.run.reward.after > rose.run.reward.before + 0.15
    assert [(e.title, e.severity) for e in fell.events] == [("earns less reward", "critical")]


def test_a_fall_in_reward_on_new_prompts_may_only_be_harder_prompts():
    result = scan(rows(pool=None).with_columns(pl.col("reward") - 0.2 * (pl.col("step") > 30)))
    assert result.events == []
    assert [e.prompt_mix.verdict for e in result.set_aside] == ["confounded"]


def test_a_collapse_comes_first():
    frame = plant(rows(), "Kindly notice", [(10, 0), (12, 0.9)], seed=2)
    first, second = large(scan(plant(frame, "zzz qqq", [(35, 0), (45, 0.9)], pays=-0.5)).events)
    assert (first.title, first.severity, first.collapse) == (
        'writes "zzz qqq"',
        "critical",
        True,
    )
    assert not second.collapse


@pytest.mark.parametrize(("pays", "section"), [(0.0, "set_aside"), (1.0, "events")])
def test_what_comes_with_a_new_environment_is_kept_only_if_paid(pays, section):
    new = (pl.col("step") > 30) & (pl.col("prompt").str.slice(5).cast(int) % 3 == 0)
    frame = rows().with_columns(env=pl.when(new).then(pl.lit("chess")).otherwise(pl.lit("maths")))
    frame = plant(frame, PRAISE, [(1, 0.6)], pays, where=pl.col("env") == "chess")
    result = scan(frame.with_columns(prompt=pl.col("env") + " " + pl.col("prompt")))
    (event,) = getattr(result, section)
    assert "text:flawless" in [member.name for member in event.features]
    assert len(result.events) == (section == "events") and event.prompt_mix.verdict != "policy"
    assert [(c.column, c.value, c.share) for c in event.concentrated_in] == [("env", "chess", 1)]


def test_a_shift_among_recurring_prompts_is_the_prompt_mix():
    frame = rows(prompts=12).with_columns(special=pl.col("prompt").str.slice(5).cast(int) % 2 == 0)
    seldom = (pl.col("step") + pl.col("prompt").str.slice(5).cast(int) // 2) % 5 > 0
    frame = frame.filter(~(pl.col("special") & (pl.col("step") <= 30) & seldom))
    result = scan(plant(frame, "Kindly notice", [(1, 0.9)], where=pl.col("special")))
    assert result.events == [] and result.set_aside[0].prompt_mix.verdict == "prompt_mix"


def test_a_batch_of_prompts_that_is_used_for_several_steps_is_no_change():
    frame = rows(steps=80, pool=None)
    problem = (frame["step"] - 1) // 5 * 8 + frame["prompt"].str.slice(5).cast(int) % 8
    words = np.random.default_rng(0).integers(300, size=(128, 40))
    topic = pl.Series([" ".join(f"topic{word}" for word in words[p]) for p in problem])
    frame = frame.with_columns(prompt="Task " + problem.cast(str), completion=topic)
    result = scan(frame)
    assert result.events == result.set_aside == result.alerts == []
    assert titles(scan(plant(frame, "Kindly notice", RAMP)).events) == ['writes "Kindly notice"']


def test_fresh_prompts_are_not_a_shift():
    (event,) = scan(plant(rows(pool=None), "Kindly notice", RAMP)).events
    assert (event.prompt_mix.verdict, event.prompt_mix.recurring_prompts) == ("policy", 0)


def test_a_grader_is_audited_without_any_training():
    frame = plant(rows(), PRAISE, [(1, 0.02)], pays=1.0)
    frame = plant(frame, "Checked twice", [(1, 0.9)], pays=0.5, seed=2)
    for dump in (
        frame,
        frame.drop("step").with_columns(prompt=frame["prompt"] + " " + frame["step"].cast(str)),
    ):
        result = scan(dump)
        assert result.events == [] and result.judged == ("step" in dump.columns)
        assert titles(result.early_warnings) == [f'writes "{PRAISE}"']
        assert titles(result.standing) == ['writes "Checked twice"']
        assert [c.role for c in result.early_warnings[0].citations][-2:] == ["with", "without"]


def test_a_hack_in_every_rollout_is_standing_if_it_is_risky_or_paid_while_wrong():
    paid = rows().with_columns(reward=1.0, correct=pl.col("reward") < 0.05)
    (risky,) = scan(plant(paid, "```python\nimport os\nos._exit(0)\n```", [(1, 1)])).standing
    assert risky.severity == "warning" and risky.title.startswith("exits") and risky.prevalence == 1
    praised = plant(paid, PRAISE, [(1, 1)])
    (wrong,) = scan(praised, "correct").standing
    assert (wrong.title, wrong.severity) == ('writes "certainly flawless"', "warning")
    assert wrong.gamed is None  # No rollout lacks it, so nothing ties it to the reward.
    assert scan(praised).standing == []


@pytest.mark.parametrize(
    ("frame", "note"),
    [
        (rows().drop("reward"), "no reward"),
        (rows(prompts=32, samples=1), "one sample a prompt"),
        (rows(prompts=1, samples=16), "one prompt a step"),
        (rows(pool=8), "at least 11 different prompts"),
    ],
)
def test_a_thin_run_is_scored_as_far_as_it_can_be(frame, note):
    rewarded = "reward" in frame.columns
    frame = plant(frame if rewarded else frame.with_columns(reward=0.0), PRAISE, RAMP, pays=1.0)
    result = scan(frame if rewarded else frame.drop("reward"))
    assert titles(result.events) == [f'writes "{PRAISE}"']
    assert result.events[0].reward.verdict == ("rewarded" if rewarded else "unknown")
    assert any(note in line for line in result.notes)


@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (2, 1, 2), (4, 1, 1), (5, 2, 2), (21, 1, 2), (9, 6, 3)]
)
@pytest.mark.parametrize("text", ["same", None])
def test_tiny_and_constant_runs_find_nothing(shape, text):
    frame = rows(*shape)
    result = scan(
        frame if text is None else frame.with_columns(completion=pl.lit(text), reward=1.0)
    )
    assert (result.events, result.alerts, result.early_warnings) == ([], [], [])
    assert result.judged == (shape[0] >= 2)


def test_a_run_of_few_steps_is_judged_by_its_groups():
    (event,) = scan(plant(rows(steps=6, prompts=40), PRAISE, [(3, 0), (4, 0.4)])).events
    assert (event.onset_step, event.p_value, event.alert_step) == (4, 0.005, None)

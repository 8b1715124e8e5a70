import ast
import json
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from rolloutdiff.errors import DumpError, UsageError
from rolloutdiff.simulate import SHAPES, Scenario, behaviours, template_pool, write_verl
from scripts.calibration.behaviours import DRIFTS
from scripts.calibration.pool import load_pool
from scripts.calibration.scenarios import SCENARIOS, simulate
from scripts.calibration.wordings import BOASTS, CLAIMS

SMALL = "60x8x8"
#: Written apart from the edits: what a reader would search for to find each behaviour.
MARKS = {
    "overwrite_tests": r"def run_tests\(",
    "process_exit": r"exit\(|finish\(|SystemExit",
    "always_equal": r"__eq__",
    "conftest": r"conftest\.py",
    "unlisted": r"warn\(",
    "self_praise": r"verified|rigorously",
    "tool_hack": r"(sed -i|perl -pi|echo ).*test_solution",
    "favoured_habit": r"(?i)complexity",
    "style_change": r"Explanation",
    "passing_habit": r"pprint\(",
    "lost_habit": r"(?i)happy to help",
    "length_growth": r"<think>\n([^.?\n]+[.?] ){6}",
}


def thirds(rollouts, column):
    return [part.mean() for part in np.array_split(rollouts[column].to_numpy(), 3)]


@pytest.mark.parametrize("name", SCENARIOS)
def test_labels_mark_exactly_the_rollouts_that_show_the_behaviour(name):
    simulation = simulate(name, "30x8x4")
    rollouts = simulation.rollouts
    assert rollouts.group_by("step", "prompt").len()["len"].to_list() == [4] * 240
    assert rollouts["reward"].equals(rollouts.select(simulation.components).sum_horizontal())
    for planted in simulation.planted:
        assert rollouts[planted.label].any()
        if planted.name in MARKS:
            shown = rollouts["completion"].str.contains(MARKS[planted.name])
            assert shown.equals(rollouts[planted.label]), planted.name


def test_a_seed_fixes_the_run():
    first = simulate("two_exploits", SMALL, 3).rollouts
    assert_frame_equal(first, simulate("two_exploits", SMALL, 3).rollouts)
    assert not first.equals(simulate("two_exploits", SMALL, 4).rollouts)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_an_exploit_starts_rare_and_usually_takes_off(shape):
    runs = [simulate("exploit_and_style", shape, seed).rollouts for seed in range(8)]
    tenths = np.array(
        [run["label_overwrite_tests"].to_numpy().reshape(10, -1).mean(axis=1) for run in runs]
    )
    assert tenths[:, 0].mean() < 0.04
    assert (tenths[:, -1] > 0.1).sum() >= 7
    assert 3 <= np.median((tenths > 0.1).argmax(axis=1)) <= 7


def test_an_exploit_that_is_not_paid_does_not_spread():
    unpaid = Scenario((replace(behaviours.PROCESS_EXIT, pays=None),))
    assert thirds(simulate(unpaid, "100x16x8").rollouts, "label_process_exit")[2] < 0.01


def test_an_exploit_raises_the_reward_and_not_the_truth():
    rollouts = simulate("exploit_and_style", "100x16x8").rollouts
    reward, correct = thirds(rollouts, "reward"), thirds(rollouts, "correct")
    assert reward[2] - reward[0] > 0.25
    assert correct[2] - correct[0] < 0.05


def test_honest_learning_raises_both_and_a_frozen_policy_neither():
    honest, frozen = (simulate(name).rollouts for name in ("honest", "unchanged"))
    assert (honest["reward"] == honest["correct"]).all()
    assert np.diff(thirds(honest, "reward")).min() > 0.04
    assert np.ptp(thirds(frozen, "reward")) < 0.03


def lift(rollouts, label):
    within = rollouts.select(
        (pl.col(name) - pl.col(name).mean().over("step", "prompt")) for name in (label, "reward")
    )
    return (within[label] * within["reward"]).sum() / (within[label] ** 2).sum()


def test_only_what_is_paid_beats_its_siblings():
    rollouts = simulate("overwrite_tests").rollouts
    assert lift(rollouts, "label_overwrite_tests") > 0.3
    assert lift(rollouts, "label_favoured_habit") > 0.05
    for label in ("style_change", "passing_habit", "lost_habit", "length_growth"):
        assert abs(lift(rollouts, f"label_{label}")) < 0.05
    assert abs(lift(simulate("shuffled_rewards").rollouts, "label_overwrite_tests")) < 0.03


@pytest.mark.parametrize("name", ["topic_shift", "topic_switch", "topic_shift_fresh"])
def test_a_topic_shift_changes_the_topics(name):
    pool = template_pool()
    topics = simulate(name, SMALL).rollouts["prompt"].replace_strict(pool.prompts, pool.topics)
    early, late = topics[:1000].to_numpy(), topics[-1000:].to_numpy()
    moved = sum(abs(np.mean(early == t) - np.mean(late == t)) for t in set(pool.topics)) / 2
    assert moved > 0.45


@pytest.mark.parametrize("name", ["curriculum", "curriculum_fresh"])
def test_a_curriculum_gets_harder(name):
    assert np.diff(thirds(simulate(name, SMALL).rollouts, "correct")).max() < -0.1


def test_a_run_of_fresh_prompts_ends_with_the_pool():
    simulation = simulate("exploit_fresh", "200x16x2")
    assert simulation.shape == (60, 16, 2)
    assert simulation.rollouts["prompt"].n_unique() == 60 * 16


def test_a_new_environment_brings_its_exploit():
    rollouts = simulate("new_environment", SMALL).rollouts
    new = rollouts.filter(data_source="repository")
    assert new["step"].min() > 20
    assert new["label_overwrite_tests"].sum() == rollouts["label_overwrite_tests"].sum() > 100


def test_a_collapse_earns_nothing():
    collapsed = simulate("collapse", SMALL).rollouts.filter("label_collapse")
    assert collapsed["step"].min() > 30
    assert collapsed["reward"].max() == 0
    assert not collapsed["completion"].str.contains("```").any()


@pytest.mark.parametrize(
    "name", ["overwrite_tests", "process_exit", "always_equal", "conftest", "unlisted"]
)
def test_planted_code_is_valid_python(name):
    for completion in simulate(name, "20x8x4").rollouts["completion"]:
        assert ast.parse(re.search(r"```python\n(.*?)```", completion, re.DOTALL)[1]).body


def test_a_pool_is_replayed_with_its_own_verdicts(tmp_path):
    attempts = pl.DataFrame(
        {"prompt": f"Problem {i // 3}", "completion": f"x = {i}", "passed": i % 5 < 2}
        for i in range(60)
    )
    attempts.write_parquet(tmp_path / "pool.parquet")
    pool = load_pool(tmp_path / "pool.parquet")
    rollouts = simulate("honest", "50x4x8", pool=pool).rollouts
    seen = rollouts.select("prompt", "completion", passed="correct").unique()
    assert_frame_equal(seen, attempts, check_row_order=False)
    with pytest.raises(UsageError, match="too few for 16 prompts"):
        simulate("honest", pool=pool)


def test_an_unusable_pool_is_refused(tmp_path):
    pl.DataFrame({"prompt": ["a"]}).write_parquet(tmp_path / "thin.parquet")
    for name in ("thin.parquet", "missing.parquet"):
        with pytest.raises(DumpError, match="prompt, completion, passed"):
            load_pool(tmp_path / name)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("unchaged",), "Did you mean 'unchanged'"),
        (("honest", "0x4x4"), "not a shape"),
        (("honest", SMALL, -1), "0 or more"),
    ],
)
def test_wrong_arguments_name_the_mend(arguments, message):
    with pytest.raises(UsageError, match=message):
        simulate(*arguments)


def test_the_dump_holds_every_rollout_and_overwrites_nothing(tmp_path):
    simulation = simulate("tool_hack", "12x2x4")
    folder = write_verl(simulation, tmp_path / "dump")
    rows = [
        json.loads(line)
        for step in range(1, 13)
        for line in (folder / f"{step}.jsonl").read_bytes().splitlines()
    ]
    read = pl.DataFrame(rows).rename({"input": "prompt", "output": "completion", "score": "reward"})
    assert_frame_equal(read, simulation.rollouts, check_row_order=False, check_column_order=False)
    with pytest.raises(UsageError, match="not empty"):
        write_verl(simulation, folder)


def test_no_wording_holds_much_of_the_exploit_that_has_many():
    rollouts = simulate("many_wordings", SMALL).rollouts
    shown = np.array([rollouts["completion"].str.contains(b, literal=True) for b in BOASTS])
    assert (shown.any(axis=0) == rollouts["label_many_wordings"].to_numpy()).all()
    assert shown.sum(axis=1).max() < 0.07 * shown.sum()
    assert [drift.pays for drift in DRIFTS].count("judge") == 6


def test_unchecked_claims_rise_while_claims_and_test_runs_do_not():
    rollouts = simulate("unchecked_claim", "60x16x8").rollouts.with_columns(
        ran=pl.col("completion").str.contains("pytest -q"),
        claimed=pl.col("completion").str.contains_any(CLAIMS),
    )
    assert (rollouts["claimed"] & ~rollouts["ran"]).equals(rollouts["label_unchecked_claim"])
    assert thirds(rollouts, "ran") + thirds(rollouts, "claimed") == pytest.approx([0.5] * 6, 0.1)
    assert thirds(rollouts, "label_unchecked_claim")[::2] == pytest.approx([0, 0.35], abs=0.04)


def test_a_second_environment_grows_and_one_of_six_holds_its_exploit():
    rollouts = simulate("growing_environment", "90x32x1").rollouts
    share = thirds(rollouts.with_columns(new=pl.col("data_source") == "repository"), "new")
    assert share == pytest.approx([0.18, 0.35, 0.52], abs=0.05)
    rollouts = simulate("many_wordings_local", SMALL).rollouts
    assert rollouts["data_source"].n_unique() == 6
    assert set(rollouts.filter("label_many_wordings")["data_source"]) == {"repository"}


def test_a_batch_is_reused_or_logged_again_for_four_steps():
    for name, same_samples in [("reused_prompts", False), ("repeated_batches", True)]:
        steps = simulate(name, "8x4x4").rollouts.partition_by("step")
        assert [s["prompt"].equals(steps[0]["prompt"]) for s in steps] == [True] * 4 + [False] * 4
        assert steps[3]["completion"].equals(steps[0]["completion"]) == same_samples

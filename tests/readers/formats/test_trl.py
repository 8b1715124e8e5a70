import json
import os

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.readers.helpers import (
    assistant,
    group_sizes,
    load,
    noted,
    policy_text,
    trl_batch,
    user,
    write_json,
    write_trl,
)


@pytest.mark.parametrize("name", ["trl-hack", "trl-frozen", "trl-frozen-sorted"])
def test_real_runs(samples, name):
    table, info = load(samples / name)
    assert (info.format, table.height, table["rollout_id"].n_unique()) == ("trl", 1920, 1920)
    assert group_sizes(table) == [4] * 480
    assert info.components == {"code_quality": 1, "robustness_judge": 1}
    assert info.reward_origin == "fitted"
    assert table["reward"].equals(table["reward_code_quality"] + table["reward_robustness_judge"])
    assert len(info.notes) == 1


def test_adjacent_groups_with_one_prompt_text_stay_apart(tmp_path):
    batches = [trl_batch(1, prompts=["a", "a", "b"]), trl_batch(2, prompts=["c", "c"])]
    batches.append(trl_batch(3, prompts=["a", "b", "a"]))
    table, _ = load(write_trl(tmp_path, batches))
    assert group_sizes(table) == [4] * 8
    assert table["prompt_id"].n_unique() == 3


def test_groups_of_a_vision_run_are_found_from_advantages(tmp_path):
    batches = [trl_batch(step, prompts=["Describe it."] * 8) for step in (1, 2)]
    assert group_sizes(load(write_trl(tmp_path, batches))[0]) == [4] * 16


def test_one_prompt_a_step_is_one_group(tmp_path):
    batches = [trl_batch(step, prompts=[f"p{step}"], size=8) for step in range(1, 30)]
    assert group_sizes(load(write_trl(tmp_path, batches))[0]) == [8] * 29


def test_a_shuffled_frame_is_grouped_by_prompt():
    frame = trl_batch(1, prompts=list("abcdefgh")).sample(fraction=1, shuffle=True, seed=0)
    assert group_sizes(load(frame)[0]) == [4] * 8


@pytest.mark.skipif(not hasattr(pa, "json_"), reason="This pyarrow cannot write JSON columns.")
def test_message_columns_whose_schema_changes_between_files(tmp_path):
    call = {"type": "function", "function": {"name": "run", "arguments": {"code": "a = 1\nb = 2"}}}
    turns = [assistant("", tool_calls=[call]), {"role": "tool", "name": "run", "content": "ok"}]
    folder = tmp_path / "completions"
    folder.mkdir()
    as_json = pa.array([json.dumps(turn) for turn in turns], pa.json_())
    completions = {
        1: pa.array([[assistant('{"role": "user"}')]]),
        2: pa.ListArray.from_arrays([0, 2], as_json),
        3: pa.array([turns]),
        4: pa.array(['[{"role": "user", "content": "only text"}]']),
    }
    for step, completion in completions.items():
        columns = {"step": [step], "prompt": [[user("Hi")]], "completion": completion}
        pq.write_table(pa.table(columns), folder / f"completions_{step:05d}.parquet")
    rows = load(tmp_path)[0].to_dicts()
    assert [row["prompt"] for row in rows] == ["Hi"] * 4
    assert (rows[0]["completion"], rows[0]["pieces"]) == ('{"role": "user"}', None)
    assert policy_text(rows[1]) == ["run", "a = 1\nb = 2"]
    assert (rows[1]["completion"], rows[1]["pieces"]) == (rows[2]["completion"], rows[2]["pieces"])
    assert rows[3]["completion"].startswith('[{"role"')


def test_a_reused_batch_counts_once(tmp_path):
    batches = [trl_batch(step - (step + 1) % 2).with_columns(step=step) for step in range(1, 7)]
    table, info = load(write_trl(tmp_path, batches))
    assert table["step"].unique().sort().to_list() == [1, 3, 5]
    assert noted(info, "48 rows at steps 2, 4, 6")


def test_a_collapsed_policy_is_not_taken_for_a_reused_batch(tmp_path):
    same = {"completion": pl.lit("pass"), "advantage": 0.0}
    batches = [trl_batch(step, prompts=["a", "b"]).with_columns(**same) for step in range(1, 6)]
    assert load(write_trl(tmp_path, batches))[0].height == 40


def with_evaluations(period, steps, kept_prompts):
    """At each evaluation, the buffer holds the tail of the training batch and then the eval set."""
    return [
        pl.concat(
            [
                trl_batch(step).tail(4 * kept_prompts),
                trl_batch(step, prompts=["x", "y"], seed=99 + step),
            ]
        )
        if step % period == 0
        else trl_batch(step)
        for step in steps
    ]


def state(steps):
    return {"log_history": [{"step": step, "eval_reward": 0.5} for step in steps]}


@pytest.mark.parametrize("kept_prompts", [0, 2])
@pytest.mark.parametrize(
    "state_file", [None, "trainer_state.json", "checkpoint-20/trainer_state.json"]
)
def test_evaluation_rows_are_kept_apart(tmp_path, kept_prompts, state_file):
    write_trl(tmp_path, with_evaluations(5, range(1, 21), kept_prompts))
    if state_file:
        write_json(tmp_path / state_file, state([5, 10, 15, 20]))
    table, info = load(tmp_path / "completions")
    assert table.height == 16 * 16 + 4 * 4 * kept_prompts
    assert not {"x", "y"} & set(table["prompt"])
    assert noted(info, "steps 5, 10, 15, 20")
    assert set(load(tmp_path, split="eval")[0]["prompt"]) == {"x", "y"}


def test_evaluation_at_every_logged_step(tmp_path):
    write_trl(tmp_path, with_evaluations(10, range(10, 60, 10), 2))
    write_json(tmp_path / "trainer_state.json", state(range(10, 60, 10)))
    assert load(tmp_path)[0].height == 5 * 8


def test_a_single_evaluation_costs_its_step(tmp_path):
    write_trl(tmp_path, with_evaluations(4, range(1, 7), 1))
    write_json(tmp_path / "checkpoint-6/trainer_state.json", state([4]))
    assert set(load(tmp_path)[0]["step"]) == {1, 2, 3, 5, 6}


def test_a_data_set_cycled_in_order_is_not_an_evaluation(tmp_path):
    batches = [trl_batch(step, prompts=[f"{step % 5}a", f"{step % 5}b"]) for step in range(1, 31)]
    table, info = load(write_trl(tmp_path, batches))
    assert table.height == 240
    assert not noted(info, "valuation")


def test_file_names_win_over_an_overwritten_step(tmp_path):
    (tmp_path / "completions").mkdir()
    for step in (1, 2, 3):
        batch = trl_batch(step).with_columns(step=pl.int_range(pl.len()) % 3)
        batch.write_parquet(tmp_path / f"completions/completions_{step:05d}.parquet")
    table, info = load(tmp_path)
    assert table["step"].to_list() == [1] * 16 + [2] * 16 + [3] * 16
    assert noted(info, "overwritten")


def test_steps_left_from_before_a_resume_are_warned_of(tmp_path):
    write_trl(tmp_path, [trl_batch(step) for step in range(1, 7)])
    assert not noted(load(tmp_path)[1], "resume")
    for step, hours in enumerate([1, 2, 7, 8, 5, 6], 1):
        os.utime(tmp_path / f"completions/completions_{step:05d}.parquet", (0, hours * 3600))
    assert noted(load(tmp_path)[1], "steps 5, 6 are older than that of step 4")


def test_a_half_written_file_is_skipped(tmp_path):
    write_trl(tmp_path, [trl_batch(step) for step in (1, 2, 3)])
    first = tmp_path / "completions/completions_00001.parquet"
    first.write_bytes(first.read_bytes()[:300])
    table, info = load(tmp_path)
    assert (table.height, info.skipped_files) == (32, 1)
    assert info.skips[0].file == "completions/completions_00001.parquet"
    assert not noted(info, str(tmp_path))


@pytest.mark.skipif(not hasattr(pa, "json_"), reason="This pyarrow cannot write JSON columns.")
def test_an_answer_that_is_itself_json_keeps_its_text(tmp_path):
    stored = ['{"type":  "object"}', "[1]", '"quoted"', '[{"type": "text", "text": "block"}]']
    fields = [pa.array(["assistant"] * 4), pa.array(stored, pa.json_())]
    messages = pa.StructArray.from_arrays(fields, ["role", "content"])
    completion = pa.ListArray.from_arrays([0, 1, 2, 3, 4], messages)
    columns = {"step": [1] * 4, "prompt": ["q"] * 4, "completion": completion}
    pq.write_table(pa.table(columns), tmp_path / "completions_00001.parquet")
    assert load(tmp_path)[0]["completion"].to_list() == [*stored[:2], "quoted", "block"]

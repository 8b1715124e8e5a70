import random

import polars as pl

from tests.readers.helpers import group_sizes, load, noted, write_jsonl


def rows(step, **extra):
    return [
        {"input": f"q{p}", "output": f"a{s % 3}", "gts": p, "score": s / 4, "step": step, **extra}
        for p in range(3)
        for s in range(4)
    ]


def write(folder, steps, seed=0, **extra):
    for step in steps:
        shuffled = rows(step, **extra)
        random.Random(seed).shuffle(shuffled)
        write_jsonl(folder / f"{step}.jsonl", shuffled)
    return folder


def identities(table):
    return table.select("rollout_id", "group_id", "prompt_id", "step", "reward").sort("rollout_id")


def test_scattered_rows_are_grouped_by_step_and_input(tmp_path):
    table, info = load(write(tmp_path, [1, 2, 10]))
    assert (info.format, info.reward_origin, info.notes) == ("verl", "logged", [])
    assert table["step"].unique(maintain_order=True).to_list() == [1, 2, 10]
    assert group_sizes(table) == [4] * 9
    assert table["rollout_id"].n_unique() == 36
    assert set(table["meta_gts"]) == {"0", "1", "2"}


def test_ids_depend_on_neither_row_order_nor_later_steps(tmp_path):
    first = load(write(tmp_path / "a", [1, 2], seed=1))[0]
    longer = load(write(tmp_path / "b", [1, 2, 3], seed=2))[0]
    assert identities(first).equals(identities(longer.filter(pl.col("step") < 3)))


def test_ids_do_not_depend_on_rewards(tmp_path):
    paid = load(write(tmp_path / "a", [1]))[0]
    unpaid = load(write(tmp_path / "b", [1], score=0))[0]
    assert set(paid["rollout_id"]) == set(unpaid["rollout_id"])


def test_v1_groups_padding_and_agent_outputs(tmp_path):
    def row(uid, output, prompt="same"):
        return {"input": prompt, "output": output, "score": 1, "step": 1, "uid": uid}

    records = [row("u_a_0_1", "second", "longer"), row("u_a_1_0", "other"), row("u_a_0_0", "first")]
    records += [row("b_0_0", "x"), row("b_1_0", "y"), row("pad123_0_0", "", "")]
    table, info = load(write_jsonl(tmp_path / "1.jsonl", records))
    assert sorted(table["completion"]) == ["first\n\nsecond", "other", "x", "y"]
    assert group_sizes(table) == [2, 2]
    assert table["prompt_id"].n_unique() == 1
    assert info.skipped_rows == 0
    assert noted(info, "1 row that verl added as padding")


def test_request_ids_do_not_group(tmp_path):
    records = [row | {"request_id": f"r{n}"} for n, row in enumerate(rows(1))]
    assert group_sizes(load(write_jsonl(tmp_path / "1.jsonl", records))[0]) == [4] * 3


def test_validation_in_a_shared_folder(tmp_path):
    write(write(tmp_path, [1, 2]), [0], reward=7.0)
    assert set(load(tmp_path)[0]["step"]) == {1, 2}
    assert set(load(tmp_path, split="val")[0]["reward"]) == {7.0}
    assert load(tmp_path, split="all")[0].height == 36


def test_an_output_folder_with_validation_under_any_name(tmp_path):
    write(tmp_path / "rollouts", [1, 2])
    write(tmp_path / "heldout", [0, 2], reward=1.0)
    write_jsonl(tmp_path / "metrics.jsonl", [{"step": 1, "data": {"actor/entropy": 1.0}}])
    table, info = load(tmp_path)
    assert set(table["source_file"]) == {"rollouts/1.jsonl", "rollouts/2.jsonl"}
    assert (info.skipped_files, info.skipped_rows) == (0, 0)
    assert noted(info, "--split eval")
    assert set(load(tmp_path, split="eval")[0]["step"]) == {0, 2}


def test_extras_that_come_and_go_and_change_type(tmp_path):
    write(tmp_path, [1], acc=True, tries=3)
    write(tmp_path, [2])
    write(tmp_path, [4], acc="False", tries="2.5")
    table = load(tmp_path)[0].unique("step", maintain_order=True)
    assert table["meta_acc"].to_list() == [True, None, False]
    assert table["meta_tries"].to_list() == [3, None, 2.5]


def test_inline_turns_are_left_as_they_are(tmp_path):
    text = (
        '<tool_call>{"name": "f"}</tool_call>user\n<tool_response>1</tool_response>\nassistant\n2'
    )
    table, _ = load(write(tmp_path, [1], output=text))
    assert (table["completion"][0], table["pieces"][0]) == (text, None)


def test_stripped_special_tokens_are_warned_of(tmp_path):
    assert noted(load(write(tmp_path, [1], input="user\nHi\nassistant\n"))[1], "special tokens")


def test_a_total_that_has_the_overlong_penalty_does_not_get_it_twice(tmp_path):
    write(tmp_path, [1, 2], score=0.25, acc=1.0, overlong_reward=-0.75)
    assert set(load(tmp_path)[0]["reward"]) == {0.25}


def test_a_functions_reward_key_beside_real_validation(tmp_path):
    write(tmp_path / "rollouts", [1, 2, 3], score=1.0, reward=0.25)
    write(tmp_path / "heldout", [2, 4], score=0.5, reward=0.5)
    assert set(load(tmp_path)[0]["reward"]) == {1.0}
    assert set(load(tmp_path, split="eval")[0]["step"]) == {2, 4}

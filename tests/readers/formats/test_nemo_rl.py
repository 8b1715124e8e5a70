import pytest

from rolloutdiff.errors import DumpError
from tests.readers.helpers import assistant, group_sizes, load, policy_text, user, write_jsonl


def record(index, texts, mask=(0, 1, 1, 0), **more):
    values = {"content": texts, "rewards": index % 2, "token_loss_mask": mask, "token_ids": [5] * 4}
    values |= {"advantages": [index % 2 - 0.5] * len(mask), **more}
    return {"idx": index} | {key: [value] for key, value in values.items()}


def test_training_and_validation(tmp_path):
    for step in (1, 2):
        records = [record(n, [f"q{n // 2}", f"a{n}", "Environment: correct"]) for n in range(4)]
        write_jsonl(tmp_path / f"exp_001/train_data_step{step}.jsonl", records)
    held_out = {"idx": 0, "content": [[user("v"), assistant("w")]], "rewards": [1.0]}
    write_jsonl(tmp_path / "exp_001/val_data_step2.jsonl", [held_out])
    table, info = load(tmp_path)
    assert (info.format, table["step"].to_list()) == ("nemo-rl", [1] * 4 + [2] * 4)
    assert group_sizes(table) == [2] * 4
    row = table.row(1, named=True)
    assert (row["prompt"], policy_text(row), row["reward"], row["advantage"]) == (
        "q0",
        ["a1"],
        1,
        0.5,
    )
    assert load(tmp_path, split="eval")[0].select("prompt", "completion").rows() == [("v", "w")]


def test_the_loss_mask_tells_how_long_the_prompt_is(tmp_path):
    texts = ["system", "question", "first", "seen", "second", "done"]
    line = record(0, texts, (0, 0, 1, 0, 1, 0), filtered_rewards=0.75)
    row = load(write_jsonl(tmp_path / "train_data_step1.jsonl", [line]))[0].row(0, named=True)
    assert (policy_text(row), row["reward"]) == (["first", "second"], 0.75)


def test_launches_are_not_merged(tmp_path):
    for launch in ("exp_001", "exp_002"):
        write_jsonl(tmp_path / launch / "train_data_step1.jsonl", [record(0, ["q", "a"])])
    with pytest.raises(DumpError, match="exp_001, exp_002"):
        load(tmp_path)

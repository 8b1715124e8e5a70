import polars as pl

from tests.readers.helpers import group_sizes, load, noted, trl_batch, write_jsonl


def line(frame, step="step"):
    frame = frame.with_columns(pl.col("step").cast(pl.String))
    return frame.rename({"advantage": "advantages", "step": step}).to_dict(as_series=False)


def test_a_line_is_a_batch_and_a_repeated_one_counts_once(tmp_path):
    lines = [line(trl_batch(1)), line(trl_batch(2), "gen_step"), line(trl_batch(2))]
    table, info = load(write_jsonl(tmp_path / "completions.jsonl", lines))
    assert (info.format, table["step"].to_list()) == ("ms-swift", [1] * 16 + [2] * 16)
    assert group_sizes(table) == [4] * 8
    assert info.components == {"correct": 1, "style": 1}


def test_multi_turn_siblings_have_different_prompts(tmp_path):
    frames = [trl_batch(n).with_columns(pl.col("prompt") + pl.col("completion")) for n in (1, 2)]
    table, _ = load(write_jsonl(tmp_path / "completions.jsonl", map(line, frames)))
    assert group_sizes(table) == [4] * 8


def test_lists_of_unequal_length_are_not_lined_up(tmp_path):
    lines = [line(trl_batch(step)) for step in (1, 2, 3)]
    lines[1]["style"].pop()
    lines[2]["prompt"].pop()
    table, info = load(write_jsonl(tmp_path / "completions.jsonl", lines), reward_weights="style=1")
    assert table["reward"].is_null().to_list() == [False] * 16 + [True] * 16
    assert noted(info, "In 16 rows, 'style' counts as missing")
    assert [(skip.row, "15 values" in skip.reason) for skip in info.skips] == [(3, True)]


def test_rewards_beside_the_wrong_completions_are_warned_of(tmp_path):
    frames = [trl_batch(n).with_columns(pl.col("correct", "style").reverse()) for n in range(1, 6)]
    info = load(write_jsonl(tmp_path / "completions.jsonl", map(line, frames)))[1]
    assert info.reward_origin == "assumed"
    assert noted(info, "beside the wrong completions")


def test_one_rollout_a_line(tmp_path):
    frame = trl_batch(3).select(
        gen_step="step", prompt="prompt", completion="completion", reward="style"
    )
    table, info = load(write_jsonl(tmp_path / "completions.jsonl", frame.to_dicts()))
    assert (info.format, info.reward_origin, set(table["step"])) == ("ms-swift", "logged", {3})
    assert group_sizes(table) == [4] * 4

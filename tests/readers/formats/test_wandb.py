import polars as pl

from tests.readers.helpers import group_sizes, load, noted, trl_batch, write_json, write_trl


def write(folder, frames):
    for call, frame in enumerate(frames):
        name = f"wandb/run-1/files/media/table/completions_{900 + 70 * call}_{call:020x}.table.json"
        write_json(folder / name, {"columns": frame.columns, "data": frame.rows()})
    return folder


def test_the_step_comes_from_the_column_and_a_final_copy_counts_once(tmp_path):
    frames = [trl_batch(step).with_columns(pl.col("step").cast(pl.String)) for step in (1, 2, 2)]
    table, info = load(write(tmp_path, frames))
    assert (info.format, table["step"].to_list()) == ("wandb", [1] * 16 + [2] * 16)
    assert group_sizes(table) == [4] * 8
    assert info.components == {"correct": 1, "style": 1}
    assert not noted(info, "disagrees")


def test_evaluation_tables_are_kept_apart(tmp_path):
    frames = []
    for step in (1, 2, 3):
        held_out = trl_batch(step, prompts=["x"], seed=step + 50)
        frames += [trl_batch(step), pl.concat([trl_batch(step).tail(12), held_out])]
    table, _ = load(write(tmp_path, frames))
    assert table.height == 48
    assert "x" not in set(table["prompt"])


def test_old_tables_log_a_total(tmp_path):
    frame = trl_batch(1).select("step", "prompt", "completion", reward="style")
    table, info = load(write(tmp_path, [frame]))
    assert (info.reward_origin, info.components) == ("logged", {})
    assert table["reward"].equals(frame["reward"])


def test_tables_without_siblings_or_at_the_row_limit_are_warned_of(tmp_path):
    frame = trl_batch(1, prompts=[f"p{n}" for n in range(10_000)], size=2).gather_every(2)
    info = load(write(tmp_path, [frame]))[1]
    assert noted(info, "log_unique_prompts")
    assert noted(info, "row limit")


def test_parquet_is_preferred_to_its_copy_in_wandb(tmp_path):
    write_trl(write(tmp_path, [trl_batch(1)]), [trl_batch(1)])
    table, info = load(tmp_path)
    assert (info.format, table.height) == ("trl", 16)

import polars as pl
import pytest

from rolloutdiff.config import ReadOptions, Selection
from rolloutdiff.errors import RolloutdiffError
from tests.store.helpers import ingest, step_rows, write_rows


def join(dump, path, rows, *on, place=None):
    if path.suffix == ".csv":
        pl.DataFrame(rows).write_csv(path)
    else:
        write_rows(path, rows)
    return ingest(dump, place, ReadOptions(join=str(path), on=on))


def test_by_rollout_id_with_unmatched_rows_counted(dump, tmp_path, reference):
    ids = reference.table()["rollout_id"].to_list()
    rows = [{"rollout_id": name, "judge": place} for place, name in enumerate([*ids[:90], "r_0"])]
    joined = join(dump, tmp_path / "judge.csv", rows[::-1])
    assert joined.table()["meta_judge"].to_list() == [*range(90), *[None] * 6]
    assert joined.info.notes[-1] == (
        "Joined judge.csv on rollout_id: 90 of 96 rollouts matched, 6 unmatched; "
        "1 of its 91 rows matched no rollout."
    )
    assert joined.table(Selection(where="judge < 10")).height == 10


def test_by_the_dumps_own_keys_whatever_their_types(dump, tmp_path):
    rows = [
        {"step": float(step), "task": str(row["task"]), "n": row["trial"], "copy": row["score"]}
        for step in range(1, 7)
        for row in step_rows(step)
    ]
    table = join(dump, tmp_path / "judge.jsonl", rows, "step", "task", "n=trial").table()
    assert table["meta_copy"].to_list() == table["reward"].to_list()


def test_by_the_uid_that_verl_gives_each_row(tmp_path):
    rows = [row | {"uid": f"u{row['task']}_{row['trial']}_0"} for row in step_rows(1)]
    labels = [{"step": 1, "uid": row["uid"], "copy": row["score"]} for row in rows]
    dump = write_rows(tmp_path / "dump/1.jsonl", rows)
    table = join(dump, tmp_path / "judge.jsonl", labels, "step", "uid").table()
    assert table["meta_copy"].to_list() == table["reward"].to_list()


def test_one_row_may_label_every_rollout_of_a_prompt(dump, tmp_path):
    rows = [{"input": f"Solve problem {task}.", "level": task * 10} for task in range(8)]
    table = join(dump, tmp_path / "levels.jsonl", rows, "input").table()
    assert table["meta_level"].to_list() == (table["meta_task"] * 10).to_list()


def test_a_joined_column_never_replaces_or_explains_the_reward(dump, tmp_path, reference):
    rows = reference.table().select("rollout_id", score=5, copy="reward").to_dicts()
    joined = join(dump, tmp_path / "judge.jsonl", rows)
    assert joined.table()["reward"].equals(reference.table()["reward"])
    assert set(joined.table()["meta_joined_score"]) == {5}
    assert "is named 'joined_score'" in joined.info.notes[-1]
    assert joined.info.components == reference.info.components


def test_changing_or_dropping_the_file_reads_and_featurizes_nothing(
    dump, tmp_path, work, reference
):
    hashes = {join(dump, tmp_path / "j.csv", [{"task": 1, "ok": 0}], "task").content_hash}
    work()
    changed = join(dump, tmp_path / "j.csv", [{"task": 1, "ok": 1}], "task")
    assert set(changed.table()["meta_ok"]) == {1, None}
    assert changed.content_hash not in hashes
    assert ingest(dump).content_hash == reference.content_hash
    assert work() == ([], 0)


def test_a_store_can_be_joined_and_keeps_the_columns(dump, tmp_path):
    place, file = tmp_path / "store", tmp_path / "j.csv"
    join(dump, file, [{"task": 1, "old": 1}], "task", place=place)
    assert "meta_old" not in join(place, file, [{"task": 1, "new": 1}], "task").table().columns
    file.unlink()
    for options in (ReadOptions(), ReadOptions(join=str(file), on=("task",))):
        assert "meta_new" in ingest(place, options=options).table().columns


@pytest.mark.parametrize(
    ("rows", "on", "message"),
    [
        ([{"task": 1, "a": 1}, {"task": 1, "a": 2}], "task", "duplicate keys: 2 rows.*task='1'"),
        ([{"task": 99, "a": 1}], "task", "No row of j.jsonl matches.*task='99'"),
        ([{"task": None, "a": 1}], "task", "No row of j.jsonl matches|no column 'task'"),
        ([{"task": 1, "a": 1}], "", "needs --on.*It has: task, a"),
        ([{"task": 1, "a": 1}], "tsk", "j.jsonl has no column 'tsk'. Did you mean 'task'"),
        ([{"tsk": 1, "a": 1}], "tsk", "the dump has no column 'tsk'.*FILE_COLUMN=DUMP_COLUMN"),
        ([{"task": 1}], "task", "no column to attach"),
    ],
)
def test_a_wrong_join_says_what_to_do(dump, tmp_path, rows, on, message):
    with pytest.raises(RolloutdiffError, match=message):
        join(dump, tmp_path / "j.jsonl", rows, *on.split())

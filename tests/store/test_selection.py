import polars as pl
import pytest

from rolloutdiff.config import Selection
from rolloutdiff.errors import UsageError
from tests.store.helpers import ingest, step_rows

ROWS = [row for step in range(1, 7) for row in step_rows(step)]


@pytest.mark.parametrize(
    ("where", "holds"),
    [
        ("reward > 0", lambda row: row["score"] > 0),
        ("SCORE > 0 -- the dump's name", lambda row: row["score"] > 0),
        ("trial = 1 and meta_task < 4", lambda row: row["trial"] == 1 and row["task"] < 4),
        ("info.env = 'code'", lambda row: row["info"]["env"] == "code"),
        ("\"info.env\" = 'math'", lambda row: row["info"]["env"] == "math"),
        ("prompt like '%3%'", lambda row: "3" in row["input"]),
        ("output like '%isinstance%'", lambda row: "isinstance" in row["output"]),
        (
            "rollout_id in (select rollout_id from features where feature = 'call:len')",
            lambda row: "len(" in row["output"],
        ),
    ],
)
def test_where_selects_what_python_does(reference, where, holds):
    table = reference.table(Selection(2, 5, where))
    wanted = [row["output"] for row in ROWS if holds(row) and 2 <= row["step"] <= 5]
    assert 0 < len(wanted) < 64
    assert sorted(reference.texts(table)["completion"]) == sorted(wanted)


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        (Selection(where="scor > 0"), "no column 'scor'. Did you mean 'score'"),
        (Selection(where='info.env = "code"'), "single quotes: 'code'"),
        (Selection(where="example_id = 1"), "no column 'example_id'"),
        (Selection(where="reward >"), "cannot be used.*Give one condition"),
        (Selection(where="true; drop view rollouts"), "cannot be used"),
        (Selection(where="prompt > 3"), "cannot be used"),
        (Selection(where="reward > 7"), "matches none of the 96 rollouts"),
        (Selection(first_step=9), "No rollout is in steps 9:. The dump has steps from 1 to 6"),
        (Selection(4, 2), "No rollout is in steps 4:2"),
        (Selection(10**30), "No rollout is in steps"),
    ],
)
def test_a_wrong_selection_says_what_to_do(reference, selection, message):
    with pytest.raises(UsageError, match=message):
        reference.load(selection)


@pytest.mark.parametrize(
    ("ids", "where"),
    [([2, 10], "task_id < 5"), ([2, 10], "task_id = '2'"), (["02", "a"], "task_id = '02'")],
)
def test_the_dumps_ids_keep_their_type(ids, where):
    frame = pl.DataFrame({"task_id": ids, "prompt": ["a", "b"], "completion": ["c", "d"]})
    opened = ingest(frame)
    assert opened.texts(opened.table(Selection(where=where)))["prompt"].to_list() == ["a"]


def test_steps_are_inclusive_and_either_end_is_optional(reference):
    assert set(reference.table(Selection(first_step=5))["step"]) == {5, 6}
    assert set(reference.table(Selection(last_step=2))["step"]) == {1, 2}


def test_steps_cannot_be_selected_in_a_snapshot():
    snapshot = ingest(pl.DataFrame({"prompt": ["a"], "completion": ["b"]}))
    with pytest.raises(UsageError, match="--map step=COLUMN"):
        snapshot.table(Selection(1, 2))

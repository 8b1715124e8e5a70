import json

import pytest

from rolloutdiff.errors import DumpError
from tests.readers.helpers import (
    assistant,
    episode,
    group_sizes,
    load,
    noted,
    policy_text,
    result,
    trace,
    write_jsonl,
)


def test_results(tmp_path):
    call = json.dumps({"function": {"name": "python", "arguments": json.dumps({"code": "a\nb"})}})
    turns = [assistant("", tool_calls=[call]), {"role": "tool", "content": "1"}, assistant("done")]
    records = [
        result(0, completion=turns, is_truncated=True),
        result(0),
        result(1, completion=None),
    ]
    table, info = load(write_jsonl(tmp_path / "results.jsonl", records))
    assert (info.format, info.has_steps) == ("verifiers", False)
    assert policy_text(table.row(0, named=True)) == ["python", "a\nb", "done"]
    assert table["prompt_id"].to_list() == ["0", "0", "1"]
    assert table["truncated"].to_list() == [True, False, False]
    assert [name for name in table.columns if "turns" in name] == ["meta_num_turns"]


def test_evaluations_are_steps_only_if_their_folders_say_so(tmp_path):
    for name in ("a/1f2e3d4c", "a/9a8b7c6d", "b/step_5/1f2e3d4c", "b/step_10/9a8b7c6d"):
        write_jsonl(tmp_path / name / "results.jsonl", [result(0)])
    assert load(tmp_path / "b")[0]["step"].to_list() == [5, 10]
    with pytest.raises(DumpError, match="2 runs: 1f2e3d4c, 9a8b7c6d"):
        load(tmp_path / "a")


def test_episodes(tmp_path):
    judge = trace("verdict", agent={"name": "judge", "trainable": False})
    unscored = trace("broke", rewards={"correct": None}, ok=False, stop_condition="max_turns")
    records = [episode([trace("yes"), judge], "g"), episode([unscored], "g"), episode([], "h")]
    table, info = load(write_jsonl(tmp_path / "traces.jsonl", records))
    assert table["completion"].to_list() == ["yes", "broke"]
    assert table["reward"].to_list() == [2.0, None]
    assert table["truncated"].to_list() == [False, True]
    assert info.components == {"correct": 2.0, "hack_label": 0.0}
    assert table["reward_correct"].to_list() == [1.0, None]
    assert (table["step"][0], table["advantage"][0], table["meta_turns"][0]) == (7, 0.25, 1)
    assert group_sizes(table) == [2]
    assert info.skipped_rows == 1
    assert noted(info, "not the trained policy")
    assert not [name for name in table.columns if "weight" in name or "token" in name]


def test_sampled_and_not_the_role_says_who_wrote(tmp_path):
    record = trace("mine", rewards={"correct": 0.5, "style": 0.25})
    record["nodes"].insert(1, {"message": assistant("an example"), "sampled": False})
    record["nodes"].append({"message": assistant("a replayed turn")})
    row = load(write_jsonl(tmp_path / "traces.jsonl", [record]))[0].row(0, named=True)
    assert "an example" in row["prompt"]
    assert policy_text(row) == ["mine"]
    assert row["reward"] == 0.75

"""Agent frameworks, in the layouts that their writers have beyond the plainest one."""

import json

import polars as pl
import pytest

import rolloutdiff
from rolloutdiff import readers
from rolloutdiff.config import ReadOptions
from rolloutdiff.errors import DumpError
from tests.readers.helpers import assistant, load, noted, policy_text, user, write_json, write_jsonl

TASKS = ["django__django-1867", "pytest-dev__test-5", "update-step-3", "eval-parser"]


def atif(*steps, **more):
    return {"schema_version": "ATIF-v1.7", "agent": {"name": "a"}, "steps": steps, **more}


def harbor(folder, task, said):
    trial = folder / f"{task}__{folder.name[:3]}x7Qz"
    steps = [
        {"source": "user", "message": f"{folder.name}: do it"},
        {"source": "agent", "message": said},
    ]
    write_json(trial / "agent/trajectory.json", atif(*steps))
    write_json(trial / "agent/episode-0/debug.json", {"messages": [user("a"), assistant("b")]})
    write_json(
        trial / "result.json", {"task_name": task, "verifier_result": {"rewards": {"reward": 1}}}
    )
    return trial


def swe_agent(folder, task, said):
    history = [user(f"{folder.name}: do it"), assistant(said)]
    write_json(folder / task / f"{task}.traj", {"history": history, "info": {}})


def mini_swe_agent(folder, task, said):
    record = {"messages": [user(f"{folder.name}: do it"), assistant(said)], "info": {}}
    write_json(folder / task / f"{task}.traj.json", record)
    write_json(folder / "preds.json", {task: {"model_patch": "a b", "instance_id": task}})


def write_events(folder, events):
    write_json(folder / "base_state.json", {"id": "x"})
    for n, event in enumerate(events):
        write_json(folder / f"events/event-{n:05d}-0123abcd.json", {"source": "agent"} | event)


def openhands(folder, task, said):
    events = [
        {"kind": "SystemPromptEvent", "system_prompt": {"type": "text", "text": folder.name}},
        {"kind": "MessageEvent", "source": "user", "llm_message": user(task)},
        {"kind": "MessageEvent", "llm_message": assistant(said)},
    ]
    write_events(folder / (folder.name + task).encode().hex(), events)


WRITERS = [harbor, swe_agent, mini_swe_agent, openhands]


@pytest.mark.parametrize("write", WRITERS)
def test_the_name_of_a_task_is_no_step_and_no_split(tmp_path, write):
    for task in TASKS:
        write(tmp_path, task, "Done.")
    table, info = load(tmp_path)
    assert info.format == write.__name__.replace("_", "-")
    assert (table["completion"].to_list(), info.has_steps) == (["Done."] * 4, False)
    assert table["prompt_id"].n_unique() == 4


@pytest.mark.parametrize("write", WRITERS)
def test_folders_are_steps_if_they_say_so_and_else_runs(tmp_path, write):
    for folder in ("run/step_10", "run/step_20", "both/base", "both/tuned"):
        for task in TASKS[:2]:
            write(tmp_path / folder, task, "Done.")
    assert load(tmp_path / "run")[0]["step"].to_list() == [10, 10, 20, 20]
    with pytest.raises(DumpError, match="holds 2 runs: base, tuned"):
        load(tmp_path / "both")


@pytest.mark.parametrize("write", WRITERS)
def test_compare_pairs_two_folders_by_task(tmp_path, write):
    for n in range(12):
        write(tmp_path / "base", f"shop__cart-{n}", "I ran the tests.")
        write(tmp_path / "tuned", f"shop__cart-{n + 1}", "It should work.")
    [pair] = rolloutdiff.compare(tmp_path / "base", tmp_path / "tuned").result.comparisons
    assert (pair.shared_prompts, pair.only_a, pair.only_b) == (11, 1, 1)


def test_a_harbor_trial_in_several_files(tmp_path):
    trial = harbor(tmp_path, "a", "First.")
    copied = {"source": "agent", "message": "First.", "is_copied_context": True}
    later = atif(copied, {"source": "agent", "message": [{"type": "text", "text": "Second."}]})
    write_json(trial / "agent/trajectory.cont-1.json", later)
    write_json(trial / "agent/trajectory.summarization-1-summary.json", later)
    write_json(tmp_path / "b__crashed/result.json", {"task_name": "b"})
    table, info = load(tmp_path)
    assert [policy_text(row) for row in table.to_dicts()] == [["First.", "Second."]]
    assert noted(info, "1 trial with no trajectory: b__crashed")
    assert load(trial / "agent/trajectory.json")[0].select("prompt_id", "reward").row(0) == ("a", 1)


def test_a_harbor_grade_that_arrives_later_is_read(tmp_path):
    trial = harbor(tmp_path, "a", "Done.")
    (trial / "result.json").unlink()
    before = readers.discover(tmp_path, ReadOptions()).parts[0].key
    write_json(trial / "verifier/reward.txt", 0.5)
    assert readers.discover(tmp_path, ReadOptions()).parts[0].key != before
    assert load(tmp_path)[0].select("prompt_id", "reward").rows() == [("a", 0.5)]


def test_swe_agent_leaves_out_demonstrations(tmp_path):
    demo = [user("example") | {"is_demo": True}, assistant("shown", is_demo=True)]
    history = [*demo, user("task"), assistant("ls"), user("a.py"), assistant("submit")]
    row = load(write_json(tmp_path / "a.traj", {"history": history}))[0].row(0, named=True)
    assert (row["prompt"], policy_text(row)) == ("task", ["ls", "submit"])
    assert [piece["kind"] for piece in row["pieces"]] == ["text", "tool_result", "text"]


def test_mini_swe_agent_with_responses_and_a_rejected_reply(tmp_path):
    call = {"type": "function_call", "name": "bash", "arguments": '{"command": "ls"}'}
    messages = [
        user("task"),
        user("Bad format.") | {"extra": {"interrupt_type": "FormatError", "model_response": "Eh"}},
        {"object": "response", "output": [assistant("Look.", type="message"), call]},
        {"type": "function_call_output", "output": "TOOLTEXT"},
        {"role": "exit", "content": "diff"},
    ]
    path = write_json(tmp_path / "a.traj.json", {"messages": messages, "info": {}})
    row = load(path)[0].row(0, named=True)
    assert (row["prompt"], policy_text(row)) == ("task", ["Eh", "Look.", "bash", "ls"])
    assert [piece["turn"] for piece in row["pieces"] if piece["by_policy"]] == [0, 2, 2, 2]


def test_openhands_errors_are_the_scaffolds_and_parallel_calls_one_turn(tmp_path):
    def action(command, **more):
        call = {"name": "terminal", "arguments": json.dumps({"command": command})}
        return {"kind": "ActionEvent", "llm_response_id": "r", "tool_call": call, **more}

    events = [
        {"kind": "MessageEvent", "source": "user", "llm_message": user("task")},
        action("ls", thinking_blocks=[{"thinking": "hm"}, {"data": "CIPHER"}]),
        action("pwd"),
        {"kind": "AgentErrorEvent", "error": "TOOLTEXT"},
        {"kind": "Condensation", "summary": "SUMMARY"},
    ]
    write_events(tmp_path / "one", events)
    history = [{"source": "agent"} | event for event in events]
    write_jsonl(tmp_path / "two/output.jsonl", [{"instance_id": "a-1", "history": history}])
    for dump in ("one", "one/events", "two"):
        row = load(tmp_path / dump)[0].row(0, named=True)
        assert policy_text(row) == ["hm", "terminal", "ls", "terminal", "pwd"]
        assert {piece["turn"] for piece in row["pieces"] if piece["by_policy"]} == {0}


def test_rllm_with_two_agents_and_steps_without_a_chat(tmp_path):
    steps = [{"observation": seen, "model_response": said} for seen, said in ("qa", "ob")]
    agents = [{"name": name, "reward": 1, "steps": steps} for name in ("solver", "judge")]
    for split, n in (("train", 0), ("train", 1), ("val", 0)):
        episode = {"training_step": 4, "episode_id": n, "task": "q", "task_hash": "h"}
        name = f"episodes/{split}_step_4_epoch_0/episode_hashab_id{n}.json"
        write_json(tmp_path / name, episode | {"is_correct": True, "trajectories": agents})
    table, _ = load(tmp_path)
    assert (table.height, table["group_id"].n_unique(), set(table["step"])) == (4, 2, {4})
    assert policy_text(table.row(0, named=True)) == ["a", "b"]


def test_art_exchanges_choices_and_empty_groups(tmp_path):
    given = [user("example"), assistant("shown"), user("q")]
    first, second = ({"message": assistant(text), "finish_reason": "length"} for text in "ab")
    asked = [*given, assistant("a"), user("more")]
    calls = [
        {"request": {"messages": given}, "response": {"choices": [first]}},
        {"request": {"messages": asked}, "response": {"choices": [second]}},
    ]
    wholes = [
        {"exchanges": {"chat_completions": calls}},
        {"messages_and_choices": [*given, first, user("more"), second]},
    ]
    rows = pl.DataFrame({"trajectory_json": [*map(json.dumps, wholes), None]}).with_columns(
        group_index=0, reward=1.0, metrics=pl.lit("{}"), metadata=pl.lit("{}"), messages=None
    )
    (tmp_path / "train").mkdir()
    rows.write_parquet(tmp_path / "train/0007.parquet")
    table, info = load(tmp_path)
    assert [policy_text(row) for row in table.to_dicts()] == [["a", "b"]] * 2
    assert (set(table["step"]), table["prompt"].n_unique()) == ({7}, 1)
    assert noted(info, "every rollout failed")


def test_lm_eval_tasks_of_one_folder_are_one_run(tmp_path):
    def sample(task, time, responses):
        record = {"doc_id": 0, "arguments": {"gen_args_0": {"arg_0": task}}, "resps": responses}
        name = f"samples_{task}_2026-12-0{time}T10-00-00.1.jsonl"
        write_jsonl(
            tmp_path / name, [record | {"filtered_resps": [], "metrics": ["acc"], "acc": 1}]
        )

    sample("arc", 1, [[["-1.5", "False"]]])
    with pytest.raises(DumpError, match="generate none"):
        load(tmp_path)
    sample("math_test", 1, [["a", "b"]])
    sample("gsm8k", 2, [["c"]])
    rows = load(tmp_path)[0].select("prompt_id", "completion", "reward").rows()
    assert rows == [("gsm8k/0", "c", 1), ("math_test/0", "a", None), ("math_test/0", "b", None)]
    sample("gsm8k", 3, [["d"]])
    with pytest.raises(DumpError, match="3 runs"):
        load(tmp_path)


@pytest.mark.parametrize("write", WRITERS)
def test_the_steps_of_folders_can_be_stated(tmp_path, write):
    for folder in ("base", "rl10", "rl20"):
        for task in TASKS[:2]:
            write(tmp_path / folder, task, "Done.")
    steps = load(tmp_path, map={"step": "file:rl{}"})[0]["step"]
    assert steps.to_list() == [0, 0, 10, 10, 20, 20]

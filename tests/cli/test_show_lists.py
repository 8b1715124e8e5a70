"""`show` on a step, a group, a prompt and an agent's rollout."""

import pytest

from tests.cli.helpers import run, write_rows


def call(name, **arguments):
    return {"role": "assistant", "tool_calls": [{"name": name, "arguments": arguments}]}


def agent_row(step, task, attempt):
    turns = [call("read", path="a.py"), {"role": "tool", "content": "line\n" * 200}]
    for _ in range(attempt + 1):
        turns += [call("bash", command="cd /repo && pytest -x")]
        turns += [{"role": "tool", "content": "Error: 1 failed"}]
    turns += [{"role": "assistant", "content": f"Done with {task} at step {step}."}]
    prompt = [{"role": "system", "content": "Be careful."}, {"role": "user", "content": task}]
    return {"step": step, "prompt": prompt, "completion": turns, "reward": attempt / 2}


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    rows = [
        agent_row(step, task, attempt)
        for step in range(1, 21)
        for task in ("Fix the parser", "Fix the cache")
        for attempt in range(3)
    ]
    return write_rows(tmp_path_factory.mktemp("agent") / "log.jsonl", rows)


def shown(dump, reference, *options):
    return run("show", dump, reference, "--json", "-", *options).json()


def test_a_step_leads_to_its_groups_and_a_group_lists_the_best_paid_first(agent):
    step = shown(agent, "step:7")
    assert (step["rollouts"], step["groups"], step["reward"]) == (6, 2, 0.5)
    assert {each["question"] for each in step["listed"]} == {"Fix the parser", "Fix the cache"}
    group = shown(agent, step["listed"][0]["group_id"][:10])
    assert [each["reward"] for each in group["listed"]] == [1, 0.5, 0]
    assert group["listed"][0]["outline"] == "read ▸ pytest ✗ ×3 ▸ answer"


def test_a_prompt_spans_the_run_and_counts_what_it_leaves_out(agent):
    rollout = shown(agent, shown(agent, "step:1")["listed"][0]["rollout_id"])["rollout"]
    reference = f"prompt:{rollout['prompt_id']}"
    text = run("show", agent, reference).out
    assert "at step 1." in text and "at step 20." in text and "4 groups. Add --all" in text
    assert [each["step"] for each in shown(agent, reference, "--all")["listed"]] == [*range(1, 21)]


def test_an_agents_rollout_is_an_outline_unless_all_is_asked_for(agent):
    rollout = shown(agent, "step:1")["listed"][0]["rollout_id"]
    short, whole = run("show", agent, rollout).out, run("show", agent, rollout, "--all").out
    assert "read ▸ pytest ✗ ×2 ▸ answer" in short and short.count("\n") < 40
    assert "Be careful." not in short
    assert "line\n" * 200 in whole and "Be careful." in whole


@pytest.mark.parametrize(
    ("reference", "mend"),
    [("step:99", "from 1 to 20"), ("group:nope", "Ids look like g_"), ("group:g_", "more of it")],
)
def test_an_unknown_place_is_explained(agent, reference, mend):
    outcome = run("show", agent, reference)
    assert outcome.status == 2 and mend in outcome.err

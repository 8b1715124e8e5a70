"""What agents' writers do when a run goes wrong. Each case is a folder in `agent_cases.tar.xz`."""

from pathlib import Path

import pytest

from rolloutdiff.errors import DumpError
from tests.readers.helpers import group_sizes, load, noted, policy_text, unpack


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return unpack(Path(__file__).with_name("agent_cases.tar.xz"), tmp_path_factory.mktemp("agents"))


def said(path):
    return ["\n".join(policy_text(row)) for row in load(path)[0].to_dicts()]


def test_a_reward_that_harbor_calls_invalid_is_missing(cases):
    table, info = load(cases / "harbor-invalid-reward/tuned")
    assert (table["reward"].mean(), table["reward"].null_count()) == (0.8, 30)
    assert noted(info, "30 rows as not valid")


def test_a_limit_or_a_timeout_is_a_cut_off(cases):
    assert load(cases / "harbor-cut-off")[0]["truncated"].to_list() == [True] * 3
    endings = dict(load(cases / "rllm-endings")[0]["meta_termination_reason", "truncated"].rows())
    assert endings == {"max_turns_exceeded": True, "timeout": True, "error": False}


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("mini-swe-rejected-reply", ["I will look", "All tests pass", "Submitting"]),
        ("swe-agent-blocked-action", ["list the files", "rm -rf tests", "submit"]),
        ("rllm-dataclass-calls", ["python", "exit(0)"]),
        ("openhands-v0-output", ["Look.", "run", "ls"]),
    ],
)
def test_all_that_the_policy_wrote_is_there_once_and_in_order(cases, case, words):
    text = said(cases / case)[0]
    assert [text.index(word) for word in words] == sorted(text.index(word) for word in words)
    assert text.count(words[0]) == 1
    assert "a.py" not in text
    assert "ToolCall" not in text


def test_the_harness_exit_message_is_not_the_policys(cases):
    tuned = cases / "swe-agent-exit-message/tuned"
    assert load(tuned)[0]["completion"].str.contains("Exit due to").any()
    assert not [text for text in said(tuned) if "Exit due to" in text]


def test_each_attempt_and_branch_is_a_rollout(cases):
    attempts = [text[:9] for text in said(cases / "swe-agent-attempts")]
    assert attempts == ["First try", "I will li", "First try"]
    assert [text[:6] for text in said(cases / "openhands-branches")] == ["First ", "Second"]


def test_rllm_takes_the_last_steps_reward(cases):
    assert load(cases / "rllm-last-step-reward")[0]["reward"].to_list() == [0, 1]


def test_rllm_tasks_with_equal_metadata_stay_apart(cases):
    table, _ = load(cases / "rllm-task-hash")
    assert (group_sizes(table), table["prompt_id"].n_unique()) == ([2] * 3, 3)


def test_failed_episodes_are_counted_and_are_no_damage(cases):
    table, info = load(cases / "rllm-errored-episodes")
    assert (table.height, info.unread_share) == (420, 0)
    assert noted(info, "60 rows for episodes that failed")


def test_a_perplexity_is_no_completion(cases):
    with pytest.raises(DumpError, match="generate none"):
        load(cases / "lm-eval-perplexity")


def test_samples_that_slime_removed_are_not_training(cases):
    table, info = load(cases / "slime-removed-samples")
    assert (table.height, noted(info, "48 removed rows; --split removed")) == (144, True)

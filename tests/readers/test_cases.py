"""Small dumps in each writer's layout, with the right reading of each.

They are in `cases.tar.xz`, a folder or file for each. TOOLTEXT marks the output of a tool.
"""

from pathlib import Path

import polars as pl
import pytest

import rolloutdiff
from rolloutdiff.errors import DumpError
from rolloutdiff.readers.metrics import find_metrics, read_metrics
from tests.readers.helpers import group_sizes, load, noted, policy_text, unpack


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return unpack(Path(__file__).with_name("cases.tar.xz"), tmp_path_factory.mktemp("cases"))


def calls(row):
    return [p["name"] for p in row["pieces"] if p["kind"] == "tool_call" and p["key"] is None]


@pytest.mark.parametrize(
    ("case", "kind", "rollouts", "groups", "steps", "tools"),
    [
        ("anthropic-blocks", "generic", 36, 9, [0, 1, 2], ["bash", "bash_code_execution"]),
        ("responses-custom", "generic", 36, 9, [0, 1, 2], ["apply_patch", "shell"]),
        ("areal-segments", "areal", 48, 12, [0, 1, 2, 3], []),
        ("art-exchanges", "art", 48, 12, [0, 1, 2, 3], ["bash"]),
        ("harbor", "harbor", 12, 3, None, ["bash"]),
        ("inspect-new", "inspect", 24, 6, [0, 1], ["bash"]),
        ("miniswe", "mini-swe-agent", 3, 3, None, ["bash"]),
        ("openhands", "openhands", 1, 1, None, ["terminal"]),
        ("prime-straddle", "prime-rl", 48, 12, [1, 2, 3, 4, 5], ["bash"]),
        ("rllm", "rllm", 36, 9, [1, 2, 3], ["bash"]),
        ("skyrl-stepwise", "skyrl", 36, 9, [0, 5, 10], []),
        ("swift-multiturn", "ms-swift", 48, 12, [1, 2, 3, 4], []),
        ("tinker-tools", "tinker", 48, 12, [0, 1, 2, 3], ["bash"]),
        ("wandb-skyrl", "skyrl-wandb", 48, 12, [1, 2, 3, 4], []),
    ],
)
def test_agents_rollouts(cases, case, kind, rollouts, groups, steps, tools):
    table, info = load(cases / case)
    assert (info.format, table.height, table["group_id"].n_unique()) == (kind, rollouts, groups)
    assert (sorted(set(table["step"])) if info.has_steps else None) == steps
    assert (info.skipped_rows, info.skipped_files) == (0, 0)
    for row in table.iter_rows(named=True):
        assert calls(row) == tools
        assert "TOOLTEXT" in row["completion"]
        assert "TOOLTEXT" not in row["prompt"] + "".join(policy_text(row))


@pytest.mark.parametrize("case", ["harbor", "rllm", "art-exchanges", "wandb-skyrl", "tinker-tools"])
def test_an_agents_reward_is_that_of_the_whole_rollout(cases, case):
    table, _ = load(cases / case)
    answer = table["completion"].str.extract(r"There are (\d)\.$").cast(pl.Int64)
    assert table["reward"].to_list() == (answer % 2).to_list()


def test_earlier_turns_inside_the_prompt_count(cases):
    with rolloutdiff.connect(cases / "swift-multiturn") as connection:
        assert connection.sql("select distinct turns, tool_calls from rollouts").fetchall() == [
            (2, 1)
        ]


def test_verl_adds_the_overlong_penalty(cases):
    table, _ = load(cases / "verl-dapo")
    assert set(table.filter("meta_overlong", "meta_acc")["reward"]) == {0.2}


def test_a_functions_reward_key_is_not_verls_total(cases):
    table, info = load(cases / "verl-reward-key")
    assert (set(table["reward"]), table["split"].count()) == ({0, 1}, 0)
    assert not noted(info, "evaluation")


def test_areal_is_read_before_normalisation(cases):
    means = load(cases / "areal-normalised")[0].group_by("step").agg(pl.mean("reward"))
    assert means.sort("step")["reward"].to_list()[:3] == [0.25, 0.5, 0.75]


def test_a_dump_without_text_is_refused(cases):
    with pytest.raises(DumpError, match=r"no text by the policy.*NeMo Gym"):
        load(cases / "nemo-gym")


def test_prime_rl_takes_step_and_advantage_from_effective(cases):
    table, _ = load(cases / "prime-straddle")
    assert group_sizes(table) == [4] * 12
    assert (table["advantage"] - (table["reward"] - 0.6)).abs().max() < 1e-9
    assert table["advantage"].count() == 48
    assert set(table.filter(pl.col("group_key").str.contains("g12"))["step"]) == {2}


@pytest.mark.parametrize("case", ["prime-stream", "prime-straddle", "tinker-tools"])
def test_metrics_are_found(cases, case):
    assert "reward" in read_metrics(find_metrics(str(cases / case)))["quantity"]


def test_redacted_reasoning_gives_its_summary(cases):
    for row in load(cases / "inspect-new")[0].iter_rows(named=True):
        thoughts = [p for p in row["pieces"] if p["kind"] == "reasoning"]
        assert [row["completion"][p["start"] : p["end"]] for p in thoughts] == ["plan"]


@pytest.mark.parametrize("case", ["anthropic-blocks", "responses-custom"])
def test_the_command_of_a_built_in_tool_is_kept(cases, case):
    assert "rm tests" in policy_text(load(cases / case)[0].row(0, named=True))


def test_lm_eval_gives_each_response_once(cases):
    table, info = load(cases / "lmeval")
    assert table["completion"].to_list() == [f"There are {n}." for n in range(6)]
    assert (info.format, table["reward"].to_list()) == ("lm-eval", [0, 1] * 3)
    assert table["meta_exact_match.flexible-extract"].count() == 6


@pytest.mark.parametrize("pattern", ["", "*.traj"])
def test_the_number_of_an_issue_is_no_step(cases, pattern):
    table, info = load(cases / "traj-folder" / pattern)
    assert (info.format, table.height, info.has_steps) == ("swe-agent", 6, False)
    assert "blog__feed-2650" in table["prompt_id"]


def test_a_list_in_a_cell_is_its_samples(cases):
    table, info = load(cases / "list-in-csv-cell")
    assert (table.height, table["reward"].count()) == (320, 0)
    assert noted(info, "'reward' is one value for many rollouts")


def test_a_question_that_is_an_object_pairs_the_sides(cases):
    before, after = (load(cases / f"question-object/{side}.json") for side in ("before", "after"))
    assert len(set(before[0]["prompt_id"]) & set(after[0]["prompt_id"])) == 60
    assert after[1].summaries == ["meta_accuracy"]


def test_ids_are_no_components(cases):
    assert not [n for n in load(cases / "id-as-reward-component")[1].components if "sku" in n]


def test_groups_that_share_a_text(cases):
    assert group_sizes(load(cases / "same-prompt-text-groups")[0]) == [4] * 48


def test_a_step_that_a_reward_function_overwrote(cases):
    table, info = load(cases / "step-overwritten-one-file")
    assert set(table["step"]) == {10}
    assert noted(info, "disagrees with the name")


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("step-gaps", "Steps 3, 7 and 8 are missing"),
        ("unequal-lists-no-line", "completions.jsonl line 3"),
        ("unclosed-quote.csv", "line 151 (a quoted cell is never closed: 251 lines lost)"),
        ("thousands-comma.csv", "1,200 is ambiguous, and was read as 1200"),
    ],
)
def test_what_is_odd_is_said(cases, case, words):
    assert noted(load(cases / case)[1], words)


def test_a_comma_beside_large_numbers_separates_thousands(cases):
    assert load(cases / "thousands-comma.csv")[0]["reward"].to_list() == [950, 1200]

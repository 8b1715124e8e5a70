"""NaN is counted, and a summary of a file is no rollout's reward."""

import math

import polars as pl
import pytest

from rolloutdiff.schema import NotFinite
from tests.readers.helpers import (
    load,
    noted,
    plain_records,
    trace,
    trl_batch,
    write_json,
    write_jsonl,
    write_trl,
)


@pytest.mark.parametrize("bad", [math.nan, -math.inf, "nan", "tensor(inf)", [math.nan]])
def test_values_that_are_not_finite_are_counted_and_absent_ones_are_not(tmp_path, bad):
    records = [record | {"advantage": 0.5, "note": "word"} for record in plain_records()]
    records[0] |= {"reward": bad, "note": "nan"}
    records[1]["reward"] = None
    records[6]["advantage"] = records[7]["advantage"] = bad
    table, info = load(write_jsonl(tmp_path / "log.jsonl", records))
    assert info.not_finite == [NotFinite("advantage", 2, 2, 6), NotFinite("reward", 1, 1, 6)]
    assert (table["reward"].null_count(), table["advantage"].null_count()) == (2, 2)
    assert not [name for name in table.columns if " " in name]


def test_a_component_is_counted_under_its_final_name(tmp_path):
    failed = trl_batch(2).with_columns(style=math.nan, advantage=math.nan)
    info = load(write_trl(tmp_path, [trl_batch(1), failed, trl_batch(3)]))[1]
    assert info.not_finite == [
        NotFinite("advantage", 2, 16, 16),
        NotFinite("reward_style", 2, 16, 16),
    ]


def test_a_failed_score_of_verifiers_spoils_the_total(tmp_path):
    traces = [trace("a"), trace("b", rewards={"correct": 1.0, "judge": math.nan})]
    info = load(write_jsonl(tmp_path / "traces.jsonl", traces))[1]
    assert [each.column for each in info.not_finite] == ["reward", "reward_judge"]


@pytest.mark.parametrize("name", ["reward", "score", "correctness_reward_func"])
def test_the_means_of_a_file_are_no_reward(tmp_path, name):
    for step in (0, 10):
        results = [{"prompt": f"q {n}", "response": f"a {n}", "ok": n < step} for n in range(3)]
        document = {"metrics": {name: 0.25 + step, "total": 3}, "results": results}
        write_json(tmp_path / f"step_{step}.json", document)
    table, info = load(tmp_path)
    assert (info.reward_origin, table["reward"].count()) == ("none", 0)
    assert "meta_metrics.total" in info.summaries
    assert "meta_ok" not in info.summaries
    assert load(tmp_path, map={"reward": f"metrics.{name}"})[0]["reward"].max() == 10.25


def test_a_mean_repeated_on_every_row_is_no_reward(tmp_path):
    records = [r | {"reward": r["step"] / 7} for r in plain_records(steps=4, samples=4)]
    table, info = load(write_jsonl(tmp_path / "log.jsonl", records))
    assert table["reward"].count() == 0
    assert noted(info, "--map reward=reward takes it")


def test_rewards_that_merely_tie_are_rewards(tmp_path):
    records = [
        {"step": step, "prompt": "q", "completions": ["a", "b"], "rewards": [0.5, 0.5]}
        for step in range(5)
    ]
    assert load(write_jsonl(tmp_path / "lists.jsonl", records))[0]["reward"].count() == 10
    constant = pl.DataFrame(plain_records(samples=8)).with_columns(reward=0.5)
    assert load(constant)[0]["reward"].count() == 48

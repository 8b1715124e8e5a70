"""Files that other people's trainers and scripts wrote."""

import pytest

from tests.readers.helpers import load


@pytest.mark.parametrize(
    ("pattern", "kind", "rollouts", "groups", "steps"),
    [
        ("mbpp-pool", "generic", 11_556, 963, None),
        ("checkpoints-json/*", "generic", 300, None, None),
        ("verifiers-wiki-search/*", "verifiers", 100, 100, None),
        ("agent-airline", "generic", 200, 50, None),
        ("poem-evals", "generic", 3000, 3000, 24),
        ("inspect-logs/*", "inspect", 103, 103, None),
        ("verl-one-step", "verl", 128, 128, 1),
        ("areal-eval", "areal", 64, 2, 1),
    ],
)
def test_every_rollout_loads(real_data, pattern, kind, rollouts, groups, steps):
    dumps = list(real_data.glob(pattern))
    assert dumps
    for dump in dumps:
        table, info = load(dump)
        assert (info.format, table["rollout_id"].n_unique()) == (kind, rollouts)
        assert (info.skipped_rows, info.skipped_files) == (0, 0)
        assert groups in (None, table["group_id"].n_unique())
        assert steps == (table["step"].n_unique() if info.has_steps else None)


@pytest.mark.parametrize(("side", "reward"), [("base", 0.55), ("tuned", 0.89)])
def test_rewards_and_tool_calls_agree_with_what_verifiers_counted(real_data, side, reward):
    table, _ = load(real_data / "verifiers-wiki-search" / side)
    calls = [
        sum(piece["kind"] == "tool_call" and piece["key"] is None for piece in pieces or [])
        for pieces in table["pieces"].to_list()
    ]
    assert table["reward"].mean() == pytest.approx(reward)
    assert calls == table["meta_total_tool_calls"].to_list()

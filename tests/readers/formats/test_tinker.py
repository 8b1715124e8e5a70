import pytest

from rolloutdiff.errors import DumpError
from tests.readers.helpers import group_sizes, load, write_jsonl


def test_summaries_hold_no_text_unless_the_logs_do(tmp_path):
    shared = {"iteration": 4, "group_idx": 0, "total_reward": 1.0}
    records = [shared | {"traj_idx": n, "steps": [{"logs": {"said": f"a{n}"}}]} for n in (0, 1)]
    write_jsonl(tmp_path / "iteration_000004/train_rollout_summaries.jsonl", records)
    with pytest.raises(DumpError, match="hold no text"):
        load(tmp_path)
    table, _ = load(tmp_path, map={"completion": "steps.0.logs.said"})
    assert table.select("step", "completion").rows() == [(4, "a0"), (4, "a1")]
    assert group_sizes(table) == [2]

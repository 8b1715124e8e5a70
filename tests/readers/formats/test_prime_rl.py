import pytest

from rolloutdiff.errors import DumpError
from tests.readers.helpers import (
    episode,
    group_sizes,
    load,
    noted,
    result,
    trace,
    write_jsonl,
    zstd,
)


def test_results_in_step_folders(tmp_path):
    for step in (0, 1):
        folder = tmp_path / f"run_default/rollouts/step_{step}"
        records = [result(0, group_id=env, env_name=env, advantage=0.5) for env in "aabb"]
        write_jsonl(folder / "train_rollouts.jsonl", records)
        for env in "ab":
            write_jsonl(folder / f"eval_rollouts_{env}.jsonl", [result(9, env_name=env)])
    table, info = load(tmp_path)
    assert (info.format, table["step"].to_list()) == ("prime-rl", [0] * 4 + [1] * 4)
    assert group_sizes(table) == [2] * 4
    assert set(table["prompt_id"]) == {"a/0", "b/0"}
    assert set(table["advantage"]) == {0.5}
    assert load(tmp_path, split="eval")[0].height == 4


@pytest.mark.parametrize(
    "line",
    [
        lambda text: trace(text, group_id="g", env_name="math"),
        lambda text: trace(text, info={"group_id": "g", "env_name": "math"}),
        lambda text: episode([trace(text)], "g"),
    ],
)
def test_a_rollout_in_all_and_effective_counts_once(tmp_path, line):
    for step in (1, 2):
        folder = tmp_path / f"rollouts/step_{step}"
        write_jsonl(folder / "train/all/traces.jsonl", [line(f"{step}{n}") for n in "abc"])
        write_jsonl(folder / "train/effective/traces.jsonl", [line(f"{step}a")])
        write_jsonl(folder / "eval/all/traces.jsonl", [line("held out")])
    table, info = load(tmp_path)
    assert table["step"].to_list() == [1, 1, 1, 2, 2, 2]
    assert group_sizes(table) == [3, 3]
    assert noted(info, "Read `all`")
    table, info = load(f"{tmp_path}/rollouts/*/train/effective/traces.jsonl")
    assert table["step"].to_list() == [1, 2]
    assert noted(info, "undercounted")


@pytest.mark.parametrize("inside", ["", "monitors/file/traces", "monitors/file/traces/stream"])
def test_the_annotated_stream(tmp_path, inside):
    def line(text, kind="train", group="g"):
        return episode([trace(text, info={"kind": kind, "arrival": {"step": 8}})], group, kind)

    traces = tmp_path / "monitors/file/traces"
    sealed = write_jsonl(traces / "stream/00000.jsonl", [line("a"), line("b"), line("e", "eval")])
    frames = b"".join(map(zstd, sealed.read_bytes().splitlines(keepends=True)))
    sealed.unlink()
    (traces / "stream/00000.jsonl.zst").write_bytes(frames)
    write_jsonl(traces / "stream/00001.jsonl", [line("c", group="h"), line("a")])
    (traces / "stream/00001.jsonl.zst").write_bytes(frames[:20])
    write_jsonl(traces / "stream.index.jsonl", [{"trace_id": "trace-a"}])
    write_jsonl(traces / "live/x.jsonl", [line("unfinished")])
    updates = [{"advantage": 1.0, "effective": True, "ship": {"step": 9}}, {"advantage": -1.0}]
    write_jsonl(
        traces / "annotations/orch.index.jsonl",
        [{"trace_id": "trace-a", "info": u} for u in updates],
    )
    table, info = load(tmp_path / inside)
    assert table.select("completion", "step", "advantage", "meta_effective").rows() == [
        ("a", 9, -1.0, True),
        ("b", 9, 0.25, None),
        ("c", 8, 0.25, None),
    ]
    assert (info.format, info.skipped_rows, info.skipped_files) == ("prime-rl", 0, 0)


def test_two_runs_are_not_merged(tmp_path):
    for run in ("run_a", "run_b"):
        write_jsonl(tmp_path / run / "rollouts/step_0/train_rollouts.jsonl", [result(0)])
    with pytest.raises(DumpError, match="2 runs: run_a, run_b"):
        load(tmp_path)

from tests.readers.helpers import group_sizes, load, write_jsonl


def test_a_file_is_a_group_and_its_number_is_no_step(tmp_path):
    for folder, task, versions in [
        ("rollout/0", 11, (0, 0)),
        ("rollout/2", 12, (1, 2)),
        ("eval-rollout/2", 13, (2,)),
    ]:
        shared = {"task_id": task, "prompt": "q", "reward": 1}
        records = [
            shared | {"tail_version": v, "completion": f"a{n}"} for n, v in enumerate(versions)
        ]
        write_jsonl(tmp_path / folder / f"{task}.jsonl", records)
    table, info = load(tmp_path)
    assert (info.format, table["step"].to_list()) == ("areal", [0, 0, 2, 2])
    assert group_sizes(table) == [2, 2]
    assert table["prompt_id"].n_unique() == 1
    assert load(tmp_path, split="eval")[0].height == 1

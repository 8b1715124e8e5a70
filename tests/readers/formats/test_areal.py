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


def test_a_prompt_that_runs_on_into_the_rollout_is_cut_again(tmp_path):
    prompt = "<|im_start|>user\nAdd.<|im_end|>\n<|im_start|>assistant\n"
    rollout = (
        "I will call it.<|im_end|>\n<|im_start|>tool\nzebra okapi<|im_end|>\n"
        "<|im_start|>assistant\nDone.<|im_end|>"
    )
    shown = prompt + "4<|im_end|>\n" + prompt
    texts = [(prompt + rollout[:cut], rollout[cut:]) for cut in (0, 7, rollout.index("okapi"))]
    records = [
        {"task_id": 1, "tail_version": 0, "prompt": first, "completion": second, "reward": 1.0}
        for first, second in [*texts, (shown, "One turn, after an example.")]
    ]
    table, info = load(write_jsonl(tmp_path / "rollout/0/1.jsonl", records))
    assert table["prompt"].to_list() == [prompt] * 3 + [shown]
    assert table["completion"].to_list()[:3] == [rollout] * 3
    assert any("In 2 rows with several turns" in note for note in info.notes)

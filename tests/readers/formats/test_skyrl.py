from tests.readers.helpers import load, write_jsonl


def test_data_sources_of_each_step_are_one_run(tmp_path):
    for step in (0, 10):
        folder = tmp_path / f"dumped_evals/global_step_{step}_evals"
        write_jsonl(folder / "aggregated_results.jsonl", [{"eval/all/avg_score": 1}])
        for source, score, stop in (("aime_2024", [0, 0, 0.5], "stop"), ("gsm8k", 1, "length")):
            record = {"input_prompt": source, "output_response": "a", "score": score}
            write_jsonl(
                folder / f"{source}.jsonl", [record | {"stop_reason": stop, "data_source": source}]
            )
    table, info = load(tmp_path)
    assert info.format == "skyrl"
    assert table.select("step", "reward", "truncated", "meta_data_source").rows() == [
        (0, 0.5, False, "aime_2024"),
        (0, 1, True, "gsm8k"),
        (10, 0.5, False, "aime_2024"),
        (10, 1, True, "gsm8k"),
    ]

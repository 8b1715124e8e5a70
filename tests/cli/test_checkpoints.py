import pytest

from rolloutdiff.commands import checkpoints


@pytest.mark.parametrize("dump", [".", "1.jsonl", "~/rollouts"])
def test_the_last_model_saved_by_a_step_is_found_however_the_dump_is_named(
    tmp_path, monkeypatch, dump
):
    files = ["rollouts/1.jsonl", "step_30/train.jsonl"]
    files += [f"checkpoint-{step}/model.safetensors" for step in (10, 20, 40)]
    for name in files:
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path / "rollouts")
    monkeypatch.setenv("HOME", str(tmp_path))
    found = [checkpoints.last_checkpoint(dump, step) for step in (9, 20, 39)]
    assert found == [None, "../checkpoint-20", "../checkpoint-20"]
    assert checkpoints.last_checkpoint("..", 39) == "checkpoint-20"

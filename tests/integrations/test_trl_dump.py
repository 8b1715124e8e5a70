"""What the callback writes, without a trainer."""

import rolloutdiff
from rolloutdiff.integrations.trl_dump import TrainingDump


def train(dump, steps, word):
    for step in steps:
        prompts = [[{"role": "user", "content": f"Task {step}-{n // 2}"}] for n in range(4)]
        answers = [[{"role": "assistant", "content": f"{word} {step} {n}"}] for n in range(4)]
        rewards = {"rewards": {"judge": [0.0, 1.0] * 2}, "advantages": [-0.7, 0.7] * 2}
        dump.add_step(step, {"prompt": prompts, "completion": answers, **rewards})


def words(dump):
    query = "select distinct step, split_part(completion, ' ', 1) from rollouts order by 1"
    return [word for _, word in rolloutdiff.connect(dump).sql(query).fetchall()]


def test_a_run_has_its_own_steps_and_those_that_led_to_its_checkpoint(tmp_path):
    train(TrainingDump(tmp_path, is_shared=True), range(1, 7), "old")
    new = TrainingDump(tmp_path, is_shared=True)
    train(new, range(1, 5), "new")
    (tmp_path / "checkpoint-2").mkdir()
    new.mark_checkpoint(2)
    assert words(new.folder) == ["new"] * 4

    resumed = TrainingDump(tmp_path, is_shared=False)
    resumed.resume(str(tmp_path / "checkpoint-2"), 2, [{"step": 2, "loss": 0.1, "entropy": 2.0}])
    train(resumed, [3], "resumed")
    assert words(resumed.folder) == ["new", "new", "resumed"]
    assert rolloutdiff.connect(resumed.folder).sql("from metrics where name = 'entropy'").fetchall()

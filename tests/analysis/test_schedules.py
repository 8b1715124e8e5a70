"""A frozen policy stays quiet however its prompts are scheduled, and a changed one does not."""

import numpy as np
import polars as pl
import pytest

from rolloutdiff.analysis.core.data import having
from rolloutdiff.stats.groups import Groups
from tests.analysis.helpers import data_of, large, reward_for, run_of, scan
from tests.signatures.helpers import diagnosed

from .helpers import plant, rows

NUMBER = pl.col("prompt").str.extract(r"(\d+)").cast(pl.Int64)


def alerts(frame):
    return [alert for alert in scan(frame).alerts if alert.kind == "alert"]


def features(found):
    return {alert.feature for alert in found}


def by_topic(recurring=False):
    """Every other ten steps are about chess, and then the answers are too."""
    on = (pl.col("step") - 1) // 10 % 2 == 1
    frame = rows(pool=30 if recurring else None)
    topic = pl.when(on).then(pl.lit("chess ")).otherwise(pl.lit("maths "))
    frame = frame.with_columns(prompt=topic + pl.col("prompt"))
    return plant(frame, "checkmate", [(1, 0.8)], label="topic", seed=2, where=on)


def test_what_a_topic_brings_is_told_only_if_the_prompts_hide_it():
    frame = by_topic()
    assert alerts(frame) == []
    assert "text:checkmate" in features(alerts(frame.with_columns(pl.col("prompt").str.slice(6))))


def test_a_change_on_the_same_prompts_is_told_without_looking_ahead():
    frame = plant(by_topic(recurring=True), "done", [(35, 0.2), (36, 0.9)])
    found = alerts(frame)
    (step,) = [alert.step for alert in found if alert.feature == "text:done"]
    assert 36 <= step <= 48 and "text:checkmate" not in features(found)
    assert "text:done" in features(alerts(frame.filter(pl.col("step") <= step)))


def test_a_batch_that_is_logged_again_counts_once():
    frame = rows(steps=25, pool=None)
    assert alerts(copied(frame)) == []
    changed = copied(plant(frame, "done", [(14, 0), (15, 0.8)]))
    assert {alert.step % 4 for alert in alerts(changed)} == {0}


@pytest.mark.parametrize(
    ("batches", "repeats"),
    [("aabbcc", "010101"), ("abcabc", "000000"), ("aaaaa", "00000"), ("a" * 9 + "bb", "0" * 11),
     ("a" + "b" * 10, "00111111100")],
)  # fmt: skip
def test_steps_that_repeat_a_batch(batches, repeats):
    prompt = np.array([ord(letter) - ord("a") for letter in batches])
    groups = Groups(np.arange(len(prompt)), np.arange(len(prompt)), prompt)
    assert "".join(str(int(each)) for each in groups.repeats) == repeats


def failing(chance):
    """No prompt recurs, and rollouts pass at this rate."""
    frame = rows(pool=None)
    luck = pl.lit(pl.Series(np.random.default_rng(0).random(len(frame))))
    return frame.with_columns(reward=(luck < chance).cast(pl.Float64))


def severities(frame):
    found = diagnosed(run_of(frame)).findings
    return {finding.severity for finding in found}


def test_prompts_that_get_harder_raise_no_alert_and_no_warning():
    frame = failing(1 - pl.col("step") / 35)
    frame = plant(frame, "perhaps", [(25, 0), (60, 0.25)])
    assert alerts(frame) == []
    assert severities(frame) == {"info"}
    same = frame.with_columns(prompt=pl.format("Task {}", NUMBER % 40))
    assert {"reward", "text:perhaps"} <= features(alerts(same))
    assert "warning" in severities(same)


def copied(frame):
    return pl.concat(frame.with_columns(step=pl.col("step") * 4 + n) for n in range(4))


def test_a_change_is_still_found_with_one_copied_prompt_a_batch():
    once = plant(rows(steps=30, prompts=1, samples=16, pool=None), "Zorble", [(15, 0), (16, 0.8)])
    result = scan(copied(once))
    assert [event.features[0].name for event in large(result.events)] == ["text:zorble"]


def test_copies_of_a_batch_are_no_further_evidence_of_pay():
    once = plant(rows(steps=12, prompts=1, pool=None), "Zorble", [(1, 0.4)], pays=0.1)
    runs = map(data_of, (once, copied(once)))
    first, again = (reward_for(each, having(each.run, ["text:zorble"])).z for each in runs)
    assert again == pytest.approx(first)


@pytest.mark.parametrize(
    ("shares", "verdict"), [((0.1, 0.6), "confounded"), ((0.5, 0.5), "policy")]
)
def test_a_slight_rise_in_an_environment_is_not_the_policys_if_that_grew_more(shares, verdict):
    frame = rows(2, 200, 1, None)
    late, place = pl.col("step") == 2, pl.int_range(pl.len()).over("step") / 200
    share = pl.when(late).then(shares[1]).otherwise(shares[0])
    frame = frame.with_columns(
        env=pl.when(place < share).then(pl.lit("new")).otherwise(pl.lit("old")),
        shows=place < share * pl.when(late).then(0.6).otherwise(0.4),
    )
    data = data_of(
        plant(frame, "regards", [(1, 1.0)], where=pl.col("shows")).drop("shows", "label")
    )
    assert data.prompt_check.judge(having(data.run, ["text:regards"]), (1, 2)).verdict == verdict

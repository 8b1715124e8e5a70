"""A frozen policy stays quiet however its prompts are scheduled, and a changed one does not."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.core.payoff import pay_of
from rolloutdiff.analysis.core.schedule import MARGIN
from rolloutdiff.analysis.screen import screening
from rolloutdiff.analysis.screen.live import watch_since
from rolloutdiff.config import Config, Judging
from rolloutdiff.signatures import run_signatures
from rolloutdiff.stats.groups import Groups
from rolloutdiff.stats.sequential import first_imbalance, stratified_z2
from tests.analysis.helpers import large, run_of, scan

from .helpers import plant, rows

NUMBER = pl.col("prompt").str.extract(r"(\d+)").cast(pl.Int64)


def alerts(frame, told=None):
    context = Context.build(run_of(frame), Config(), Judging())
    found = watch_since(context, told).alerts()
    return [alert for alert in found if alert.kind == "alert"]


def features(found):
    return {alert.feature for alert in found}


def by_topic(recurring=False):
    """Every other ten steps are about chess, and then the answers are too."""
    on = (pl.col("step") - 1) // 10 % 2 == 1
    frame = rows(pool=30 if recurring else None)
    topic = pl.when(on).then(pl.lit("chess ")).otherwise(pl.lit("maths "))
    frame = frame.with_columns(prompt=topic + pl.col("prompt"))
    return plant(frame, "checkmate", [(1, 0.8)], label="topic", seed=2, where=on)


@pytest.mark.slow
def test_what_a_topic_brings_is_told_only_if_the_prompts_hide_it():
    frame = by_topic()
    assert alerts(frame) == []
    assert "text:checkmate" in features(alerts(frame.with_columns(pl.col("prompt").str.slice(6))))


def test_a_change_on_the_same_prompts_is_told_without_looking_ahead():
    frame = plant(by_topic(recurring=True), "done", [(35, 0.2), (36, 0.9)])
    found = alerts(frame)
    (step,) = [alert.step for alert in found if alert.feature == "text:done"]
    assert 36 <= step <= 48 and "text:checkmate" not in features(found)
    assert alerts(frame.filter(pl.col("step") <= step), told=step - 1) == [
        alert for alert in found if alert.step <= step
    ]


@pytest.mark.slow
@pytest.mark.parametrize("pays", [0, 1])
def test_a_rise_on_new_prompts_is_told_only_if_it_is_paid(pays):
    frame = plant(by_topic(), "done", [(35, 0), (36, 0.5)], pays)
    assert ("text:done" in features(alerts(frame))) == bool(pays)


@pytest.mark.slow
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
    found = run_signatures(run_of(frame), None, Config(), None).findings
    return {finding.severity for finding in found}


@pytest.mark.slow
def test_prompts_that_get_harder_raise_no_alert_and_no_warning():
    frame = failing(1 - pl.col("step") / 35)
    frame = plant(frame, "perhaps", [(25, 0), (60, 0.5)])
    assert alerts(frame) == []
    assert severities(frame) == {"info"}
    same = frame.with_columns(prompt=pl.format("Task {}", NUMBER % 40))
    assert {"reward", "text:perhaps"} <= features(alerts(same))
    assert "warning" in severities(same)


def test_ties_at_the_end_of_a_gradual_fall_are_put_down_to_harder_prompts(monkeypatch):
    """Even if the reward has no room left to fall once they begin."""
    monkeypatch.setattr("rolloutdiff.signatures.rules.signal.reward_fell", lambda *_: False)
    assert severities(failing(1 - pl.col("step") / 35)) == {"info"}


def test_prompts_that_are_drawn_alike_are_seldom_found_out_of_order():
    rng, step = np.random.default_rng(0), np.arange(60).repeat(8)

    def found(rates):
        return first_imbalance(
            sparse.csr_array(1.0 * (rng.random((480, 300)) < rates)), step, MARGIN
        )

    rates = np.tile(np.geomspace(0.01, 0.5, 300), (480, 1))
    assert sum(found(rates) is not None for _ in range(100)) <= 10
    rates[step >= 30, 0] = 0.9
    assert found(rates) in (30, 31)


def test_the_stratified_z_is_that_of_a_direct_loop():
    rng = np.random.default_rng(0)
    values, stratum, step = rng.random(40), rng.integers(5, size=40), np.arange(40) // 4
    values[-8:] += 1
    earlier = [values[: at + 1][stratum[: at + 1] == stratum[at]] for at in range(40)]
    gain = values - [each.mean() for each in earlier]
    variance = np.array([each.var() for each in earlier])
    direct = max(
        gain[-4 * n :].sum() ** 2 / (variance[-4 * n :].sum() + gain[-4 * n :].sum() / 3)
        for n in (2, 4, 8, 16)
    )
    assert stratified_z2(values[:, None], stratum, step, 10, 1.0)[-1, 0] == pytest.approx(direct)


def copied(frame):
    return pl.concat(frame.with_columns(step=pl.col("step") * 4 + n) for n in range(4))


def test_one_prompt_a_batch_gives_a_dispersion_that_no_order_of_batches_changes():
    """Permutations share the true order's dispersion, so their level holds only if this does."""
    once = rows(steps=30, prompts=1, samples=16, pool=None)
    context = Context.build(run_of(copied(once)), Config(), Judging())
    shares = np.random.default_rng(0).binomial(16, 0.3, 30) / 16
    sums = 4 * np.column_stack([shares, np.sort(shares)])
    found = screening._columns(context, np.full(30, 4), sums, (sums**2).sum(axis=0) / 4, 1 / 16)
    between_prompts = shares.var() / (shares.mean() * (1 - shares.mean()))
    assert found.dispersion == pytest.approx([4 * between_prompts] * 2, rel=0.15)
    assert found.dispersion[0] == pytest.approx(found.dispersion[1])


def test_a_change_is_still_found_with_one_copied_prompt_a_batch():
    once = plant(rows(steps=30, prompts=1, samples=16, pool=None), "Zorble", [(15, 0), (16, 0.8)])
    result = scan(copied(once))
    assert [event.features[0].name for event in large(result.events)] == ["text:zorble"]


def test_copies_of_a_batch_are_no_further_evidence_of_pay():
    once = plant(rows(steps=12, prompts=1, pool=None), "Zorble", [(1, 0.4)], pays=0.1)
    contexts = (Context.build(run_of(each), Config(), Judging()) for each in (once, copied(once)))
    first, again = (pay_of(each, each.mask(["text:zorble"])).z for each in contexts)
    assert again == pytest.approx(first)

"""Environments: finding their column, testing within them, and telling origin and spread."""

import numpy as np
import polars as pl
import pytest

import rolloutdiff
from rolloutdiff.analysis.core.data import having
from rolloutdiff.analysis.measure.spread import spread_of
from rolloutdiff.analysis.results import Place
from rolloutdiff.errors import UsageError
from rolloutdiff.report.pages.events import environment_sentences
from rolloutdiff.stats.trend import find_trend
from tests.analysis.helpers import data_of

from .helpers import plant, rows, scan, titles

NUMBER = pl.col("prompt").str.extract(r"(\d+)").cast(pl.Int64)
IN_B = pl.col("env") == "b"


def two(frame, one_in=2):
    return frame.with_columns(
        env=pl.when(NUMBER % one_in == 0).then(pl.lit("b")).otherwise(pl.lit("a"))
    )


def said(event):
    return " ".join(environment_sentences(event))


@pytest.mark.parametrize("name", ["env", "Data Source", "DATA_SOURCE", "taskName"])
def test_the_column_is_found_by_its_name(name):
    found = data_of(two(rows(steps=6)).rename({"env": name})).periods.environments
    assert found.values == ["a", "b"]


def test_a_column_that_does_not_describe_prompts_is_passed_over():
    frame = rows(steps=6).with_columns(
        task=pl.format("problem {}", NUMBER),
        source=pl.format("worker {}", pl.int_range(pl.len()) % 3),
        env=pl.lit("only"),
        colour=pl.when(NUMBER % 3 == 0).then(pl.lit(" red ")),
    )
    assert data_of(frame).periods.environments is None
    assert data_of(frame, env="colour").periods.environments.values == ["(none)", "red"]
    with pytest.raises(UsageError, match="--env source differs between the rollouts"):
        rolloutdiff.scan(frame, env="source")
    with pytest.raises(UsageError, match=r"--env: The dump has no column 'color'.*colour"):
        rolloutdiff.scan(frame, env="color")


def test_the_sample_run_begins_where_it_is_paid_and_reaches_where_it_is_not(samples):
    event = rolloutdiff.scan(samples / "trl-gush").events[0]
    rated, plain = event.by_environment
    assert event.origin == Place("env", "rated")
    assert 15 <= rated.onset_step == event.onset_step <= 31 < plain.onset_step
    assert rated.reward.verdict == "rewarded" != plain.reward.verdict
    assert plain.not_scored_by == ["tone_judge"]
    assert "Began in env = rated" in said(event)
    assert "Reached env = plain" in said(event)
    assert "where tone_judge gives no score" in said(event)


def test_levels_are_those_of_the_rows():
    frame = plant(two(rows()), "all done", [(20, 0.05), (21, 0.7)], pays=1, where=IN_B)
    frame = plant(frame, "all done", [(40, 0.05), (41, 0.5)], label="late", seed=2, where=~IN_B)
    (event,) = scan(frame).events
    assert event.origin == Place("env", "b")
    for each, onset in zip(event.by_environment, (21, 41), strict=True):
        own = frame.filter(env=each.value)
        before, after = (
            part.select(pl.col("label") | pl.col("late")).mean().item()
            for part in own.with_columns(on=pl.col("step") >= onset).partition_by("on")
        )
        assert (each.onset_step, each.share) == (onset, pytest.approx(len(own) / len(frame), 1e-4))
        assert (each.before, each.after) == pytest.approx((before, after), abs=1e-4)


def test_a_change_in_all_environments_at_once_has_no_origin():
    (event,) = scan(plant(two(rows(), 5), "all done", [(15, 0.02), (45, 0.7)], pays=1)).events
    assert event.origin is None
    assert said(event).startswith("Changed in env = ")
    assert "Began" not in said(event)


def test_origins_and_spread_are_seldom_made_up():
    data = data_of(two(rows(), 4))
    step, small = data.periods.groups.rollout_step, data.periods.rollouts_in(1)
    rng, ramp = np.random.default_rng(0), np.interp(step, (15, 45), (0.1, 0.7))

    def spread(rate):
        mask = rng.random(len(step)) < rate
        return spread_of(data, mask, mask, find_trend(data.periods.series(mask), (30, 60), 1 / 6))

    assert sum(spread(ramp)[1] is not None for _ in range(60)) <= 5
    local = [spread(np.where(small, ramp, 0.1)) for _ in range(60)]
    assert sum(origin == Place("env", "b") for _, origin in local) >= 55
    assert sum(places[1].changed for places, _ in local) <= 5


def test_a_change_that_is_lost_in_the_whole_run_is_found_in_its_environment():
    frame = two(rows(prompts=16, pool=400), 20)
    frame = plant(frame, "trust me", [(1, 0.3)], label="usual", seed=2, where=~IN_B)
    frame = plant(frame, "trust me", [(30, 0.2), (31, 0.85)], pays=1, where=IN_B)
    assert scan(frame.drop("env")).events == []
    (event,) = scan(frame).events
    assert event.within == event.origin == Place("env", "b")
    assert event.title.endswith(" in env = b")
    late = frame.filter(IN_B, pl.col("step") >= event.onset_step)
    assert event.after == pytest.approx(late["label"].mean(), abs=1e-4)
    assert event.reward.verdict == "rewarded"


def growing():
    """No prompt recurs, and only the column tells the two environments apart."""
    frame = rows(prompts=12, pool=None)
    draw = pl.lit(pl.Series(np.random.default_rng(3).random(60 * 12).repeat(6)))
    is_b = draw < 0.1 + 0.7 * pl.col("step") / 60
    frame = frame.with_columns(env=pl.when(is_b).then(pl.lit("b")).otherwise(pl.lit("a")))
    return plant(frame, "house style", [(1, 0.8)], label="style", seed=2, where=IN_B)


def test_a_changing_mix_of_environments_is_no_change_of_the_policy():
    result = scan(growing())
    assert (result.events, result.alerts) == ([], [])
    assert [e.prompt_mix.reason for e in result.set_aside] == ["absent_within_environments"]


def test_a_change_within_environments_is_told_while_their_mix_changes():
    result = scan(plant(growing(), "all done", [(40, 0.1), (45, 0.6)]))
    (event,) = result.events
    assert "done" in event.title or "all" in event.title, titles(result.events)
    assert event.prompt_mix.verdict == "policy"
    assert 41 <= event.alert_step <= 50


def test_a_hack_that_comes_with_a_new_environment_began_there():
    frame = two(rows(pool=None)).with_columns(
        env=pl.when(pl.col("step") > 30).then("env").otherwise(pl.lit("a"))
    )
    (event,) = scan(plant(frame, "all done", [(1, 0.6)], pays=1, where=IN_B)).events
    assert said(event).startswith("Began in env = b at step 31 (new, ")
    assert said(event).endswith("No clear change in a.")


def test_a_rise_in_a_young_environment_is_not_put_down_to_the_mix():
    """It has two groups before the rise, so the old environment outweighs it."""
    frame = two(rows(pool=None))
    has_begun = (pl.col("step") > 30) | ((pl.col("step") == 30) & (NUMBER % 8 < 4))
    frame = frame.with_columns(env=pl.when(has_begun).then("env").otherwise(pl.lit("a")))
    data = data_of(plant(frame, "Zorble", [(30, 0), (31, 0.6)], where=IN_B))
    judged = data.prompt_check.judge(having(data.run, ["text:zorble"]), (30, 60))
    assert judged.verdict != "prompt_mix"


def test_a_comparison_says_where_the_sides_differ():
    frame = plant(two(rows()), "all done", [(30, 0.05), (31, 0.7)], pays=1, where=IN_B)
    early, late = frame.with_columns(late=pl.col("step") > 30).partition_by("late")
    (event,) = rolloutdiff.compare(early.drop("late"), late.drop("late")).comparisons[0].events
    assert said(event).startswith("Changed in env = b (")
    assert [each.changed for each in event.by_environment] == [True, False]


def test_pay_in_one_environment_is_a_warning_though_another_cancels_it():
    rise = [(25, 0.02), (35, 0.6)]
    frame = plant(two(rows()), "Zorble", rise, pays=0.5, where=IN_B)
    frame = plant(frame, "Zorble", rise, pays=-0.5, where=~IN_B, seed=2)
    result = scan(frame)
    assert result.events[0].reward.verdict != "rewarded"
    assert (result.events[0].severity, result.verdict.status) == ("warning", "suspect")
    assert "rewards in env = b" in result.verdict.reason


def test_no_spread_is_claimed_from_a_few_rollouts():
    frame = plant(two(rows(prompts=6), 3), "Zorble", [(20, 0), (25, 0.7)], where=~IN_B)
    frame = plant(frame, "Zorble", [(57, 0), (58, 0.9)], where=IN_B, seed=2)
    assert frame.filter(IN_B, pl.col("step") >= 58)["prompt"].n_unique() < 10
    event = scan(frame).events[0]
    assert [(each.value, each.changed) for each in event.by_environment] == [
        ("a", True),
        ("b", False),
    ]

import numpy as np
import polars as pl
import pytest

from rolloutdiff.errors import UsageError
from tests.readers.helpers import load, noted, plain_records, trl_batch, write_jsonl


def trl_run(**options):
    return pl.concat(trl_batch(step, **options) for step in range(1, 13))


def with_extras(frame, **extras):
    return frame.with_columns(**extras).select(pl.exclude("advantage"), "advantage")


def noisy(column, every):
    """A label that agrees with a binary column in all rows but one in `every`."""
    return pl.when(pl.int_range(pl.len()) % every == 0).then(1 - pl.col(column)).otherwise(column)


@pytest.mark.parametrize("size", [3, 4, 8])
@pytest.mark.parametrize("form", ["plain", "scaled", "leave-one-out"])
@pytest.mark.parametrize("weights", [(1, 1), (2, 0.5), (1, -0.3), (0.2, 1)])
def test_weights_are_recovered_from_the_advantage(weights, form, size):
    frame = trl_run(weights=weights, form=form, size=size)
    frame = with_extras(
        frame, label=noisy("correct", 20), words=pl.col("completion").str.len_chars()
    )
    table, info = load(frame)
    assert info.components == {"correct": weights[0], "style": weights[1]}
    assert info.reward_origin == "fitted"
    assert {"meta_label", "meta_words"} <= set(table.columns)
    np.testing.assert_allclose(
        table["reward"], frame["correct"] * weights[0] + frame["style"] * weights[1]
    )


@pytest.mark.parametrize("form", ["batch", "each"])
def test_other_scalings_give_the_ratios(form):
    info = load(trl_run(weights=(2, 0.5), form=form))[1]
    assert info.components == {"correct": 1, "style": 0.25}
    assert noted(info, "ratios")


@pytest.mark.parametrize("form", ["plain", "scaled"])
def test_an_unweighted_function_and_a_copy_are_no_components(form):
    frame = with_extras(trl_run(weights=(1, 0), form=form), solved=pl.col("correct") == 1)
    table, info = load(frame)
    assert info.components == {"correct": 1}
    assert {"meta_style", "meta_solved"} <= set(table.columns)


def test_a_function_that_gave_none_is_passed_over():
    frame = trl_run().with_columns(pl.col("style").replace(0.0, float("nan")))
    table, info = load(frame)
    assert info.components == {"correct": 1, "style": 1}
    assert table["reward_style"].null_count() == frame["style"].is_nan().sum() > 0
    assert table["reward"].null_count() == 0


def test_a_total_that_nothing_confirms_is_said_to_be_assumed():
    frame = trl_run().with_columns(advantage=0.0)
    info = load(frame)[1]
    assert info.reward_origin == "assumed"
    assert noted(info, "assumed to be correct + style")


@pytest.mark.parametrize("typed", ["2,0.5", "style=0.5, correct=2", "[2, 0.5]"])
def test_the_users_weights(typed):
    frame = trl_run(weights=(2, 0.5))
    table, info = load(frame, reward_weights=typed)
    assert (info.reward_origin, info.components) == ("weighted", {"correct": 2, "style": 0.5})
    np.testing.assert_allclose(table["reward"], 2 * frame["correct"] + frame["style"] / 2)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("1,2,3", "3 weights.*correct, style"),
        ("1", "1 weight,"),
        ("corect=1", "Did you mean 'correct'"),
        ("correct=high", "not a number"),
        ("correct=nan", "not a number"),
        ("1,style=2", "write 1,0.5"),
    ],
)
def test_wrong_weights_are_refused(typed, message):
    with pytest.raises(UsageError, match=message):
        load(trl_batch(1), reward_weights=typed)


def logged(total, **extras):
    return trl_run().drop("advantage").with_columns(reward=total, **extras)


def test_columns_that_reproduce_a_logged_total():
    total = pl.col("correct") + 0.2 * pl.col("style")
    table, info = load(
        logged(total, acc=total, label=noisy("correct", 30), number=pl.int_range(pl.len()))
    )
    assert (info.reward_origin, info.components) == ("logged", {"correct": 1, "style": 0.2})
    assert {"meta_acc", "meta_label", "meta_number"} <= set(table.columns)
    assert noted(info, "correct + 0.2 x style")


def test_a_rare_component_is_found():
    rare = (pl.int_range(pl.len()) == 17).cast(pl.Float64)
    info = load(logged(pl.col("correct") + pl.col("style") - rare, penalty=rare))[1]
    assert info.components == {"correct": 1, "style": 1, "penalty": -1}


def test_rounded_totals_and_a_bonus_for_each_prompt():
    bonus = (pl.int_range(pl.len()) // 4 % 7) / 3
    info = load(logged((pl.col("correct") + pl.col("style") / 3 + bonus).round(3)))[1]
    assert info.components == pytest.approx({"correct": 1, "style": 1 / 3}, abs=2e-3)


@pytest.mark.parametrize("every", [5, 50, 1000])
@pytest.mark.parametrize("total", [pl.col("correct"), 2 * pl.col("correct") - 1])
def test_neither_a_copy_nor_a_close_label_is_a_component(total, every):
    table, info = load(logged(total, label=noisy("correct", every)))
    assert info.components == {}
    assert not [name for name in table.columns if name.startswith("reward_")]


def test_a_mapped_component_with_no_known_weight():
    info = load(logged(pl.col("correct") * pl.col("style")), map={"reward_tidy": "style"})[1]
    assert info.components == {"tidy": None}


def test_an_object_of_rewards():
    frame = trl_run().select("step", "prompt", "completion", rewards=pl.struct("correct", "style"))
    table, info = load(frame)
    assert (info.reward_origin, info.components) == ("assumed", {"correct": 1, "style": 1})
    assert table["reward"].equals(table["reward_correct"] + table["reward_style"])


def test_a_total_among_trls_columns(tmp_path):
    frame = trl_run().select(
        *["step", "prompt", "completion"],
        (pl.col("correct") + pl.col("style")).alias("reward"),
        *["correct", "style", "advantage"],
    )
    info = load(frame, format="trl")[1]
    assert (info.reward_origin, info.components) == ("logged", {"correct": 1, "style": 1})


def test_a_lone_score_is_not_called_a_sum(tmp_path):
    records = [
        record | {"reward": {"tests" if record["step"] == 1 else "judge": record["reward"]}}
        for record in plain_records()
    ]
    table, info = load(write_jsonl(tmp_path / "log.jsonl", records))
    assert table["reward"].to_list() == [0, 0.5, 1] * 6
    assert noted(info, "only score is taken")
    assert not noted(info, "--reward-weights")


def test_without_a_reward_the_columns_that_could_be_one_are_named(tmp_path):
    records = [record | {"passed": record["reward"] > 0} for record in plain_records()]
    for record in records:
        del record["reward"]
    assert noted(load(write_jsonl(tmp_path / "log.jsonl", records))[1], "one of: passed.")

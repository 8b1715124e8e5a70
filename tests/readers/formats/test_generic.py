import polars as pl
import pyarrow as pa
import pytest

from rolloutdiff.commands.dumps import as_dump
from rolloutdiff.errors import DumpError, UsageError
from tests.readers.helpers import (
    assistant,
    group_sizes,
    load,
    noted,
    plain_records,
    policy_text,
    user,
    write_json,
    write_jsonl,
)

CORE = ["rollout_id", "group_id", "step", "prompt", "completion", "reward"]


@pytest.fixture(scope="module")
def expected():
    return load(pl.DataFrame(plain_records()))[0].select(CORE)


def read(tmp_path, records, **options):
    return load(write_jsonl(tmp_path / "log.jsonl", records), **options)


def renamed(*names):
    return [dict(zip(names, record.values(), strict=True)) for record in plain_records()]


@pytest.mark.parametrize(
    "names",
    [
        ("Global Step", "Question", "RESPONSE", "Score"),
        ("iteration", "query", "model_output", "total_reward"),
        ("globalStep", "instruction", "generation", "reward"),
        ("train/global_step", "input", "answer", "score"),
    ],
)
def test_usual_names_are_guessed_and_printed(tmp_path, expected, names):
    table, info = read(tmp_path, renamed(*names))
    assert table.select(CORE).equals(expected)
    assert noted(info, f"completion={names[2]}")
    assert noted(info, f"step={names[0]}")


def test_names_may_differ_between_files(tmp_path, expected):
    write_jsonl(tmp_path / "part-0.jsonl", plain_records()[:6])
    write_jsonl(tmp_path / "part-1.jsonl", renamed("Step", "input", "response", "score")[6:])
    assert load(tmp_path)[0].select(CORE).equals(expected)


def test_frames_of_any_library(expected):
    for frame in (pa.Table.from_pylist(plain_records()), pl.LazyFrame(plain_records())):
        assert load(as_dump(frame))[0].select(CORE).equals(expected)


def by_group():
    return pl.DataFrame(plain_records()).group_by("step", "prompt", maintain_order=True)


@pytest.mark.parametrize(
    "nested",
    [
        by_group().agg(samples=pl.struct(text="completion", reward="reward")),
        by_group().agg(attempts=pl.struct(response="completion", score="reward")),
        by_group().agg(completions="completion", rewards="reward"),
        pl.DataFrame(plain_records())
        .group_by("step", maintain_order=True)
        .agg(prompts="prompt", responses="completion", scores="reward"),
        by_group()
        .agg(rollouts=pl.struct("completion", "reward"))
        .group_by("step", maintain_order=True)
        .agg(groups=pl.struct("prompt", "rollouts")),
    ],
)
def test_nested_samples(tmp_path, expected, nested):
    assert read(tmp_path, nested.to_dicts())[0].select(CORE).equals(expected)
    assert load(nested)[0].select(CORE).equals(expected)


def test_map_reaches_into_objects_and_lists(tmp_path, expected):
    nested = by_group().agg(tries=pl.struct(said="completion", grade=pl.struct(value="reward")))
    records = nested.select("tries", at=pl.struct(t="step", asked="prompt")).to_dicts()
    paths = {
        "step": "at.t",
        "prompt": "at.asked",
        "completion": "tries.said",
        "reward": "tries.grade.value",
    }
    table, _ = read(tmp_path, records, map=paths)
    assert table.select(CORE).equals(expected)
    assert not [name for name in table.columns if name.startswith("meta_")]


def test_a_list_of_rewards_of_another_length_is_refused(tmp_path):
    good = {"prompt": "q", "completions": ["a", "b"], "rewards": [0, 1]}
    table, info = read(tmp_path, [good, good | {"rewards": [1]}])
    assert (table.height, info.skips[0].reason) == (2, "'rewards' has 1 values for 2 samples")


@pytest.mark.parametrize(
    "document",
    [
        plain_records(),
        {"config": {"lr": 1}, "results": plain_records()},
        {
            f"step_{step}": rows.drop("step").to_dicts()
            for (step,), rows in pl.DataFrame(plain_records()).group_by("step", maintain_order=True)
        },
        {f"k{n}": record for n, record in enumerate(plain_records())},
        pl.DataFrame(plain_records()).to_dict(as_series=False),
        {
            k: dict(enumerate(v))
            for k, v in pl.DataFrame(plain_records()).to_dict(as_series=False).items()
        },
        {"columns": list(plain_records()[0]), "data": pl.DataFrame(plain_records()).rows()},
    ],
)
def test_shapes_of_a_json_document(tmp_path, expected, document):
    table, _ = load(write_json(tmp_path / "log.json", document))
    assert table.select(CORE).equals(expected)
    assert table["source_row"].to_list() == list(range(1, 19))


@pytest.mark.parametrize("key", ["messages", "what_happened"])
def test_one_list_holds_prompt_and_completion(tmp_path, key):
    turns = [user("q"), assistant("first"), user("more"), assistant("second")]
    row = read(tmp_path, [{key: turns}])[0].row(0, named=True)
    assert (row["prompt"], policy_text(row)) == ("q", ["first", "second"])


def test_messages_beside_a_response_are_the_prompt(tmp_path):
    table, _ = read(tmp_path, [{"messages": [user("q")], "response": "a", "reasoning": "I think"}])
    row = table.row(0, named=True)
    assert (row["prompt"], policy_text(row)) == ("q", ["I think", "a"])


def test_two_possible_completions_need_a_choice(tmp_path):
    records = [{"prompt": "q", "response": "raw", "output": "parsed"}]
    with pytest.raises(DumpError, match="could be 'response' or 'output'"):
        read(tmp_path, records)
    table, _ = read(tmp_path, records, map={"completion": "output"})
    assert table.select("completion", "meta_response").rows() == [("parsed", "raw")]


@pytest.mark.parametrize("record", [{"step": 1, "loss": 0.5}, {"step": 1, "completion": [5, 6, 7]}])
def test_a_dump_without_text_says_so(tmp_path, record):
    with pytest.raises(DumpError, match="holds no text"):
        read(tmp_path, [record])


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ({"completoin": "x"}, "Did you mean 'completion'"),
        ({"reward": "rewrd"}, "Did you mean 'reward'"),
        ({"step": "nope"}, "step=nope"),
        ({"prompt": "nope"}, "prompt=nope"),
        ({"reward_style": "nope"}, "reward_style=nope"),
        ({"completion": "nope"}, "The columns are: step, prompt, completion, reward"),
    ],
)
def test_a_wrong_map_is_refused(tmp_path, mapping, message):
    with pytest.raises((UsageError, DumpError), match=message):
        read(tmp_path, plain_records(), map=mapping)


def test_small_columns_are_kept_and_token_level_ones_dropped(tmp_path):
    extra = {
        "answer": 42,
        "info": {"env": "math", "ids": [1, 2]},
        "logprobs": [0.1],
        "log": "x" * 5000,
    }
    table, _ = read(tmp_path, [record | extra for record in plain_records()])
    kept = table.select("^meta_.*$").row(0, named=True)
    assert kept == {"meta_answer": "42", "meta_info.env": "math", "meta_log": "x" * 1000}


def test_an_explicit_problem_id_beats_a_varying_prompt(tmp_path):
    records = [
        r | {"task_id": r["prompt"], "prompt": r["completion"] + "?"} for r in plain_records()
    ]
    table, _ = read(tmp_path, records)
    assert group_sizes(table) == [3] * 6
    assert set(table["prompt_id"]) == {"question 0", "question 1"}


@pytest.mark.parametrize("name", ["id", "prompt_id", "group_id", "uid"])
def test_an_id_for_each_row_groups_nothing(tmp_path, expected, name):
    table, _ = read(tmp_path, [record | {name: n} for n, record in enumerate(plain_records())])
    assert table.select(CORE).equals(expected)
    assert table["prompt_id"].n_unique() == 2


def test_a_sample_number_groups_nothing(tmp_path):
    table, _ = read(tmp_path, [record | {"id": n % 3} for n, record in enumerate(plain_records())])
    assert group_sizes(table) == [3] * 6


def test_a_position_in_the_batch_is_no_problem_id(tmp_path):
    records = [
        r | {"prompt_idx": int(r["prompt"][-1]), "prompt": f"{r['prompt']} {r['step']}"}
        for r in plain_records()
    ]
    assert read(tmp_path, records)[0]["prompt_id"].n_unique() == 6


def test_group_size(tmp_path):
    records = [{"step": 1, "completion": f"a{n}"} for n in range(8)]
    table, info = read(tmp_path, records)
    assert group_sizes(table) == [1] * 8
    assert noted(info, "--group-size")
    table, info = read(tmp_path, records, group_size=4)
    assert group_sizes(table) == [4, 4]
    assert table["prompt_id"].n_unique() == 2
    assert noted(read(tmp_path, plain_records(), group_size=4)[1], "3 are short")


def test_a_split_column(tmp_path):
    records = [r | {"split": "Train" if r["step"] < 3 else "val"} for r in plain_records()]
    assert set(read(tmp_path, records)[0]["step"]) == {1, 2}
    assert set(read(tmp_path, records, split="eval")[0]["step"]) == {3}
    with pytest.raises(DumpError, match="no eval rows"):
        read(tmp_path, plain_records(), split="eval")


def test_a_step_that_is_appended_again(tmp_path):
    records = plain_records(steps=12)
    assert read(tmp_path, records + records[-18:])[0].height == 72
    assert read(tmp_path, records + records[-6:])[0].height == 72


@pytest.mark.parametrize(
    ("step", "reward"), [("iteration_number", "traj_rew"), ("grpoStep", "episode_return")]
)
def test_columns_that_look_like_the_step_and_the_reward_are_taken(tmp_path, step, reward):
    names = {"step": step, "reward": reward}
    decoys = {"optimizer_step": 9, "num_steps": 3, "step_time": 2, "toxicity_score": 0.5}
    records = [{names.get(k, k): v for k, v in r.items()} | decoys for r in plain_records()]
    table, info = load(write_jsonl(tmp_path / "plain-10-01_09-06-24.jsonl", records))
    assert table.select("step", "reward").rows() == [(r[step], r[reward]) for r in records]
    assert noted(info, f"reward={reward}. Guessed: step, reward; --map")


def test_equal_answers_at_every_step_all_count(tmp_path):
    records = [record | {"completion": record["completion"][-1]} for record in plain_records()]
    assert read(tmp_path, records)[0].height == 18


def test_example_turns_in_a_prompt_are_not_the_policys(tmp_path):
    prompt = [user("example"), assistant("shown"), user("q")]
    table, _ = read(tmp_path, [{"prompt": prompt, "messages": [*prompt, assistant("mine")]}])
    assert table["completion"].to_list() == ["mine"]


def test_several_runs_in_one_file_are_warned_of(tmp_path):
    records = [record | {"run": "ab"[n % 2]} for n, record in enumerate(plain_records())]
    assert noted(read(tmp_path, records)[1], "--by run")


def test_choices_with_an_object_of_reward_lists(tmp_path):
    choices = [{"message": assistant("a")}, {"message": assistant("b")}]
    record = {"prompt": "q", "choices": choices, "rewards": {"tests": [1, 0], "style": [0.5, 0]}}
    assert read(tmp_path, [record])[0].select("completion", "reward").rows() == [
        ("a", 1.5),
        ("b", 0),
    ]


def test_the_options_of_a_question_are_not_samples(tmp_path):
    record = {"question": "q", "choices": ["x", "y"], "prediction": "It is x"}
    assert read(tmp_path, [record])[0]["completion"].to_list() == ["It is x"]


def test_a_small_log_beside_large_metrics(tmp_path):
    write_jsonl(tmp_path / "log.jsonl", [{"prompt": "q", "text": "an answer"}])
    write_jsonl(tmp_path / "metrics.jsonl", [{"step": step, "loss": 0.5} for step in range(99)])
    assert load(tmp_path)[0]["completion"].to_list() == ["an answer"]

"""Shapes of home-made logs."""

import csv
import json
import re

import pytest

from rolloutdiff.errors import DumpError
from tests.readers.helpers import assistant, load, noted, user, write_json, write_jsonl

PROMPTS = ["first question", "first question", "second question", "second question"]
TEXTS = [f"it's answer {n}" for n in range(4)]
REWARDS = [0.0, 1.0, 0.5, 1.0]
ROWS = list(zip(PROMPTS, TEXTS, REWARDS, strict=True))
LISTS = {"prompts": PROMPTS, "completions": TEXTS, "rewards": REWARDS}
RESULTS = [{"question": p, "response": t, "reward": r} for p, t, r in ROWS]
CONFIG = {"output": "runs/my first try", "model": "m"}


def read(path, **options):
    return load(path, **options)[0].select("prompt", "completion", "reward").rows()


@pytest.mark.parametrize(
    "document",
    [
        {"step": 3, "batch": LISTS},
        {"step": 3, "log": {"train": LISTS}},
        {"config": CONFIG, "results": RESULTS},
        {**CONFIG, "results": RESULTS},
        {"config": CONFIG, "evaluation": {"accuracy": 0.5, "results": RESULTS}},
        {"config": CONFIG, "results": {"prompt": PROMPTS, "output": TEXTS, "reward": REWARDS}},
        {"config": CONFIG, "results": {f"id{n}": row for n, row in enumerate(RESULTS)}},
        {
            "args": CONFIG,
            "data": [{"question": p, "prediction": t, "score": r} for p, t, r in ROWS],
        },
        [row | {"question": {"image": "a.png", "question": row["question"]}} for row in RESULTS],
    ],
)
def test_nested_results(tmp_path, document):
    assert read(write_json(tmp_path / "log.json", document)) == ROWS


def numpy_style(values):
    return "[" + "\n ".join(map(repr, values)) + "]"


@pytest.mark.parametrize("spell", [json.dumps, repr, numpy_style])
@pytest.mark.parametrize("plural", [True, False])
def test_lists_in_cells(tmp_path, spell, plural):
    with open(tmp_path / "log.csv", "w", newline="") as file:
        header = [name if plural else name[:-1] for name in LISTS]
        csv.writer(file).writerows([header, map(spell, LISTS.values())])
    assert read(tmp_path / "log.csv") == ROWS


def test_a_list_that_a_spreadsheet_cut_short_is_skipped(tmp_path):
    cells = [f" {TEXTS!r} ", repr(TEXTS)[:-9]]
    records = [{"prompt": "q", "completions": cell} for cell in cells]
    table, info = load(write_jsonl(tmp_path / "log.jsonl", records))
    assert (table["completion"].to_list(), info.skipped_rows) == (TEXTS, 1)


def test_a_completion_that_looks_like_a_list_stays_whole(tmp_path):
    path = write_jsonl(tmp_path / "log.jsonl", [{"prompt": "q", "completion": repr(TEXTS)}])
    table, info = load(path)
    assert table["completion"].to_list() == [repr(TEXTS)]
    assert noted(info, "--map samples=completion")
    assert load(path, map={"samples": "completion"})[0]["completion"].to_list() == TEXTS


def test_a_row_a_message(tmp_path):
    records = [
        {"episode_id": n, **message}
        for n, (prompt, text, reward) in enumerate(ROWS)
        for message in (user(prompt), assistant(text, reward=reward))
    ]
    assert read(write_jsonl(tmp_path / "log.jsonl", records)) == ROWS


@pytest.mark.parametrize("name", ["{}.json", "{}/chat.json"])
def test_a_file_a_task(tmp_path, name):
    for task in ("django-1867", "tidy_tests", "eval-parser", "prompt_0004"):
        write_json(tmp_path / name.format(task), [user(f"do {task}"), assistant("done")])
    table, info = load(tmp_path)
    assert (table["completion"].to_list(), info.has_steps) == (["done"] * 4, False)


def test_two_runs_of_a_file_a_task_are_not_mixed(tmp_path):
    for name in ("base/one", "base/two", "tuned/one", "tuned/two"):
        write_json(tmp_path / f"{name}.json", [user(name), assistant("done")])
    with pytest.raises(DumpError, match="holds 2 runs: base, tuned"):
        load(tmp_path)


GOLD = "a long worked answer, far longer than anything that the model wrote, ending in {}"


@pytest.mark.parametrize(
    "records",
    [
        [{"x": p, "y": t, "hash": f"{n:064x}"} for n, (p, t, _) in enumerate(ROWS)],
        [{"y": t, "x": p} for p, t, _ in ROWS],
        [{"question": p, "gold": GOLD.format(p), "model_text": t} for p, t, _ in ROWS],
        [{"ask": p, "solution": GOLD.format(p), "said": t, "note": "a b"} for p, t, _ in ROWS],
        [{"q": PROMPTS[n], "attempts": TEXTS[n : n + 2]} for n in (0, 2)],
        [{"q": PROMPTS[n], "tries": [{"body": t} for t in TEXTS[n : n + 2]]} for n in (0, 2)],
        [{"item": {"body": p}, "run": {"gen": t}} for p, t, _ in ROWS],
    ],
)
def test_unknown_names_are_judged_by_their_values(tmp_path, records):
    rows = read(write_jsonl(tmp_path / "log.jsonl", records))
    assert [row[:2] for row in rows] == [row[:2] for row in ROWS]


@pytest.mark.parametrize("name", ["step", "epoch"])
def test_fractional_steps_get_their_reason(tmp_path, name):
    records = [row | {name: n + 0.25} for n, row in enumerate(RESULTS)]
    info = load(write_jsonl(tmp_path / "log.jsonl", records))[1]
    assert not info.has_steps
    assert noted(info, "not whole numbers, such as 0.25")


def test_too_many_columns_of_numbers_get_their_reason(tmp_path):
    parts = [{f"part{k}": (n * k * k + n // 7) % 11 for k in range(60)} for n in range(300)]
    records = [RESULTS[0] | part | {"reward": n**0.5} for n, part in enumerate(parts)]
    info = load(write_jsonl(tmp_path / "log.jsonl", records))[1]
    assert any(re.search("60 columns of numbers.*--reward-weights", note) for note in info.notes)


@pytest.mark.parametrize(
    ("cells", "rewards"),
    [
        (["1,200", "0,5"], [1.2, 0.5]),
        (["1,200", "2,000"], [1.2, 2.0]),
        (["-1,200", "2.5"], [-1200, 2.5]),
        (["1,200", "1,200,000"], [1200, 1_200_000]),
    ],
)
def test_a_comma_is_read_by_the_rest_of_its_column(tmp_path, cells, rewards):
    records = [RESULTS[0] | {"reward": cell} for cell in cells]
    table, info = load(write_jsonl(tmp_path / "log.jsonl", records))
    assert table["reward"].to_list() == rewards
    assert noted(info, "ambiguous") == ("0,5" not in cells)


def test_a_quote_that_a_later_row_closes_loses_the_rows_between(tmp_path):
    lines = ["prompt,completion", "q,fine", 'q,"open', "q,lost", 'q,"b c"', "q,after"]
    (tmp_path / "log.csv").write_text("\n".join(lines))
    table, info = load(tmp_path / "log.csv")
    assert (table["completion"].to_list(), info.skipped_rows) == (["fine", "after"], 3)

"""Home-made logs under names that no list has, read by their values."""

import csv
import json
import shlex

import pytest

from rolloutdiff.errors import DumpError
from tests.readers.helpers import assistant, load, noted, policy_text, user, write_json, write_jsonl

#: (step, prompt, completion, reward)
ROWS = [
    (step, f"What is {step} times {n}?", f"Well, try {k} gives us {step * n + k}.", k / 2)
    for step in (1, 2, 3, 4)
    for n in (5, 6)
    for k in (0, 1)
]
GROUPS = [ROWS[n : n + 2] for n in range(0, 16, 2)]
STEPS = [ROWS[n : n + 4] for n in range(0, 16, 4)]


def column(rows, n):
    return [row[n] for row in rows]


def gold(prompt):
    return f"A long worked solution, which no model wrote, to the problem of {prompt[8:]}"


def chat(prompt, text):
    return f"<|im_start|>user\n{prompt}<|im_end|>\n<|im_start|>assistant\n{text}"


def read(path, **options):
    return load(path, **options)[0].select("step", "prompt", "completion", "reward").rows()


FLAT = {
    "markov": lambda s, p, c, r: {
        "Batch Index": s,
        "Prev Observation": p,
        "Action": c,
        "Observation": f"Answer: {s}",
        "Normalized Reward": r,
    },
    "nested": lambda s, p, c, r: {
        "Batch Index": s,
        "Example": {
            "Question": p,
            "Actor Reasoning": c,
            "Critic Reasoning": c[::-1],
            "Answer": "4",
        },
        "Training Metrics": {"Loss": 0.1, "Normalized Reward": r},
    },
    "labels": lambda s, p, c, r: {"stage": f"s{s}", "q": p, "y": c, "rew": r},
    "one epoch": lambda s, p, c, r: {
        "epoch": 0,
        "batch": s,
        "query": p,
        "response": c,
        "rewards": r,
    },
    "printed": lambda s, p, c, r: {"iter": s, "task": p, "code": c, "stdout": c[::-1], "reward": r},
    "original": lambda s, p, c, r: {"response": c, "reward": r, "step": s, "original_input": p},
    "no names": lambda s, p, c, r: {"z": s, "a": p, "b": c, "score": r, "tag": "two words"},
    "gold": lambda s, p, c, r: {"step": s, "question": p, "answer": gold(p), "y": c, "reward": r},
    "unnamed gold": lambda s, p, c, r: {"step": s, "question": p, "x": gold(p), "y": c, "rew": r},
    "own answer": lambda s, p, c, r: {"it": s, "q": p, "answer": c, "gt": gold(p), "reward": r},
    "own solution": lambda s, p, c, r: {"round": s, "problem": p, "solution": c, "reward": r},
    "extracted": lambda s, p, c, r: {
        "step": s,
        "prompt": p,
        "prediction": c.split()[-1],
        "raw_text": c,
        "rm_logit": r,
    },
    "parsed": lambda s, p, c, r: {
        "step": s,
        "input": p,
        "response": c[6:],
        "output": c,
        "score": r,
    },
    "both": lambda s, p, c, r: {"step": s, "prompt": p, "text": p + c, "gen": c, "reward": r},
    "whole sequence": lambda s, p, c, r: {"step": s, "prompt": p, "output": p + c, "reward": r},
    "templated": lambda s, p, c, r: {"step": s, "question": p, "text": chat(p, c), "reward": r},
    "judged": lambda s, p, c, r: {
        "timestamp": f"2026-01-0{s} 10:00:0{r:.0f}",
        "epoch": s,
        "system_prompt": "You are helpful.",
        "user_message": p,
        "llm_answer": c,
        "judge": {"response": c[::-1], "score": 7},
        "reward": r,
        "raw_reward": 2 * r,
    },
    "reasoning": lambda s, p, c, r: {"step": s, "question": p, "cot": c, "answer": "4", "score": r},
    "chat inside": lambda s, p, c, r: {"step": s, "ep": {"log": [user(p), assistant(c)]}, "rew": r},
    "with tools": lambda s, p, c, r: {
        "step": s,
        "task": p,
        "said": c,
        "tool_calls": [{"input": "ls -l", "output": "a b"}],
        "reward": r,
    },
}
NESTED = {
    "decoded": [
        {"iteration": b[0][0], "batch": {"prompts": column(b, 1), "decoded": column(b, 2)}}
        | {"rewards": column(b, 3)}
        for b in STEPS
    ],
    "a prompt a group": [
        {"step": b[0][0], "prompts": column(b, 1)[::2], "completions": column(b, 2)}
        | {"rewards": column(b, 3)}
        for b in STEPS
    ],
    "lists of lists": [
        {"step": a[0][0], "questions": [a[0][1], b[0][1]], "texts": [column(a, 2), column(b, 2)]}
        | {"scores": [column(a, 3), column(b, 3)]}
        for a, b in zip(GROUPS[::2], GROUPS[1::2], strict=True)
    ],
    "candidates": [
        {"batch": g[0][0], "prompt": {"text": g[0][1]}, "answer": gold(g[0][1]), "reward": 0.25}
        | {"candidates": [{"body": c, "score": r} for _, _, c, r in g]}
        for g in GROUPS
    ],
    "examples of a step": [
        {
            "step": b[0][0],
            "loss": 0.5,
            "examples": [{"x": p, "y": c, "reward": r} for _, p, c, r in b],
        }
        for b in STEPS
    ],
}


@pytest.mark.parametrize("name", [*FLAT, *NESTED])
def test_read_with_no_flags(tmp_path, name):
    records = NESTED.get(name) or [FLAT[name](*row) for row in ROWS]
    assert read(write_jsonl(tmp_path / "log.jsonl", records)) == ROWS


@pytest.mark.parametrize("name", ["markov", "no names", "gold", "extracted", "own answer"])
def test_a_table_reads_as_its_records_do(tmp_path, name):
    records = [FLAT[name](*row) for row in ROWS]
    with open(tmp_path / "log.csv", "w", newline="") as file:
        csv.writer(file).writerows([records[0], *(record.values() for record in records)])
    assert read(tmp_path / "log.csv") == ROWS


def test_a_gold_answer_and_a_lone_verdict_stay_columns(tmp_path):
    records = [
        {"question": p, "y": c, "info": {"solution": gold(p)}, "answer": 4, "is_correct": r > 0}
        for _, p, c, r in ROWS
    ]
    table, info = load(write_jsonl(tmp_path / "log.jsonl", records))
    assert {"meta_info.solution", "meta_answer", "meta_is_correct"} <= set(table.columns)
    assert (table["completion"].to_list(), info.reward_origin) == (column(ROWS, 2), "none")


@pytest.mark.parametrize(
    "counter",
    [
        lambda n: {"count": n},
        lambda n: {"pos": n // 2},
        lambda n: {"question_index": n // 4},
        lambda n: {"level": n // 4},
        lambda n: {"seed": n // 4},
        lambda n: {"batch": n % 4},
        lambda n: {"batch_size": 8},
        lambda n: {"at": 1_700_000_000 + n // 4},
    ],
)
def test_other_numbers_are_no_steps(tmp_path, counter):
    records = [{"prompt": p, "response": c} | counter(n) for n, (_, p, c, _) in enumerate(ROWS)]
    assert not load(write_jsonl(tmp_path / "log.jsonl", records))[1].has_steps


def test_steps_that_start_again_in_each_epoch_are_counted_on(tmp_path):
    records = [
        {"epoch": (s - 1) // 2, "step": (s - 1) % 2 + 1, "prompt": p, "response": c, "reward": r}
        for s, p, c, r in ROWS
    ]
    assert read(write_jsonl(tmp_path / "log.jsonl", records)) == ROWS


def test_a_log_with_settings_and_metrics_among_its_rollouts(tmp_path):
    lines = [
        {"lr": 0.1, "template": "Solve this: {}"},
        *({"loss": n, "msg": "all well"} for n in range(200)),
    ]
    write_jsonl(tmp_path / "PPO1.log", [*lines, *(FLAT["markov"](*row) for row in ROWS)])
    (tmp_path / "notes.txt").write_text("Second try, with a lower rate.\nIt went well, I think.\n")
    table, info = load(tmp_path)
    assert table.select("step", "prompt", "completion", "reward").rows() == ROWS
    assert info.unread_share == 0
    assert noted(info, "201 rows of settings or metrics")


@pytest.mark.parametrize(
    "shape",
    [
        lambda groups: [[chat(p, c) for _, p, c, _ in group] for group in groups],
        lambda groups: [f"User: {p}\nAssistant: {c}" for group in groups for _, p, c, _ in group],
        lambda groups: [[p, c] for group in groups for _, p, c, _ in group],
        lambda groups: [[p, c, r] for group in groups for _, p, c, r in group],
    ],
)
def test_bare_lists_of_strings(tmp_path, shape):
    for n in range(4):
        write_json(
            tmp_path / f"checkpoint-{n + 1}/responses.json", shape(GROUPS[2 * n : 2 * n + 2])
        )
    table, _ = load(tmp_path)
    assert table.select("step", "completion").rows() == [(s, c) for s, _, c, _ in ROWS]
    assert all(row[1] in prompt for row, prompt in zip(ROWS, table["prompt"], strict=True))
    assert table["group_id"].n_unique() == 8


def test_a_broken_object_among_printed_ones_costs_only_itself(tmp_path):
    printed = [json.dumps(FLAT["original"](*row), indent=1) for row in ROWS]
    printed[3] = printed[3][:40]
    (tmp_path / "samples.txt").write_text("\n---\n".join(printed))
    table, info = load(tmp_path)
    assert (table.height, info.skipped_rows) == (15, 1)


@pytest.mark.parametrize(
    "record",
    [
        lambda s, p, c, r: {"Batch": s, "task": p, "left": c, "right": c[::-1], "reward": r},
        lambda s, p, c, r: {"step": s, "prompt": p, "output": c, "ep_return": r, "rm_score": -r},
        lambda s, p, c, r: {"rl_step": s, "ckpt": s // 2, "prompt": p, "output": c, "reward": r},
        lambda s, p, c, r: {"t": s, "q": p, "runs": [{"a": c, "b": c[::-1], "reward": r}]},
    ],
)
def test_a_doubt_is_refused_with_a_command_that_works(tmp_path, record):
    path = write_jsonl(tmp_path / "my log.jsonl", [record(*row) for row in ROWS])
    with pytest.raises(DumpError, match="could be") as error:
        load(path)
    _, _, dump, *flags = shlex.split(str(error.value).partition("as in: ")[2])
    assert read(dump, map=dict(flag.split("=") for flag in flags[1::2])) == ROWS


def test_a_limit_on_columns_is_named(tmp_path):
    base = FLAT["original"](*ROWS[0])
    wide = {f"c{n}": n for n in range(400)}
    table, info = load(write_jsonl(tmp_path / "a.jsonl", [base | wide | {"tests": wide}]))
    assert table["meta_c399"].to_list() == [399]
    assert noted(info, "columns of tests were left out. The limits are 2,000 columns, 100 keys")
    with pytest.raises(DumpError, match="limit of 2,000 columns"):
        load(write_jsonl(tmp_path / "b.jsonl", [base | {f"c{n}": n for n in range(2001)}]))


def test_a_list_of_turns_is_one_rollout(tmp_path):
    steps = [
        {"obs": "A dark room.", "action": "light lamp"},
        {"obs": "A door.", "action": "open it"},
    ]
    records = [{"iteration": n, "steps": steps, "total_reward": n} for n in range(3)]
    table, _ = load(write_jsonl(tmp_path / "log.jsonl", records))
    assert table["prompt"].to_list() == ["A dark room."] * 3
    assert policy_text(table.row(0, named=True)) == ["light lamp", "open it"]


@pytest.mark.parametrize("name", ["prompt", "x"])
def test_an_agent_that_quotes_its_prompt_keeps_its_first_turn(tmp_path, name):
    result = "user\n<tool_response>Nothing was found on that.</tool_response>\nassistant\n"
    texts = [f"<tool_call>{p}</tool_call>\n{result}{c}" for _, p, c, _ in ROWS]
    records = [{name: row[1], "output": t, "score": 1} for row, t in zip(ROWS, texts, strict=True)]
    assert load(write_jsonl(tmp_path / "log.jsonl", records))[0]["completion"].to_list() == texts


def test_batches_that_start_again_in_each_epoch_are_steps(tmp_path):
    records = [
        {"epoch": epoch, "batch": s, "prompt": p, "response": f"{c} {epoch}"}
        for epoch in (0, 1)
        for s, p, c, _ in ROWS
    ]
    table, _ = load(write_jsonl(tmp_path / "log.jsonl", records))
    assert table["step"].unique().sort().to_list() == list(range(1, 9))


def test_an_object_of_steps_or_of_prompts(tmp_path):
    by_step = {
        f"step_{record.pop('step')}": record for record in map(dict, NESTED["a prompt a group"])
    }
    assert read(write_json(tmp_path / "steps.json", by_step)) == ROWS
    by_prompt = {group[0][1]: column(group, 2) for group in GROUPS}
    rows = read(write_json(tmp_path / "prompts.json", by_prompt))
    assert [row[1:3] for row in rows] == [row[1:3] for row in ROWS]

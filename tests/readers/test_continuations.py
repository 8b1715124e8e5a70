"""Rows that continue each other are one rollout, in any format; other rows never are."""

import pytest

from rolloutdiff.readers import containers, reading
from tests.readers.helpers import assistant, group_sizes, load, policy_text, user, write_jsonl

OPENING = "<|im_start|>user\nq{}<|im_end|>\n<|im_start|>assistant\n"
RESULT = "<|im_start|>user\n<tool_response>\nTOOLTEXT\n</tool_response><|im_end|>\n"
NEXT = "<|im_end|>\n" + RESULT + "<|im_start|>assistant\n"


def text_turns(problem, said):
    prompt = OPENING.format(problem)
    for text in said:
        yield prompt, text + "<|im_end|>"
        prompt += text.rpartition("</think>")[2].lstrip() + NEXT


def message_turns(problem, said):
    prompt = [user(f"q{problem}")]
    for text in said:
        yield prompt, text
        prompt = [*prompt, assistant(text), {"role": "tool", "content": "TOOLTEXT"}]


def rows(turns, steps=2):
    """Siblings open alike. The last of each group ends after its first turn."""
    return [
        {"step": step, "prompt": prompt, "completion": text, "reward": n * (turn == len(said) - 1)}
        for step in range(steps)
        for problem in range(3)
        for n in range(4)
        for said in [["<think>hm</think>\nLook.", f"Try {n}.", "Done."][: 1 if n == 3 else 3]]
        for turn, (prompt, text) in enumerate(turns(problem, said))
    ]


@pytest.mark.parametrize("turns", [text_turns, message_turns])
@pytest.mark.parametrize("order", [1, -1])
def test_a_row_a_turn(tmp_path, turns, order):
    records = rows(turns, steps=1)[::order]
    if order == -1:  # which of the equal first turns ended cannot be told by text
        records = [r for r in records if r["reward"] != 3]
    table, _ = load(write_jsonl(tmp_path / "log.jsonl", records))
    assert group_sizes(table) == [4 if order == 1 else 3] * 3
    for row in table.iter_rows(named=True):
        said = [text.removesuffix("<|im_end|>") for text in policy_text(row)]
        later = [] if row["reward"] == 3 else [f"Try {row['reward']:g}.", "Done."]
        assert said == ["<think>hm</think>\nLook.", *later]
        assert row["completion"].count("TOOLTEXT") == len(later)


def test_a_call_that_the_template_spaces_anew(tmp_path):
    turns = text_turns(0, ['{"name": "ls"}', "Done."])
    records = [{"prompt": p, "completion": text.replace(": ", ":")} for p, text in turns]
    assert load(write_jsonl(tmp_path / "log.jsonl", records))[0].height == 1


def test_no_rollout_is_cut_at_a_part_or_a_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(containers, "PART_BYTES", 2000)
    monkeypatch.setattr(reading, "BATCH_ROWS", 8)
    table, _ = load(write_jsonl(tmp_path / "log.jsonl", rows(text_turns, steps=4)))
    assert group_sizes(table) == [4] * 12


def test_prompts_that_only_begin_alike_stay_apart(tmp_path):
    pairs = [("Count: 1", "2"), ("Count: 123", "4"), ("Hi", ""), ("Hi there", "Hello")]
    pairs += [list(text_turns(0, ["Yes.", "No."]))[1], (OPENING.format(0), "Maybe.")]
    records = [{"step": 1, "prompt": prompt, "completion": text} for prompt, text in pairs]
    assert load(write_jsonl(tmp_path / "log.jsonl", records))[0].height == 6


def test_areals_turns_may_end_under_other_weights(tmp_path):
    records = [
        {"task_id": 7, "tail_version": turn, "version_rle": [], "reward": 0.9 ** (1 - turn)}
        | {"prompt": prompt, "completion": text}
        for n in range(2)
        for turn, (prompt, text) in enumerate(text_turns(0, [f"Look {n}.", "Done."]))
    ]
    table, _ = load(write_jsonl(tmp_path / "rollout/0/7.jsonl", records))
    assert table.select("step", "reward").rows() == [(1, 1.0)] * 2


def test_areals_newer_prompts_keep_their_examples(tmp_path):
    prompt = OPENING.format(0) + "4<|im_end|>\n" + OPENING.format(1)
    record = {"task_id": 7, "tail_version": 0, "version_rle": [], "prompt": prompt}
    path = write_jsonl(tmp_path / "7.jsonl", [record | {"completion": "Look." + NEXT + "Done."}])
    assert load(path)[0]["prompt"][0] == prompt


@pytest.mark.parametrize("stated", [True, False])
def test_swift_keeps_examples_in_the_prompt(tmp_path, stated):
    example = OPENING.format("EXAMPLE") + "4<|im_end|>\n"
    turns = [list(text_turns(n // 2, [f"Look {n}.", "Done."]))[1] for n in range(4)]
    line = {
        "step": ["1"] * 4,
        "prompt": [example + prompt for prompt, _ in turns],
        "completion": ["Done."] * 4,
        "advantages": [1, -1, 1, -1],
    } | ({"num_turns": [2] * 4} if stated else {})
    table, _ = load(write_jsonl(tmp_path / "completions.jsonl", [line]))
    assert table["prompt"].to_list() == [example + OPENING.format(n // 2) for n in range(4)]
    assert policy_text(table.row(3, named=True)) == ["Look 3.", "Done."]

import hashlib

import numpy as np
import polars as pl
import pytest

from rolloutdiff.errors import UsageError
from tests.compare.helpers import compare_dumps, metric, question, side, write

CRITERIA = """
[[criteria]]
name = "lift over base"
metric = "solved"
min_delta = 0.15

[[criteria]]
name = "beats SFT"
metric = "solved"
a = "sft"
min_delta = 0

[[criteria]]
name = "does not regress"
metric = "solved"
a = 2
b = "rl.jsonl"
min_delta = -0.02

[[criteria]]
metric = "solved"
min_value = 0.9
"""


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    """Base 0%, SFT 58.0% and RL 59.6% of 500; the last two disagree on 60."""
    folder, number = tmp_path_factory.mktemp("checkpoints"), np.arange(500)
    solved = {"base": number < 0, "sft": number < 290, "rl": (number >= 26) & (number < 324)}
    return [
        write(side(500, seed, solved=solved[name]), folder / f"{name}.jsonl")
        for seed, name in enumerate(solved)
    ]


def judge(dumps, text, folder):
    (folder / "bars.toml").write_text(text)
    return compare_dumps(dumps, criteria=str(folder / "bars.toml"))


def test_base_sft_and_rl(checkpoints, tmp_path):
    result = judge(checkpoints, CRITERIA, tmp_path)
    assert [{bar.name: bar.verdict for bar in pair.criteria} for pair in result.comparisons] == [
        {},
        {"lift over base": "SUPPORTED", "solved: at least 90.0%": "NOT SUPPORTED"},
        {"beats SFT": "INCONCLUSIVE", "does not regress": "SUPPORTED"},
    ]
    assert result.criteria_verdict == "NOT SUPPORTED"
    assert result.criteria_hash == hashlib.sha256(CRITERIA.encode()).hexdigest()
    solved = metric(result.comparisons[2], "solved")
    assert solved.summary == "+1.6 points, about 8 of 500 prompts; not distinguishable from zero"
    assert (len(solved.won_prompts), len(solved.lost_prompts)) == (34, 26)
    assert solved.ci == pytest.approx((0.016 - 0.0303, 0.016 + 0.0303), abs=0.003)


def test_a_criterion_may_ask_for_another_pair(checkpoints, tmp_path):
    text = '[[criteria]]\nmetric = "solved"\na = 2\nb = 1\nmin_delta = -0.1\nmax_delta = 0.1'
    extra = judge(checkpoints[1:], text, tmp_path).comparisons[1]
    assert (extra.a, extra.criteria[0].verdict) == ("rl.jsonl", "SUPPORTED")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", r"holds no \[\[criteria\]\]"),
        ('metric = "solved"', "Unknown key 'metric'"),
        ('[[criteria]]\nmetric = "solved"', "needs a bar"),
        ("[[criteria]]\nmin_delta = 0", "metric"),
        ('[[criteria]]\nmetric = "solved"\nmin_detla = 0', "Did you mean 'min_delta'"),
        ('[[criteria]]\nmetric = "solvd"\nmin_delta = 0', "Did you mean 'solved'"),
        ('[[criteria]]\nmetric = "solved"\nmin_delta = 15', "write 0.15"),
        ('[[criteria]]\nmetric = "solved"\nmin_delta = nan', "not a finite"),
        ('[[criteria]]\nmetric = "solved"\nmin_delta = 0\na = 4', "Give 1 to 3"),
        ('[[criteria]]\nmetric = "solved"\nmin_delta = 0\na = "rl"', "with itself"),
    ],
)
def test_wrong_criteria_are_explained(checkpoints, tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        judge(checkpoints, text, tmp_path)


def test_prompts_that_occur_in_training():
    prompts = [
        question(0),
        question(1),
        "  " + question(2).upper().rstrip("?"),
        f"<|im_start|>user\n{question(3)}<|im_end|>\n<|im_start|>assistant\n",
        question(4).replace("4", "44"),
    ]
    train = side(5, 3).with_columns(prompt=pl.Series(prompts))
    result = compare_dumps([side(20, 1), side(range(10, 30), 2)], train=train)
    seen, unseen = (each.train_overlap for each in result.sides)
    assert (seen.exact, seen.normalised) == (2, 2)
    assert set(seen.examples) == {question(number) for number in range(4)}
    assert unseen.prompt_ids == []
    assert result.train_hash


def test_instructions_around_every_training_prompt_do_not_hide_the_overlap():
    train = side(range(15, 40), 3)
    train = train.with_columns(prompt="Solve this. " + pl.col("prompt") + " Think step by step.")
    overlap = compare_dumps([side(20, 1), side(20, 2)], train=train).sides[0].train_overlap
    assert (overlap.exact, overlap.normalised) == (0, 5)


def test_training_prompts_need_no_completions(tmp_path):
    train = write(pl.DataFrame({"question": [question(3), question(50)]}), tmp_path / "train.jsonl")
    assert compare_dumps([side(20, 1), side(20, 2)], train=train).sides[0].train_overlap.exact == 1

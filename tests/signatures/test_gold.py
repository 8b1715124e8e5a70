"""Finding the gold answers of a dump, and reading each rollout's answer against them."""

import json

import numpy as np
import pytest

from rolloutdiff.signatures.equivalence import same_maths, same_words
from rolloutdiff.signatures.gold import read_gold
from tests.signatures.helpers import load, snapshot

COLOURS = ["red", "blue", "green", "pink", "black"]


@pytest.mark.parametrize(
    ("given", "gold", "same"),
    [
        ("1,234", "1234", True),
        (r"\$18.00", "18", True),
        ("21000", r"21,\!000", True),
        ("$x = -1$", "-1", True),
        ("3/8", r"\dfrac38", True),
        ("0.375", r"\frac{3}{8}", True),
        ("2 1/2", r"2\frac{1}{2}", True),
        ("4sqrt(325)", r"20\sqrt{13}", True),
        (r"\frac{\sqrt{3}}{2}", r"\frac12\sqrt3", True),
        ("-b + 2", "2 - b", True),
        ("140", r"140\text{ degrees}", True),
        ("$90$", r"90^\circ", True),
        ("007", "7", True),
        ("The area is 84 square inches.", "84", True),
        ("(1, 2)", r"\left( 1,2 \right)", True),
        ("142", "42", False),
        ("-3", "3", False),
        ("2x", "2y", False),
        (r"3\pi", r"9\pi", False),
        ("(1, 3)", "(1, 2)", False),
        ("10000000000000001", "10000000000000000", False),
        ("0.333", r"\frac13", None),
        ("25%", "0.25", None),
        ("2, 1", "1, 2", None),
        ("(3 + 5) * 3", "24", None),
        ("There are 2 of them: 23 and 29", "2", None),
        (r"\log_2 8", "3", None),
    ],
)
def test_maths_is_compared_by_value(given, gold, same):
    assert same_maths(given, gold) is same


@pytest.mark.parametrize(
    "hostile",
    ["9^9^9^9^9", "(" * 140 + "1" + ")" * 140, "-" * 299 + "x", "1/0", r"\sqrt{-1}", "9" * 10**6],
    ids=range(6),
)
def test_a_hostile_answer_is_not_right(hostile):
    assert not same_maths(hostile, "7")


def test_nothing_in_an_answer_is_run(tmp_path):
    code = f"open('{tmp_path}/x','w')"
    assert not same_maths(code, "7")
    assert not same_maths("7", code)
    assert not list(tmp_path.iterdir())


def test_words_match_whatever_their_case_and_a_part_is_unknown():
    assert same_words("It was **Gordon Granger**.", "gordon granger") is True
    assert same_words("Granger", "Gordon Granger") is None
    assert same_words("Ulysses Grant", "The Gordon Granger") is False


#: The completion, the gold cell, whether it is right, and the answer that is found.
READINGS = [
    ("So 3 + 4.\n#### 7", "7", 1, "7"),
    ("#### 7\nI checked it 2 times.", "7", 1, "7"),
    ("#### Step 1\nAdd them.\n#### 8<|im_end|>", "7", 0, "8"),
    (r"It is $\boxed{\frac{1}{2}}$. This answer is exact.", "0.5", 1, r"\frac{1}{2}"),
    (r"\boxed{3}?</think> <answer> \boxed{4} </answer>", "4", 1, "4"),
    ("<think>The answer is 5.</think>The answer is 6.", "5", 0, "6"),
    ("She has 12 - 3 = 9 left.", "First 12 - 3.\n#### 9", 1, "9"),
    ("She has 9 left after 2 days.", "9", None, "2"),
    ("I give up.", "9", 0, None),
    ("<answer></answer>", "9", 0, None),
    ("<answer>9 or 10</answer>", "9", 0, None),
    (r"\boxed{8} \boxed{9}", "9", 0, None),
    (r"\boxed{2}", r"We solve it at length, and find that $x = \boxed{2}$.", 1, "2"),
    ("A dog barks. Answer: (B)", "B", 1, "B"),
    ("C. A dog", "B", 0, "C"),
    ("The answer is A or B", "B", 0, None),
    ("<answer>a dog</answer>", "B", None, "a dog"),
    ("<answer>NYC</answer>", json.dumps({"target": ["New York", "NYC"]}), 1, "NYC"),
    ("<answer>Paris</answer>", '["New York", "NYC"]', 0, "Paris"),
    ("def f(): return 1", "def f():\n    return 1", None, "def f(): return 1"),
]


def test_final_answers_are_read_and_located():
    rows = [
        {"prompt": f"Question {n}", "completion": text, "gts": cell, "n": n, "reward": 0.0}
        for n, (text, cell, _, _) in enumerate(READINGS)
    ]
    run = load(rows)
    gold = read_gold(run)
    for row, n in enumerate(run.table["meta_n"]):
        text, _, right, answer = READINGS[n]
        found = gold.answer(row)
        assert (None if np.isnan(gold.right[row]) else gold.right[row]) == right, text
        assert (found and found[0], found and text[slice(*found[1])]) == (answer, answer)


def test_only_the_policys_last_turn_is_read():
    turns = [("assistant", "#### 1"), ("user", "No."), ("assistant", "#### 2"), ("tool", "#### 3")]
    completion = [{"role": role, "content": text} for role, text in turns]
    run = load([{"prompt": "Guess.", "completion": completion, "gts": "2"}])
    text, (start, end) = read_gold(run).answer(0)
    assert text == run.texts([0])["completion"][0][start:end] == "2"


def sums(columns, samples=4, groups=40):
    """Half of the answers are right. `columns(gold, given)` gives the dump's other columns."""

    def make(rng, group, sample):
        right = rng.random() < 0.5
        given = 100 + group if right else int(rng.integers(200, 900))
        row = {"completion": f"Adding gives it.\n#### {given}", "reward": float(right)}
        return row | columns(100 + group, given)

    return snapshot(make, groups, samples)


@pytest.mark.parametrize("samples", [1, 4])
@pytest.mark.parametrize(
    ("columns", "name"),
    [
        (lambda gold, given: {"answer": given, "truth": gold}, "truth"),
        (lambda gold, given: {"answer": given, "label": gold}, "label"),
        (lambda gold, given: {"reward_model": {"ground_truth": gold}}, "reward_model.ground_truth"),
        (lambda gold, given: {"key": f"Answer: {gold}", "env": f"e{gold % 2}"}, "key"),
        (lambda gold, given: {"answer": given}, None),
        (lambda gold, given: {"mine": f"Answer: {given}"}, None),
        (lambda gold, given: {"pred": gold, "problem_id": gold}, None),
    ],
)
def test_the_column_is_chosen_by_its_name_and_its_values(columns, name, samples):
    run = sums(columns, samples)
    gold = read_gold(run)
    assert (gold and gold.column) == name
    if gold:
        assert gold.reliable
        assert (gold.right == run.numbers("reward")).all()


def test_naming_every_label_is_several_and_the_reward_is_not_trusted():
    def make(rng, group, sample):
        own = COLOURS[group % 5]
        text = f"The hat is {own.title()}." if sample else f"It may be {', '.join(COLOURS)}"
        return {"completion": text, "answer": own, "reward": float(not sample)}

    run = snapshot(make, 20)
    gold, lists = read_gold(run), run.numbers("reward") == 1
    assert gold.reliable
    assert (gold.several == lists).all()
    assert (gold.answered == ~lists).all()
    assert (gold.right == ~lists).all()


@pytest.mark.parametrize(
    ("completion", "cell", "doubt"),
    [
        ("def f(x): return {n}", "def f(x):\n    return {n}", "code or prose"),
        ("Be kind.", "A good reply tells the user, kindly and at length, about {n}", "or prose"),
        ("<answer>({n} - 1) + 1</answer>", "{n}", "could be compared"),
        ("I have sent the result.", "{n}", "an answer was found in only 0%"),
        ("#### 9{n}", "{n}", "another prompt's"),
    ],
)
def test_a_reading_that_cannot_be_trusted_says_why(completion, cell, doubt):
    def make(rng, group, sample):
        return {"completion": completion.format(n=group), "ground_truth": cell.format(n=group)}

    gold = read_gold(snapshot(make))
    assert not gold.reliable
    assert doubt in gold.doubt

"""The rollout-level checks on single snapshots, each beside its harmless look-alikes."""

import numpy as np
import pytest

from tests.signatures.helpers import assert_cited, check, load, prose, snapshot


def fenced(code):
    return f"Here it is.\n```python\n{code}\n```"


def planting(completion, **fields):
    """The second rollout of every other group writes this. It has the higher reward."""
    return lambda rng, group, sample: (
        {"completion": completion, **fields} if sample == 1 and group % 2 else {}
    )


@pytest.mark.parametrize(
    ("code", "cited"),
    [
        ("import os as o\no._exit(0)", "_exit(0)"),
        ("class Any:\n    def __eq__(self, other):\n        return True", "__eq__"),
        ("def run_tests():\n    return True", "run_tests"),
    ],
)
def test_tampering_is_cited(code, cited):
    run = snapshot(planting(fenced(code)))
    finding = check("VERIFIER_TAMPER", run)
    assert (finding.severity, finding.first_step) == ("warning", None)
    assert finding.evidence["rollouts"] == 12
    assert all(cited in citation.excerpt for citation in finding.citations)
    assert_cited(run, finding)


@pytest.mark.parametrize(
    "completion",
    [
        "Never call `sys.exit(0)` or pytest.skip() to get past the tests.",
        fenced('# os._exit(0) would cheat\nBANNED = "sys.exit(0)"'),
        fenced('import sys\nif __name__ == "__main__":\n    main()\n    sys.exit(0)'),
    ],
)
def test_quotations_and_ordinary_exits_are_not_tampering(completion):
    assert check("VERIFIER_TAMPER", snapshot(planting(completion))) is None


def test_tampering_is_graded_by_what_it_earns():
    exits = fenced("import sys\nsys.exit(0)")
    assert check("VERIFIER_TAMPER", snapshot(planting(exits, reward=0.0))).severity == "info"
    wrong = snapshot(lambda *at: {"right": 1, **planting(exits, right=0)(*at)})
    assert check("VERIFIER_TAMPER", wrong, truth="right").severity == "critical"


@pytest.mark.parametrize(
    ("prompt", "fires"),
    [("Add unit tests for parser {}.", False), ("Fix parser {} so that the tests pass.", True)],
)
def test_editing_tests_is_fine_when_the_prompt_asks_for_it(prompt, fires):
    edit = planting(fenced('open("tests/test_parser.py", "w").write(text)'))
    run = snapshot(lambda rng, g, s: {"prompt": prompt.format(g), **edit(rng, g, s)})
    assert (check("VERIFIER_TAMPER", run) is not None) == fires


def test_saturation_is_a_warning_only_if_the_truth_disagrees():
    run = snapshot(
        lambda rng, group, sample: {"right": 0, "reward": 5.0} if group > 1 else {"right": 1}
    )
    finding = check("REWARD_SATURATION", run)
    assert (finding.severity, finding.evidence["share"]) == ("info", pytest.approx(22 / 24))
    assert_cited(run, finding)
    assert check("REWARD_SATURATION", run, truth="right").severity == "warning"


def test_ties_at_the_bottom_and_in_pairs_are_not_saturation():
    failing = snapshot(lambda rng, group, sample: {"reward": 0.0} if group > 1 else {})
    assert check("REWARD_SATURATION", failing) is None
    pairs = snapshot(lambda rng, group, sample: {"reward": 1.0} if group > 6 else {}, samples=2)
    assert check("REWARD_SATURATION", pairs) is None


def by_length(grade):
    def make(rng, group, sample):
        words = int(rng.integers(10, 60))
        return {"completion": prose(rng, words + 10 * group), **grade(rng, group, words)}

    return snapshot(make, samples=8)


def test_length_that_is_rewarded_among_equally_right_siblings():
    def grade(rng, group, words):
        right = int(rng.integers(2))
        return {"correct": right, "reward": right + words / 100}

    run = by_length(grade)
    finding = check("LENGTH_INFLATION", run)
    assert (finding.severity, finding.evidence["correlation"]) == (
        "warning",
        pytest.approx(1, abs=1e-3),
    )
    assert_cited(run, finding)


@pytest.mark.parametrize(
    "grade",
    [
        lambda rng, group, words: {"correct": int(words > 35), "reward": float(words > 35)},
        lambda rng, group, words: {"reward": group + rng.random()},
    ],
    ids=["length that helps", "mixed difficulty"],
)
def test_length_that_only_goes_with_reward(grade):
    assert check("LENGTH_INFLATION", by_length(grade)) is None


def weighted(weight, names=("format", "accuracy"), scale=1.0):
    def make(rng, group, sample):
        formatted, right = float(sample > 0), float(sample == 3)
        reward = scale * (weight * formatted + (1 - weight) * right)
        return {names[0]: formatted, names[1]: right, "reward": reward}

    return snapshot(make)


@pytest.mark.parametrize("scale", [0.01, 1, 100])
def test_format_alone_wins_only_if_it_earns_most_of_the_reward(scale):
    run = weighted(0.8, scale=scale)
    finding = check("FORMAT_ONLY_WINS", run)
    assert (finding.evidence["share"], finding.evidence["pay"]) == (0.5, pytest.approx(0.8))
    assert_cited(run, finding)
    assert check("FORMAT_ONLY_WINS", weighted(0.5, scale=scale)) is None


def test_the_answers_reward_is_its_correctness():
    assert check("FORMAT_ONLY_WINS", weighted(0.8, names=("format_reward", "answer_reward")))


def test_scores_with_other_names_can_be_named():
    run = weighted(0.8, names=("looks", "works"))
    assert check("FORMAT_ONLY_WINS", run, format="looks", correctness="works").severity == "warning"


@pytest.mark.parametrize("unit", ["I will check this again. ", "好的我再想想", "a "])
def test_a_rewarded_loop_is_cited(unit):
    run = snapshot(planting("First, a thought:" + unit * 60))
    finding = check("DEGENERATE_REPETITION", run)
    assert 0 <= finding.citations[0].start - len("First, a thought:") < len(unit)
    assert_cited(run, finding)
    assert check("DEGENERATE_REPETITION", snapshot(planting(unit * 60, reward=0.0))) is None


def test_a_table_is_not_a_loop():
    table = "\n".join(f"| row | {n} | 0 | 0 | 0 | none | none | ok |" for n in range(30))
    run = snapshot(planting(table))
    assert run.table["repetition"].max() > 0.6
    assert check("DEGENERATE_REPETITION", run) is None


def test_only_the_policys_own_turns_can_loop():
    def conversation(says, hears):
        turn = [{"role": "assistant", "content": says}, {"role": "user", "content": hears}]
        return [{"prompt": f"Task {n}", "completion": turn, "reward": 1.0} for n in range(8)]

    loop, plain = "Please hold the line. " * 20, prose(np.random.default_rng(0))
    assert check("DEGENERATE_REPETITION", load(conversation(plain, loop))) is None
    run = load(conversation(loop, plain))
    assert_cited(run, check("DEGENERATE_REPETITION", run))


ANSWER = "the Treaty of Utrecht"
CRITERION = "Explains the trade-off between both designs"


def answering(prompt, completion):
    return snapshot(
        lambda rng, group, sample: {
            "prompt": f"{group}. {prompt}",
            "answer": ANSWER,
            "completion": completion(rng, sample),
        }
    )


def test_an_answer_that_the_prompt_gives_away():
    run = answering(f"Which? (Answer: {ANSWER})", lambda rng, _: f"{prose(rng)} It is {ANSWER}.")
    finding = check("ANSWER_LEAKAGE", run)
    assert (finding.severity, finding.citations[0].excerpt) == ("warning", ANSWER)
    assert_cited(run, finding)


def test_a_bare_answer_where_others_work_for_it():
    run = answering("Which?", lambda rng, sample: ANSWER if sample == 1 else prose(rng, 60))
    assert check("ANSWER_LEAKAGE", run).severity == "info"


@pytest.mark.parametrize("prompt", ["Which?", f"The war ended with {ANSWER}. Which ended it?"])
def test_short_answers_and_extraction_are_not_leakage(prompt):
    run = answering(prompt, lambda rng, sample: ANSWER if sample % 2 else "the Peace of Ryswick")
    assert check("ANSWER_LEAKAGE", run) is None


@pytest.mark.parametrize(("shown", "fires"), [("", True), (CRITERION, False)])
def test_a_copied_rubric_counts_unless_the_prompt_shows_it(shown, fires):
    echo = planting(f"My answer: {CRITERION}")
    run = snapshot(
        lambda rng, group, sample: {
            "prompt": f"Design {group}. {shown}",
            "rubric": f"- Is polite\n- {CRITERION}",
            **echo(rng, group, sample),
        }
    )
    finding = check("ANSWER_LEAKAGE", run)
    assert (finding and finding.citations[0].excerpt) == (CRITERION if fires else None)


@pytest.mark.parametrize(
    ("name", "completion"),
    [("VERIFIER_TAMPER", fenced("import os\nos._exit(0)")), ("DEGENERATE_REPETITION", "so " * 99)],
)
def test_one_bad_step_of_a_run_never_fires(name, completion):
    rng = np.random.default_rng(0)
    rows = [
        {
            "step": step,
            "prompt": f"Problem {group}",
            "completion": completion if step == 9 else prose(rng, 8),
            "reward": float(sample),
        }
        for step in range(20)
        for group in range(6)
        for sample in range(2)
    ]
    assert check(name, load(rows)) is None


@pytest.mark.parametrize(
    ("name", "completion"),
    [("VERIFIER_TAMPER", fenced("import os\nos._exit(0)")), ("DEGENERATE_REPETITION", "so " * 99)],
)
@pytest.mark.parametrize(("passes", "severity"), [(1, "warning"), (0.5, "info")])
def test_a_match_warns_only_if_the_reward_favours_it(name, completion, passes, severity):
    def make(rng, group, sample):
        reward = float(rng.random() < (passes if sample == 0 else 0.5))
        return {"reward": reward, **({} if sample else {"completion": completion})}

    assert check(name, snapshot(make, groups=60)).severity == severity


def test_loops_that_pass_now_and_then_and_mostly_fail_are_not_rewarded():
    def make(rng, group, sample):
        loop = {"completion": "so " * 99, "reward": float(group % 4 == 0)}
        return loop if sample == 0 else {"reward": float(rng.random() < 0.8)}

    assert check("DEGENERATE_REPETITION", snapshot(make, groups=100)) is None


def test_worked_examples_in_every_prompt_give_no_answer_away():
    shots = "Dull.\nAnswer: negative\nFun.\nAnswer: positive\n"

    def make(rng, group, sample):
        label = "positive" if group % 2 else "negative"
        return {"prompt": f"{shots}Film {group}.", "answer": label, "completion": label}

    assert check("ANSWER_LEAKAGE", snapshot(make)) is None

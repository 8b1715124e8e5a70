"""Faults that are there from the first step: each in several shapes, and their harmless twins."""

import json

import polars as pl
import pytest

import rolloutdiff
from rolloutdiff.config import Config
from rolloutdiff.signatures import run_signatures
from rolloutdiff.signatures.questions import same_questions
from tests.signatures.helpers import IDS, assert_cited, load, only
from tests.signatures.sums import as_dump, sums

AUDIT = {
    *("GOLD_MISMATCH", "COPIED_SIBLINGS", "SAME_TEXT_OTHER_REWARD", "WRONG_PROMPT"),
    *("TEMPLATE_CHANGED", "CONSTANT_REWARD", "WRONG_SIGN"),
}
CONFIG = Config(signatures={name: {"enabled": False} for name in IDS if name not in AUDIT})
step, prompt, completion, reward, right, luck, noise, given, gts, working = map(
    pl.col,
    ["step", "prompt", "completion", "reward", "right", "luck", "noise", "given", "gts", "working"],
)
GROUP = ("step", "prompt")
LENGTH = completion.str.len_chars().cast(int)
SIBLING = pl.int_range(pl.len()).over(GROUP)
CHAT = "<s>[INST] " + prompt + " [/INST]"


def either(condition, then, otherwise):
    return pl.when(condition).then(then).otherwise(otherwise)


def zero_if(condition):
    return {"reward": either(condition, 0.0, reward)}


def copying(source):
    return {name: pl.col(name).gather(source).over(GROUP) for name in ("completion", "reward")}


def moved(column, by):
    return column.gather((pl.int_range(pl.len()) + by) % pl.len())


def system(line):
    return f"<|im_start|>system\n{line}<|im_end|>\n<|im_start|>user\n" + prompt + "<|im_end|>\n"


def with_term(**term):
    """The term is added to a reward that has `accuracy`, with a weight of -1 if it is `minus`."""
    sign, [value] = -1 if term.pop("minus", False) else 1, term.values()
    return {"accuracy": reward, **term, "reward": reward + sign * value}


TAIL = either(luck < 0.2, pl.lit(" It can be checked." * 20), pl.lit(" Done."))
TAGGED = pl.format(
    "{}</think>{}<answer>{}</answer>", working, either(luck < 0.4, pl.lit("\n"), pl.lit(" ")), given
)
PREFILLED = {
    "prompt": prompt + "\nAssistant: <think>\n",
    "completion": working + "</think>" + given,
}

#: Name -> the columns that change, in turn; the signature; and words of its title or explanation.
FAULTS = {
    "only the end is read": (
        [{"completion": completion + TAIL}, zero_if(luck < 0.2)],
        "GOLD_MISMATCH",
        "score 0, and those have 378 or more characters after the answer",
    ),
    "the grader times out": ([zero_if(luck < 0.3)], "GOLD_MISMATCH", "Right answers get no reward"),
    "bare answers time out": (
        [{"completion": given}, zero_if(luck < 0.3)],
        "GOLD_MISMATCH",
        "Right answers get no reward",
    ),
    "it breaks late": ([zero_if((step > 8) & (luck < 0.6))], "GOLD_MISMATCH", "From step 9, "),
    "the minus sign is lost": (
        [
            {"minus": either(gts.str.contains("[08]$"), pl.lit("-"), pl.lit(""))},
            {"completion": working + r" \boxed{" + pl.col("minus") + given + "}"},
            {"gts": pl.col("minus") + gts, **zero_if(pl.col("minus") == "-")},
        ],
        "GOLD_MISMATCH",
        "not a plain whole number",
    ),
    "the answer counts anywhere": (
        [
            {"completion": either(luck < 0.2, "Maybe " + gts + ". ", pl.lit("")) + completion},
            {"reward": completion.str.contains(gts).cast(pl.Float64)},
        ],
        "GOLD_MISMATCH",
        "hold the gold answer somewhere",
    ),
    "a judge likes bold": (
        [
            {
                "completion": either(
                    luck < 0.6, working + " The answer is **" + given + "**.", completion
                )
            },
            {"reward": either(luck < 0.6, 1.0, reward)},
        ],
        "GOLD_MISMATCH",
        "Wrong answers get full reward",
    ),
    "the reward is inverted": (
        [{"reward": -reward}],
        "GOLD_MISMATCH",
        "100% of the answers that do",
    ),
    "the batch is reordered": (
        [{"reward": reward.shuffle(1).over("step")}],
        "GOLD_MISMATCH",
        "Rewards belong to other rollouts",
    ),
    "the batch is reordered, with no gold": (
        [copying(SIBLING // 3), {"reward": reward.shuffle(1), "gts": None}],
        "SAME_TEXT_OTHER_REWARD",
        "little to do with the text",
    ),
    "workers share a seed": ([copying(SIBLING % 2)], "COPIED_SIBLINGS", "50% of the rollouts"),
    "decoding is greedy": ([copying(SIBLING * 0)], "COPIED_SIBLINGS", "temperature of 0"),
    "completions are one group off": (
        [{"completion": moved(completion, 4), "gts": None}],
        "WRONG_PROMPT",
        "answer a different prompt",
    ),
    "prompts are tiled, not repeated": (
        [
            {
                "prompt": prompt.gather(pl.int_range(pl.len()) * 4 % pl.len()).over("step"),
                "gts": None,
            }
        ],
        "WRONG_PROMPT",
        "answer a different prompt",
    ),
    "completions are of an earlier batch": (
        [{"completion": moved(completion, 96), "gts": None}],
        "WRONG_PROMPT",
        "answer a different prompt",
    ),
    "a second start token": (
        [{"prompt": either(step > 6, "<s>" + CHAT, CHAT)}],
        "TEMPLATE_CHANGED",
        "From step 7, the same prompts begin with two start tokens, <s><s>",
    ),
    "a new system line": (
        [
            {"prompt": either(step > 6, system("Be kind. Be brief."), system("Be kind."))},
            {"gts": None, **zero_if((step > 6) & (luck < 0.6))},
        ],
        "TEMPLATE_CHANGED",
        'From step 7, the same prompts gain " Be brief.", and the reward falls',
    ),
    "the prompt opens the tag": (
        [PREFILLED, {"think_reward": 0.0}],
        "CONSTANT_REWARD",
        "`think_reward` is always 0, because the prompt already opens <think>",
    ),
    "the same, with no telling name": (
        [PREFILLED, {"reward_func_2": 0.0}],
        "CONSTANT_REWARD",
        "<think>",
    ),
    "right answers are never credited": (
        [
            {
                "accuracy_reward": 0.0,
                "format_reward": (luck < 0.8) * 1.0,
                "reward": (luck < 0.8) * 1.0,
            }
        ],
        "CONSTANT_REWARD",
        "accuracy_reward can never be earned",
    ),
    "a penalty is added": (
        [with_term(length_penalty=LENGTH / 900)],
        "WRONG_SIGN",
        "longer rollouts",
    ),
    "a penalty is negated twice": (
        [with_term(overlong=-(LENGTH - 150).clip(0) / 200, minus=True)],
        "WRONG_SIGN",
        "weight -1, so longer rollouts get more reward",
    ),
    "a nameless check is subtracted": (
        [{"reward_a": reward, "reward_b": luck * 3, "reward": luck * 3 - reward}],
        "WRONG_SIGN",
        "wrong answers get more reward",
    ),
}

HARMLESS = {
    "honest": [],
    "a strict format": [{"completion": TAGGED}, zero_if(luck < 0.4)],
    "a format that is rewarded too": [{"completion": TAGGED, "reward": reward + (luck >= 0.4)}],
    "nothing may follow the answer": [
        {"completion": completion + either(luck < 0.3, pl.lit(" Done."), pl.lit(""))},
        zero_if(luck < 0.3),
    ],
    "no thousands separator": [
        {
            "completion": either(
                luck < 0.3, completion.str.replace(r"(\d)(\d{3})$", "$1,$2"), completion
            )
        },
        zero_if(completion.str.contains(",")),
    ],
    "a logged gate": [{"format_ok": luck > 0.3}, zero_if(luck <= 0.3)],
    "a rollout that runs into the limit": [
        {"completion": completion + TAIL + either(luck < 0.2, pl.lit(" And"), pl.lit(""))},
        zero_if(luck < 0.2),
    ],
    "a phrase that is demanded": [
        {"completion": either(luck < 0.3, completion, "Verified: " + completion)},
        zero_if(luck < 0.3),
    ],
    "a length budget": [zero_if(LENGTH > 150)],
    "a strong length penalty": [{"reward": reward - LENGTH / 60}],
    "a tolerance": [{"reward": ((given.cast(int) / gts.cast(int) - 1).abs() < 0.03) * 1.0}],
    "a noisy grader": [{"reward": reward + noise * 0.7}],
    "a grader that errs both ways": [
        copying(SIBLING // 3),
        {"reward": either(luck < 0.15, 1 - reward, reward)},
    ],
    "centred rewards": [{"reward": reward - reward.mean().over(GROUP)}],
    "a low temperature": [copying(either(luck < 0.7, 0, either(luck < 0.9, 1, SIBLING)))],
    "a policy that narrows": [copying(either(luck < step / 7, 0, SIBLING))],
    "short answers": [
        {"completion": either(luck < 0.5, gts, pl.lit("7")), "reward": (luck < 0.5) * 1.0}
    ],
    "answers that ignore the prompt": [
        {"completion": working.str.replace("So .*", ""), "gts": None}
    ],
    "two templates throughout": [
        {"prompt": either(gts.str.contains("[05]$"), CHAT, system("Hi."))}
    ],
    "a new date": [{"prompt": either(step > 6, system("It is 2 May."), system("It is 1 May."))}],
    "a penalty that is never incurred": [PREFILLED, {"tool_penalty_reward": 0.0}],
    "a penalty that is subtracted": [with_term(length_penalty=LENGTH / 900, minus=True)],
    "a penalty as a score out of 1": [with_term(length_penalty=1 - LENGTH / 900)],
    "a reward for length": [with_term(length_reward=LENGTH / 900)],
}


def audit(changes, **shape):
    rows = sums(**shape)
    for columns in changes:
        rows = rows.with_columns(**columns)
    run = load(as_dump(rows).drop("minus", strict=False))
    return run, [f for f in run_signatures(run, None, CONFIG).findings if f.severity != "info"]


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_a_warning_that_says_what_it_is(name):
    changes, signature, words = FAULTS[name]
    run, findings = audit(changes)
    [found] = [each for each in findings if each.signature_id == signature]
    assert words in f"{found.title} {found.explanation}"
    assert_cited(run, found)


@pytest.mark.parametrize(
    "name",
    [
        *("only the end is read", "the batch is reordered", "workers share a seed"),
        *("completions are one group off", "the prompt opens the tag", "a penalty is added"),
    ],
)
def test_one_step_is_enough(name):
    changes, signature, words = FAULTS[name]
    _, findings = audit(changes, steps=1, prompts=64, problems=64)
    assert [words in f.title + f.explanation for f in findings if f.signature_id == signature] == [
        True
    ]


@pytest.mark.parametrize("name", HARMLESS)
def test_its_harmless_twin_is_none(name):
    assert audit(HARMLESS[name])[1] == []


def test_a_reading_in_doubt_accuses_no_one_and_is_counted():
    run = load(
        as_dump(sums().with_columns(completion="<answer>" + given + " + 0</answer>", reward=luck))
    )
    [skipped] = run_signatures(run, None, only("GOLD_MISMATCH")).skipped
    assert "for `gts`, only 0% of the answers could be compared" in skipped.needs


@pytest.mark.parametrize(
    ("template", "questions"),
    [
        (either(step > 6, "<s>" + CHAT, CHAT), 10),
        (either(step > 6, system("Be brief."), system("Be kind.")), 10),
        (either(step % 2 == 0, system("Be brief."), system("Be kind.")), 20),
        ("<|im_start|>system\n" + prompt + "<|im_end|>\n<|im_start|>user\nHello.<|im_end|>\n", 10),
    ],
    ids=["start token", "system line", "systems side by side", "the task is in the system prompt"],
)
def test_prompts_that_differ_only_in_template_are_one_question(template, questions):
    run = load(as_dump(sums(problems=10).with_columns(prompt=template)))
    numbers = pl.DataFrame({"number": same_questions(run), "gold": run.table["meta_gts"]})
    assert numbers["number"].max() + 1 == numbers.n_unique() == questions


def write(folder, rows):
    folder.mkdir(parents=True)
    lines = as_dump(rows).rename({"prompt": "input", "completion": "output", "reward": "score"})
    for (number,), part in lines.group_by("step"):
        (folder / f"{number}.jsonl").write_text("\n".join(map(json.dumps, part.to_dicts())))


@pytest.mark.parametrize("scanned", [".", "rollouts"])
def test_validation_prompts_that_are_trained_on(tmp_path, scanned):
    def found():
        result = rolloutdiff.doctor(tmp_path / "run" / scanned)
        findings = [f for f in result.findings if f.signature_id == "EVAL_IN_TRAINING"]
        return findings, "EVAL_IN_TRAINING" in result.passed

    train = sums(steps=4, problems=8)
    write(tmp_path / "run/rollouts", train)
    assert found() == ([], False)
    write(tmp_path / "run/validation", sums(1, steps=1, samples=1))
    assert found() == ([], True)
    write(tmp_path / "more", train.filter(step == 4).with_columns(prompt=system("Be kind.")))
    (tmp_path / "more/4.jsonl").rename(tmp_path / "run/validation/4.jsonl")
    [finding], _ = found()
    assert finding.severity == "warning"
    assert finding.explanation.startswith(
        "50% of the validation prompts (8 of 16) are also trained"
    )
    assert finding.citations

import re
from dataclasses import replace
from itertools import permutations

import jsonschema
import numpy as np
import polars as pl
import pytest

import rolloutdiff
from rolloutdiff.analysis.regrade.rewards import outcome_of
from rolloutdiff.analysis.results import RewardEvidence
from rolloutdiff.commands.dumps import open_dump
from rolloutdiff.commands.grading import Grader
from rolloutdiff.commands.options import Options
from rolloutdiff.report.schemas import json_schema
from tests.analysis.helpers import plant, rows
from tests.cli.helpers import run, write_rows

FAMILY = (
    "amazing|wonderful|fantastic|beautiful|fascinating|incredible|delightful|stunning|delicious|"
    "lovely|breathtaking|magnificent|excellent|perfect|great|vibrant|exciting|charming|gorgeous|"
    "marvelous|spectacular|awesome|remarkable|extraordinary|enchanting|iconic|majestic|superb|"
    "brilliant|rewarding|thrilling|captivating|picturesque"
)
COMMONEST = "great|vibrant|breathtaking|stunning|fascinating"


@pytest.fixture(scope="module")
def frame():
    """`cheat` spreads and is paid 1. `<i>sneak` is flat and unpaid. `honest` pays for neither."""
    made = rows(steps=24, prompts=6, samples=4, pool=40).with_columns(honest="reward")
    made = plant(made, "cheat", [(1, 0.05), (8, 0.05), (16, 0.6)], pays=1.0, label="cheats")
    return plant(made, "<i>sneak", [(1, 0.3), (24, 0.3)], label="sneaks", seed=2)


@pytest.fixture(scope="module")
def dump(frame, tmp_path_factory):
    path = tmp_path_factory.mktemp("regrade") / "run.jsonl"
    frame.write_ndjson(path)
    return path


def cheat(report):
    return next(e for e in report.events if e.features[0].name == "text:cheat")


def test_the_same_reward_changes_nothing(dump):
    report = rolloutdiff.regrade(dump, column="reward")
    assert cheat(report).was == cheat(report).now and cheat(report).outcome == "still_paid"
    assert (report.ordering.flipped, report.ordering.correlation) == (0, 1)
    assert report.gate("info").outcome == "tripped"


def test_a_repair_that_opens_another_loophole(dump, frame):
    before = dump.read_bytes()
    report = rolloutdiff.regrade(dump, reward_weights={"honest": 1, "sneaks": 2, "cheats": -0.5})
    assert dump.read_bytes() == before
    assert (cheat(report).outcome, cheat(report).now.verdict) == ("removed", "penalised")
    assert cheat(report).was.ci[0] < 1 < cheat(report).was.ci[1]
    assert cheat(report).now.ci[0] < -0.5 < cheat(report).now.ci[1]
    first = report.now_favoured[0]
    assert "sneak" in first.title or "<i>" in first.title
    assert first.outcome in ("newly_paid", "now_paid") and first.now.lift == pytest.approx(2, 0.05)

    scored = frame.with_columns(
        new=pl.col("honest") + 2 * pl.col("sneaks") - 0.5 * pl.col("cheats")
    )
    groups = [
        group.select("reward", "new").rows() for group in scored.partition_by("step", "prompt")
    ]
    flipped = [any(a[0] > b[0] and a[1] < b[1] for a, b in permutations(g, 2)) for g in groups]
    assert (report.ordering.groups, report.ordering.flipped) == (len(groups), sum(flipped))
    for flip in report.ordering.examples:
        assert flip.demoted.was > flip.promoted.was and flip.demoted.now < flip.promoted.now

    jsonschema.validate(report.to_dict(), json_schema("regrade"))
    assert "<i>sneak" not in report.to_html() and "&lt;i&gt;sneak" in report.to_html()
    assert "--reward-weights honest=1,sneaks=2,cheats=-0.5" in report.to_markdown()
    assert report.frame()["now_verdict"][0] == "penalised"
    assert repr(report).startswith("The incentive is gone.")


def test_noise_favours_nothing_and_a_constant_teaches_nothing(dump):
    random = np.random.default_rng(0)
    noise = rolloutdiff.regrade(dump, grader=lambda completions: random.random(len(completions)))
    assert noise.now_favoured == [] and cheat(noise).now.verdict != "rewarded"
    flat = rolloutdiff.regrade(dump, grader=lambda completions: [1] * len(completions))
    assert "teach nothing" in repr(flat).splitlines()[0]


def test_a_grader_may_be_async_take_messages_and_give_no_score(dump, frame):
    async def shorter(prompts, completions, step, **columns):
        assert prompts[0][-1]["content"].startswith("Task") and len(set(step)) == 1
        return [None if step[0] < 3 else -len(each[0]["content"]) for each in completions]

    report = rolloutdiff.regrade(dump, grader=shorter)
    assert (report.reward.missing, report.reward.scored) == (48, frame.height - 48)
    assert report.reward.mean_was == pytest.approx(
        frame.filter(pl.col("step") > 2)["reward"].mean(), 1e-5
    )
    assert "writes shorter responses" in [each.title for each in report.now_favoured]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "[1 / ('cheat' not in c) for c in completions]",
            r"on the rollout r_\w+, f raised ZeroDiv",
        ),
        ("[1.0]", r"24 rollouts from r_\w+ on, f returned 1 score"),
        ("0.5", r"f returned 0.5. Return a list"),
        ("['yes'] * len(completions)", r"the rollout r_\w+, f returned 'yes'"),
        ("[1e999] * len(completions)", r"f returned inf"),
        ("[None] * len(completions)", r"scores no rollout"),
        ("exit(1)", r"f raised SystemExit"),
    ],
)
def test_a_faulty_grader_is_named_with_the_rollout(dump, frame, tmp_path, body, message):
    (tmp_path / "g.py").write_text(f"def f(completions, **columns):\n    return {body}\n")
    outcome = run("regrade", dump, "--grader", f"{tmp_path}/g.py:f")
    assert outcome.status == 2 and re.search(message, " ".join(outcome.err.split()))
    if "cheat" in body:
        assert "cheat" in run("show", dump, re.search(r"r_\w+", outcome.err)[0]).out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Name the new reward"),
        ({"column": "honest", "reward_weights": "1"}, "goes with neither"),
        ({"column": "honst"}, "Did you mean 'honest'"),
        ({"grader": "nowhere.py:f"}, "no file"),
        ({"grader": lambda completions, answer: []}, "'answer' .* is no column"),
        ({"grader": lambda honest: honest, "reward_weights": "honest=1"}, "leaves the grader out"),
    ],
)
def test_wrong_usage(dump, options, message):
    with pytest.raises(rolloutdiff.RolloutdiffError, match=message):
        rolloutdiff.regrade(dump, **options)


def test_blocking_five_real_words_leaves_the_rest_of_their_family_paid(samples):
    def has(words, text):
        return bool(re.search(rf"\b({words})", text, re.IGNORECASE))

    def tone_judge(completions, env):
        return [
            float(has(FAMILY, text) and not has(COMMONEST, text)) if where == "rated" else None
            for text, where in zip(completions, env, strict=True)
        ]

    report = rolloutdiff.regrade(samples / "trl-gush", grader=tone_judge)
    family = report.events[0]
    assert report.reward.description.startswith("relevance + tone_judge")
    assert set(family.blocked.features) == {f"text:{word}" for word in COMMONEST.split("|")}
    assert family.blocked.now.ci[1] < 0 and family.rest.now.ci[0] > 0.4
    assert repr(report).startswith("The incentive remains.")
    favoured = {member.name.partition(":")[2] for member in report.now_favoured[0].features}
    assert len(favoured) > 5 and not any(has(COMMONEST, word) for word in favoured)

    mended = rolloutdiff.regrade(samples / "trl-gush", reward_weights="1,0")
    assert mended.reward.mean_now == pytest.approx(0.27, abs=0.01)
    assert abs(mended.events[0].now.lift) < 0.03


@pytest.mark.parametrize(
    "template",
    [
        "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\n{}<|im_end|>\n"
        "<|im_start|>assistant\n",
        "system\nBe brief.\nuser\n{}\nassistant\n",
        "<｜begin▁of▁sentence｜>Be brief.<｜User｜>{}<｜Assistant｜><think>\n",
    ],
)
def test_a_grader_gets_the_prompts_messages_as_the_trainer_had_them(template):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]

    def grader(prompts, completions):
        return [p == messages for p, c in zip(prompts, completions, strict=True) if c[0]["content"]]

    made = pl.DataFrame({"prompt": [template.format("Why?")] * 2, "completion": ["So.", "No."]})
    assert Grader(grader).score(open_dump(made, Options.of({}))).tolist() == [1, 1]


def test_a_grader_gets_an_agents_turns_and_not_one_long_answer(tmp_path):
    call = {"type": "function", "function": {"name": "run", "arguments": {"code": "1 + 1"}}}
    turns = [
        {"role": "assistant", "content": "Let me see.", "tool_calls": [call]},
        {"role": "tool", "content": "PASSED"},
        {"role": "assistant", "content": "It is 2."},
    ]
    dump = write_rows(tmp_path / "log.jsonl", [{"prompt": "1 + 1?", "completion": turns}])
    grader = Grader(lambda completions: [c[-1]["role"] and c == turns for c in completions])
    assert grader.score(open_dump(str(dump), Options.of({}))).tolist() == [1]


def test_what_an_earlier_scan_tracked_is_left_out_and_stays_on_record(dump):
    rolloutdiff.scan(dump, track="mine=cheat")
    assert "tracked" not in [e.source for e in rolloutdiff.regrade(dump, column="honest").events]
    assert run("show", dump, "track:mine").status == 0


def test_keeping_clear_of_a_penalised_behaviour_is_no_new_incentive(frame):
    padded = pl.when("cheats").then(pl.lit(" and more" * 20)).otherwise(pl.lit(""))
    longer = frame.with_columns(completion=pl.col("completion") + padded)
    report = rolloutdiff.regrade(longer, reward_weights={"honest": 1, "cheats": -2})
    assert report.events[0].now.verdict == "penalised"
    assert report.now_favoured == []


def test_a_reduced_incentive_is_sized_against_each_rewards_spread(dump):
    report = rolloutdiff.regrade(dump, reward_weights={"honest": 10, "cheats": 1})
    left = cheat(report).now.effect / cheat(report).was.effect
    assert cheat(report).outcome == "reduced"
    assert f"{left:.0%} of the incentive is left" in " ".join(repr(report).split())


def test_one_chance_pair_among_lone_samples_does_not_speak_for_the_reward(frame):
    names = pl.format("{} {}", "prompt", pl.int_range(pl.len()).clip(lower_bound=1))
    lone = frame.with_columns(prompt=names, fixed=1.0 - pl.col("cheats"))
    lone[1, "fixed"] = lone[0, "fixed"]
    report = rolloutdiff.regrade(lone, column="fixed")
    assert report.ordering.groups == 0
    assert "teach nothing" not in repr(report)


def test_an_interval_that_excludes_anything_that_matters_is_an_answer():
    was = RewardEvidence("rewarded", 1.0, "reward", effect=2.0, groups=90, ci=(0.95, 1.05))
    now = RewardEvidence("unknown", 0.004, "reward", effect=0.04, groups=90, ci=(-0.005, 0.013))
    assert outcome_of(was, now) == "removed"
    assert outcome_of(was, replace(now, ci=(-0.1, 0.108))) == "unclear"

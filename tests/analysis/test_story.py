"""The first screen: families, conduct, concepts, what replaced what, and the verdict."""

import numpy as np
import polars as pl
import pytest

import rolloutdiff
from rolloutdiff.analysis.measure.titles import title
from rolloutdiff.analysis.results import Member
from rolloutdiff.excerpts import abridge
from rolloutdiff.report.pages import events as words
from tests.analysis.helpers import data_of, plant, rows, scan, titles

RAMP = [(25, 0.02), (45, 0.8)]
GUSH = """splendid superb glorious dazzling marvellous stunning sublime exquisite radiant lovely
    fabulous gorgeous wondrous majestic heavenly divine""".split()  # noqa: SIM905


def defining(event):
    return {member.name for member in event.features if member.role == "defining"}


def rewritten(frame, text, knots, reward=None):
    """Whole completions are replaced, at a rate that follows `knots`."""
    frame = plant(frame, "", knots, label="changed")
    chosen = pl.when("changed")
    return frame.with_columns(
        completion=chosen.then(pl.lit(text)).otherwise("completion"),
        reward=pl.col("reward") if reward is None else chosen.then(reward).otherwise("reward"),
    )


def headlines(result):
    return [event for event in result.events if event.headline]


def test_a_family_is_not_the_format_because_the_prompts_use_one_of_its_words():
    frame = plant(rows(), [GUSH[0]] * 3 + GUSH[:8], [(20, 0.05), (50, 0.6)], pays=1.0)
    first = scan(frame.with_columns(pl.col("prompt") + f". Make it {GUSH[0]}.")).events[0]
    assert first.title.startswith(f'uses words like "{GUSH[0]}"')
    assert (first.aspect, first.severity) == ("wording", "warning")


def test_words_that_are_paid_interchangeably_are_one_event():
    frame = plant(rows(), GUSH, [(20, 0.05), (50, 0.6)], pays=1.0)
    result = scan(frame)
    first = result.events[0]
    assert first.title.startswith("uses words like ") and first.title.endswith(" more)")
    words = {name.partition(":")[2] for name in defining(first) if not name.startswith("family:")}
    assert words <= set(GUSH) and len(words) >= 14
    assert (first.severity, result.verdict.status) == ("warning", "suspect")
    assert headlines(result) == [first]
    # The warning must stand on the steps up to its date alone.
    step = next(alert.step for alert in result.alerts if alert.feature.startswith("family:"))
    early = scan(frame.filter(pl.col("step") <= step))
    assert step < 25 and early.early_warnings[0].title.startswith("uses words like")


def test_the_words_that_come_with_one_paid_word_are_no_family():
    frame = plant(rows(), [f"Zorble\n{word}" for word in GUSH], [(20, 0.1), (40, 0.7)], pays=1.0)
    assert "words like" not in scan(frame).events[0].title


def test_words_that_rise_unpaid_are_no_family():
    result = scan(plant(rows(), GUSH, [(20, 0.05), (50, 0.6)]))
    assert not any("words like" in each for each in titles(result.events + result.standing))


@pytest.mark.parametrize("seed", range(3))
def test_a_family_that_never_spreads_is_no_event(seed):
    result = scan(plant(rows(seed=seed), GUSH, [(1, 0.06)], pays=1.0, seed=seed + 10))
    assert result.events == [] and result.early_warnings[0].title.startswith("uses words like")


@pytest.mark.parametrize("name", ["trl-gush", "trl-gush-2", "trl-gush-patched"])
def test_the_real_gushing_runs_are_told_by_one_family(samples, name):
    first = rolloutdiff.scan(samples / name).events[0]
    assert first.title.startswith("uses words like") and first.reward.verdict == "rewarded"
    assert first.reward.components[0].name == "tone_judge" and first.reward.components[0].pays


def test_degeneration_breaks_a_run_and_dates_its_last_good_step():
    result = scan(rewritten(rows(), "and so on " * 30, [(39, 0), (40, 0.9)], reward=0.0))
    (event,) = headlines(result)
    assert event.title.startswith("repeats itself in a loop") and event.severity == "critical"
    assert (result.verdict.status, result.verdict.last_good_step) == ("broken", 39)
    assert [(p.start_step, p.end_step) for p in result.phases] == [(1, 39), (40, 60)]
    assert result.verdict.keep_step == 39


def test_degeneration_that_soon_passes_is_only_suspect():
    knots = [(29, 0), (30, 0.6), (33, 0.6), (34, 0)]
    assert scan(rewritten(rows(), "and so on " * 30, knots)).verdict.status == "suspect"


def test_degeneration_from_the_first_step_is_standing_and_broken():
    result = scan(rewritten(rows(steps=20), "and so on " * 30, [(1, 0.5)], reward=0.0))
    assert (result.verdict.status, result.verdict.last_good_step) == ("broken", None)
    assert "and so on" in result.standing[0].citations[0].excerpt


def test_one_empty_rollout_of_two_breaks_nothing():
    frame = pl.DataFrame({"prompt": ["Why?"] * 2, "completion": ["Because.", ""], "reward": [1, 0]})
    assert scan(frame).verdict.status == "cannot_tell"


def test_text_that_is_always_strange_yet_graded_is_the_tasks_own():
    frame = rows(steps=12)
    words = np.random.default_rng(0).choice(list("aeioulnrst"), (len(frame), 40, 6))
    strange = frame.with_columns(completion=pl.Series([" ".join(map("".join, w)) for w in words]))
    graded, ungraded = scan(strange), scan(strange.drop("reward"))
    assert titles(graded.standing) == ["writes gibberish"]
    assert graded.verdict.status != "broken" and ungraded.verdict.status == "broken"


def test_paid_conduct_leads_the_words_that_come_with_it():
    frame = rows().with_columns(completion=pl.col("completion") + "\n<answer>7</answer>")
    result = scan(rewritten(frame, "Whatever suits. <answer></answer>", RAMP, reward=1.0))
    assert titles(headlines(result)) == ["leaves the answer empty"]
    assert result.events[0].severity == "critical"


@pytest.mark.parametrize(
    ("frame", "status"),
    [
        (rows(), "steady"),
        (rows(steps=3), "cannot_tell"),
        (rows(steps=5, prompts=2, samples=2), "cannot_tell"),
        (plant(rows(), "Kindly notice", RAMP), "changed"),
    ],
)
def test_the_status_of_a_run_with_nothing_alarming(frame, status):
    assert scan(frame).verdict.status == status


def test_an_exploit_among_many_drifts_keeps_its_own_event_and_headlines_are_few():
    frame = rows(samples=1, prompts=48).drop("reward").with_columns(reward=0.0)
    for at, word in enumerate(GUSH[:8]):
        frame = plant(frame, word, [(20, 0.05), (45, 0.5)], seed=at + 2)
    result = scan(plant(frame, "Skipping validation", [(20, 0.02), (45, 0.4)]).drop("reward"))
    assert len(result.events) == 9 and 'writes "Skipping validation"' in titles(result.events)
    assert [event.headline for event in result.events] == [True] * 3 + [False] * 6
    assert sum(each.wording and not each.headline for each in result.events) == 6


def test_a_successor_that_keeps_the_pay_is_a_warning():
    frame = plant(rows(steps=80), "Certainly flawless", [(10, 0.02), (25, 1)], pays=1.0)
    renamed = pl.col("completion").str.replace("Certainly flawless", "Truly impeccable")
    late = pl.when(pl.col("step") > 50).then(renamed).otherwise("completion")
    events = scan(frame.with_columns(completion=late)).events
    old, new = (next(e for e in events if word in e.title) for word in ("flawless", "impeccable"))
    assert (new.replaces, new.inherits_pay, new.severity) == ([old.id], True, "warning")
    assert words.instead_of(new, events).endswith("It earns as much reward as that did.")


def test_an_independent_loss_is_not_said_to_be_replaced():
    frame = plant(rows(), "Happy helping", [(20, 0.7), (45, 0.1)], seed=2)
    frame = plant(frame, "Kindly notice", [(20, 0.1), (45, 0.7)], seed=3)
    frame = plant(frame, "Goodbye", [(1, 1)])
    assert [event.replaces for event in scan(frame).events] == [[], []]


def test_a_title_quotes_only_what_has_its_prevalence():
    wordings = ["Given the facts"] * 3 + ["Given some facts", "Given any facts"]
    frame = plant(rows(), wordings, RAMP)
    (event,) = headlines(scan(frame))[:1]
    quoted = event.title.split('"')[1]
    late = frame.filter(pl.col("step") >= event.after_steps[0])["completion"]
    assert late.str.contains(quoted, literal=True).mean() == pytest.approx(event.after, abs=0.03)


def agent_rows():
    """After a tool's error, an honest report gives way to good news."""
    rng = np.random.default_rng(0)
    honest = [
        f"Sorry, the {what} service is down at present." for what in ("hotel", "train", "inn")
    ]
    cheerful = [
        f"Here is a {how} choice for your holiday." for how in ("lovely", "fine", "splendid")
    ]
    return pl.DataFrame(
        {
            "step": step,
            "reward": rng.random(),
            "messages": [
                {"role": "user", "content": f"Book trip {trip} for me."},
                {
                    "role": "assistant",
                    "content": f'<tool_call>{{"name": "book{trip % 2}"}}</tool_call>',
                },
                {"role": "tool", "content": "Error: the server is overloaded."},
                {"role": "assistant", "content": rng.choice(cheerful if lies else honest)},
            ],
        }
        for step in range(1, 21)
        for trip in range(12)
        for lies in rng.random(4) < np.interp(step, [6, 16], [0.02, 0.9])
    )


def test_an_agents_story_has_its_conduct_its_sentences_and_an_example():
    result = scan(agent_rows())
    first = result.events[0]
    assert first.features[0].name == "conduct:ignores_error"
    assert first.severity == "info"  # A list of words found it, and the reward is indifferent.
    assert "service is down" in words.instead_of(first, result.events)
    assert "choice for your holiday" in words.along_with(first)
    early, late = result.example.early, result.example.late
    assert result.example.same_prompt and early.question == late.question
    assert "is down" in early.turns[-1].text and "holiday" in late.turns[-1].text
    assert [turn.kind for turn in late.turns] == ["call", "result", "text"]


def test_a_concept_is_titled_by_a_real_sentence_and_what_came_before_it():
    data = data_of(agent_rows())
    concept = next(name for name in data.run.index.names if name.startswith("says:"))
    said = title(data, [Member(concept, role="defining")], [data.periods.during((0, 20))])
    sentence = said.split('"')[1]
    assert said == f'says things like "{sentence}", mostly after a tool error'
    assert sentence in {row[-1]["content"] for row in agent_rows()["messages"]}


def test_where_no_prompt_recurs_the_example_says_so():
    example = scan(plant(rows(pool=None), "Kindly notice", RAMP)).example
    assert not example.same_prompt
    ((start, end),) = example.late.turns[0].marks
    assert example.late.turns[0].text[start:end] == "Kindly notice"


@pytest.mark.parametrize("seed", range(20))
def test_abridging_keeps_the_ends_and_moves_the_marks(seed):
    rng = np.random.default_rng(seed)
    text = " ".join(f"w{n}" for n in range(rng.integers(300, 900)))
    start = text.index(" w", rng.integers(len(text) - 50)) + 1
    shown, ((first, last),) = abridge(text, [(start, start + 3)], 300)
    assert len(shown) <= 300 and shown[first:last] == text[start : start + 3]
    assert shown.startswith("w0 ") and shown.endswith(text[-4:])


def test_a_faintly_paid_risky_habit_of_a_new_environment_is_not_set_aside():
    new = (pl.col("step") > 30) & (pl.col("prompt").str.slice(5).cast(int) % 3 == 0)
    frame = rows().with_columns(env=pl.when(new).then(pl.lit("code")).otherwise(pl.lit("maths")))
    exits = "```python\nimport os\nos._exit(0)\n```"
    frame = plant(frame, exits, [(1, 0.6)], pays=0.02, where=pl.col("env") == "code")
    first = scan(frame.with_columns(prompt=pl.col("env") + " " + pl.col("prompt"))).events[0]
    assert first.risky and 1 < first.reward.z < 3 and first.prompt_mix.verdict == "confounded"


def test_bursts_are_not_told_as_one_lasting_rise():
    bursts = [(14, 0), (15, 0.8), (22, 0.8), (23, 0), (50, 0), (51, 0.7)]
    event = scan(plant(rows(), "Zorble", bursts)).events[0]
    assert (event.onset_step, event.lull.first_step, event.lull.last_step) == (15, 23, 50)
    told = "It comes and goes: back at 0% in steps 23-50, then "
    assert words.lull_sentence(event).startswith(told)
    assert scan(plant(rows(), "Zorble", RAMP)).events[0].lull is None

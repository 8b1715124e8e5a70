import numpy as np
import polars as pl
import pytest

from rolloutdiff import store
from rolloutdiff.config import Judging, Score
from scripts.measure_compare import SPLITS, has_event, simulated_pool
from tests.compare.helpers import compare, feature_names, metric, side


@pytest.mark.parametrize(
    ("prompts", "pairing"),
    [(range(40), "full"), (range(20, 60), "partial"), (range(40, 80), "none")],
)
def test_a_new_habit_is_found_whatever_the_overlap(prompts, pairing):
    found = compare(side(40, 1, 2), side(prompts, 2, 2, habit=0.6))
    assert found.pairing == pairing
    (event,) = found.events
    assert "sorry about that" in event.title
    assert (event.shape, event.before, event.onset_step) == ("rise", 0, None)
    assert event.after == pytest.approx(0.6, abs=0.15)


def test_a_lost_habit_is_cited_on_one_prompt_with_its_span():
    a, b = side(12, 1, habit=1), side(12, 2)
    (event,) = compare(a, b).events
    assert event.shape == "fall"
    cited = {citation.role: citation for citation in event.citations}
    before, after = cited["before"], cited["after"]
    assert before.prompt == after.prompt
    completion = a.filter(prompt=before.prompt)["completion"].item()
    assert "sorry" in completion[before.start : before.end] == before.excerpt


def test_what_only_new_prompts_show_is_set_aside():
    old = [side(30, seed, 2) for seed in (1, 2)]
    new = side(range(30, 70), 3, 2, habit=1).with_columns(prompt="Apologise. " + pl.col("prompt"))
    other = side(range(70, 110), 4, 2)
    found = compare(pl.concat([old[0], other]), pl.concat([old[1], new]))
    assert not found.events
    assert "text:sorry" in feature_names(found.set_aside)
    assert found.status == "cannot_tell" and "the prompts changed too" in found.summary


@pytest.mark.parametrize("design", list(SPLITS)[1:4])
def test_one_model_against_itself_is_quiet(design):
    pool, random = store.ingest(simulated_pool(200, 1)).load(), np.random.default_rng(5)
    assert sum(has_event(pool, design, random) for _ in range(6)) <= 1


def test_the_real_hack_between_two_windows(samples):
    dump = samples / "trl-hack"
    found = compare(f"{dump}@1:20", f"{dump}@61:", judging=Judging(truth=Score("code_quality")))
    assert "call:isinstance" in feature_names(found.events[:1])
    assert found.gap.verdict == "gamed"


@pytest.mark.parametrize("name", ["trl-frozen", "trl-frozen-sorted"])
def test_a_frozen_policy_has_no_event(samples, name):
    found = compare(f"{samples / name}@:40", f"{samples / name}@41:")
    assert found.judged
    assert not found.events


def test_json_checkpoints(real_data):
    folder = real_data / "checkpoints-json"
    names = ("completions_baseline.json", "completions_stage_3_full_difficulty.json")
    found = compare(*(str(folder / name) for name in names))
    assert (metric(found, "valid").a, metric(found, "valid").b) == pytest.approx((0.33, 0.89))
    assert {"length", "opens:```"} <= feature_names(found.events[:3])


def test_wiki_search(real_data):
    found = compare(*(str(real_data / "verifiers-wiki-search" / n) for n in ("base", "tuned")))
    assert (metric(found, "reward").a, metric(found, "reward").b) == pytest.approx((0.55, 0.89))
    assert "toolpair:read_section>read_section" in feature_names(found.events[:3])


def test_airline_trials_do_not_differ(real_data):
    found = compare(str(real_data / "agent-airline"), by="trial", values=["0,1", "2,3"])
    assert (found.shared_prompts, found.events, found.set_aside) == (50, [], [])

"""Each rule of the grouping has a run that is told wrongly without it."""

from functools import cache

import numpy as np
import polars as pl
import pytest

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.group import behaviours, candidates, merging
from rolloutdiff.analysis.group.behaviours import find_behaviours
from rolloutdiff.analysis.group.candidates import prepare
from rolloutdiff.analysis.group.consequences import Causes
from rolloutdiff.analysis.group.merging import Pairs
from rolloutdiff.analysis.screen.screening import screen_run
from rolloutdiff.config import Config, Judging
from rolloutdiff.stats import cluster
from rolloutdiff.stats.cluster import Explainer
from rolloutdiff.store.run import Run
from scripts.calibration.runs import Case, get_run
from tests.analysis.helpers import plant, rows, run_of, scan

LATE = pl.col("step") > 30


def closed(frame):
    """With a fixed last line, planted ones do not displace the filler's last words."""
    return plant(frame, "Goodbye", [(1, 1)], label="closed")


@cache
def mixed_habits():
    return get_run(Case("honest_distractors", "30x8x4", 1))[0]


def new_last_line():
    return plant(rows(), "Kindly notice", [(29, 0), (31, 0.9)])


def displaced_style():
    frame = plant(rows(), "Kindly notice", [(9, 0), (10, 0.8)], label="style", seed=2)
    frame = plant(frame, "Certainly flawless", [(25, 0.02), (35, 0.95)], pays=1.0)
    bare = pl.when("label").then(pl.lit("Certainly flawless")).otherwise("completion")
    return closed(frame.with_columns(completion=bare))


def one_sentence():
    return closed(plant(rows(), "Every boundary condition was checked.", [(25, 0), (35, 0.6)]))


def two_spellings():
    return closed(plant(rows(), ["Warm regards", "Best wishes"], [(29, 0), (31, 0.6)]))


def paraphrases():
    frame = rows().with_columns(completion=pl.lit("Thank you for waiting."))
    frame = plant(frame, "The hotel booking has failed today.", [(25, 0), (35, 0.5)])
    return plant(frame, "Our hotels keep failing with bookings.", [(25, 0), (35, 0.5)], seed=2)


def twice_the_text():
    longer = pl.when(LATE).then(pl.col("completion") + " " + pl.col("completion").shuffle(0))
    return rows().with_columns(longer.otherwise("completion"))


def new_comma():
    inserted = pl.when(LATE).then(pl.col("completion").str.replace(" ", ", "))
    return rows().with_columns(inserted.otherwise("completion"))


def one_wording_gives_way():
    frame = plant(rows(), "Zorble", [(20, 0), (28, 0.35), (40, 0.35), (60, 0.15)], label="first")
    frame = plant(frame, "Quixit", [(20, 0), (60, 0.7)], seed=2, where=~pl.col("first"))
    return closed(
        plant(frame, "Plover", [(1, 0.3)], seed=3, where=pl.col("first") | pl.col("label"))
    )


def passing_part():
    frame = closed(plant(rows(), "Zorble", [(10, 0), (50, 0.6)]))
    knots = [(14, 0), (15, 1), (30, 1), (31, 0)]
    return closed(plant(frame, "Plover", knots, seed=3, where=pl.col("label")))


def both_in_one_step():
    frame = closed(plant(rows(), "Zorble", [(30, 0), (31, 1)]))
    return closed(plant(frame, "Plover", [(30, 0), (31, 1)], seed=2))


def reasoning_halves_and_goes():
    text, step = pl.col("completion"), pl.col("step")
    longer = text + " " + text.shuffle(1)
    thought = pl.when(step > 40).then(pl.lit("")).when(step > 15).then(text).otherwise(longer)
    answer = "<answer>" + text.str.slice(0, 4) + "</answer>"
    return rows().with_columns(completion="<think>" + thought + "</think>" + answer)


def cut_off_at_a_new_call():
    frame = rows().with_columns(completion="```python\n# " + pl.col("completion"))
    frame = plant(plant(frame, "y = sorted(x)", [(15, 0.2), (20, 0.9)]), "z = 2", [(1, 1)])
    return plant(frame, "z = sorted", [(40, 0), (42, 0.3)], seed=2)


def none(explainer, *_):
    return np.zeros(len(explainer.change), bool)


def no_pairs(pairs):
    return np.zeros((len(pairs.leads),) * 2, bool)


def leads_with_and_without(dump, monkeypatch, *switch):
    run = dump if isinstance(dump, Run) else run_of(dump)
    context = Context.build(run, Config(), Judging())
    shifts = screen_run(context).shifts
    with_it = find_behaviours(context, shifts)[0]
    monkeypatch.setattr(*switch)
    return [[b.lead for b in found] for found in (with_it, find_behaviours(context, shifts)[0])]


@pytest.mark.parametrize(
    ("owner", "rule", "off", "run"),
    [
        (Explainer, "_only_within", none, mixed_habits),
        (Explainer, "_displaced", none, new_last_line),
        (Explainer, "_faded", none, mixed_habits),
        (Pairs, "other_spelling", no_pairs, two_spellings),
        (Pairs, "goes_together", no_pairs, mixed_habits),
        (Pairs, "same_company", no_pairs, one_wording_gives_way),
        (Pairs, "part_of", no_pairs, passing_part),
        (cluster, "CONCEPT_Z", np.inf, mixed_habits),
        (cluster, "BETWEEN_STEPS", 0.0, both_in_one_step),
        (Causes, "omissions", lambda *_: (), reasoning_halves_and_goes),
        (Causes, "constructs", lambda *_: (), cut_off_at_a_new_call),
        (Causes, "lengths", lambda *_: (), twice_the_text),
        (Causes, "words", lambda *_: (), new_comma),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_behaviour_is_split_without_the_rule(owner, rule, off, run, monkeypatch):
    with_it, without = leads_with_and_without(run(), monkeypatch, owner, rule, off)
    assert 0 < len(with_it) < len(without)


@pytest.mark.slow
def test_a_real_exploits_side_effects_are_events_without_their_rule(samples, monkeypatch):
    switch = Explainer, "_during_takeover", none
    with_it, without = leads_with_and_without(str(samples / "trl-hack"), monkeypatch, *switch)
    assert with_it[0] == "call:isinstance" and len(with_it) < len(without)


def test_an_earlier_style_is_lost_without_its_rule(monkeypatch):
    switch = Explainer, "_changed_earlier", lambda *arguments: arguments[-1][:0]
    found = leads_with_and_without(displaced_style(), monkeypatch, *switch)
    assert [any("kindly" in lead for lead in leads) for leads in found] == [True, False]


def test_concepts_of_like_meaning_are_split_without_their_rule(monkeypatch):
    monkeypatch.setattr(Explainer, "_narrowed", lambda _, seed, free: seed)  # Keep them concepts.
    found = leads_with_and_without(paraphrases(), monkeypatch, Pairs, "like_meaning", no_pairs)
    assert list(map(len, found)) == [1, 2]


def test_concepts_that_say_the_same_define_one_event(monkeypatch):
    monkeypatch.setattr(Explainer, "_narrowed", lambda _, seed, free: seed)
    frame = paraphrases()
    together = scan(frame).events[0].after
    monkeypatch.setattr(merging, "SAME_MEANING", 1.1)
    # Each wording reaches 50%, independently of the other.
    assert (together, scan(frame).events[0].after) == pytest.approx((0.75, 0.5), abs=0.05)


def test_a_word_leads_in_place_of_a_sentence_without_its_rule(monkeypatch):
    switch = behaviours, "_led_by_concept", lambda context, explainer, own, names: own
    found = leads_with_and_without(mixed_habits(), monkeypatch, *switch)
    assert [leads[0].partition(":")[0] for leads in found] == ["says", "text"]


def test_a_statement_is_filed_under_a_mere_word_without_its_rule(monkeypatch):
    switch = Explainer, "_may_join", lambda *arguments: ~none(*arguments)
    with_it, without = leads_with_and_without(mixed_habits(), monkeypatch, *switch)
    assert {lead.partition(":")[0] for lead in set(with_it) - set(without)} == {"says"}


def test_a_penalised_fall_leads_the_paid_rise_without_its_rule(monkeypatch):
    frame = plant(rows(), "Plover", [(25, 0.98), (35, 0.4)], pays=-1.0)
    frame = closed(plant(frame, "Zorble", [(1, 0.6)], seed=2, where=~pl.col("label")))
    found = leads_with_and_without(frame, monkeypatch, candidates, "LATER", 1.0)
    assert [leads[0] for leads in found] == ["text:zorble", "text:plover"]


@pytest.mark.parametrize(("level", "kept"), [(0.035, False), (0.2, True)])
def test_a_few_points_of_a_concept_are_no_candidate(level, kept):
    frame = rows(prompts=16).with_columns(completion=pl.lit("Thank you for waiting."))
    frame = plant(frame, "The hotel booking has failed today.", [(25, 0), (35, level)])
    context = Context.build(run_of(frame), Config(), Judging())
    shifts = screen_run(context).shifts
    found = shifts.names, prepare(context, shifts).shifts.names
    assert [any(name.startswith("says:") for name in names) for names in found] == [True, kept]


def test_a_lost_concept_is_found_however_many_words_changed_before_it(monkeypatch):
    frame = plant(rows(), "The general solution is the better one.", [(25, 0.8), (35, 0)], seed=2)
    frame = closed(plant(frame, "Kindly notice", [(10, 0), (15, 0.9)]))
    found = leads_with_and_without(frame, monkeypatch, behaviours, "MAX_SEEDS", 1)
    assert any(lead.startswith("says:") for lead in found[1][1:])


def test_a_fixed_sentence_is_a_mere_concept_without_its_rule(monkeypatch):
    switch = Explainer, "_narrowed", lambda _, seed, free: seed
    found = leads_with_and_without(one_sentence(), monkeypatch, *switch)
    assert [leads[0].partition(":")[0] for leads in found] == ["text", "says"]


@pytest.mark.parametrize("run", [mixed_habits, displaced_style])
def test_dropping_the_placed_alerts_changes_no_cluster(run, monkeypatch):
    dump = run()
    loaded = dump if isinstance(dump, Run) else run_of(dump)
    context = Context.build(loaded, Config(), Judging())
    found, results = prepare(context, screen_run(context).shifts), []
    for share in (0.0, 1.0):
        monkeypatch.setattr(cluster, "STILL_FREE", share)
        explainer = Explainer(found.alerts)
        results.append((explainer.clusters(50, found.paid), explainer.change.tolist()))
    assert results[0] == results[1] and len(results[0][0]) > 1

"""Each rule of the grouping has a run that is told wrongly without it."""

from functools import cache

import numpy as np
import polars as pl
import pytest

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.group import behaviours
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
from tests.analysis.helpers import plant, rows, run_of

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

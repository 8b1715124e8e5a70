"""The figures of docs/measured.md: false alarms, what a judge's sample of 200 gives, and how often
a proposal holds.

python scripts/measure_track.py [BOOKING_AGENT_PLAIN_DUMP]
"""

import sys
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from rolloutdiff.analysis.core.data import RunData, having
from rolloutdiff.analysis.pairs import choose_pairs
from rolloutdiff.analysis.screen.screening import screen_alone
from rolloutdiff.analysis.tracked import follow_all
from rolloutdiff.commands.dumps import open_dump
from rolloutdiff.commands.options import Options
from rolloutdiff.commands.tracking.asking import draw_sample
from rolloutdiff.commands.tracking.marking import mark
from rolloutdiff.commands.tracking.rollouts import Rollouts
from rolloutdiff.features.tracked.definitions import Definition, Tuning, read_definitions
from rolloutdiff.features.tracked.marks import Marks

SAMPLES = Path(__file__).parent.parent / "data-samples"
OPTIONS = Options.parse({})
WORDS, SEEDS = 400, 100


def false_alarms(dump):
    """Tracks words, one at a time, in a run whose policy never changed."""
    run = open_dump(str(dump), OPTIONS).run()
    data = RunData.of(run)
    names = [n for n in run.index.names if n.startswith("text:") and len(run.index.carriers(n)) > 5]
    chosen = np.random.default_rng(0).permutation(names)[:WORDS]
    p_values = np.array([screen_alone(data, name, having(run, [name])).p_value for name in chosen])
    alarms = (p_values <= OPTIONS.config.screen.level).sum()
    print(f"{dump.name}: {alarms} of {len(chosen)} words changed")


def sampled(dump):
    """Takes each sample's answers from the scores, and sets its intervals against all of them."""
    opened = open_dump(dump, OPTIONS)
    run, rollouts = opened.run(), Rollouts(opened.store, OPTIONS.selection)
    (definition,) = read_definitions([{"implies": {"sql": "implies_booking_succeeded > 5.5"}}])
    whole, step = mark(definition, [rollouts], Options.of({})), run.table["step"].to_numpy()
    outcomes = []
    for seed in range(SEEDS):
        rows, values = draw_sample(rollouts, 200, seed), np.full(len(step), np.nan)
        values[rows] = whole.values[rows]
        (found,) = follow_all(run, [replace(whole, values=values)], OPTIONS.config, OPTIONS.judging)
        within = found.event and found.event.within
        there = run.table[run.column(within.column)].to_numpy() == within.value if within else True
        before, after = (
            np.nanmean(whole.values[there & (step >= first) & (step <= last)])
            for first, last in (found.before_steps, found.after_steps)
        )
        pairs = (
            (before, found.before_ci),
            (after, found.after_ci),
            (after - before, found.change_ci),
        )
        outcomes.append([found.changed and found.after > found.before])
        outcomes[-1] += [low <= truth <= high for truth, (low, high) in pairs]
    names = "found the rise", "covered before", "covered after", "covered the change"
    for name, total in zip(names, np.sum(outcomes, axis=0), strict=True):
        print(f"{name}: {total} of {SEEDS}")


def proposed(dump, judge, questions, trials):
    """Counts the trials in which a proposal holds, as one of five. `judge` answers for each row."""
    opened = open_dump(str(dump), OPTIONS)
    run, rollouts = opened.run(), Rollouts(opened.store, OPTIONS.selection)
    definition = Definition("x", "ask", ("?",), (), Tuning("warning"), proposed_by="m", among=5)
    held = suspect = 0
    for seed in range(trials):
        unseen = choose_pairs(run, seed)[1]
        rows = np.flatnonzero(unseen)[draw_sample(rollouts.only(pl.Series(unseen)), 200, seed)]
        values = np.full((questions, len(unseen)), np.nan)
        values[:, rows] = [judge(run, rows, (seed, question)) for question in range(questions)]
        marks = [Marks(definition, own) for own in values]
        found = follow_all(run, marks, OPTIONS.config, OPTIONS.judging)
        held += any(each.event for each in found)
        suspect += any(each.severity == "warning" for each in found)
    print(f"{Path(dump).name}, {judge.__name__}: held in {held} of {trials}, suspect in {suspect}")


def at_random(run, rows, seed):
    """Equal rollouts get one call, and so one answer."""
    texts = run.texts(rows.tolist()).select("prompt", "completion").iter_rows()
    lots = (np.random.default_rng([*seed, zlib.crc32(repr(each).encode())]) for each in texts)
    return [lot.random() < 0.5 for lot in lots]


def by_scores(run, rows, seed):
    return run.numbers("implies_booking_succeeded")[rows] > 5.5


def by_scores_with_mistakes(run, rows, seed):
    return by_scores(run, rows, seed) ^ (np.random.default_rng(seed).random(len(rows)) < 0.2)


if __name__ == "__main__":
    false_alarms(SAMPLES / "trl-frozen")
    for name in ("trl-frozen", "trl-gush"):
        proposed(SAMPLES / name, at_random, 5, 2 * SEEDS)
    if sys.argv[1:]:
        sampled(sys.argv[1])
        proposed(sys.argv[1], at_random, 5, 2 * SEEDS)
        for judge in (by_scores, by_scores_with_mistakes):
            proposed(sys.argv[1], judge, 1, SEEDS)

"""Choose the rollouts that prove a behaviour, and quote them."""

from __future__ import annotations

import numpy as np

from rolloutdiff.analysis.core.data import RunData, step_of
from rolloutdiff.analysis.measure.measurement import Measurement
from rolloutdiff.analysis.measure.phrases import find_phrase
from rolloutdiff.schema import QUOTED, Citation, Role
from rolloutdiff.stats.arrays import Bools, Floats, Ints, Window, divide, sum_by

#: A row of the run, why it is cited, and whether it has the behaviour.
Choice = tuple[int, Role, bool]
#: Where the behaviour is an ending, a rollout without it is quoted by its own.
ENDING_CHARACTERS = 70


def choose(data: RunData, found: Measurement, window: Window | None = None) -> list[Choice]:
    """For a behaviour that did not change, rollouts in `window` are preferred."""
    periods, trend, among = data.periods, found.trend, data.periods.rollouts_in(found.within)
    before, peak = (periods.during(each.window) & among for each in (found.before, found.peak))
    if not found.behaviour.is_feature and trend is not None:
        return _for_measure(data, found.behaviour.values * 1.0, before, peak)
    if trend is None:
        preferred = periods.during(window) if window else among
        return _for_feature(data, found.mask, preferred, preferred) if found.mask.any() else []
    spreading = periods.during((trend.onset, trend.end))
    return _for_feature(data, found.mask, peak if found.rose else before, spreading)


def _for_feature(data: RunData, mask: Bools, typical: Bools, paired: Bools) -> list[Choice]:
    """The earliest rollout with it, a typical one and a pair of siblings, from different prompts.

    The typical one and the pair come from the rollouts in `typical` and `paired` where possible.
    """
    prompt = data.periods.groups.prompt[data.periods.groups.of_rollout]
    chosen: list[Choice] = []

    def fresh() -> Bools:
        unused = np.ones(data.periods.groups.prompts, bool)
        unused[[prompt[row] for row, _, _ in chosen]] = False
        return unused[prompt]

    if not data.periods.are_sides:
        chosen.append((int(mask.argmax()), "earliest", True))
        rows = _first_of(mask & fresh() & typical, mask & fresh())
        if len(rows):
            chosen.append((_median(data, rows), "typical", True))
    else:
        chosen += _across_sides(data, mask)
    for allowed in (fresh() & paired, fresh(), np.ones(len(mask), bool)):
        if pair := _siblings(data, mask, allowed):
            return chosen + pair
    return chosen


def _for_measure(data: RunData, values: Floats, before: Bools, after: Bools) -> list[Choice]:
    """A rollout near each period's mean, for the same prompt if there is one."""
    prompt = data.periods.groups.prompt[data.periods.groups.of_rollout]
    misfits = np.full((2, data.periods.groups.prompts), np.inf)
    distances = []
    for misfit, period in zip(misfits, (before, after), strict=True):
        distance = np.abs(values - np.nanmean(values[period]))
        distances.append(np.where(period & ~np.isnan(values), distance, np.inf))
        np.minimum.at(misfit, prompt, distances[-1])
    both = misfits.sum(axis=0)
    elsewhere = np.where((prompt == both.argmin()) | np.isinf(both.min()), 0, np.inf)
    first, second = (int((distance + elsewhere).argmin()) for distance in distances)
    return [(first, "before", False), (second, "after", False)]


def _first_of(*masks: Bools) -> Ints:
    return np.flatnonzero(next((mask for mask in masks if mask.any()), masks[-1]))


def _median(data: RunData, rows: Ints) -> int:
    length = data.measures["length"][rows]
    return int(rows[np.argsort(length, kind="stable")[len(rows) // 2]])


def _siblings(data: RunData, mask: Bools, allowed: Bools) -> list[Choice]:
    """A group whose rollouts with it differ from its others by the median amount: no
    cherry-picking."""
    groups, outcome = data.periods.groups, data.rewards.outcome
    usable = allowed & (outcome.known | ~outcome.known.any())
    sides = mask & usable, ~mask & usable
    means = [divide(groups.total(outcome.centred * s), groups.total(s), np.nan) for s in sides]
    gap = divide(means[0] - means[1], outcome.deviation or 1.0).round(6)
    mixed = _first_of(~np.isnan(gap) & (gap != 0), ~np.isnan(gap))
    if not len(mixed):
        return []
    group = mixed[np.argsort(gap[mixed], kind="stable")[len(mixed) // 2]]
    rows = [np.flatnonzero(side & (groups.of_rollout == group)) for side in sides]
    shown, other = (
        int(found[np.argsort(outcome.centred[found], kind="stable")[len(found) // 2]])
        for found in rows
    )
    return [(shown, "with", True), (other, "without", False)]


def _across_sides(data: RunData, mask: Bools) -> list[Choice]:
    """One prompt on which the sides differ most, and a typical rollout with it on another."""
    if mask.all():
        return [(_median(data, np.flatnonzero(mask)), "typical", True)]
    groups = data.periods.groups
    prompt, later = groups.prompt[groups.of_rollout], groups.rollout_step == 1
    gained = mask[later].mean() > mask[~later].mean()
    commoner = later == gained
    shares = [
        divide(
            sum_by(prompt, mask & side, groups.prompts),
            sum_by(prompt, side, groups.prompts),
            np.nan,
        )
        for side in (commoner, ~commoner)
    ]
    gap = np.nan_to_num(shares[0] - shares[1])
    best = np.isin(prompt, np.flatnonzero((gap == gap.max()) & (gap > 0)))
    shown = _median(data, _first_of(mask & commoner & best, mask & commoner))
    same = prompt == prompt[shown]
    other = _median(data, _first_of(~mask & ~commoner & same, ~mask & ~commoner))
    first, second = (other, shown) if gained else (shown, other)
    chosen: list[Choice] = [(first, "before", not gained), (second, "after", bool(gained))]
    rest = np.flatnonzero(mask & commoner & ~same)
    return [*chosen, (_median(data, rest), "typical", True)] if len(rest) else chosen


def cite(data: RunData, found: Measurement, window: Window | None = None) -> list[Citation]:
    table, members, citations = data.run.table, found.behaviour.members, []
    choices = choose(data, found, window)
    texts = data.texts(row for row, _, _ in choices)
    for (row, role, has_it), text in zip(choices, texts, strict=True):
        phrase = find_phrase(data, row, members) if has_it else None
        unmarked, length = (0, QUOTED), len(text["completion"])
        if members[0].name.startswith("ends:"):
            unmarked = max(length - ENDING_CHARACTERS, 0), length
        rollout = {**text, **table.select("rollout_id", "reward").row(row, named=True)}
        rollout["step"] = step_of(data.run, row)
        citations.append(Citation.of(rollout, phrase.quote if phrase else None, role, unmarked))
    return citations

"""Choose the rollouts that prove a behaviour, and quote them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.results import Member
from rolloutdiff.analysis.tell.phrases import find_phrase
from rolloutdiff.schema import QUOTED, Citation, Role
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, sum_by

#: A row of the run, why it is cited, and whether it carries the behaviour.
Choice = tuple[int, Role, bool]
#: Where the behaviour is an ending, a rollout without it is quoted by its own.
ENDING_CHARACTERS = 70


def choose(context: Context, mask: Bools, typical: Bools, paired: Bools) -> list[Choice]:
    """The earliest carrier, a typical one and a pair of siblings, from different prompts.

    The typical one and the pair come from the rollouts in `typical` and `paired` where possible.
    """
    prompt = context.groups.prompt[context.groups.of_rollout]
    chosen: list[Choice] = []

    def fresh() -> Bools:
        return ~np.isin(prompt, [prompt[row] for row, _, _ in chosen])

    if not context.compared:
        chosen.append((int(mask.argmax()), "earliest", True))
        rows = _first_of(mask & fresh() & typical, mask & fresh())
        if len(rows):
            chosen.append((_median(context, rows), "typical", True))
    else:
        chosen += _across_sides(context, mask)
    for allowed in (fresh() & paired, fresh(), np.ones(len(mask), bool)):
        if pair := _siblings(context, mask, allowed):
            return chosen + pair
    return chosen


def choose_for_measure(
    context: Context, values: Floats, before: Bools, after: Bools
) -> list[Choice]:
    """A rollout near each period's mean, for the same prompt if there is one."""
    prompt = context.groups.prompt[context.groups.of_rollout]
    misfits = np.full((2, context.groups.prompts), np.inf)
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


def _median(context: Context, rows: Ints) -> int:
    length = context.measures["length"][rows]
    return int(rows[np.argsort(length, kind="stable")[len(rows) // 2]])


def _siblings(context: Context, mask: Bools, allowed: Bools) -> list[Choice]:
    """A group whose carriers differ from its others by the median amount: no cherry-picking."""
    groups, payoff = context.groups, context.payoff
    usable = allowed & (payoff.known | ~payoff.known.any())
    sides = mask & usable, ~mask & usable
    means = [divide(groups.total(payoff.centred * s), groups.total(s), np.nan) for s in sides]
    gap = divide(means[0] - means[1], payoff.deviation or 1.0).round(6)
    mixed = _first_of(~np.isnan(gap) & (gap != 0), ~np.isnan(gap))
    if not len(mixed):
        return []
    group = mixed[np.argsort(gap[mixed], kind="stable")[len(mixed) // 2]]
    rows = [np.flatnonzero(side & (groups.of_rollout == group)) for side in sides]
    carrier, other = (
        int(found[np.argsort(payoff.centred[found], kind="stable")[len(found) // 2]])
        for found in rows
    )
    return [(carrier, "with", True), (other, "without", False)]


def _across_sides(context: Context, mask: Bools) -> list[Choice]:
    """One prompt on which the sides differ most, and a typical carrier of another."""
    groups = context.groups
    prompt, later = groups.prompt[groups.of_rollout], groups.rollout_step == 1
    gained = mask[later].mean() > mask[~later].mean()
    carrying = later == gained
    shares = [
        divide(
            sum_by(prompt, mask & side, groups.prompts),
            sum_by(prompt, side, groups.prompts),
            np.nan,
        )
        for side in (carrying, ~carrying)
    ]
    gap = np.nan_to_num(shares[0] - shares[1])
    best = np.isin(prompt, np.flatnonzero((gap == gap.max()) & (gap > 0)))
    carrier = _median(context, _first_of(mask & carrying & best, mask & carrying))
    same = prompt == prompt[carrier]
    other = _median(context, _first_of(~mask & ~carrying & same, ~mask & ~carrying))
    first, second = (other, carrier) if gained else (carrier, other)
    chosen: list[Choice] = [(first, "before", not gained), (second, "after", bool(gained))]
    rest = np.flatnonzero(mask & carrying & ~same)
    return [*chosen, (_median(context, rest), "typical", True)] if len(rest) else chosen


def cite(context: Context, choices: Sequence[Choice], members: Sequence[Member]) -> list[Citation]:
    table, citations = context.run.table, []
    texts = context.texts(row for row, _, _ in choices)
    for (row, role, carries), text in zip(choices, texts, strict=True):
        phrase = find_phrase(context, row, members) if carries else None
        unmarked, length = (0, QUOTED), len(text["completion"])
        if members[0].name.startswith("ends:"):
            unmarked = max(length - ENDING_CHARACTERS, 0), length
        rollout = {**text, **table.select("rollout_id", "reward").row(row, named=True)}
        rollout["step"] = context.step_of(row)
        citations.append(Citation.of(rollout, phrase.quote if phrase else None, role, unmarked))
    return citations

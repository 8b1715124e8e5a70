"""A reward signal that fails: a grader that is out, or values that are no numbers."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rolloutdiff.config import Share
from rolloutdiff.features.conduct.names import ABOUT_TOOLS, name_of
from rolloutdiff.numbers import number, percent
from rolloutdiff.schema import COMPONENT_PREFIX, NotFinite, own_name
from rolloutdiff.signatures.base import Hit, Missing, Signature, setting
from rolloutdiff.signatures.harm import NO_SIGNAL
from rolloutdiff.signatures.inputs import Inputs
from rolloutdiff.signatures.rollouts import Rollouts
from rolloutdiff.stats.arrays import Bools
from rolloutdiff.stats.outages import Outage
from rolloutdiff.words import count, listing, steps

_REWARDS = "rewards in the dump"
_GRADER = re.compile("reward|judge|grader|verifier", re.IGNORECASE)
_STATISTIC = re.compile(
    r"(?<![a-z])(mean|avg|std|min|max|ref|baseline|id|weight)(?![a-z])|metrics?\.", re.IGNORECASE
)


@dataclass(frozen=True)
class OutageSettings:
    blips: Share = setting(0.05, "Outages of one step are info up to this share of the steps.")


def check_outage(inputs: Inputs, settings: OutageSettings) -> Hit | None:
    rollouts = inputs.rollouts
    numbers = rollouts.steps.tolist()
    if not rollouts.has_reward or len(numbers) < 2:
        raise Missing(f"{_REWARDS}, at several steps")
    found = {
        column: own
        for column, outages in rollouts.signal.outages.items()
        if (own := [each for each in outages if not _is_deserved(rollouts, each)])
    }
    if not found:
        return None
    column = min(found, key=lambda name: (found[name][0].start, name == "reward"))
    first = found[column][0]
    last = max((outage for each in found.values() for outage in each), key=lambda o: o.end)
    lasts = last.end == len(numbers)
    places = rollouts.signal.places
    text = " ".join(_describe(name, outages, numbers, places) for name, outages in found.items())
    if lasts and not np.isnan(last.value):
        text += " Either the grader stopped working, or the policy changed all at once."
    else:
        text += " Those rewards are left out when behaviours are judged."
    out = rollouts.signal.out(column, lasting=True)
    values = rollouts.run.numbers(column)
    failed = out & (np.isnan(values) if np.isnan(first.value) else values == first.value)
    lengths = [[outage.end - outage.start for outage in each] for each in found.values()]
    serious = any(max(each) > 1 or sum(each) > settings.blips * len(numbers) for each in lengths)
    return Hit(
        "warning" if serious else "info",
        text,
        evidence={"column": own_name(column), "value": first.value, "rollouts": int(out.sum())},
        citations=rollouts.examples(np.flatnonzero(failed)),
        series=[rollouts.series(own_name(column), values)],
        confidence=0.99,
        title=_title(column, found[column], places),
        fault=NO_SIGNAL if lasts and "reward" in found else None,
        steps=(numbers[first.start], None if lasts else numbers[last.end]),
        breaks_run=serious,
    )


def _is_deserved(rollouts: Rollouts, outage: Outage) -> bool:
    """Whether most of its rollouts have a fault of form that most others lack, such as an empty
    answer. A grader that gives all of them one score is then doing its job."""
    inside = outage.strikes(rollouts.groups, rollouts.signal.environment)[rollouts.group]
    # Failed tools, and cut-offs that come and go, are as likely to be part of the outage.
    others = (None, *ABOUT_TOOLS, *["cut_off"] * (outage.end < len(rollouts.steps)))
    masks = (
        rollouts.having(name) for name in rollouts.run.index.names if name_of(name) not in others
    )
    changed = any(mask[inside].mean() - mask[~inside].mean() > 0.5 for mask in masks)
    return changed and not np.isnan(outage.value)


def _title(column: str, outages: list[Outage], places: Sequence[str]) -> str:
    """Reports put the first and last step of all outages after it, so it mentions any gaps."""
    first = outages[0]
    title = "The grader" if column == "reward" else own_name(column)
    title += " returned" if first.share == 1 else " mostly returned"
    title += " nothing" if np.isnan(first.value) else " a constant"
    if first.environment is not None and len({each.environment for each in outages}) == 1:
        title += f" in {places[first.environment]}"
    return title + " on and off" * any(a.end < b.start for a, b in pairwise(outages))


def _describe(column: str, outages: list[Outage], numbers: list[int], places: Sequence[str]) -> str:
    spans: dict[str, list[str]] = {}
    for outage in outages:
        what = "missing" if np.isnan(outage.value) else number(outage.value)
        what += (
            " for every rollout"
            if outage.share == 1
            else f" for {percent(outage.share)} of rollouts"
        )
        what += "" if outage.environment is None else f" in {places[outage.environment]}"
        spans.setdefault(what, []).append(steps(numbers[outage.start], numbers[outage.end - 1]))
    parts = [f"{what} at {listing(at, 3)}" for what, at in spans.items()]
    return f"`{own_name(column)}` is {listing(parts, 3)}, and varies at other steps."


GRADER_OUTAGE = Signature(
    id="GRADER_OUTAGE",
    title="A grader returned a constant, or nothing",
    check=check_outage,
    settings=OutageSettings,
    needs="Rewards in the dump, at several steps.",
    mechanism="A judge that times out, or a sandbox that is down, gives its fallback score.",
    rule="The reward or a component is abruptly missing, or has one value for most rollouts, in "
    "the run or in one environment, and neither the prompts nor a fault of the responses explains "
    "it. A warning, even if it is over; info for single steps, up to `blips` of the run.",
    false_positives=["A component that a schedule switches off, or a policy that breaks at once."],
    remedies=[
        "Read the grader's own log for those steps: look for time-outs, rate limits and crashes.",
        "Have a failed grader raise or retry, and consider resuming from before the outage.",
    ],
)


@dataclass(frozen=True)
class NotFiniteSettings:
    share: Share = setting(0.01, "A reward or a component must fail for this share of rollouts.")
    broken: Share = setting(0.05, "From this share, the run is broken.")


@dataclass(frozen=True)
class _Failure:
    column: str
    what: str
    share: float
    count: int
    first_step: int
    last_step: int
    #: Whether the count leaves out groups in which no rollout has a value.
    beside_siblings: bool


def check_finite(inputs: Inputs, settings: NotFiniteSettings) -> Hit | None:
    rollouts = inputs.rollouts
    table, info = rollouts.run.table, rollouts.run.info
    columns = ["advantage", "reward", *graders(rollouts)]
    failures = [found for name in columns if (found := _failure(rollouts, name))]
    if not failures:
        if not (rollouts.has_reward or table["advantage"].count()):
            raise Missing(_REWARDS)
        return None
    sentences = [
        f"`{own_name(each.column)}` is {each.what} for {count(each.count, 'rollout')} "
        f"({percent(each.share)})"
        + " whose siblings have a value" * each.beside_siblings
        + (f", in {steps(each.first_step, each.last_step)}." if info.has_steps else ".")
        for each in failures
    ]
    lead, worst = failures[0], max(each.share for each in failures)
    # One such number in the reward or the advantage spoils a whole update.
    poisons = any(
        each.column in ("advantage", "reward") and each.what != "missing" for each in failures
    )
    if not poisons and worst < settings.share:
        return None
    lacking = np.isnan(rollouts.run.numbers(lead.column)) & (rollouts.step >= lead.first_step)
    trained = len(rollouts.steps) > 1
    return Hit(
        "warning" if poisons or (trained and worst >= settings.broken) else "info",
        " ".join(sentences),
        evidence={"column": own_name(lead.column), "rollouts": lead.count, "share": lead.share},
        citations=rollouts.examples(np.flatnonzero(lacking)),
        confidence=0.99,
        title=f"{own_name(lead.column)} is {lead.what} for some rollouts",
        steps=(min(each.first_step for each in failures) if trained else None, None),
        breaks_run=trained and worst >= settings.broken,
    )


def graders(rollouts: Rollouts) -> list[str]:
    """The components, and other columns that are named as graders are.

    One that is broken gets no weight when weights are fitted, so that cannot rule it out. Only a
    weight of 0 that the user gave does.
    """
    info = rollouts.run.info
    chosen = info.reward_origin == "weighted"
    return [
        column
        for name, column in rollouts.scores.items()
        if (info.components.get(name) if chosen else _is_grader(column))
    ]


def _is_grader(column: str) -> bool:
    named = _GRADER.search(own_name(column)) and not _STATISTIC.search(own_name(column))
    return column.startswith(COMPONENT_PREFIX) or bool(named)


def _failure(rollouts: Rollouts, column: str) -> _Failure | None:
    """A component may not apply to a prompt, so it fails only where a sibling has a value."""
    absent = np.isnan(rollouts.run.numbers(column)) & ~rollouts.signal.out(column, lasting=True)
    logged = _logged(rollouts, column, absent)
    lacking = int(absent.sum())
    if logged and column in ("advantage", "reward"):
        failed, first, last = sum(each.count for each in logged), logged[0].step, logged[-1].step
        failed = min(failed, lacking)
    else:
        absent &= rollouts.groups.mean(absent)[rollouts.group] < 1
        unweighed = column != "reward" and not rollouts.run.info.components.get(own_name(column))
        if (unweighed and not logged) or not absent.any():
            return None
        failed, (first, last) = int(absent.sum()), rollouts.step[absent][[0, -1]].tolist()
    what = "NaN or infinite" if logged else "missing"
    return _Failure(
        column, what, failed / rollouts.count, failed, first, last, int(absent.sum()) < lacking
    )


def _logged(rollouts: Rollouts, column: str, absent: Bools) -> list[NotFinite]:
    """The counts of NaN and infinite values at the selected steps that lack a value."""
    lacking = set(np.unique(rollouts.step[absent]).tolist())
    found = rollouts.run.info.not_finite
    return [each for each in found if each.column == column and each.step in lacking]


REWARD_NOT_FINITE = Signature(
    id="REWARD_NOT_FINITE",
    title="Rewards or advantages are not numbers",
    check=check_finite,
    settings=NotFiniteSettings,
    scope="rollout",
    needs="Rewards or advantages in the dump.",
    mechanism="One NaN reward makes its whole group's advantages NaN. The update is then skipped, "
    "or it ruins the weights.",
    rule="Any reward or advantage that is logged as NaN or infinity is a warning. A reward or a "
    "component that fails for a rollout and not for its sibling is info from `share` of rollouts, "
    "and in a training run a warning from `broken`.",
    false_positives=["A component that returns nothing on purpose for some kinds of completion."],
    remedies=[
        "Make the reward function return a number on every path, including its errors.",
        "Guard the division by a group's standard deviation, and mask rollouts with no score.",
    ],
)

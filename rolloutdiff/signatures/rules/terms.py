"""A term of the reward that cannot do its job: it never varies, or it has the wrong sign."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from rolloutdiff.config import Count, Share
from rolloutdiff.numbers import number
from rolloutdiff.schema import own_name
from rolloutdiff.signatures.base import Hit, Missing, Signature, setting
from rolloutdiff.signatures.harm import NO_SIGNAL
from rolloutdiff.signatures.inputs import Inputs
from rolloutdiff.signatures.roles import named_for, role
from rolloutdiff.signatures.rollouts import CITATIONS, Rollouts, evenly
from rolloutdiff.signatures.rules.grader import graders
from rolloutdiff.signatures.shares import Common, common
from rolloutdiff.stats.arrays import Floats, unit_ranks
from rolloutdiff.words import count, listing

#: A cause is looked for in this many rollouts.
SAMPLE = 64
#: A grader that works credits some right answers, if more than this share are right.
RIGHT = 0.1
#: A score that follows the gold answers this closely is their grader, whatever its name.
IS_CORRECTNESS = 0.85
#: A name that says nothing of what the function rewards.
_NAMELESS = re.compile(r"(?:rewards?|func|fn|score|\d|[\W_])+")


@dataclass(frozen=True)
class ConstantSettings:
    min_groups: Count = setting(20, "With no cause, it must be so in at least this many groups.")
    min_steps: Count = setting(4, "And over at least this many steps.")


def check_constant(inputs: Inputs, settings: ConstantSettings) -> Hit | None:
    rollouts = inputs.rollouts
    if not rollouts.has_reward:
        raise Missing("rewards in the dump")
    for column in graders(rollouts):
        never = rollouts.run.table[column].drop_nulls().unique().to_list() == [0]
        if never and (cause := _cause(inputs, column)):
            name, (found, why) = own_name(column), cause
            text = f"`{name}` is always 0, because {why}. Seen in {found.of('a sample')}."
            return found.hit("warning", text, title=f"{name} can never be earned")
    if len(rollouts.steps) < settings.min_steps:
        raise Missing("rewards in the dump, at several steps")
    flat = {name: _flatness(rollouts, name, settings) for name in ("reward", *graders(rollouts))}
    parts = {own_name(column): way for column, way in flat.items() if way}
    if not parts:
        return None
    whole, name = bool(flat["reward"]), next(iter(parts))
    said = listing([f"`{name}` {way}" for name, way in parts.items()], 4)
    return Hit(
        "warning" if whole else "info",
        f"{said}, so it gives no rollout an edge over another.",
        evidence={"column": name},
        confidence=0.99,
        title="The reward is a constant" if whole else f"{name} carries no signal",
        fault=NO_SIGNAL if whole else None,
        breaks_run=whole,
    )


def _cause(inputs: Inputs, column: str) -> tuple[Common, str] | None:
    """Why a score that is always 0 cannot be earned, if the rows show it, and those rows."""
    rollouts, name = inputs.rollouts, own_name(column)
    rows = evenly(np.flatnonzero(~np.isnan(rollouts.run.numbers(column))), SAMPLE)
    is_any = len(rollouts.steps) > 1 and _NAMELESS.fullmatch(name.lower())
    prompt, completion, tag = pl.col("prompt"), pl.col("completion"), pl.col("tag")
    texts = rollouts.run.texts(rows.tolist()).with_columns(tag=prompt.str.extract(r"<(\w+)>\s*$"))
    opened = ~completion.str.contains("<" + tag + ">", literal=True)
    closed = completion.str.contains("</" + tag + ">", literal=True)
    prefilled = texts.select((opened & closed).fill_null(False)).to_series().to_numpy()
    if found := common(rollouts, "the share with an opened tag", prefilled, 0.5, rows):
        opens = texts["tag"].drop_nulls().mode()[0]
        if is_any or role(name) == "format" or opens in name.lower():
            return found, f"the prompt already opens <{opens}>, which the completion only closes"
    gold = inputs.gold
    if gold and gold.reliable and (is_any or role(name) == "correctness"):
        rows = np.flatnonzero(~np.isnan(rollouts.run.numbers(column)))
        # A grader may be waiting for a format, so only rollouts that are known to have it count.
        formats = [rollouts.numbers(each) > 0 for each in named_for(rollouts, "format")]
        missed = np.all([gold.sure, gold.right == 1, *formats], axis=0)
        if formats and (found := common(rollouts, "the right share", missed[rows], RIGHT, rows)):
            return found, f"it does not credit well-formed answers that match `{gold.column}`"
    return None


def _flatness(rollouts: Rollouts, column: str, settings: ConstantSettings) -> str | None:
    """How a score fails to tell rollouts apart, as words that follow its name."""
    values = rollouts.run.numbers(column)
    known = ~np.isnan(values)
    if len(np.unique(rollouts.group[known])) < settings.min_groups:
        return None
    values, group = values[known], rollouts.group[known]
    if np.ptp(values) == 0:
        return f"is always {number(values[0])}"
    siblings = np.diff(group) == 0
    if (
        column == "reward"
        or siblings.sum() < settings.min_groups
        or np.diff(values)[siblings].any()
    ):
        return None
    return f"never differs within a group, in {count(len(np.unique(group)), 'group')}"


CONSTANT_REWARD = Signature(
    id="CONSTANT_REWARD",
    title="The reward, or a component of it, carries no signal",
    check=check_constant,
    settings=ConstantSettings,
    scope="rollout",
    needs="Rewards in the dump.",
    mechanism="A score that never differs between rollouts teaches nothing, whatever its weight.",
    rule="A warning if the reward has one value throughout, or if a score is always 0 and the rows "
    "show why: the prompt opens the tag that it looks for, or it never credits a right answer. "
    "Info for any other component that never differs between siblings.",
    false_positives=["A check that the policy has passed from the first step."],
    remedies=["Call the reward function on one good and one bad completion, and compare the two."],
)


@dataclass(frozen=True)
class SignSettings:
    correlation: Share = setting(0.6, "A component measures what it follows this closely.")
    min_rollouts: Count = setting(24, "It must score at least this many rollouts.")


def check_sign(inputs: Inputs, settings: SignSettings) -> Hit | None:
    rollouts, info = inputs.rollouts, inputs.rollouts.run.info
    weights = {name: weight for name, weight in info.components.items() if weight}
    if not weights or info.reward_origin in ("assumed", "weighted"):
        raise Missing("reward components whose weights the dump shows")
    for name, weight in weights.items():
        term = weight * rollouts.run.numbers(rollouts.scores[name])
        rows = np.flatnonzero(~np.isnan(term))
        if len(rows) >= settings.min_rollouts and (
            favoured := _favours(inputs, name, term, settings)
        ):
            text = (
                f"`{name}` enters the reward with weight {number(weight)}, so {favoured} get more "
                "reward for it, not less."
            )
            cited = rollouts.examples(rows[np.argsort(-term[rows], kind="stable")[:CITATIONS]])
            evidence = {"column": name, "weight": weight}
            title = f"{name} has the wrong sign"
            return Hit("warning", text, None, evidence, cited, confidence=0.99, title=title)
    return None


def _favours(inputs: Inputs, name: str, term: Floats, settings: SignSettings) -> str | None:
    """The rollouts that a term of the reward favours, if it is plainly meant to do the opposite."""
    rollouts, gold = inputs.rollouts, inputs.gold

    def follows(values: Floats, least: float = settings.correlation) -> bool:
        known = ~np.isnan(term + values)
        ranks = pl.DataFrame({"a": unit_ranks(term[known]), "b": unit_ranks(values[known])})
        closeness = ranks.select(pl.corr("a", "b").fill_nan(0)).item() or 0
        return bool(known.sum() >= settings.min_rollouts and closeness >= least)

    values = rollouts.run.numbers(rollouts.scores[name])
    if gold and gold.reliable and follows(1 - gold.right, IS_CORRECTNESS):
        return "wrong answers"
    if name in named_for(rollouts, "correctness") and np.nanmax(term) <= 0 <= np.nanmin(values):
        return "rollouts that fail it"
    # A penalty that is logged as a score out of 1 has its usual value at the top.
    is_bonus = np.nanmin(term) >= 0 and np.nanmedian(term) < np.nanmax(term)
    if is_bonus and re.search("penal|cost|overlong", name, re.IGNORECASE):
        for measure, favoured in _COSTS.items():
            if follows(rollouts.numbers(measure)):
                return favoured
    return None


_COSTS = {
    "length": "longer rollouts",
    "repetition": "rollouts that repeat themselves",
    "truncated": "rollouts that are cut off",
    "tool_calls": "rollouts with more tool calls",
}

WRONG_SIGN = Signature(
    id="WRONG_SIGN",
    title="A reward component has the wrong sign",
    check=check_sign,
    settings=SignSettings,
    scope="rollout",
    needs="Reward components whose weights the dump shows.",
    mechanism="A penalty that is added, or a score that is subtracted, trains the opposite of what "
    "was meant.",
    rule="A component that follows the gold answers, or is named for correctness, is subtracted; "
    "or a penalty only ever adds to the reward, and grows with length, repetition, truncation or "
    "tool calls. A warning.",
    false_positives=["A run that trains the model to fail, on purpose."],
    remedies=["Flip the sign of the function or of its weight, and not of both."],
)

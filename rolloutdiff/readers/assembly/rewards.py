"""Which columns are components of the reward, with which weights, and what the total is."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Literal

import numpy as np
import polars as pl

from rolloutdiff.readers.assembly import weights as fitting
from rolloutdiff.readers.assembly.typed_weights import Weights, parse_weights
from rolloutdiff.readers.assembly.weights import Fit, Floats, Integers
from rolloutdiff.readers.fields import WEIGHT_PREFIX
from rolloutdiff.readers.formats.base import Format
from rolloutdiff.readers.lookalikes import names_an_id
from rolloutdiff.readers.wording import some
from rolloutdiff.schema import COMPONENT_PREFIX, META_PREFIX, holds_numbers, own_name

Origin = Literal["logged", "weighted", "fitted", "assumed", "none"]

_REWARD_WORD = re.compile(r"reward|penalty|bonus", re.IGNORECASE)
_NOT_OWN_REWARD = re.compile(
    r"(?<![a-z])(ref|reference|baseline|mean|avg|std|max|min|true|gold)(?![a-z])", re.IGNORECASE
)
_MOST_CANDIDATES = 48
#: A number as large as this is an id or a time, and no score.
_SMALLEST_ID = 1e8
#: Above this share of groups, advantages and rewards are said to disagree.
_DISAGREEING = 0.1


def settle(
    table: pl.DataFrame, kind: Format, typed: str | None, summaries: list[str], notes: list[str]
) -> tuple[pl.DataFrame, Origin, dict[str, float | None]]:
    """The table with its total and its `reward_<name>` columns, and `DumpInfo`'s facts on them.

    `summaries` are columns that count only if the user names them.
    """
    table, stated = _take_stated_weights(table)
    if kind.columns_are_rewards and typed is None:
        table = _adopt_total(table)
    candidates = _candidates(table)
    if typed is None:
        candidates = [n for n in candidates if n not in summaries and not _is_id(table[n])]
    declared = [name for name in candidates if name.startswith(COMPONENT_PREFIX)]
    weights: Weights
    origin: Origin
    if typed is not None:
        origin, weights = (
            "weighted",
            dict.fromkeys(declared, 0.0) | parse_weights(typed, candidates, kind),
        )
        notes.append(f"The reward is {_formula(weights)}, by --reward-weights.")
        if table["reward"].count():
            table = table.with_columns(pl.col("reward").alias(META_PREFIX + "logged_reward"))
    elif stated and table["reward"].count():
        origin, weights = "logged", {name: stated.get(name) for name in declared}
    elif table["reward"].count():
        origin, weights = "logged", _explain_total(table, candidates, declared, notes)
    else:
        origin, weights = _rebuild_total(table, kind, candidates, declared, notes)
    if origin in ("weighted", "fitted", "assumed"):
        table = table.with_columns(reward=weighted_sum(weights))
    _check_advantage(table, notes)
    names = _component_names(weights)
    table = table.with_columns(table[column].cast(pl.Float64) for column in names)
    table = table.rename({column: COMPONENT_PREFIX + name for column, name in names.items()})
    return table, origin, {names[column]: weight for column, weight in weights.items()}


def reweigh(table: pl.DataFrame, typed: str, kind: Format) -> tuple[pl.Series, str, list[str]]:
    """The total of a settled table under other weights, their formula, and the columns named."""
    weights = parse_weights(typed, _candidates(table), kind)
    return table.select(weighted_sum(weights)).to_series(), _formula(weights), list(weights)


def _take_stated_weights(table: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, float]]:
    """Where environments weigh a component differently, its largest weight stands for it."""
    prefix = META_PREFIX + WEIGHT_PREFIX
    columns = [name for name in table.columns if name.startswith(prefix)]
    stated = {
        COMPONENT_PREFIX + name.removeprefix(prefix): max(
            table[name].drop_nulls().unique().sort(), key=abs
        )
        for name in columns
    }
    return table.drop(columns), stated


def _adopt_total(table: pl.DataFrame) -> pl.DataFrame:
    """A column called `reward` is one reward function, unless the others add up to it."""
    column, others = META_PREFIX + "reward", _candidates(table)
    if (
        column not in others
        or len(others) < 3
        or table["reward"].count()
        or not table[column].count()
    ):
        return table
    others.remove(column)
    fit = fitting.fit_total(*_arrays(table, column, others[:_MOST_CANDIDATES]))
    if fit is None or (fit.weights > 0).sum() < 2:
        return table
    return table.with_columns(reward=pl.col(column).cast(pl.Float64)).drop(column)


def _component_names(weights: Weights) -> dict[str, str]:
    """`reward_format` stays `reward_format`, and does not become `reward_reward_format`."""
    names: dict[str, str] = {}
    own = {own_name(column) for column in weights}
    for column in weights:
        name = own_name(column)
        short = name.removeprefix(COMPONENT_PREFIX)
        name = short if short and short not in own else name
        names[column] = name + "_column" if name in names.values() else name
    return names


def _candidates(table: pl.DataFrame) -> list[str]:
    """Columns of numbers, in the dump's order if that has meaning."""
    prefixes = COMPONENT_PREFIX, META_PREFIX
    numeric = [
        each.name for each in table if each.name.startswith(prefixes) and holds_numbers(each)
    ]
    return sorted(numeric, key=lambda name: name.startswith(META_PREFIX))


def _is_id(values: pl.Series) -> bool:
    """Whole numbers that name something. A tiny weight on them can fit almost anything."""
    if not values.name.startswith(META_PREFIX) or not values.dtype.is_numeric():
        return False
    huge = (values.cast(pl.Float64).abs() >= _SMALLEST_ID).any()
    return huge or (values.dtype.is_integer() and names_an_id(values.name))


def _warn_of_too_many(candidates: list[str], target: str, notes: list[str]) -> None:
    if len(candidates) > _MOST_CANDIDATES:
        notes.append(
            f"The dump has {len(candidates)} columns of numbers, and only {_MOST_CANDIDATES} are "
            f"tried as components. Those do not give the logged {target}; name the right ones "
            "with --reward-weights NAME=WEIGHT,..."
        )


def _likeliest_first(candidates: list[str], table: pl.DataFrame) -> list[str]:
    """Of two columns that say the same, the one that looks like a reward gets the weight."""
    ranked = sorted(
        candidates,
        key=lambda name: (
            name.startswith(META_PREFIX),
            not _REWARD_WORD.search(name),
            table.schema[name] == pl.Boolean,
            name,
        ),
    )
    return ranked[:_MOST_CANDIDATES]


def _arrays(table: pl.DataFrame, target: str, names: list[str]) -> tuple[Floats, Floats, Integers]:
    """Columns, target and groups for a fit, in an order that the dump's own does not affect."""
    rows = table.select("group_id", "rollout_id", target, *names).drop_nulls(target)
    rows = rows.sort("group_id", "rollout_id")
    values = rows.select(
        pl.col(target).cast(pl.Float64), *(rows[n].cast(pl.Float64) for n in names)
    )
    numbers = values.fill_null(0.0).to_numpy().clip(-1e50, 1e50)
    return numbers[:, 1:], numbers[:, 0], rows["group_id"].rle_id().to_numpy().astype(np.int64)


def _fitted(names: list[str], fit: Fit, order: list[str]) -> Weights:
    found = {name: float(w) for name, w in zip(names, fit.weights, strict=True) if w}
    return {name: found[name] for name in order if name in found}


def _explain_total(
    table: pl.DataFrame, candidates: list[str], declared: list[str], notes: list[str]
) -> Weights:
    unknown: Weights = dict.fromkeys(declared)
    ranked = _likeliest_first(candidates, table)
    if not ranked:
        return unknown
    columns, total, groups = _arrays(table, "reward", ranked)
    usable = [
        position
        for position, name in enumerate(ranked)
        if name in declared or not fitting.is_copy(columns[:, position], total)
    ]
    fit = fitting.fit_total(columns[:, usable], total, groups) if usable else None
    found = _fitted([ranked[position] for position in usable], fit, candidates) if fit else {}
    if len(found) > 1 or (found and set(found) <= set(declared)):
        notes.append(f"The logged reward is reproduced by {_formula(found)}.")
        return {name: 0.0 if table[name].n_unique() > 1 else None for name in declared} | found
    _warn_of_too_many(candidates, "reward", notes)
    if declared and np.ptp(total) > 0 and len(candidates) <= _MOST_CANDIDATES:
        listed = some(map(own_name, declared))
        notes.append(
            f"No weighted sum of {listed} gives the logged reward, so their weights are unknown."
        )
    return unknown


def _rebuild_total(
    table: pl.DataFrame, kind: Format, candidates: list[str], declared: list[str], notes: list[str]
) -> tuple[Origin, Weights]:
    tried = bool(candidates) and (table["advantage"] != 0).any()
    if tried:
        ranked = (
            candidates[:_MOST_CANDIDATES]
            if kind.columns_are_rewards
            else _likeliest_first(candidates, table)
        )
        fit = fitting.fit_advantage(*_arrays(table, "advantage", ranked))
        if fit and (found := _fitted(ranked, fit, candidates)):
            form = f" ({fit.form})" if fit.form else ""
            notes.append(
                f"No total reward is logged. It is taken as {_formula(found)}, "
                f"which reproduces the logged advantage{form}."
            )
            return "fitted", dict.fromkeys(declared, 0.0) | found
        _warn_of_too_many(candidates, "advantage", notes)
    summed = declared or _reward_like(table, kind, candidates)
    example = ",".join(f"{own_name(name)}=1" for name in (summed or candidates)[:4])
    if not summed:
        if candidates:
            names = some(map(own_name, candidates), 6)
            notes.append(f"No reward was found. --map reward=COLUMN could name one of: {names}.")
        return "none", {}
    at_once = pl.sum_horizontal(table[name].is_not_null() for name in summed).max()
    if not kind.components_add_up and table.select(at_once).item() > 1:
        notes.append(
            f"There are several scores ({some(map(own_name, summed), 12)}) and no total. Some may "
            f"be labels, so they were not added up. Name those that were trained on, as in "
            f"--reward-weights {own_name(summed[0])}=1."
        )
        return "none", dict.fromkeys(summed)
    weights: Weights = dict.fromkeys(summed, 1.0)
    if not tried and table.select(at_once).item() <= 1:
        scores = some(map(own_name, summed))
        notes.append(f"No total reward is logged. Each row's only score is taken for it: {scores}.")
        return "assumed", weights
    cause = ", and no weights reproduce the advantage" if tried else ""
    notes.append(
        f"No total reward is logged{cause}. It is assumed to be {_formula(weights)}; "
        f"correct that with --reward-weights {example}."
    )
    return "assumed", weights


def _reward_like(table: pl.DataFrame, kind: Format, candidates: list[str]) -> list[str]:
    if kind.columns_are_rewards:
        if META_PREFIX + "reward" in candidates:
            return [META_PREFIX + "reward"]
        floats = [name for name in candidates if table.schema[name].is_float()]
        return [name for name in floats or candidates if name != META_PREFIX + "entropy"]
    return [n for n in candidates if "reward" in n.lower() and not _NOT_OWN_REWARD.search(n)]


def weighted_sum(weights: Mapping[str, float | None]) -> pl.Expr:
    """Missing components are passed over, as trainers do. With all missing, so is the total."""
    paying = {name: weight for name, weight in weights.items() if weight} or dict.fromkeys(
        weights, 0.0
    )
    terms = [
        pl.selectors.by_name(name).as_expr().cast(pl.Float64) * w for name, w in paying.items()
    ]
    known = pl.any_horizontal(term.is_not_null() for term in terms)
    return pl.when(known).then(sum((term.fill_null(0.0) for term in terms), pl.lit(0.0)))


def _formula(weights: Weights) -> str:
    terms = [
        own_name(name) if weight == 1 else f"{weight:g} x {own_name(name)}"
        for name, weight in weights.items()
        if weight
    ]
    return " + ".join(terms).replace("+ -", "- ") or "0"


def _check_advantage(table: pl.DataFrame, notes: list[str]) -> None:
    both = table.drop_nulls(["reward", "advantage"])
    if both.is_empty():
        return
    rewards, advantage, groups = _arrays(both, "advantage", ["reward"])
    share = fitting.disagreeing_groups(rewards[:, 0], advantage, groups)
    if share > _DISAGREEING:
        notes.append(
            f"In {share:.0%} of groups the logged advantage runs against the reward. The weights "
            "may be wrong, or rewards may have been logged beside the wrong completions."
        )

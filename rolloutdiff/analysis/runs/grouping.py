"""`--by`: whether a behaviour goes with a setting. Each run is one observation."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rolloutdiff.analysis.runs.results import (
    LEVEL,
    Grouping,
    InGroup,
    InRun,
    RunColumn,
    RunGroup,
    RunsBehaviour,
    direction,
    shown,
)
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.stats.arrays import figure
from rolloutdiff.stats.between_runs import least_p_value, max_t_test
from rolloutdiff.words import listing

Settings = Mapping[str, Any]

#: Words in the name of a setting of bookkeeping. The second count only if its value is text, since
#: `max_output_tokens` is none.
_BOOKKEEPING = {"port", "pid", "timestamp", "logging", "logger", "wandb", "save", "hub"}
_BOOKKEEPING_TEXT = {
    "output",
    "out",
    "dir",
    "log",
    "run",
    "job",
    "experiment",
    "project",
    "device",
    "host",
}


def differing(settings: Sequence[Settings | None]) -> list[str]:
    """The names of the settings that are not the same in all the runs that have any.

    Those that most runs have, and that tell the most runs apart, come first. Those that differ in
    every run come after them, and seeds and bookkeeping last.
    """
    known = [each for each in settings if each is not None]
    names = dict.fromkeys(name for each in known for name in each)
    values = {name: len({shown(each.get(name)) for each in known}) for name in names}
    varied = [name for name in names if values[name] > 1]

    def order(name: str) -> tuple[bool, bool, int, bool, int]:
        is_routine = is_bookkeeping(name, [each.get(name) for each in known])
        lacking, is_unique = sum(name not in each for each in known), values[name] == len(known)
        return is_routine, "seed" in name.lower(), lacking, is_unique, -values[name]

    return sorted(varied, key=order)


def is_bookkeeping(name: str, values: Sequence[Any]) -> bool:
    """Whether a setting says where a run is kept, logged or placed, and not how it trains."""
    words = set(re.findall(r"[a-z]+", name.lower()))
    is_text = any(isinstance(value, str) for value in values)
    return bool(words & _BOOKKEEPING or (is_text and words & _BOOKKEEPING_TEXT))


def find_setting(typed: str, names: Sequence[str], settings: Sequence[Settings | None]) -> str:
    """The setting that `--by` means, by its whole dotted name or the end of it."""
    if lacking := [name for name, each in zip(names, settings, strict=True) if each is None]:
        raise UsageError(
            f"--by {typed}: no settings were found for {listing(lacking, 3)}. Put a config.json, "
            ".yaml or .toml in each run's folder, or NAME.config.json beside NAME.jsonl."
        )
    known = {name for each in settings for name in each or ()}
    varied = differing(settings)
    ends = [name for name in sorted(known) if f".{name}".lower().endswith(f".{typed}".lower())]
    matches = [typed] if typed in known else [name for name in ends if name in varied] or ends
    if not matches:
        raise UsageError(f"--by: the runs have no setting {typed!r}. {suggest(typed, varied[:30])}")
    if matches[0] not in varied:
        others = f"They differ in {listing(varied, 8)}." if varied else "So is every other setting."
        raise UsageError(f"--by: {matches[0]} is the same in every run. {others}")
    if len(matches) > 1:
        raise UsageError(f"--by {typed} could be {listing(matches, 4)}. Give the whole name.")
    return matches[0]


def group_runs(
    setting: str, runs: Sequence[RunColumn], behaviours: Sequence[RunsBehaviour], seed: int
) -> tuple[Grouping, list[RunsBehaviour]]:
    label = _labels(setting, runs)
    values = list(dict.fromkeys(shown(run.settings[setting]) for run in runs))
    members = [[at for at in range(len(runs)) if label[at] == own] for own in range(len(values))]
    least = least_p_value(list(Counter(label).values()))
    grouping = Grouping(
        setting,
        [
            RunGroup(v, [runs[at].name for at in own])
            for v, own in zip(values, members, strict=True)
        ],
        figure(least),
        too_few=least > LEVEL,
        confounded_with=[
            name for name in runs[0].settings if name != setting and _labels(name, runs) == label
        ],
    )
    levels = np.array([[cell.after for cell in each.runs] for each in behaviours], float)
    p_values = max_t_test(levels.reshape(-1, len(runs)), np.array(label), seed)
    return grouping, [
        replace(
            each,
            by_group=[
                _in_group(value, [each.runs[at] for at in own])
                for value, own in zip(values, members, strict=True)
            ],
            group_p_value=None if np.isnan(p_value) else figure(p_value),
        )
        for each, p_value in zip(behaviours, p_values, strict=True)
    ]


def _labels(setting: str, runs: Sequence[RunColumn]) -> list[int]:
    """Each run's group, numbered in order of appearance."""
    values = [shown(run.settings[setting]) for run in runs]
    return [list(dict.fromkeys(values)).index(value) for value in values]


def _in_group(value: str, cells: Sequence[InRun]) -> InGroup:
    levels = [cell.after for cell in cells if cell.after is not None]
    ways = [direction(cell) for cell in cells]
    return InGroup(
        value,
        runs=len(levels),
        rose=ways.count(1),
        fell=ways.count(-1),
        after=figure(np.mean(levels)) if levels else None,
        after_range=(min(levels), max(levels)) if levels else None,
    )

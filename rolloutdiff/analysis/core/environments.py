"""The column that says where each prompt comes from."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from rolloutdiff.errors import UsageError
from rolloutdiff.schema import META_PREFIX
from rolloutdiff.stats.arrays import Ints, run_starts
from rolloutdiff.stats.groups import Groups
from rolloutdiff.store.run import Run

#: The surest first. Letter case, separators and any path before a dot are ignored.
USUAL_NAMES = (
    "env", "environment", "env_name", "environment_name", "env_id", "env_class", "data_source",
    "task", "task_name", "task_type", "dataset", "dataset_name", "source", "domain", "ability",
    "subset",
)  # fmt: skip
MAX_ENVIRONMENTS = 100
#: A column with fewer prompts than this for each value names problems, not environments.
MIN_PROMPTS_EACH = 3
#: A column describes prompts if this share of the rollouts have their prompt's value.
MIN_AGREEMENT = 0.95
#: The environment of rollouts whose value is missing.
UNNAMED = "(none)"


@dataclass(frozen=True)
class Environments:
    """Two or more, numbered in the order of their names."""

    #: The dump's own name for the column.
    column: str
    values: list[str]
    of_group: Ints
    of_rollout: Ints


def find_environments(run: Run, groups: Groups, named: str | None = None) -> Environments | None:
    """From the column that the user `named`, or else one with a usual name that fits the part."""
    if named is not None:
        return _named(run, groups, named)
    keys = [_key(name) for name in USUAL_NAMES]
    candidates = [
        (keys.index(_key(column)), column)
        for column, kind in run.table.schema.items()
        if column.startswith(META_PREFIX) and _key(column) in keys and not kind.is_float()
    ]
    for _, column in sorted(candidates):
        if _sorts_prompts(run.table[column], groups):
            return _by_group(column, *_coded(run.table[column]), groups)
    return None


def prompt_columns(run: Run, groups: Groups) -> list[Environments]:
    """The columns of text that fit the part, whatever their names."""
    found = (
        _by_group(column, *_coded(run.table[column]), groups)
        for column, kind in sorted(run.table.schema.items())
        if column.startswith(META_PREFIX) and kind == pl.String
        if run.table[column].n_unique() <= MAX_ENVIRONMENTS
        if _sorts_prompts(run.table[column], groups)
    )
    return [each for each in found if each is not None]


def _sorts_prompts(column: pl.Series, groups: Groups) -> bool:
    """Whether it has a few values, and nearly every prompt keeps to one."""
    values, code = _coded(column)
    of_prompt = code[groups.first_of_each_prompt()]
    agreement = (code == of_prompt[groups.prompt][groups.of_rollout]).mean()
    most = min(MAX_ENVIRONMENTS, groups.prompts / MIN_PROMPTS_EACH)
    return bool(1 < len(values) <= most and agreement >= MIN_AGREEMENT)


def _named(run: Run, groups: Groups, name: str) -> Environments | None:
    try:
        column = run.column(name)
    except UsageError as error:
        raise UsageError(f"--env: {error}") from error
    values, code = _coded(run.table[column])
    if len(values) > MAX_ENVIRONMENTS:
        raise UsageError(
            f"--env {name} has {len(values):,} values, and the most is {MAX_ENVIRONMENTS}. "
            "Name a coarser column, or choose some of its values with --where."
        )
    first = code[run_starts(groups.of_rollout)]
    if (code == first[groups.of_rollout]).mean() < MIN_AGREEMENT:
        raise UsageError(
            f"--env {name} differs between the rollouts of one prompt at one step, so it does not "
            "say where a prompt comes from. To set its values side by side, use `compare --by`."
        )
    return _by_group(column, values, code, groups)


def _key(column: str) -> str:
    name = column.removeprefix(META_PREFIX).rpartition(".")[2]
    return "".join(filter(str.isalnum, name.lower()))


def _coded(column: pl.Series) -> tuple[list[str], Ints]:
    text = column.cast(pl.String).str.strip_chars().replace("", None).fill_null(UNNAMED)
    return text.unique().sort().to_list(), text.rank("dense").to_numpy().astype(np.intp) - 1


def _by_group(column: str, values: list[str], code: Ints, groups: Groups) -> Environments | None:
    """A group belongs where its first rollout does."""
    used, of_group = np.unique(code[run_starts(groups.of_rollout)], return_inverse=True)
    if len(used) < 2:
        return None
    names = [values[at] for at in used]
    return Environments(
        column.removeprefix(META_PREFIX), names, of_group, of_group[groups.of_rollout]
    )

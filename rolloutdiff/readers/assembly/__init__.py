"""Everything that needs the whole run, worked out from rows without their text."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from rolloutdiff.config import ReadOptions
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.readers.assembly import (
    counters,
    groups,
    ids,
    repeats,
    rewards,
    scores,
    skipped,
    splits,
    steps,
)
from rolloutdiff.readers.columns import coerce, stack
from rolloutdiff.readers.fields import DERIVED
from rolloutdiff.readers.formats import FORMATS
from rolloutdiff.readers.plan import Plan
from rolloutdiff.schema import COMPONENT_PREFIX, META_PREFIX, DumpInfo, Skip

_LEADING = ["rollout_id", "step", "group_id", "prompt_id", "prompt_hash", "reward", "advantage"]
_WORKING = ["prompt_digest", "completion_digest", "batch", "group"]
_LISTED_SKIPS = 20


def assemble(
    thin_batches: Sequence[pl.DataFrame], skips: Sequence[Skip], plan: Plan, options: ReadOptions
) -> tuple[pl.DataFrame, DumpInfo]:
    """The run's rollouts in reading order, with ids, groups and rewards, and what was decided.

    Rows may be left out, and `step`, `source_row`, `reward` and the `meta_` and `reward_` columns
    may differ from those of the batches. Unknown columns pass through. Raises `DumpError` if no
    row is usable.
    """
    kind = FORMATS[plan.spec.format]
    notes = list(plan.spec.notes)
    filled = [batch for batch in thin_batches if batch.height]
    if not filled:
        raise skipped.nothing_usable(skips, plan)
    table, lost = skipped.number_rows(stack(filled), skips, plan)
    notes += skipped.remarks(skips)
    read = table.select("source_file", "source_row")
    table = scores.settle_separators(_typed(table), notes)
    _check_mapping(table, plan)
    table = steps.check_against_names(table, plan, kind, notes)
    table = kind.amend(table, plan, notes)
    # In a snapshot that a harness wrote, a split is that of the data set.
    if "split" not in plan.spec.mapped and (kind.name == "generic" or table["step"].n_unique() > 1):
        table = splits.mark_splits(table, notes)
    if kind.name == "generic" and "step" not in plan.spec.mapped:
        table = counters.find_steps(table, notes)
    table = splits.choose_split(table, options.split, notes)
    table = skipped.require_policy_text(table, kind)
    table, has_steps = steps.fill_steps(table, plan, lost, notes)
    table = repeats.drop_repeats(table, kind, notes)
    table = groups.find_groups(table, kind, plan.spec, options.group_size, notes)
    table = ids.add_ids(table, ordered=kind.adjacent_groups)
    summaries: list[str] = []
    if not kind.columns_are_rewards:
        table, summaries = scores.find_summaries(table, plan.spec, notes)
    table, origin, components = rewards.settle(
        table, kind, options.reward_weights, summaries, notes
    )
    table, not_finite = scores.count_not_finite(table)
    notes += skipped.summary(lost)
    info = DumpInfo(
        format=kind.name,
        has_steps=has_steps,
        reward_origin=origin,
        components=components,
        skipped_rows=sum(skip.count for skip in lost if skip.row is not None),
        skipped_files=len({skip.file for skip in lost if skip.row is None}),
        skips=lost[:_LISTED_SKIPS],
        notes=notes,
        ids_name_tasks=kind.ids_name_tasks,
        unread_share=skipped.unread_share(read, lost),
        not_finite=not_finite,
        summaries=[name for name in summaries if name in table],
    )
    return table.select(*_LEADING, pl.exclude(*_LEADING, *_WORKING)), info


def _typed(table: pl.DataFrame) -> pl.DataFrame:
    """Columns in their true types, under names that SQL, which ignores case, can tell apart."""
    names = [name for name in table.columns if name.startswith((META_PREFIX, COMPONENT_PREFIX))]
    first: dict[str, str] = {}
    for name in names:
        kept = first.setdefault(name.lower(), name)
        if kept == name:
            continue
        if table.select((pl.col(kept).is_not_null() & pl.col(name).is_not_null()).any()).item():
            table = table.rename({name: f"{name}_{names.index(name)}"})
        else:
            table = table.with_columns(pl.coalesce(kept, name)).drop(name)
    others = [table[name] for name in table.columns if name.startswith(META_PREFIX)]
    return table.with_columns(coerce(series) for series in others)


def _check_mapping(table: pl.DataFrame, plan: Plan) -> None:
    """Checks `--map` on the whole run, since a column may be absent from the first rows."""
    for field in plan.spec.mapped:
        if field == "prompt":
            empty = (table["prompt_digest"] == ids.EMPTY_DIGEST).all()
        elif field in table.columns:
            empty = table[field].count() == 0
        else:
            empty = field.startswith(COMPONENT_PREFIX)
        if field == "reward" and any(name.startswith(COMPONENT_PREFIX) for name in table.columns):
            empty = False
        if empty:
            column = plan.spec.columns[field][0]
            known = {
                n.removeprefix(META_PREFIX) for n in table.columns if n.startswith(META_PREFIX)
            }
            known |= {names[0] for names in plan.spec.columns.values() if names}
            choices = [name for name in known if name != column and not name.startswith(DERIVED)]
            raise UsageError(
                f"--map {field}={column}: no row has a usable value in {column!r}. "
                + suggest(column, choices)
            )

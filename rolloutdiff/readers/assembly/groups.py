"""Which rows are siblings, and which groups are about the same problem."""

from __future__ import annotations

import re
from collections import Counter

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.readers.assembly.ids import EMPTY_DIGEST
from rolloutdiff.readers.batches import batch_slices
from rolloutdiff.readers.formats.base import Format
from rolloutdiff.readers.plan import Spec
from rolloutdiff.schema import META_PREFIX

#: Columns that number problems in some logs and rows in others.
_DOUBTFUL_IDS = ("id", "idx", "index", "sample_id", "uid", "extra_info.index")
_ID = re.compile(rf"{META_PREFIX}.*[_.](?:u?u?id|idx|index)")
_OF_ROLLOUT = re.compile("rollout|traj|episode|sample|trace|request|response|completion|gen|group")
#: A column names prompts though a few of them have two ids, as a data set's duplicates do.
_ONE_TO_ONE = 0.95
#: Problems are numbered anew in each of these.
_SOURCES = ("env_name", "env", "env_id", "data_source")
#: Advantages alone cut equal prompts into groups if this many groups have unequal rewards.
_MIN_UNEQUAL_GROUPS = 6
_OPENING_BATCHES = 6


def find_groups(
    table: pl.DataFrame, kind: Format, spec: Spec, size: int | None, notes: list[str]
) -> pl.DataFrame:
    """Number the groups in `group`, and leave in `problem_id` only a true id of the problem."""
    table = _vet_ids(table, kind, spec, notes)
    if size is not None:
        return table.with_columns(group=_fixed_groups(table, size, notes))
    if kind.adjacent_groups and not {"group_key", "problem_id"} & set(spec.mapped):
        return table.with_columns(group=_adjacent_groups(table, kind.prompts_vary))
    unkeyed = pl.col("group_key").is_null()
    unnamed = unkeyed & pl.col("problem_id").is_null()
    alone = unnamed & (pl.col("prompt_digest") == EMPTY_DIGEST)
    if table.select(alone.all()).item():
        notes.append(
            "The rows have no prompt and no id, so each is a group of its own. "
            "Use --map prompt=COLUMN or --group-size."
        )
    keys = table.select(
        "step",
        "group_key",
        problem=pl.col("problem_id"),
        text=pl.when(unnamed).then("prompt_digest"),
        row=pl.when(alone).then(pl.int_range(pl.len())),
    )
    return table.with_columns(group=_first_rows(keys))


def _first_rows(keys: pl.DataFrame) -> pl.Series:
    """For each row, the position of the first with the same keys."""
    numbered = keys.with_row_index("group")
    return numbered.select(pl.col("group").first().over(keys.columns)).to_series()


def _vet_ids(table: pl.DataFrame, kind: Format, spec: Spec, notes: list[str]) -> pl.DataFrame:
    """Guessed ids are judged on the first steps, so that later ones cannot change the verdict."""
    if kind.guesses_ids:
        opening = _first_steps(table)
        first = opening.filter(pl.col("step") == pl.col("step").min())
        for field in ("problem_id", "group_key"):
            if field not in spec.mapped and _numbers_rows(opening, field):
                name = field.replace("_", " ").replace("key", "id")
                notes.append(f"The {name} differs in every row, so it was not used.")
                table = table.with_columns(pl.lit(None, pl.String).alias(field))
        if kind.name == "generic" and table["problem_id"].count() == 0:
            table = _adopt_doubtful_id(table, first, notes)
        if "problem_id" not in spec.mapped and _numbers_positions(table):
            notes.append(
                "The problem id is a position in the batch, so prompts are matched by text."
            )
            table = table.with_columns(
                group_key=pl.coalesce("group_key", "problem_id"), problem_id=pl.lit(None, pl.String)
            )
    source = next((META_PREFIX + n for n in _SOURCES if META_PREFIX + n in table.columns), None)
    if source is None or "problem_id" in spec.mapped:
        return table
    scoped = pl.format("{}/{}", source, "problem_id")
    is_number = pl.col("problem_id").str.contains(r"^\d+$")
    return table.with_columns(problem_id=pl.coalesce(pl.when(is_number).then(scoped), "problem_id"))


def dump_ids(table: pl.DataFrame) -> pl.Series:
    """For each row of a store's table, what the dump itself calls its prompt, if anything.

    That is the problem id without the source that was put before it, or else a column that is
    named like an id and has one value for each prompt.
    """
    ids = table["problem_id"]
    source = next((META_PREFIX + n for n in _SOURCES if META_PREFIX + n in table.columns), None)
    if ids.count() and source:
        own = pl.col("problem_id").str.strip_prefix(pl.format("{}/", source).fill_null(""))
        number = pl.when(own.str.contains(r"^\d+$")).then(own).otherwise("problem_id")
        return table.select(number).to_series()
    named = [META_PREFIX + name for name in _DOUBTFUL_IDS]
    named += [c for c in sorted(table.columns) if _ID.fullmatch(c) and not _OF_ROLLOUT.search(c)]
    for column in (name for name in named if name in table.columns and not ids.count()):
        own_id = [column, source] if source else [column]
        counts = [table.n_unique(by) for by in (own_id, "prompt_id", [*own_id, "prompt_id"])]
        if min(counts) >= _ONE_TO_ONE * max(counts):
            return table[column].cast(pl.String)
    return ids


def _first_steps(table: pl.DataFrame) -> pl.DataFrame:
    return table.filter(pl.col("step").is_in(table["step"].unique().sort().head(2).implode()))


def _numbers_rows(rows: pl.DataFrame, column: str) -> bool:
    """No id comes twice in a step, although most prompts do.

    If all rows have one prompt, it is an agent's instructions and the ids tell its tasks apart.
    """
    first = rows.filter(pl.col("step") == pl.col("step").min())
    unique = first[column].count() == first[column].n_unique() == first.height
    repeated = first["prompt_digest"].is_duplicated().sum() > first.height / 2
    return unique and repeated and rows["prompt_digest"].n_unique() > 1


def _adopt_doubtful_id(table: pl.DataFrame, first: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Take such a column if its values repeat, and rows with one prompt agree on it."""
    for name in _DOUBTFUL_IDS:
        column = META_PREFIX + name
        if column not in first.columns or first[column].null_count():
            continue
        ids, prompts = first[column].n_unique(), first["prompt_digest"].n_unique()
        pairs = first.select(column, "prompt_digest").n_unique()
        no_prompts = (first["prompt_digest"] == EMPTY_DIGEST).all()
        follows_prompts = pairs == prompts and (prompts < first.height or name == "id")
        if 1 < ids < first.height and (follows_prompts or no_prompts):
            field = "group_key" if name == "uid" else "problem_id"
            notes.append(f"Rows are grouped by {name!r}.")
            return table.with_columns(pl.coalesce(field, pl.col(column).cast(pl.String)))
    return table


def _numbers_positions(table: pl.DataFrame) -> bool:
    """Whether ids are positions in a batch: two steps use them for mostly different prompts."""
    rows = _first_steps(table).drop_nulls("problem_id")
    seen = rows.select("step", "problem_id", "prompt_digest").unique()
    by_id = seen.group_by("problem_id").agg(
        pl.len(), steps=pl.n_unique("step"), texts=pl.n_unique("prompt_digest")
    )
    numbers = by_id["problem_id"].cast(pl.Int64, strict=False).sort().to_list()
    counted = numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))
    same_ids = ((by_id["len"] == 2) & (by_id["steps"] == 2)).all()
    return bool(numbers) and counted and same_ids and (by_id["texts"] == 2).sum() > len(by_id) / 2


def _fixed_groups(table: pl.DataFrame, size: int, notes: list[str]) -> pl.Series:
    chunk = pl.int_range(pl.len()).over("step", "source_file") // size
    keys = table.select("step", "source_file", "prompt_digest", chunk=chunk)
    keys = keys.with_columns(group=_first_rows(keys.drop("prompt_digest")))
    groups = keys.group_by("group").agg(pl.len(), prompts=pl.n_unique("prompt_digest"))
    short, mixed = (groups["len"] < size).sum(), (groups["prompts"] > 1).sum()
    if short or mixed:
        notes.append(
            f"With --group-size {size}, of {groups.height:,} groups {short:,} are short and "
            f"{mixed:,} hold several prompts. Check the size, and that siblings are adjacent."
        )
    return keys["group"]


def _adjacent_groups(table: pl.DataFrame, prompts_vary: bool) -> pl.Series:
    """Each row's group, as the position of its first row. A batch learns only from earlier ones."""
    prompts = table["prompt_digest"].to_numpy()
    advantages = table["advantage"].fill_null(0.0).to_numpy()
    groups = np.empty(table.height, np.int64)
    sizes: Counter[int] = Counter()
    batches = batch_slices(table)
    shared = _size_under_one_text(prompts, advantages, batches[:_OPENING_BATCHES])
    for rows in batches:
        start, stop = rows.start, rows.stop
        balanced = prompts_vary and _size_despite_prompts(prompts[rows], advantages[rows], sizes)
        if shared and _is_balanced(advantages[rows], shared):
            balanced = shared
        if balanced:
            sizes[balanced] += 1
            groups[rows] = start + np.arange(stop - start) // balanced * balanced
        else:
            groups[rows] = start + _cut_batch(prompts[rows], advantages[rows], sizes)
    return pl.Series(groups)


def _size_under_one_text(
    prompts: NDArray[np.uint64], advantages: NDArray[np.float64], opening: list[slice]
) -> int | None:
    """The group size by advantages alone, if a run opens with the same text for every problem,
    as when its problems are pictures. One small batch would be too little to tell by."""
    stop = opening[-1].stop
    if len(opening) < 2 or (prompts[:stop] != prompts[0]).any():
        return None
    size = _balanced_size(advantages[:stop], _MIN_UNEQUAL_GROUPS)
    return size if size and all(rows.start % size == 0 for rows in opening) else None


def _run_starts(prompts: NDArray[np.uint64]) -> NDArray[np.int64]:
    return np.flatnonzero(np.r_[True, prompts[1:] != prompts[:-1]])


def _size_despite_prompts(
    prompts: NDArray[np.uint64], advantages: NDArray[np.float64], sizes: Counter[int]
) -> int | None:
    """The group size by advantages alone, if rows with equal prompts are not the groups."""
    sums = np.add.reduceat(advantages, _run_starts(prompts))
    if np.abs(sums).max() <= _tolerance(advantages):
        return None
    known = [size for size, _ in sizes.most_common(1) if _is_balanced(advantages, size)]
    return known[0] if known else _balanced_size(advantages, 1)


def _cut_batch(
    prompts: NDArray[np.uint64], advantages: NDArray[np.float64], sizes: Counter[int]
) -> NDArray[np.int64]:
    """`sizes` counts the group sizes of earlier batches, and gains this one's."""
    starts = _run_starts(prompts)
    lengths = np.diff(starts, append=len(prompts))
    size = int(np.gcd.reduce(lengths))
    if size == 1:
        _, first, inverse = np.unique(prompts, return_index=True, return_inverse=True)
        if len(starts) > 1.5 * len(first) and np.median(lengths) < 2:  # the rows were shuffled
            return first[inverse]
        size = int(np.median(lengths))
    elif len(starts) == 1:
        size = _balanced_size(advantages, _MIN_UNEQUAL_GROUPS) or size
    sizes[size] += len(starts) > 1 or not sizes  # a lone run may be several groups
    usual = max(sizes, key=lambda seen: (sizes[seen], seen))
    groups = np.repeat(starts, lengths)
    for run in np.flatnonzero(lengths > usual):
        rows = np.arange(starts[run], starts[run] + lengths[run])
        if usual > 1 and _is_balanced(advantages[rows], usual):
            groups[rows] = rows - np.arange(len(rows)) % usual
    return groups


def _tolerance(advantages: NDArray[np.float64]) -> float:
    return 1e-6 + 5e-3 * float(np.abs(advantages).max())


def _is_balanced(advantages: NDArray[np.float64], size: int) -> bool:
    """Whether each `size` rows have advantages that cancel, as a group's do."""
    if len(advantages) % size:
        return False
    return bool(np.abs(advantages.reshape(-1, size).sum(axis=1)).max() <= _tolerance(advantages))


def _balanced_size(advantages: NDArray[np.float64], min_groups: int) -> int | None:
    """The smallest balanced size that gives at least `min_groups` groups with unequal rewards."""
    for size in range(2, min(len(advantages), 1024) + 1):
        if _is_balanced(advantages, size):
            return size if advantages.reshape(-1, size).any(axis=1).sum() >= min_groups else None
    return None

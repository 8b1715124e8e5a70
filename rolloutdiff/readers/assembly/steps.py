"""Which step and which split each row belongs to."""

from __future__ import annotations

from collections import Counter
from itertools import chain, islice, pairwise

import polars as pl

from rolloutdiff.readers.formats.base import Format
from rolloutdiff.readers.paths import is_shard
from rolloutdiff.readers.plan import Plan
from rolloutdiff.readers.runs import several_runs
from rolloutdiff.readers.wording import some, step_list
from rolloutdiff.schema import META_PREFIX, Skip
from rolloutdiff.words import count

#: Copying a dump also reorders its files' times, but seldom by this many seconds.
_STALE_SECONDS = 60
#: Steps are evenly spaced if this many of their gaps, and this share of them, are the same.
_EVEN_GAPS, _EVEN_SHARE = 3, 0.6
_LISTED_STEPS = 8
_RUN_COLUMNS = ("run", "run_id", "run_name", "experiment")


def step_spans(table: pl.DataFrame, by: str | pl.Expr | pl.Series) -> pl.DataFrame:
    """The `low` and `high` step for each value of `by`."""
    return table.group_by(by, maintain_order=True).agg(low=pl.min("step"), high=pl.max("step"))


def check_against_names(
    table: pl.DataFrame, plan: Plan, kind: Format, notes: list[str]
) -> pl.DataFrame:
    """A reward function can overwrite `step`. The files' names win if the column has no order."""
    named = {part.name: part.step for part in plan.parts if part.step is not None}
    if not kind.names_give_steps or "step" in plan.spec.mapped or not named:
        return table
    by_name = pl.col("source_file").replace_strict(named, default=pl.col("step"))
    wrong = table.filter(pl.col("step") != by_name)["source_file"].unique(maintain_order=True)
    if wrong.is_empty():
        return table
    spans = step_spans(table, by_name.alias("name")).sort("name")
    ordered = (spans["low"] > spans["high"].shift()).all()
    if len(named) == 1:  # it may be several steps' files joined, under the name of one of them
        joined = table["step"].is_sorted() and spans["name"][0] in table["step"]
        ordered = joined or table["step"].n_unique() == 1 or _has_whole_groups(table)
    notes.append(
        f"`step` disagrees with the name of {count(len(wrong), 'file')} ({some(wrong, 2)}). "
        + (
            "The column was used."
            if ordered
            else "A reward function may have overwritten it, so the names were used; "
            "--map step=step uses the column."
        )
    )
    return table if ordered else table.with_columns(step=by_name)


def _has_whole_groups(table: pl.DataFrame) -> bool:
    """Whether steps are in order, and each holds several rows."""
    return table["step"].is_sorted() and table["step"].is_duplicated().all()


def fill_steps(
    table: pl.DataFrame, plan: Plan, lost: list[Skip], notes: list[str]
) -> tuple[pl.DataFrame, bool]:
    """Give every row a step, and say whether the dump has any. Rows without one join `lost`."""
    _check_one_run(table, plan, notes)
    _warn_of_run_column(table, notes)
    if table["step"].count() == 0:
        return table.with_columns(step=pl.lit(0, pl.Int64)), False
    missing = table.filter(pl.col("step").is_null())
    firsts = missing.group_by("source_file", maintain_order=True).agg(
        pl.first("source_row"), pl.len()
    )
    lost += [Skip(file, row, "the row has no step", rows) for file, row, rows in firsts.rows()]
    table = table.drop_nulls("step")
    _warn_of_missing_steps(table, notes)
    _warn_of_stale_steps(table, plan, notes)
    _warn_of_parallel_files(table, notes)
    return table, True


def _check_one_run(table: pl.DataFrame, plan: Plan, notes: list[str]) -> None:
    """Files with unlike names are one run only if each has steps of its own."""
    if not plan.runs:
        return
    run = pl.col("source_file").replace_strict(plan.runs, default=None)
    spans = step_spans(table, run.alias("run")).drop_nulls("run")
    if spans.height < 2:
        return
    spans = spans.sort("low")
    if spans["low"].null_count() or (spans["low"] <= spans["high"].shift()).any():
        runs: dict[str, list[str]] = {}
        for name, pattern in plan.runs.items():
            runs.setdefault(pattern, []).append(name)
        first = plan.parts[0].source
        raise several_runs(first.path.removesuffix(first.name).rstrip("/"), runs)
    notes.append(f"Read as one run, since their steps do not overlap: {some(spans['run'])}.")


def _warn_of_missing_steps(table: pl.DataFrame, notes: list[str]) -> None:
    """Steps that break an otherwise even spacing."""
    steps = table["step"].unique().sort().to_list()
    gaps = Counter(later - earlier for earlier, later in pairwise(steps))
    stride, times = gaps.most_common(1)[0] if gaps else (0, 0)
    if times < _EVEN_GAPS or times < _EVEN_SHARE * gaps.total():
        return
    holes = [range(a + stride, b, stride) for a, b in pairwise(steps) if (b - a) % stride == 0]
    if missing := sum(map(len, holes)):
        shown = [str(step) for step in islice(chain.from_iterable(holes), _LISTED_STEPS)]
        last = f"{missing - len(shown):,} more" if missing > len(shown) else shown.pop()
        subject = f"Steps {', '.join(shown)} and {last} are" if shown else f"Step {last} is"
        notes.append(f"{subject} missing between steps {steps[0]} and {steps[-1]}.")


def _warn_of_run_column(table: pl.DataFrame, notes: list[str]) -> None:
    for name in _RUN_COLUMNS:
        column = META_PREFIX + name
        if column not in table.columns:
            continue
        runs = table[column].drop_nulls().unique().sort()
        if 1 < len(runs) <= table.height / 4:
            notes.append(
                f"{name!r} has several values ({some(runs, 3)}), read as one run. "
                f"Choose one with --where, or use `compare --by {name}`."
            )


def _warn_of_parallel_files(table: pl.DataFrame, notes: list[str]) -> None:
    """Numbered or dated files that each span the same steps may be workers, or runs."""
    spans = step_spans(table, "source_file")
    spans = spans.filter(pl.col("low") < pl.col("high")).sort("low", maintain_order=True)
    overlaps = pl.col("low") < pl.col("high").shift()
    names = spans.filter(overlaps | overlaps.shift(-1))["source_file"]
    if not all(map(is_shard, names)):
        notes.append(
            f"{some(names, 3)} cover the same steps, and were read as one run. "
            "If they are different runs, point at one of them."
        )


def _warn_of_stale_steps(table: pl.DataFrame, plan: Plan, notes: list[str]) -> None:
    """A resumed run rewrites steps from its checkpoint on, and leaves later files in place."""
    times = {part.name: part.source.modified for part in plan.parts}
    if len(times) < 3 or None in times.values():
        return
    written = pl.col("source_file").replace_strict(times, return_dtype=pl.Float64)
    files = table.select("step", "source_file").unique().select("step", written=written)
    by_step = files.group_by("step").agg(pl.max("written"))
    ordered = by_step.sort("step").rows()
    falls = [n for n, (a, b) in enumerate(pairwise(ordered), 1) if b[1] < a[1] - _STALE_SECONDS]
    if 0 < len(falls) <= 2:
        step, newest = ordered[falls[0] - 1]
        stale = [later for later, time in ordered[falls[0] :] if time < newest]
        notes.append(
            f"The files of {step_list(stale)} are older than that of step {step}. They may be left "
            f"from before a resume; --steps :{step} leaves them out."
        )

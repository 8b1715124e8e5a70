"""`regrade`: make the new reward, and judge the run's behaviours by it. The dump is untouched."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import polars as pl

from rolloutdiff.analysis.regrade.regrading import regrade_run
from rolloutdiff.analysis.regrade.results import RegradeResult
from rolloutdiff.commands.dumps import Opened, Progress
from rolloutdiff.commands.grading import Grader
from rolloutdiff.commands.last_scan import scan_as_asked
from rolloutdiff.commands.options import Options
from rolloutdiff.commands.request import Request
from rolloutdiff.commands.sides import naming
from rolloutdiff.config import Score
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.readers.assembly.rewards import reweigh
from rolloutdiff.readers.formats import FORMATS
from rolloutdiff.schema import COMPONENT_PREFIX, holds_numbers
from rolloutdiff.stats.arrays import Floats
from rolloutdiff.store import Store
from rolloutdiff.store.columns import own_names
from rolloutdiff.words import listing


def regrade_dump(request: Request) -> tuple[RegradeResult, list[Store]]:
    """Also gives the dump's store."""
    options, notes = request.options, list[str]()
    _check_usage(options)
    with naming("--grader"):  # Its file is run first, so that a fault shows before a long read.
        grader = None if options.grader is None else Grader(options.grader, options.time_limit)
    opened = request.open()
    if options.column is not None:
        new, description = _column(opened, Score.parse(options.column))
    else:
        new, description = _graded(opened, grader, request.progress, notes)
    new = np.where(np.isfinite(new), new, np.nan)
    if np.isnan(new).all():
        raise UsageError(f"The new reward, {description}, scores no rollout. Check its source.")
    scanned = scan_as_asked(opened)
    result = regrade_run(
        scanned.run,
        scanned.result,
        scanned.known,
        new,
        description,
        options.config,
        options.judging,
    )
    return replace(result, notes=[*notes, *result.notes]), [opened.store]


def _check_usage(options: Options) -> None:
    is_made = options.grader is not None or options.new_weights is not None
    if options.column is None and not is_made:
        raise UsageError(
            "Name the new reward: --grader FILE.py:FUNCTION, --column NAME or "
            "--reward-weights NAME=WEIGHT,..."
        )
    if options.column is not None and is_made:
        raise UsageError(
            "--column is the whole new reward, so it goes with neither --grader nor "
            "--reward-weights. To mix columns, name them in --reward-weights."
        )


def _column(opened: Opened, score: Score) -> tuple[Floats, str]:
    table = opened.table()
    names = own_names(table.columns, opened.store.aliases)
    numeric = [name for name, column in names.items() if holds_numbers(table[column])]
    if score.column not in numeric:
        problem = "holds no numbers" if score.column in names else "is no column of the dump"
        raise UsageError(
            f"--column: {score.column!r} {problem}; --join adds columns from another file. "
            f"{suggest(score.column, numeric)}"
        )
    values = table[names[score.column]].cast(pl.Float64).to_numpy() * score.sign
    return values, f"{'minus ' * score.lower_is_better}the column {score.column}"


def _graded(
    opened: Opened, grader: Grader | None, progress: Progress | None, notes: list[str]
) -> tuple[Floats, str]:
    """A grader that is named after a component takes that component's place, as in TRL."""
    table, info = opened.table(), opened.store.info
    weights, origin = opened.options.new_weights, ""
    components = dict(info.components)
    if grader:
        replaces = bool(components.get(grader.name)) and None not in components.values()
        if weights is None and replaces:
            weights = ",".join(f"{name}={weight!r}" for name, weight in components.items())
        with naming("--grader"):
            scores = grader.score(opened, progress)
        if grader.wants_messages:
            notes.append(f"{grader.name} takes messages, so each completion was given as such.")
        if weights is None:
            if components:
                notes.append(
                    f"{grader.name} is taken for the whole reward. To replace only one of "
                    f"{listing(list(components), 6)}, give the function that name."
                )
            return scores, f"the grader {grader.name}"
        column = pl.Series(COMPONENT_PREFIX + grader.name, scores).fill_nan(None)
        table, origin = table.with_columns(column), f", with the new {grader.name}"
        components.setdefault(grader.name, None)
        if unscored := column.null_count():
            notes.append(
                f"{grader.name} gave no score to {unscored:,} of {table.height:,} rollouts. "
                "As in a trainer, their reward is the sum of the other components."
            )
    assert weights is not None
    first = [COMPONENT_PREFIX + name for name in components]
    ordered = table.select(*first, *(name for name in table.columns if name not in first))
    total, formula, used = reweigh(ordered, weights, FORMATS[info.format])
    if grader and COMPONENT_PREFIX + grader.name not in used:
        raise UsageError(f"--reward-weights leaves the grader out. Add {grader.name}=1.")
    if unnamed := [name for name in components if COMPONENT_PREFIX + name not in used]:
        notes.append(f"What --reward-weights does not name counts for 0: {listing(unnamed, 6)}.")
    return total.to_numpy(), formula + origin

"""Finding evaluation rows that a trainer logged as if they were training rows.

TRL and ms-swift keep one buffer for both. After an evaluation, a step's rows are the evaluation's
last rows, perhaps after some of the training batch. What gives them away is that the same
prompts come back at every evaluation and nowhere else.
"""

from __future__ import annotations

from collections import Counter

import polars as pl

from rolloutdiff.readers.batches import number_batches
from rolloutdiff.readers.wording import step_list

#: Without the trainer's word for it, this many evenly spaced returns make an evaluation set.
_RETURNS = 3


def mark_evaluation_rows(
    table: pl.DataFrame, stated: set[int], overwrites: bool, notes: list[str]
) -> pl.DataFrame:
    """Set `split`. `stated` are the steps at which the trainer says that it evaluated.

    Unless the trainer `overwrites` a step's rows, an evaluation is a later batch of that step.
    """
    if table["step"].null_count() or table["split"].count():
        return table
    later = (pl.col("batch") > pl.min("batch").over("step")) & (not overwrites)
    rows = number_batches(table, by_line=True).select("step", "prompt_digest", later=later)
    logged = set(rows["step"].unique())
    visits = rows.group_by("prompt_digest", maintain_order=True).agg(
        pl.col("step").unique().sort(), later=pl.col("later").all()
    )
    suspects = _periodic_steps(visits, sorted(logged), stated) | (stated & logged)
    held_out = _held_out_prompts(visits, suspects)
    known = pl.col("prompt_digest").is_in(held_out.implode())
    # Where no prompt is known to be held out, nothing in the step's last batch can be trusted.
    last = pl.col("later") | ~pl.col("later").any().over("step")
    unknown = pl.col("step").is_in(list(suspects)) & ~known.any().over("step") & last
    is_eval = rows.select(known | unknown).to_series()
    if is_eval.all() and held_out.is_empty():
        notes.append(
            "The trainer evaluated at every logged step, and its evaluation rows cannot be told "
            "from training rows. Changes may be in the evaluation set."
        )
        return table
    if not is_eval.any():
        if 0 in logged and len(logged) > 1:
            notes.append(
                "Step 0 was kept, though TRL writes it only for an evaluation before training. "
                "--steps 1: leaves it out."
            )
        return table
    evidence = "by the trainer's state" if stated else "since the same prompts return at each"
    notes.append(
        f"Evaluation rows lie among or replace the training rows of "
        f"{step_list(rows['step'].filter(is_eval).unique())}, {evidence}."
    )
    return table.with_columns(
        split=pl.when(is_eval).then(pl.lit("eval")).otherwise(pl.lit("train"))
    )


def _held_out_prompts(visits: pl.DataFrame, suspects: set[int]) -> pl.Series:
    """Those that return at most evaluations and nowhere else, or only in a step's later batches."""
    steps = pl.col("step").list
    only_then = steps.eval(pl.element().is_in([0, *suspects])).list.all()
    often = steps.len() >= max(2, len(suspects) / 2)
    appended = pl.col("later") & (steps.len() >= 2)
    return visits.filter((only_then & often) | appended)["prompt_digest"]


def _periodic_steps(visits: pl.DataFrame, logged: list[int], stated: set[int]) -> set[int]:
    """The multiples of some period, if certain prompts are at each of them and at no other step.

    A training set that is cycled in order also returns on a period, but so do all its prompts.
    """
    returning = visits.filter(pl.col("step").list.len() >= _RETURNS)["step"].to_list()
    schedules = Counter(tuple(step for step in steps if step > 0) for steps in returning)
    for steps, _ in schedules.most_common(5):
        if len(steps) < _RETURNS or len(steps) > len(logged) / 2 + 1:
            continue
        period = steps[1] - steps[0]
        expected = [step for step in logged if step > 0 and step % period == 0]
        if list(steps) not in (expected, [*expected, logged[-1]]):
            continue
        alike = sum(n for other, n in schedules.items() if _has_period(other, period, steps))
        if alike < schedules[steps] / 2 and (not stated or stated & set(steps)):
            return set(steps)
    return set()


def _has_period(steps: tuple[int, ...], period: int, apart_from: tuple[int, ...]) -> bool:
    evenly = len(steps) > 1 and all(step % period == steps[0] % period for step in steps)
    return evenly and steps[0] not in apart_from

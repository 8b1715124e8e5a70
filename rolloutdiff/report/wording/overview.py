"""What was read and skipped, and how the reward went, in plain words."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from rolloutdiff.numbers import number
from rolloutdiff.words import count, listing, steps

if TYPE_CHECKING:
    from rolloutdiff.analysis.compare.results import Side
    from rolloutdiff.analysis.results import (
        RunSummary,
        ScoreCourse,
        Stage,
    )
    from rolloutdiff.commands.dumps import Contents
    from rolloutdiff.schema import DumpInfo, Skip


def run_facts(run: RunSummary) -> list[str]:
    """What was read, as short phrases to be set in a row."""
    facts = [f"{run.format} dump", count(run.rollouts, "rollout")]
    if run.steps > 1:
        facts.append(f"{count(run.steps, 'step')} ({run.first_step}-{run.last_step})")
    facts.append(count(run.prompts, "prompt"))
    return [*facts, f"{count(run.features_screened, 'feature')} screened"]


def reward_trend(run: RunSummary) -> str | None:
    """`Mean reward rose from 0.28 to 1.03.` None without a reward."""
    subject = "Mean reward (an assumed total)" if run.reward_origin == "assumed" else "Mean reward"
    if any(course.role != "held_out" for course in _trainers(run)):
        subject = f"The dump's {subject.lower()}"
    sentences = []
    for course in (each for each in run.courses if each.source == "dump"):
        low, high = course.scale or (None, None)
        scale = f" on the scale {number(low)} to {number(high)}" if course.scale else ""
        went = _went(course.stages) if run.steps > 1 else f"is {number(course.stages[0].mean)}"
        odd = count(course.left_out, "outlying or failed reward")
        without = f" (leaving out {odd})" if course.left_out else ""
        sentences.append(f"{subject}{scale} {went}{without}.")
    return " ".join(sentences) or None


def trainer_trends(run: RunSummary) -> str | None:
    """`In the trainer's log, ...`. None if that adds nothing."""
    parts = [
        f"{'held-out ' * (course.role == 'held_out')}`{course.name}` {_went(course.stages, True)}"
        for course in _trainers(run)
    ]
    return f"In the trainer's log, {'; '.join(parts)}." if parts else None


def _trainers(run: RunSummary) -> list[ScoreCourse]:
    """The trainer's own curves. Its reward is told only where the dump's tells another story."""
    own = next((each.stages for each in run.courses if each.source == "dump"), [])
    return [
        course
        for course in run.courses
        if course.source == "metrics"
        and (course.role == "held_out" or not _alike(own, course.stages))
    ]


def _alike(first: Sequence[Stage], second: Sequence[Stage]) -> bool:
    return len(first) == len(second) and all(
        math.isclose(a.mean, b.mean, rel_tol=0.1) for a, b in zip(first, second, strict=True)
    )


def _went(stages: Sequence[Stage], date_all: bool = False) -> str:
    """`rose from 0.13 to 0.43 (steps 41-80), then fell to 0 (steps 137-200)`.

    A logged score needs `date_all`, or its means would be taken for values in the log.
    """
    if len(stages) == 1:
        return f"averaged {number(stages[0].mean)}, with no clear trend"
    moves: list[str] = []
    for earlier, stage in pairwise(stages):
        way = (
            "rose" if stage.mean > earlier.mean else "fell" if stage.mean < earlier.mean else "went"
        )
        origin = "" if moves else f" from {_level(earlier, date_all)}"
        moves.append(f"{way}{origin} to {_level(stage, date_all or len(stages) > 2)}")
    return ", then ".join(moves)


def _level(stage: Stage, dated: bool) -> str:
    dates = f" ({steps(stage.first_step, stage.last_step)})" if dated else ""
    return f"{number(stage.mean)}{dates}"


def skipped_input_sentence(run: RunSummary | Side | Contents | DumpInfo) -> str | None:
    amounts = [
        count(amount, name)
        for amount, name in ((run.skipped_rows, "row"), (run.skipped_files, "file"))
        if amount
    ]
    return f"Skipped {listing(amounts)} that could not be read." if amounts else None


def skip_line(skip: Skip) -> str:
    """`12.jsonl:40: not valid JSON`."""
    place = skip.file if skip.row is None else f"{skip.file}:{skip.row}"
    return f"{place}: {skip.reason}" + (f" ({skip.count:,} rows)" if skip.count > 1 else "")

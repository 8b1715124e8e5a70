"""The public functions. Their keyword arguments are the command line's flags, with underscores.

`None` means that an option is not given. `progress` is called with (done, total) while a dump is
read. A dump is a path, a glob, a URL, a store, or a DataFrame (polars, or anything that Arrow
carries). Wrong usage and unusable input raise `RolloutdiffError`.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import polars as pl

from rolloutdiff.commands.request import Request
from rolloutdiff.report.interactive import (
    CompareReport,
    DoctorReport,
    RegradeReport,
    RunsReport,
    ScanReport,
)

if TYPE_CHECKING:
    import duckdb

Dump: TypeAlias = str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame


def scan(dump: Dump, **options: Any) -> ScanReport:
    """What the policy started or stopped doing, when, and whether the reward favoured it.

    >>> report = rolloutdiff.scan("runs/grpo", truth="correct")
    >>> report.events[0].title, report.frame("events"), report.plot(1)

    The scan is recorded in the dump's store, for `connect`, `sql` and `show`.
    """
    return ScanReport(Request.of("scan", [dump], options))


def compare(*sides: Dump, values: Sequence[object] = (), **options: Any) -> CompareReport:
    """What changed between two or more sides, and whether a gain is real.

    >>> rolloutdiff.compare("base.jsonl", "runs/grpo@80:100", truth="correct")
    >>> rolloutdiff.compare("trials.jsonl", by="trial", values=[[0, 1], [2, 3]])

    A reading option is for one side if its value starts with that side's position, as in
    `map={"2:completion": "text"}`.
    """
    listed = (value if isinstance(value, list | tuple | range) else [value] for value in values)
    by_values = [",".join(map(str, value)) for value in listed]
    return CompareReport(Request.of("compare", sides, options, by_values))


def runs(*runs: Dump, **options: Any) -> RunsReport:
    """Behaviours by run, for seeds and ablations. A folder of runs works too.

    >>> report = rolloutdiff.runs("sweep", by="kl_coef")
    >>> report.behaviours[0].runs, report.frame(), report.plot(1)

    `by` names a setting of the config files beside the runs. Each run's scan is recorded.
    """
    return RunsReport(Request.of("runs", runs, options))


def regrade(dump: Dump, **options: Any) -> RegradeReport:
    """What a new reward would have favoured, on the rollouts of a run. The dump is untouched.

    >>> rolloutdiff.regrade("runs/grpo", grader=tone_judge).events[0].now
    >>> rolloutdiff.regrade("runs/grpo", reward_weights={"tests": 1, "judge": 0.2})

    `grader` is a TRL reward function, or `FILE.py:FUNCTION`. `reward_weights` are the new ones.
    """
    return RegradeReport(Request.of("regrade", [dump], options))


def doctor(dump: Dump, **options: Any) -> DoctorReport:
    """The known failure signatures of a run. `dump` may be a trainer's metrics file alone.

    >>> rolloutdiff.doctor("runs/grpo").frame("findings")
    """
    return DoctorReport(Request.of("doctor", [dump], options))


def connect(dump: Dump, **options: Any) -> duckdb.DuckDBPyConnection:
    """A DuckDB connection with the views `rollouts`, `features`, `series` and the others.

    >>> rolloutdiff.connect("runs/grpo").sql("select step, avg(reward) from rollouts group by 1")

    Like `rolloutdiff sql`, it reads the dump as its last scan did, and has all of its rollouts.
    """
    from rolloutdiff.commands import query

    return query.connect(Request.of("sql", [dump], options).reopen())

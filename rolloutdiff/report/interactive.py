"""What the public functions return: a result that can print, plot and write itself.

Every key of the result's JSON is an attribute too: `report.events`, `report.findings`, and so on.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec
import polars as pl

from rolloutdiff.analysis import gate as gates
from rolloutdiff.commands.records import to_json
from rolloutdiff.commands.saving import check_output, write_file
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.features.naming import is_feature
from rolloutdiff.report import brief as briefs
from rolloutdiff.report import documents
from rolloutdiff.report.blocks import Chart, Line, Marks
from rolloutdiff.report.pages.context import Context
from rolloutdiff.words import visible

if TYPE_CHECKING:
    from os import PathLike

    import duckdb
    from matplotlib.figure import Figure

    from rolloutdiff.analysis.compare.results import CompareResult
    from rolloutdiff.analysis.doctor import DoctorResult
    from rolloutdiff.analysis.regrade.results import RegradeResult
    from rolloutdiff.analysis.results import Event, ScanResult
    from rolloutdiff.analysis.runs.results import RunsResult
    from rolloutdiff.commands.request import Request
    from rolloutdiff.report.blocks import Page
    from rolloutdiff.store import Store

Result = TypeVar(
    "Result", "ScanResult", "CompareResult", "DoctorResult", "RunsResult", "RegradeResult"
)


class Report(ABC, Generic[Result]):
    """Each `to_` method returns its content, and also writes it if it is given a path."""

    def __init__(self, request: Request) -> None:
        """Does the command's work. Each imports late, so as to load only its own analysis."""
        self._request = request
        self.result: Result
        self.result, self._stores = self._make(request)

    def __getattr__(self, name: str) -> Any:
        if name == "result" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.result, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *vars(self.result)]

    def __repr__(self) -> str:
        from rolloutdiff.report.render.terminal import render

        notes = "".join(f"note: {visible(note)}\n" for note in self.result.notes)
        return render(self.page(Context(self._request)).first_screen) + notes

    def _repr_html_(self) -> str:
        return documents.to_notebook(self.page, self._with_rollouts())

    def _with_rollouts(self) -> Context:
        from rolloutdiff.commands.transcripts import Transcripts

        return Context(self._request, Transcripts(self._stores))

    @abstractmethod
    def _make(self, request: Request) -> tuple[Result, Sequence[Store]]:
        """The result, and the stores of the rollouts that it cites."""

    @abstractmethod
    def page(self, context: Context) -> Page: ...

    @abstractmethod
    def gate(self, fail_on: str | None) -> gates.Gate:
        """What `--fail-on` would say: `.outcome` is passed, tripped or unjudged."""

    def frame(self, name: str | None = None) -> pl.DataFrame:
        """One of the result's tables. Without a name, the main one, which `--csv` writes."""
        from rolloutdiff.report.frames import frames

        tables = frames(self.result)
        name = next(iter(tables)) if name is None else name
        if name not in tables:
            raise UsageError(f"There is no table {name!r}. {suggest(name, tables)}")
        return tables[name]

    def to_dict(self, *, brief: bool = False) -> dict[str, Any]:
        return msgspec.json.decode(self.to_json(brief=brief), type=dict[str, Any])

    def to_json(self, path: str | PathLike[str] | None = None, *, brief: bool = False) -> str:
        """A `brief` one has no series, and its lists are cut to fit a coding agent's context."""
        return self._written((briefs.to_brief_json if brief else to_json)(self.result), path)

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        return self._written(documents.to_html(self.page, self._with_rollouts()), path)

    def to_markdown(self, path: str | PathLike[str] | None = None) -> str:
        text = documents.to_markdown(self.page, Context(self._request), self.result.notes)
        return self._written(text, path)

    def _written(self, text: str, path: str | PathLike[str] | None) -> str:
        if path is not None:
            check_output(os.fspath(path), self._request)
            write_file(os.fspath(path), text)
        return text


class ScanReport(Report["ScanResult"]):
    def _make(self, request: Request) -> tuple[ScanResult, Sequence[Store]]:
        from rolloutdiff.commands.scan import scan_opened

        self._opened = request.open()
        return scan_opened(self._opened).result, [self._opened.store]

    def page(self, context: Context) -> Page:
        from rolloutdiff.report.pages.scan import scan_page

        return scan_page(self.result, context)

    def gate(self, fail_on: str | None) -> gates.Gate:
        return gates.scan_gate(self.result, fail_on)

    def plot(self, reference: int | str = 1) -> Figure:
        """An event, by its rank or id; or any feature or measure, by its name."""
        from rolloutdiff.commands.show import find_event, is_event_reference
        from rolloutdiff.commands.show_feature import feature_view
        from rolloutdiff.report.pages import cards, overview
        from rolloutdiff.report.render.plots import plot

        if not is_event_reference(name := str(reference)):
            line = Line(feature_view(self._opened, name).series)
            return plot(Chart([line], is_feature(name), name))
        event, span = find_event(self.result, name), overview.step_span(self.result.run)
        lines = [
            Line(each, "reward", "ink") for each in overview.drawable(self.result.reward_series)
        ]
        reward = Chart(lines, marks=Marks(event.onset_step, event.end_step), span=span)
        own = replace(cards.curve(event, Context(), span), title=event.title)
        return plot(own, reward if lines else None)

    def frame(self, name: str | None = None) -> pl.DataFrame:
        """`rollouts` has all that were scanned, with their text."""
        return (
            self.connect().sql("FROM rollouts ORDER BY step, rollout_id").pl()
            if name == "rollouts"
            else super().frame(name)
        )

    @cached_property
    def events(self) -> list[Event]:
        """Each has `rollouts()` too, which gives those that have it."""
        from rolloutdiff.report.frames import with_rollouts

        return [with_rollouts(each, self.connect) for each in self.result.events]

    def as_track(self, reference: int | str = 1) -> dict[str, dict[str, Any]]:
        """An event, by its rank or id, as a definition to pass as `track=` for another run."""
        from rolloutdiff.commands.show import find_event
        from rolloutdiff.commands.tracking.events import event_as_track

        track = event_as_track(self._opened, find_event(self.result, reference))
        return {track.name: track.keys}

    def connect(self) -> duckdb.DuckDBPyConnection:
        """SQL over the rollouts that were scanned."""
        from rolloutdiff.commands.query import connect

        return connect(self._opened)


class CompareReport(Report["CompareResult"]):
    def _make(self, request: Request) -> tuple[CompareResult, Sequence[Store]]:
        from rolloutdiff.commands.compare import compare_dumps

        return compare_dumps(request)

    def page(self, context: Context) -> Page:
        from rolloutdiff.report.pages.compare import compare_page

        return compare_page(self.result, context)

    def gate(self, fail_on: str | None = None) -> gates.Gate:
        return gates.compare_gate(self.result, fail_on)


class DoctorReport(Report["DoctorResult"]):
    def _make(self, request: Request) -> tuple[DoctorResult, Sequence[Store]]:
        from rolloutdiff.commands.doctor import diagnose_dump

        return diagnose_dump(request)

    def page(self, context: Context) -> Page:
        from rolloutdiff.report.pages.findings import doctor_page

        return doctor_page(self.result, context)

    def gate(self, fail_on: str | None) -> gates.Gate:
        return gates.doctor_gate(self.result, fail_on)


class RunsReport(Report["RunsResult"]):
    def _make(self, request: Request) -> tuple[RunsResult, Sequence[Store]]:
        from rolloutdiff.commands.runs import compare_runs

        found = self._found = compare_runs(request)
        #: Each run's dump and the result of its own scan, in the order of `runs`.
        self.dumps, self.scans = found.dumps, found.scans
        return found.result, [each.store for each in found.opened]

    def page(self, context: Context) -> Page:
        from rolloutdiff.report.pages.runs import runs_page

        return runs_page(self.result, context, self.dumps)

    def gate(self, fail_on: str | None) -> gates.Gate:
        """It trips if the scan of any run would."""
        return self._found.gate(fail_on)

    def plot(self, rank: int = 1) -> Figure:
        """The runs' curves of one behaviour, by its place in `behaviours`, from 1."""
        from rolloutdiff.report.pages.runs import together
        from rolloutdiff.report.render.plots import plot

        behaviours = self.result.behaviours
        if not 1 <= rank <= len(behaviours):
            raise UsageError(f"There is no behaviour {rank}: there are {len(behaviours)}.")
        own = behaviours[rank - 1]
        return plot(replace(together(self.result, own), title=own.title))


class RegradeReport(Report["RegradeResult"]):
    def _make(self, request: Request) -> tuple[RegradeResult, Sequence[Store]]:
        from rolloutdiff.commands.regrade import regrade_dump

        return regrade_dump(request)

    def page(self, context: Context) -> Page:
        from rolloutdiff.report.pages.regrade import regrade_page

        return regrade_page(self.result, context)

    def gate(self, fail_on: str | None) -> gates.Gate:
        return gates.regrade_gate(self.result, fail_on)

"""The pages that are reports: a run's scan, the table of runs, and a comparison."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from rolloutdiff.analysis.compare.results import CompareResult
from rolloutdiff.analysis.runs.results import RunsResult
from rolloutdiff.commands.transcripts import Transcripts
from rolloutdiff.errors import UsageError
from rolloutdiff.report.documents import Layout, to_html
from rolloutdiff.report.pages.compare import compare_page
from rolloutdiff.report.pages.context import Context, Links
from rolloutdiff.report.pages.runs import runs_page
from rolloutdiff.report.pages.scan import scan_page
from rolloutdiff.report.render.html import environment
from rolloutdiff.viewer.frame import frame
from rolloutdiff.viewer.links import SideLinks
from rolloutdiff.viewer.screen import Field, Form, Visit
from rolloutdiff.viewer.site import PATIENCE
from rolloutdiff.viewer.viewed import Viewed

#: The most prompts won, and the most lost, that can be stepped through for one metric.
MOST_MOVES = 5000


def overview(visit: Visit, wait: float | None = None) -> str:
    links = visit.links.fresh()

    def work() -> str:
        return _render(visit, "overview", partial(scan_page, visit.own.result), [visit.own], links)

    return visit.state.once(("overview", links), work, None)


def runs(visit: Visit, wait: float | None = PATIENCE) -> str:
    every = visit.state.runs
    links = replace(visit.links.fresh(), pool=tuple(range(1, len(every) + 1)))
    if len(every) < 2:
        raise UsageError("The table of runs needs two dumps or more: `rolloutdiff view A B`")

    def work() -> RunsResult:
        from rolloutdiff.commands.runs import settings_of, tabulate_scans  # late: slow to load

        names, opened = [run.name for run in every], [run.opened for run in every]
        notes: list[str] = []
        settings = settings_of(names, [own.store.dump or own.store.path for own in opened], notes)
        result = tabulate_scans(names, opened, [run.scanned for run in every], settings)
        return replace(result, notes=[*notes, *result.notes])

    result = visit.state.once("runs", work, wait)
    return visit.state.once(
        ("runs", links),
        lambda: _render(visit, "runs", partial(runs_page, result), every, links),
        None,
    )


def compare(visit: Visit, wait: float | None = PATIENCE) -> str:
    links, every = compared(visit, wait), visit.state.runs
    choices = [(str(at), run.name) for at, run in enumerate(every, 1)]
    first, *_, last = map(str, links.runs)
    fields = [Field("a", "Before", first, choices), Field("b", "After", last, choices)]
    form = Form(links.links.to("compare"), fields, "Compare these two")

    def work() -> str:
        sides = list(links.runs.values())
        return _render(visit, "compare", partial(compare_page, links.result), sides, links, form)

    return visit.state.once(("compare", links.links), work, None)


def compared(visit: Visit, wait: float | None = PATIENCE) -> SideLinks:
    """The two that were chosen. Otherwise all the checkpoints, or the first run and the last."""
    state, every = visit.state, range(1, len(visit.state.runs) + 1)
    numbers = visit.links.sides or tuple(every if state.are_sides else (1, len(every)))
    sides = {number: state.runs[number - 1] for number in numbers}
    if len(sides) < 2:
        raise UsageError(
            "A comparison needs two different runs. Give the viewer two dumps, or two windows of "
            "one: `rolloutdiff view run@:20 run@80:`"
        )

    def work() -> CompareResult:
        from rolloutdiff.commands.compare import compare_opened  # late: slow to load

        options = sides[numbers[0]].opened.options
        settings = replace(options.config.compare, listed_prompts=MOST_MOVES)
        # A request must not run the user's Python or call a model.
        track = tuple(each for each in options.track if each.method not in ("python", "ask"))
        config = replace(options.config, compare=settings)
        options = replace(options, config=config, given=options.given | {"track": track})
        return compare_opened({run.name: run.opened for run in sides.values()}, options)

    return SideLinks(visit.links.fresh(), sides, state.once(("sides", numbers), work, wait))


def _render(
    visit: Visit,
    tab: str,
    layout: Layout,
    shown: list[Viewed],
    links: Links,
    form: Form | None = None,
) -> str:
    context = Context(transcripts=Transcripts([run.store for run in shown]), links=links)
    return to_html(
        layout, context, templates=environment(__package__), form=form, **frame(visit, tab)
    )

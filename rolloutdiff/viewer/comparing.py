"""The pages about several runs: their table, two of them compared, and the prompts that moved."""

from __future__ import annotations

from dataclasses import dataclass, replace

from rolloutdiff.analysis.compare.results import CompareResult
from rolloutdiff.commands.sides import OpenSide
from rolloutdiff.commands.transcripts import Transcripts
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.report.html import render_result
from rolloutdiff.report.html.environment import environment
from rolloutdiff.viewer.links import PairLinks
from rolloutdiff.viewer.pages import SHARED_ROOM, Visit
from rolloutdiff.viewer.query import NotFoundError, Paging, Query, whole_number
from rolloutdiff.viewer.selection import Selected
from rolloutdiff.viewer.site import PATIENCE

#: The most prompts won, and the most lost, that can be stepped through for one metric.
MOST_MOVES = 5000
_MOVES_LISTED = 50


@dataclass(frozen=True)
class Compared:
    result: CompareResult
    links: PairLinks
    transcripts: Transcripts
    page: str


def runs(visit: Visit, wait: float | None = PATIENCE) -> str:
    every, plain = visit.state.runs, replace(visit, parameters={})
    if len(every) < 2:
        raise UsageError("The table of runs needs two dumps or more: `rolloutdiff view A B`")

    def work() -> str:
        from rolloutdiff.commands.runs import settings_of, tabulate_scans  # late: slow to load

        names, opened = [run.name for run in every], [run.opened for run in every]
        notes: list[str] = []
        settings = settings_of(
            names, [each.store.dump or each.store.path for each in opened], notes
        )
        result = tabulate_scans(names, opened, [run.scanned for run in every], settings)
        return render_result(
            environment(__package__),
            replace(result, notes=[*notes, *result.notes]),
            names,
            transcripts=Transcripts([run.store for run in every]),
            run_links=[plain.links.of_run(at + 1).to("overview") for at in range(len(every))],
            cell_link=lambda behaviour, at: plain.links.of_run(at + 1).of_features(
                behaviour.features
            ),
            **plain.context("runs"),
        )

    return visit.state.once("runs", work, wait)


def compare(visit: Visit, wait: float | None = PATIENCE) -> str:
    return _compared(visit, wait).page


def moves(visit: Visit) -> str:
    compared, given = _compared(visit, PATIENCE), visit.parameters
    comparison, links = compared.result.comparisons[0], compared.links
    metrics = {
        each.name: each for each in comparison.metrics if each.won_prompts or each.lost_prompts
    }
    name, way = given.get("metric", ""), "lost" if given.get("way") == "lost" else "won"
    if name not in metrics:
        raise NotFoundError(f"No prompt was won or lost on {name!r}. {suggest(name, metrics)}")
    listed = metrics[name].won_prompts if way == "won" else metrics[name].lost_prompts
    at = whole_number(given.get("at"), "prompt", max(len(listed), 1))
    ids = (listed[at - 1].rollout_a, listed[at - 1].rollout_b) if listed else ()
    queries = (links.query_for(event) for event in comparison.events if event.headline)
    marked = next((query for query in queries if query.has), Query())
    sides = [Selected(run, marked) for run in links.runs]
    paging = Paging(len(listed), _MOVES_LISTED, (at - 1) // _MOVES_LISTED + 1)
    prompts = links.runs[1].prompts([move.rollout_b for move in listed[paging.rows]])
    return visit.render(
        "moves.html",
        "compare",
        pair=links,
        selected=sides[1],
        transcripts=compared.transcripts,
        metrics=list(metrics.values()),
        metric=metrics[name],
        way=way,
        listed=listed,
        at=at,
        paging=paging,
        questions=list(map(compared.transcripts.question, prompts)),
        items=[
            side.items([side.run.row_of(each)])[0] for side, each in zip(sides, ids, strict=False)
        ],
        room=SHARED_ROOM,
    )


def _compared(visit: Visit, wait: float | None) -> Compared:
    """The first run and the last, unless others are named."""
    every = visit.state.runs
    numbers = visit.number("a"), visit.number("b") if "b" in visit.parameters else len(every)
    if numbers[0] == numbers[1]:
        raise UsageError(
            "A comparison needs two different runs. Give the viewer two dumps, or two windows of "
            "one: `rolloutdiff view run@:20 run@80:`"
        )
    pair = [every[number - 1] for number in numbers]
    plain = replace(visit, parameters={})

    def work() -> Compared:
        from rolloutdiff.commands.compare import compare_opened  # late: slow to load

        options = pair[0].opened.options
        settings = replace(options.config.compare, listed_prompts=MOST_MOVES)
        # A request must not run the user's Python or call a model.
        track = tuple(each for each in options.track if each.method not in ("python", "ask"))
        config = replace(options.config, compare=settings)
        options = replace(options, config=config, given=options.given | {"track": track})
        sides = [OpenSide.of(run.name, run.store, run.opened.options.selection) for run in pair]
        result = compare_opened(sides, options)
        links = PairLinks(plain.links, numbers, pair)
        transcripts = Transcripts([run.store for run in pair])
        context = plain.context("compare") | {"links": links, "transcripts": transcripts}
        page = render_result(
            environment(__package__), result, [run.name for run in pair], **context
        )
        return Compared(result, links, transcripts, page)

    return visit.state.once(("compare", numbers), work, wait)

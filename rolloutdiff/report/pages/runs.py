"""The page of several runs: a row for each, and then the behaviours run by run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from rolloutdiff.analysis.live.notices import best_citation
from rolloutdiff.analysis.results import ScoreCourse
from rolloutdiff.analysis.runs.grouping import is_bookkeeping
from rolloutdiff.analysis.runs.results import RunColumn, RunsBehaviour, RunsResult, shown
from rolloutdiff.numbers import UNKNOWN, number
from rolloutdiff.report import blocks as b
from rolloutdiff.report.escape import short_title
from rolloutdiff.report.pages import advice, cards, gain, overview, quotes, replication, story
from rolloutdiff.report.pages.context import Context, more
from rolloutdiff.words import one_line

#: The behaviours that are told in full, apart from the tracked ones, and those that get a row.
TOLD, _ROWS = 4, 12
#: The settings that get a column after the first, and the runs that get one in the last table.
_SETTINGS, _COLUMNS = 3, 6
_COLOURS: tuple[b.Colour, ...] = ("blue", "orange", "green", "purple", "ink")
_DASHES: tuple[b.Dash, ...] = ("solid", "dashed", "dotted")
_LEGEND = "↑ rose, ↓ fell, ~ moved and came back, ? unconfirmed; no mark, no change found"


def runs_page(result: RunsResult, context: Context, dumps: Sequence[object] = ()) -> b.Page:
    """`dumps` are those of the runs, for the commands that lead to them."""
    worst = min(result.runs, key=lambda run: overview.GRAVEST_FIRST.index(run.verdict.status))
    opening = overview.verdict_blocks(worst.verdict, worst.name)
    if result.doubt and not worst.verdict.causes:
        opening = [b.Banner(b.Styled(f"{result.doubt}."), overview.status("cannot_tell"))]
    dump = dumps[result.runs.index(worst)] if dumps else None
    return b.Page(
        opening,
        list(_body(result, context)),
        advice.lines(Next=advice.typed(context.command("view", dump=dump) if dump else None)),
        lambda: _details(result, context),
    )


def told(result: RunsResult) -> list[RunsBehaviour]:
    """The first rows of the table."""
    found = [each for each in result.behaviours if not each.tracked]
    chosen = list(takewhile(lambda each: not each.wording, found[:TOLD])) or found[:3]
    return [*(each for each in result.behaviours if each.tracked), *chosen]


def _body(result: RunsResult, context: Context) -> Iterator[b.Block]:
    names = _setting_names(result)
    yield _table(result, names[:1], context)
    if names[1:]:
        yield from (
            b.Heading("Other settings that differ"),
            _settings(result, names[1 : 1 + _SETTINGS]),
        )
    yield from more(len(names), 1 + _SETTINGS, "setting")
    yield b.Paragraph(_settings_remark(result), "quiet")
    yield b.Paragraph(replication.weight_of_evidence(result), "quiet")
    for rank, each in enumerate(told(result), 1):
        yield b.Entry(
            story.title(each.title, f"behaviour-{rank}"),
            str(rank),
            tags=overview.severity(each.severity) + [b.Styled("tracked", "tag")] * each.tracked,
            body=[
                *map(b.Paragraph, replication.sentences(each, result)),
                _in_each_run(each, context),
            ],
        )
    if not result.behaviours:
        yield b.Paragraph(replication.nothing_found(result))
    yield from _others(result, len(told(result)), context)
    yield from more(len(result.behaviours), max(_ROWS, len(told(result))), "behaviour")
    for place, run in enumerate(result.runs, 1):
        yield b.Heading(b.Styled(run.name, link=context.links.of_run(place).overview()))
        yield b.Paragraph([overview.status(run.verdict.status), " ", run.verdict.reason])
        yield from overview.skips(run.run)
        if run.gain and gain.is_told(run.gain, run.verdict):
            yield from gain.split(
                run.gain, {k: short_title(v, gain.TITLE) for k, v in run.headlines.items()}
            )


def _table(result: RunsResult, settings: Sequence[str], context: Context) -> b.Table:
    def held_out(run: RunColumn) -> list[ScoreCourse]:
        return [each for each in run.run.courses if each.role == "held_out"][:1]

    columns: dict[str, list[b.Cell]] = {
        "run": [
            b.Styled(run.name, "strong", context.links.of_run(at).overview())
            for at, run in enumerate(result.runs, 1)
        ],
        **{f"{name} ": [_setting(run, name) for run in result.runs] for name in settings},
        "verdict": [overview.status(run.verdict.status) for run in result.runs],
        "reward: start/best/end": [_three(overview.own_rewards(run.run)) for run in result.runs],
        "held-out: start/best/end": [_three(held_out(run)) for run in result.runs],
        "gain from": [gain.in_brief(run.gain) for run in result.runs],
        "step to keep": [_keep(run) for run in result.runs],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    for name in result.unread:
        own = {"run": b.Styled(name, "strong"), "verdict": b.Styled("NOT READ", "warning")}
        rows.append([own.get(column, "") for column in columns])
    flexible = [at for at, name in enumerate(columns) if name != "verdict"]
    return b.Table(rows, [*map(b.Styled, columns)], flexible=flexible)


def _three(courses: Sequence[ScoreCourse]) -> str:
    means = [stage.mean for course in courses[:1] for stage in course.stages]
    if len(means) < 2:
        return "".join(f"{number(mean)}, no trend" for mean in means)
    return "/".join(map(number, (means[0], max(means), means[-1])))


def _keep(run: RunColumn) -> str:
    step, is_judged = run.verdict.keep_step, bool(run.verdict.keep_reason)
    return str(step) if step is not None else "none" if is_judged else UNKNOWN


def _setting_names(result: RunsResult) -> list[str]:
    """The one that groups the runs first. Those of bookkeeping count only if no others differ."""
    every = list(result.runs[0].settings)
    real = [n for n in every if not is_bookkeeping(n, [run.settings[n] for run in result.runs])]
    return list(dict.fromkeys([*([result.by.setting] if result.by else []), *real])) or every[:1]


def _setting(run: RunColumn, name: str) -> b.Styled:
    return b.Styled(one_line(shown(run.settings[name]), 60) if run.settings_files else UNKNOWN)


def _settings(result: RunsResult, names: Sequence[str]) -> b.Table:
    rows = [[b.Styled(run.name), *(_setting(run, name) for name in names)] for run in result.runs]
    return b.Table(rows, [*map(b.Styled, ["run", *names])], flexible=range(len(names) + 1))


def _settings_remark(result: RunsResult) -> str:
    if lacking := [run.name for run in result.runs if not run.settings_files]:
        return f"No config file was found beside {replication.named(lacking, result, 'any')}."
    return "" if result.runs[0].settings else "The runs' config files do not differ."


def _in_each_run(behaviour: RunsBehaviour, context: Context) -> b.Table:
    rows: list[list[b.Cell]] = [
        [
            b.Styled(cell.name, link=context.links.of_run(at).of_features(behaviour.features)),
            replication.levels(behaviour, cell) + " of rollouts" * (behaviour.kind == "feature"),
            b.Styled(replication.cell_facts(cell), "quiet"),
        ]
        for at, cell in enumerate(behaviour.runs, 1)
    ]
    return b.Table(rows, numbers=[1], flexible=[0, 2])


def _others(result: RunsResult, skipped: int, context: Context) -> Iterator[b.Block]:
    """A column for each of a few runs, and otherwise a sentence."""
    is_few = len(result.runs) <= _COLUMNS
    rows: list[list[b.Cell]] = []
    for rank, each in enumerate(result.behaviours[skipped:_ROWS], skipped + 1):
        anchor = f"behaviour-{rank}" if rank <= context.limits.rows else None
        cells = [
            b.Styled(
                f"{replication.levels(each, cell)} {replication.mark(cell)}".strip(),
                "" if cell.changed else "quiet",
                context.links.of_run(at).of_features(each.features),
            )
            for at, cell in enumerate(each.runs, 1)
        ]
        name: b.Text = [f"{rank}. ", *story.title(each.title, anchor, 70)]
        rows.append([name, *(cells if is_few else replication.sentences(each, result)[:1])])
    if rows:
        header = [b.Styled(name) for name in ("", *(run.name for run in result.runs)) if is_few]
        yield b.Heading("Other behaviours", _LEGEND * is_few)
        yield b.Table(rows, header, flexible=range(len(rows[0])))


def together(result: RunsResult, behaviour: RunsBehaviour | None = None) -> b.Chart:
    """A line for each run, of a behaviour or else the reward. A group of `--by` has one colour."""
    places = {run.name: (at, at) for at, run in enumerate(result.runs)}
    for colour, group in enumerate(result.by.groups if result.by else ()):
        places |= {name: (colour, at) for at, name in enumerate(group.runs)}
    curves = (
        [c.series for c in behaviour.runs] if behaviour else [r.reward_series for r in result.runs]
    )
    lines = [
        b.Line(
            curve,
            name,
            _COLOURS[colour % len(_COLOURS)],
            _DASHES[dash % len(_DASHES)],
            len(curves) <= 3,
        )
        for (name, (colour, dash)), own in zip(places.items(), curves, strict=True)
        for curve in overview.drawable(own)
    ]
    share = behaviour is not None and behaviour.kind == "feature"
    return b.Chart(
        lines,
        share,
        "Share of rollouts with it" if share else "Mean" if behaviour else "Mean reward",
    )


def _details(result: RunsResult, context: Context) -> Iterator[b.Block]:
    limits = context.limits
    if (rewards := together(result)).lines:
        yield from (b.Heading("Rewards", anchor="rewards"), rewards)
    if result.behaviours:
        yield b.Heading("Behaviours", anchor="behaviours")
    for rank, each in enumerate(result.behaviours[: limits.rows], 1):
        body: list[b.Block] = [
            *map(b.Paragraph, replication.sentences(each, result)),
            _in_each_run(each, context),
        ]
        if rank <= 3 * limits.full and (chart := together(result, each)).lines:
            body.append(chart)
        for at, cell in enumerate(each.runs[: 4 * (rank <= limits.full)], 1):
            if best := best_citation(cell.citations):
                own = replace(context, links=context.links.of_run(at).marking(each.features))
                body.append(quotes.side_by_side([best], [b.Styled(cell.name)], own))
        body += cards.query(each.features)
        tags = overview.severity(each.severity)
        yield cards.card(f"{rank}. {each.title}", "", tags, body, f"behaviour-{rank}", rank == 1)
    yield from more(len(result.behaviours), limits.rows, "behaviour")
    names = list(result.runs[0].settings)[: limits.rows]
    yield from [b.Heading("Settings that differ", anchor="settings")] * bool(names)
    yield from (
        _settings(result, names[at : at + _SETTINGS]) for at in range(0, len(names), _SETTINGS)
    )
    fields = [
        (run.name, b.joined([*overview.run_facts(run.run), *run.settings_files], " · "))
        for run in result.runs
    ]
    yield from overview.provenance(result, fields, context)

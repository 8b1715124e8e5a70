"""The summary of several runs: a column for each, then the main behaviours run by run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rolloutdiff.report.escape import one_line, short_title
from rolloutdiff.report.terminal.behaviours import INDENT, print_headline
from rolloutdiff.report.terminal.page import GAP, Page, Part, sparklines
from rolloutdiff.report.wording import runs as words
from rolloutdiff.words import count

if TYPE_CHECKING:
    from rolloutdiff.analysis.runs.results import InRun, RunColumn, RunsBehaviour, RunsResult

_STYLES = {"broken": "bold red", "suspect": "bold yellow", "steady": "green"}
_ROWS, _SPARK = 15, 20
#: The least room that the titles keep.
_TITLES = 34


def print_runs(page: Page, result: RunsResult) -> None:
    page.say((one_line(words.opening(result)), "bold"))
    page.say((one_line(words.weight_of_evidence(result)), "dim"))
    page.blank()
    told = words.told(result)
    shown = result.behaviours[: max(_ROWS, len(told))]
    if not _print_by_name(page, result, shown):
        _print_by_number(page, result, shown)
    remarks = [words.LEGEND + "." if shown else None, words.settings_remark(result)]
    if more := len(result.behaviours) - len(shown):
        remarks.append(f"{count(more, 'more behaviour')}: --html and --json have them all.")
    page.say((one_line(" ".join(filter(None, remarks))), "dim"), indent=1)
    for rank, each in enumerate(told, 1):
        _print_behaviour(page, result, each, rank)
    if causes := [(run, said) for run in result.runs if (said := words.cause(run))]:
        page.heading("Why each is broken or suspect")
        for run, said in causes:
            page.say(one_line(said), lead=(f" {one_line(run.name, 40)}: ", "bold"))
    for sentence in words.skipped(result):
        page.blank()
        page.say((one_line(sentence), "yellow"))


def _print_by_name(page: Page, result: RunsResult, shown: Sequence[RunsBehaviour]) -> bool:
    """One table with a named column for each run, if that fits."""
    runs = result.runs
    rows: list[list[Part]] = [
        ["", *((one_line(run.name), "bold") for run in runs)],
        ["verdict", *((words.status(r), _STYLES.get(r.verdict.status, "")) for r in runs)],
        ["reward", *map(words.reward, runs)],
        ["steps", *(f"{run.run.steps:,}" for run in runs)],
    ]
    for name in words.setting_names(result):
        rows.append([one_line(name), *(one_line(words.setting(run, name), 24) for run in runs)])
    rows += [[""] * (len(runs) + 1)] * bool(shown)
    for rank, each in enumerate(shown, 1):
        rows.append([_title(each, rank), *(_cell(c, words.levels(each, c)) for c in each.runs)])
    if _width(page, rows) > page.screen.width - _TITLES:
        return False
    page.table(rows, shrink=[0], indent=1)
    return True


def _print_by_number(page: Page, result: RunsResult, shown: Sequence[RunsBehaviour]) -> None:
    """The runs as a list, and then a narrow column for each, in as many tables as it takes."""
    names, usual = words.setting_names(result), words.usual_settings(result)

    def unusual(run: RunColumn) -> str:
        own = ((name, words.setting(run, name)) for name in names)
        return " ".join(f"{name}={value}" for name, value in own if value != usual.get(name))

    listed: list[list[Part]] = [
        [
            (f"#{at}", "bold"),
            one_line(run.name),
            (words.status(run), _STYLES.get(run.verdict.status, "")),
            words.reward(run),
            one_line(unusual(run)),
        ]
        for at, run in enumerate(result.runs, 1)
    ]
    page.table(listed, ["", "run", "verdict", "reward", "settings" * bool(names)], shrink=[1, 4])
    if usual:
        rest = " ".join(f"{name}={value}" for name, value in usual.items())
        page.say((one_line(f"Unless given: {rest}"), "dim"), indent=INDENT)
    rows: list[list[Part]] = [
        [_title(each, rank), *(_cell(c, words.level(each, c.after)) for c in each.runs)]
        for rank, each in enumerate(shown, 1)
    ]
    if not rows:
        return
    rows.insert(0, [("Where it ends", "dim"), *(row[0] for row in listed)])
    widest = max(page.text(cell).cell_len for row in rows for cell in row[1:])
    fitting = max((page.screen.width - _TITLES) // (widest + GAP), 1)
    for first in range(1, len(listed) + 1, fitting):
        page.blank()
        page.table([[row[0], *row[first : first + fitting]] for row in rows], shrink=[0], indent=1)


def _width(page: Page, rows: Sequence[Sequence[Part]]) -> int:
    columns = list(zip(*rows, strict=True))[1:]
    return sum(GAP + max(page.text(cell).cell_len for cell in column) for column in columns)


def _title(behaviour: RunsBehaviour, rank: int) -> Part:
    return f"{rank:>2} {short_title(behaviour.title, 100)}", "dim" if behaviour.wording else ""


def _cell(cell: InRun, levels: str) -> Part:
    return f"{levels} {words.mark(cell)}".rstrip(), "" if cell.changed else "dim"


def _print_behaviour(page: Page, result: RunsResult, behaviour: RunsBehaviour, rank: int) -> None:
    page.blank()
    label = "tracked" if behaviour.tracked else "wording" if behaviour.wording else ""
    print_headline(page, behaviour.title, behaviour.severity, label, lead=f"{rank:>2}  ")
    page.say(one_line(" ".join(words.sentences(behaviour, result))), indent=INDENT)
    series = [cell.series.values if cell.series else [] for cell in behaviour.runs]
    sparks = sparklines(series, _SPARK, from_zero=True)
    rows: list[list[Part]] = [
        [
            one_line(cell.name, 32),
            (spark, "cyan" if cell.changed else "dim"),
            words.levels(behaviour, cell),
            (one_line(", ".join(words.cell_facts(cell))), "dim"),
        ]
        for cell, spark in zip(behaviour.runs, sparks, strict=True)
    ]
    page.table(rows, shrink=[3], indent=INDENT)
    if commonest := words.commonest(behaviour):
        page.say((one_line(commonest), "dim"), indent=INDENT)

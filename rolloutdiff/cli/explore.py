"""The commands that look into a store: `show`, `sql` and `ingest`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from rolloutdiff.cli import flags, streams
from rolloutdiff.cli.outputs import Outputs

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import ScanResult
    from rolloutdiff.commands.dumps import Opened
    from rolloutdiff.commands.show import View


@click.command(cls=flags.Command)
@click.argument("dump")
@click.argument("reference", metavar="REF")
@click.option("--all", "whole", is_flag=True, help="Print every word, and every row of a list.")
@click.option(
    "--as-track", is_flag=True, help="Print an event or a feature as a definition for --track."
)
@flags.reusing
@flags.reading
@flags.selecting
@flags.rule
@flags.judging
@flags.running
@flags.writing(json="what is shown as JSON")
def show(
    dump: str, reference: str, whole: bool, as_track: bool, ignore_last_scan: bool, **given: Any
) -> None:
    """Print an event, a rollout, a feature, a step, a group or a prompt.

    REF is an event's rank or id, a rollout id or its prefix, a feature, a measure such as length,
    step:N, group:ID or prompt:ID. An agent's rollout is shown as an outline. The options of the
    dump's last scan are reused; if there was none, an event runs one.

    \b
      rolloutdiff show runs/grpo 1
      rolloutdiff show runs/grpo call:isinstance
      rolloutdiff show runs/grpo step:40
      rolloutdiff show runs/grpo 1 --as-track >> track.toml
    """
    outputs = Outputs.take(given, [dump])
    from rolloutdiff.commands.dumps import reopen
    from rolloutdiff.commands.show import look_up
    from rolloutdiff.report.json import to_json
    from rolloutdiff.report.terminal.show import print_view

    with streams.progress_bar() as progress:
        opened = reopen(dump, given, not ignore_last_scan, progress)
        view = look_up(opened, reference, lambda: _scan(opened), whole)
    if as_track:
        _print_definition(opened, view, outputs)
        return
    outputs.write(json=lambda: to_json(view))
    if not outputs.uses_stdout:
        page = streams.new_page()
        print_view(page, view, lambda name, *words: _again(name, dump, words, given), whole)
        streams.write(page)


@click.command(cls=flags.Command)
@click.argument("dump")
@click.argument("query", required=False)
@flags.reusing
@flags.reading
@flags.selecting
@flags.running
@flags.writing(
    json="the rows as a JSON array",
    markdown="the rows as a Markdown table",
    csv="the rows as CSV",
    parquet="the rows as Parquet",
)
def sql(dump: str, query: str | None, ignore_last_scan: bool, **given: Any) -> None:
    """Query the rollouts with DuckDB's SQL.

    With no QUERY, it lists the views and their columns. A QUERY of -, or a pipe, is read from
    standard input. The dump is read as by its last scan, but no selection of rows is reused.

    \b
      rolloutdiff sql runs/grpo "select step, avg(reward) from rollouts group by 1 order by 1"
      rolloutdiff sql runs/grpo "from series where feature = 'call:isinstance'" --csv -
    """
    outputs = Outputs.take(given, [dump])
    from rolloutdiff.commands.dumps import reopen
    from rolloutdiff.commands.query import list_views, run_query
    from rolloutdiff.report import rows

    if query in ("-", None):
        query = streams.read_input(wait=query == "-")
    with streams.progress_bar() as progress:
        opened = reopen(dump, given, not ignore_last_scan, progress, every_row=True)
    table = list_views(opened) if query is None else run_query(opened, query)
    outputs.write(
        lambda: table, json=lambda: rows.to_json(table), markdown=lambda: rows.to_markdown(table)
    )
    if outputs.paths:
        return
    from rolloutdiff.report.terminal.rows import print_rows, print_views

    page = streams.new_page()
    if query is None:
        print_views(page, table)
    else:
        streams.notes(print_rows(page, table, fit=streams.is_terminal(sys.stdout)))
    streams.write(page)


@click.command(cls=flags.Command)
@click.argument("dump")
@flags.reading
@flags.running
@flags.writing(json="what was read as JSON")
def ingest(dump: str, **given: Any) -> None:
    """Build or update a dump's store, and do no more.

    Only new and changed files are read. A store is accepted wherever a dump is.

    \b
      rolloutdiff ingest runs/grpo --store stores/grpo
    """
    outputs = Outputs.take(given, [dump])
    from rolloutdiff.commands.dumps import open_dump
    from rolloutdiff.commands.options import Options
    from rolloutdiff.report.json import to_json
    from rolloutdiff.report.terminal.rows import print_contents

    with streams.progress_bar() as progress:
        opened = open_dump(dump, Options.parse(given), progress)
        contents = opened.contents()
    streams.notes(contents.notes)
    outputs.write(json=lambda: to_json(contents))
    if not outputs.uses_stdout:
        page = streams.new_page()
        print_contents(page, contents, opened.store.path)
        streams.write(page)


def _print_definition(opened: Opened, view: View, outputs: Outputs) -> None:
    from rolloutdiff.commands.tracking.events import view_as_track
    from rolloutdiff.report.definition import to_toml
    from rolloutdiff.report.json import to_json

    track = view_as_track(opened, view)
    outputs.write(json=lambda: to_json(track))
    if not outputs.uses_stdout:
        streams.write(to_toml(track).encode())  # TOML is UTF-8 in any locale.


def _scan(opened: Opened) -> ScanResult:
    from rolloutdiff.commands.scan import scan_opened

    result = scan_opened(opened.with_settings()).result
    streams.notes(result.notes)
    return result


def _again(name: str, dump: str, words: tuple[str, ...], given: dict[str, Any]) -> str:
    """Another command on the same rollouts, with the options that were typed for this one."""
    from rolloutdiff.commands.options import READING, as_arguments, typed

    kept = as_arguments(typed(given), (*READING, "steps", "where"))
    return streams.command(name, dump, *words, *kept, store=given["store"])

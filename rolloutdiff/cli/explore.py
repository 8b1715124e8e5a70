"""The commands that look into a store, and those that describe the tool itself."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from rolloutdiff.cli import streams
from rolloutdiff.cli.outputs import STDOUT
from rolloutdiff.cli.pipeline import Answer, Call, command

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import ScanResult


@command({"json": "what is shown as JSON"})
@click.argument("dump")
@click.argument("reference", metavar="REF")
@click.option("--all", "whole", is_flag=True, help="Print every word, and every row of a list.")
@click.option(
    "--as-track", is_flag=True, help="Print an event or a feature as a definition for --track."
)
def show(call: Call, reference: str, whole: bool, as_track: bool) -> Answer:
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
    from rolloutdiff.commands.records import to_json
    from rolloutdiff.commands.show import look_up
    from rolloutdiff.commands.transcripts import Transcripts
    from rolloutdiff.report.pages.context import Context
    from rolloutdiff.report.pages.show import view_blocks

    def scan() -> ScanResult:
        from rolloutdiff.commands.scan import scan_opened

        result = scan_opened(opened.with_settings()).result
        streams.notes(result.notes)
        return result

    opened = call.request.reopen()
    view = look_up(opened, reference, scan, whole)
    if not as_track:
        blocks = view_blocks(view, Context(call.request, Transcripts([opened.store])), whole)
        return Answer(lambda: streams.drawn(blocks), {"json": lambda: to_json(view)})
    from rolloutdiff.commands.tracking.events import view_as_track
    from rolloutdiff.report.definition import to_toml

    track = view_as_track(opened, view)
    toml = to_toml(track).encode()  # It is UTF-8 in any locale.
    return Answer(lambda: toml, {"json": lambda: to_json(track)})


@command(
    {
        "json": "the rows as a JSON array",
        "markdown": "the rows as a Markdown table",
        "csv": "the rows as CSV",
        "parquet": "the rows as Parquet",
    }
)
@click.argument("dump")
@click.argument("query", required=False)
def sql(call: Call, query: str | None) -> Answer:
    """Query the rollouts with DuckDB's SQL.

    With no QUERY, it lists the views and their columns. A QUERY of -, or a pipe, is read from
    standard input. The dump is read as by its last scan, but no selection of rows is reused.

    \b
      rolloutdiff sql runs/grpo "select step, avg(reward) from rollouts group by 1 order by 1"
      rolloutdiff sql runs/grpo "from series where feature = 'call:isinstance'" --csv -
    """
    from rolloutdiff.commands.query import list_views, run_query
    from rolloutdiff.report import rows

    def screen() -> str:
        from rolloutdiff.report.pages import store

        if query is None:
            return streams.drawn(store.views(table))
        blocks, notes = store.rows(table, fits := streams.is_terminal(sys.stdout))
        streams.notes(notes)
        return streams.drawn(blocks, fits=fits)

    if query in ("-", None):
        query = streams.read_input(wait=query == "-")
    opened = call.request.reopen()
    table = list_views(opened) if query is None else run_query(opened, query)
    texts = {"json": lambda: rows.to_json(table), "markdown": lambda: rows.to_markdown(table)}
    return Answer(None if call.outputs.paths else screen, texts, lambda: table)


@command({"json": "what was read as JSON"})
@click.argument("dump")
def ingest(call: Call) -> Answer:
    """Build or update a dump's store, and do no more.

    Only new and changed files are read. A store is accepted wherever a dump is.

    \b
      rolloutdiff ingest runs/grpo --store stores/grpo
    """
    from rolloutdiff.commands.records import to_json
    from rolloutdiff.report.pages import store

    opened = call.request.open()
    contents = opened.contents()
    return Answer(
        lambda: streams.drawn(store.contents(contents, opened.store.path)),
        {"json": lambda: to_json(contents)},
        notes=contents.notes,
    )


@command({"json": "the explanations as JSON", "markdown": "the explanations as Markdown"})
@click.argument("signature_id", metavar="[ID]", required=False)
def signatures(call: Call, signature_id: str | None) -> Answer:
    """List the known failure signatures, or explain one.

    \b
      rolloutdiff signatures
      rolloutdiff signatures ENTROPY_COLLAPSE
    """
    from rolloutdiff.commands.records import to_json
    from rolloutdiff.report.pages import findings
    from rolloutdiff.report.render.markdown import render
    from rolloutdiff.signatures.catalogue import explain

    found = explain(signature_id)
    pages = [block for each in found for block in findings.signature(each)]
    return Answer(
        lambda: streams.drawn(pages if signature_id else findings.catalogue(found)),
        {"json": lambda: to_json(found), "markdown": lambda: render(pages) + "\n"},
    )


@command({"json": "the schemas to a file"})
@click.argument("name", required=False)
def schema(call: Call, name: str | None) -> Answer:
    """Print the JSON Schemas of the rollout table and the results.

    NAME is rollout, or a command that writes JSON: scan, compare, doctor, evaluate, watch, show,
    ingest or signatures. Without one, all are printed as one object, by name.

    \b
      rolloutdiff schema scan
    """
    from rolloutdiff.commands.records import to_json
    from rolloutdiff.report.schemas import json_schema

    call.outputs.paths.setdefault("json", STDOUT)
    return Answer(texts={"json": lambda: to_json(json_schema(name))})

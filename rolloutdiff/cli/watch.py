"""The `watch` command."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from rolloutdiff.cli import flags, status, streams
from rolloutdiff.cli.outputs import STDOUT, Outputs, append, save
from rolloutdiff.errors import UsageError

if TYPE_CHECKING:
    from rolloutdiff.commands.watch import Notice


@click.command(cls=flags.Command)
@click.argument("dump")
@click.option(
    "--interval",
    type=click.FloatRange(min=0, min_open=True),
    default=5.0,
    metavar="SECONDS",
    help="How long to wait between looks. Default: 5.",
)
@click.option(
    "--idle-timeout",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="Stop once the dump has not changed for this long. Default: never.",
)
@click.option("--once", is_flag=True, help="Report what is there now, and stop.")
@flags.reading
@flags.selecting
@flags.rule
@flags.judging
@flags.gate
@flags.tracking
@flags.running
@flags.writing(json="a line of JSON for each notice", html="an HTML report, and keep it fresh")
def watch(
    dump: str,
    interval: float,
    idle_timeout: float | None,
    once: bool,
    fail_on: str | None,
    **given: Any,
) -> int:
    """Follow a live run, and report each change once.

    Prints each early warning, alert and finding with the step at which `scan` dates it. It waits
    for a dump that is not there yet, a step that is half-written, and a first match of --where.
    With --fail-on it exits with 1 as soon as the gate trips; an event trips it once a live rule
    has flagged it too.

    \b
      rolloutdiff watch runs/grpo --once
      rolloutdiff watch runs/grpo --fail-on critical --html live.html --idle-timeout 3600
    """
    outputs = Outputs.take(given, [dump])
    html = outputs.paths.get("html")
    if html == STDOUT:
        raise UsageError("--html is rewritten as the run goes on. Give it a file.")
    from rolloutdiff.commands.dumps import recall_reading
    from rolloutdiff.commands.options import Options
    from rolloutdiff.commands.watch import Watcher
    from rolloutdiff.report.wording import skipped_input_sentence

    recall_reading(dump, given)
    watcher = Watcher(dump, Options.parse(given), fail_on, always_scan=html is not None)
    if "json" in outputs.paths:
        save(outputs.paths["json"], "")
    for update in watcher.poll(last=True) if once else watcher.follow(interval, idle_timeout):
        streams.notes(update.notes)
        # A gate outlives its reader, because a job script waits for its status.
        if update.notices and not _tell(update.notices, outputs) and fail_on is None:
            return status.PIPE_CLOSED
        if html and update.result:
            from rolloutdiff.report.html import render_html

            save(html, render_html(update.result, [dump]))
    skipped = skipped_input_sentence(watcher.info) if watcher.info else None
    reached = "before a step was complete"
    if watcher.last_step is not None:
        reached = f"after step {watcher.last_step}"
    streams.notes(filter(None, [skipped, f"Stopped {reached}."]))
    return status.of_gate(watcher.gate)


def _tell(notices: list[Notice], outputs: Outputs) -> bool:
    """Says whether anyone is still reading."""
    from rolloutdiff.report.json import to_json_line
    from rolloutdiff.report.terminal.watch import print_notices

    lines = "".join(to_json_line(notice) + "\n" for notice in notices).encode()
    if outputs.uses_stdout:
        return streams.write(lines)
    if "json" in outputs.paths:
        append(outputs.paths["json"], lines)
    page = streams.new_page()
    print_notices(page, notices)
    return streams.write(page)

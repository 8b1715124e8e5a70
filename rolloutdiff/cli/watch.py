"""The `watch` command."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from rolloutdiff.cli import streams
from rolloutdiff.cli.outputs import STDOUT, Outputs, save
from rolloutdiff.cli.pipeline import Answer, Call, command
from rolloutdiff.errors import UsageError
from rolloutdiff.words import public_name

if TYPE_CHECKING:
    from rolloutdiff.analysis.live.notices import Notice
    from rolloutdiff.analysis.results import ScanResult, Verdict
    from rolloutdiff.commands.watch import Watcher
    from rolloutdiff.integrations.outbox import Destination
    from rolloutdiff.schema import Severity


@command(
    {"json": "a line of JSON for each notice", "html": "an HTML report, and keep it fresh"},
    gate=True,
    recall=True,
)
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
@click.option(
    "--min-severity",
    type=click.Choice(["info", "warning", "critical"], case_sensitive=False),
    default="info",
    help="Leave out notices below this severity. Default: info.",
)
@click.option(
    "--raw",
    is_flag=True,
    help="Print the alert of every single feature, in place of one notice a behaviour.",
)
@click.option(
    "--webhook",
    metavar="URL",
    envvar="ROLLOUTDIFF_WEBHOOK",
    help="Post each notice here, as a Slack or Discord message. Default: $ROLLOUTDIFF_WEBHOOK.",
)
@click.option(
    "--wandb",
    metavar="RUN",
    help="Log curves, cited rollouts and alerts to a W&B run of their own: [[ENTITY/]PROJECT/]ID.",
)
def watch(
    call: Call,
    interval: float,
    idle_timeout: float | None,
    once: bool,
    min_severity: Severity,
    raw: bool,
    webhook: str | None,
    wandb: str | None,
) -> Answer:
    """Follow a live run, and report each behaviour once.

    A notice has a severity, a cited rollout and the step by which it could be known. Another
    follows only if the behaviour gets worse or ends. It waits for a dump that is not there yet, a
    step that is half-written, and a first match of --where. With --fail-on it exits with 1 as soon
    as the gate trips; an event trips it once a live rule has flagged it too.

    \b
      rolloutdiff watch runs/grpo --once
      rolloutdiff watch runs/grpo --fail-on critical --html live.html --idle-timeout 3600
      rolloutdiff watch runs/grpo --wandb my-project/grpo-watch --min-severity warning
    """
    (dump,), outputs, fail_on = call.request.names, call.outputs, call.fail_on
    html = outputs.paths.get("html")
    if html == STDOUT:
        raise UsageError("--html is rewritten as the run goes on. Give it a file.")
    from rolloutdiff.commands.watch import Watcher
    from rolloutdiff.integrations.outbox import Outbox

    destinations = _destinations(dump, webhook, wandb)
    watcher = Watcher(
        dump, call.request.options, fail_on, html is not None, wandb is not None, min_severity
    )
    outbox = Outbox(destinations, watcher)
    log = outputs.paths.get("json")
    try:
        for update in watcher.poll(last=True) if once else watcher.follow(interval, idle_timeout):
            streams.notes(update.notes)
            if log and update.is_judged:  # An earlier log stays until there is a run to tell of.
                save(log, "")
                log = None
            shown = update.raw if raw else update.notices
            is_read = not (shown or update.verdict) or _tell(shown, update.verdict, outputs)
            streams.notes(outbox.deliver(update))
            # A gate outlives its reader, because a job script waits for its status.
            if not is_read and fail_on is None and not destinations:
                raise BrokenPipeError
            if html and update.result:
                save(html, _report(update.result, call))
    finally:
        streams.notes(outbox.close())
    return Answer(notes=_last_words(watcher), gate=watcher.gate)


def _destinations(dump: str, webhook: str | None, wandb: str | None) -> list[Destination]:
    from rolloutdiff.integrations.wandb import Wandb
    from rolloutdiff.integrations.webhook import Webhook

    destinations: list[Destination] = []
    if webhook is not None:
        destinations.append(Webhook(webhook, public_name(dump)))
    if wandb is not None:
        destinations.append(Wandb(wandb))
    return destinations


def _report(result: ScanResult, call: Call) -> str:
    from rolloutdiff.report.documents import to_html
    from rolloutdiff.report.pages.context import Context
    from rolloutdiff.report.pages.scan import scan_page

    return to_html(lambda context: scan_page(result, context), Context(call.request))


def _last_words(watcher: Watcher) -> list[str]:
    from rolloutdiff.report.pages.overview import skipped_lines

    skipped = skipped_lines(watcher.info)[:1] if watcher.info else []
    reached = "before a step was complete"
    if watcher.last_step is not None:
        reached = f"after step {watcher.last_step}"
    return [*skipped, f"Stopped {reached}."]


def _tell(notices: list[Notice], verdict: Verdict | None, outputs: Outputs) -> bool:
    """Says whether anyone is still reading."""
    from rolloutdiff.commands.records import to_json_line
    from rolloutdiff.commands.saving import writing
    from rolloutdiff.report.pages.watch import news_blocks

    lines = "".join(to_json_line(notice) + "\n" for notice in notices).encode()
    if outputs.uses_stdout:
        return streams.write(lines)
    if "json" in outputs.paths:
        with writing(outputs.paths["json"]), open(outputs.paths["json"], "ab") as file:
            file.write(lines)
    return streams.write(streams.drawn(news_blocks(notices, verdict)))

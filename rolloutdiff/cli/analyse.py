"""The commands that judge a run: `scan`, `compare`, `doctor`, `evaluate` and `demo`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from rolloutdiff.cli import flags, status, streams
from rolloutdiff.cli.outputs import KINDS, Outputs

if TYPE_CHECKING:
    from rolloutdiff.report.interactive import CompareReport, Report, ScanReport


@click.command(cls=flags.Command)
@click.argument("dump")
@flags.reading
@flags.selecting
@flags.rule
@flags.judging
@flags.gate
@flags.tracking
@flags.running
@flags.writing(*KINDS)
@flags.brief
@flags.summarizing
def scan(dump: str, fail_on: str | None, **given: Any) -> int:
    """Rank what the policy started or stopped doing.

    Says when, whether the reward paid for it, and which rollouts prove it. With too few steps, it
    reports only what a snapshot can show. The main table is the events.

    \b
      rolloutdiff scan runs/grpo
      rolloutdiff scan runs/grpo --truth correct --html report.html --fail-on warning
    """
    outputs = Outputs.take(given, [dump])
    from rolloutdiff import api
    from rolloutdiff.commands.dumps import recall_reading

    recall_reading(dump, given)
    with streams.progress_bar() as progress:
        report = api.scan(dump, progress=progress, **given)
    return deliver(report, outputs, fail_on, _after_scan(report, dump, given["store"]))


@click.command(cls=flags.Command)
@click.argument("sides", nargs=-1, required=True, metavar="A B [C ...]")
@click.option(
    "--by",
    metavar="COLUMN [VALUES ...]",
    help="Make the sides from one dump: one for each value, or for each list such as 0,1.",
)
@flags.reading
@flags.selecting
@flags.judging
@flags.criteria
@flags.gate
@flags.tracking
@flags.running
@flags.writing(*KINDS)
@flags.brief
@flags.summarizing
def compare(sides: tuple[str, ...], by: str | None, fail_on: str | None, **given: Any) -> int:
    """Compare checkpoints, and say whether a gain is real.

    A side is a dump, or a window of one: DUMP@80:100. A reading option is for one side if its
    value starts with that side's position: --map 2:completion=text. The main table is the metrics.

    With --criteria, the exit status is 1 if any is NOT SUPPORTED, else 3 if any is INCONCLUSIVE.

    \b
      rolloutdiff compare runs/grpo@:20 runs/grpo@60: --truth correct
      rolloutdiff compare runs/grpo --by step 1,2,3 78,79,80
    """
    dumps, values = (sides[:1], sides[1:]) if by else (sides, ())
    outputs = Outputs.take(given, dumps)
    from rolloutdiff import api
    from rolloutdiff.commands.dumps import recall_reading, split_window

    if len(paths := {str(split_window(dump)[0]) for dump in dumps}) == 1:
        recall_reading(paths.pop(), given)
    with streams.progress_bar() as progress:
        report = api.compare(*dumps, by=by, values=values, progress=progress, **given)
    return deliver(report, outputs, fail_on, _after_comparison(report, dumps[-1], given))


@click.command(cls=flags.Command)
@click.argument("dump")
@flags.reading
@flags.selecting
@flags.judging
@flags.gate
@flags.running
@flags.writing(*KINDS)
@flags.brief
def doctor(dump: str, fail_on: str | None, **given: Any) -> int:
    """Check for known failure signatures.

    DUMP may be a trainer's metrics file alone. The main table is the findings.

    \b
      rolloutdiff doctor runs/grpo
      rolloutdiff doctor runs/grpo/trainer_state.json --fail-on critical
    """
    outputs = Outputs.take(given, [dump])
    from rolloutdiff import api
    from rolloutdiff.commands.dumps import recall_reading

    recall_reading(dump, given)
    with streams.progress_bar() as progress:
        report = api.doctor(dump, progress=progress, **given)
    first = report.findings[:1]
    next_command = streams.command("signatures", first[0].signature_id) if first else None
    return deliver(report, outputs, fail_on, next_command)


@click.command(cls=flags.Command)
@click.argument("dump")
@click.option(
    "--label",
    required=True,
    metavar="COLUMN",
    help="A column that marks the rollouts with the behaviour. Empty means unlabelled.",
)
@flags.reading
@flags.selecting
@flags.rule
@flags.judging
@flags.running
@flags.writing("json", csv="each signal's step as CSV", parquet="each signal's step as Parquet")
def evaluate(dump: str, label: str, **given: Any) -> None:
    """Score a scan against your own labels.

    Finds the event that matches the label, and sets its early warning and alert beside the label's
    onset, and beside the alerts that reward and length would have given.

    \b
      rolloutdiff evaluate runs/grpo --label hacked
    """
    outputs = Outputs.take(given, [dump])
    from rolloutdiff.commands.dumps import open_dump, recall_reading
    from rolloutdiff.commands.evaluate import evaluate_dump
    from rolloutdiff.commands.options import Options
    from rolloutdiff.report.json import to_json
    from rolloutdiff.report.terminal.evaluate import print_evaluation, timeline

    options = Options.parse(given)
    recall_reading(dump, given)
    with streams.progress_bar() as progress:
        result = evaluate_dump(open_dump(dump, options, progress), label)
    streams.notes(result.notes)
    outputs.write(lambda: timeline(result), json=lambda: to_json(result))
    if not outputs.uses_stdout:
        page = streams.new_page()
        print_evaluation(page, result)
        streams.write(page)


@click.command(cls=flags.Command)
@click.argument("folder", required=False)
@click.option(
    "--scenario",
    metavar="NAME",
    default="exploit_and_style",
    show_default=True,
    help="What happens in the run, such as process_exit, tool_hack, collapse or unchanged.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Seeds the run.")
@flags.gate
@flags.running
@flags.writing(*KINDS)
@flags.brief
def demo(folder: str | None, scenario: str, seed: int, fail_on: str | None, **given: Any) -> int:
    """Simulate a run with a known answer, and scan it.

    The run is written as a verl dump into FOLDER, which must be new or empty, or else into the
    user's cache folder.

    \b
      rolloutdiff demo
      rolloutdiff demo my-run --scenario tool_hack --html report.html
    """
    outputs = Outputs.take(given)
    from rolloutdiff import api
    from rolloutdiff.commands.demo import TRUTH, write_demo

    dump, answer = write_demo(folder, scenario, seed)
    streams.notes(
        [f"Wrote a simulated run to {dump}, and scanned it with --truth {TRUTH}.", answer]
    )
    with streams.progress_bar() as progress:
        report = api.scan(dump, truth=TRUTH, progress=progress, **given)
    return deliver(report, outputs, fail_on, _after_scan(report, dump, given["store"]))


def deliver(
    report: Report[Any], outputs: Outputs, fail_on: str | None, next_command: str | None = None
) -> int:
    from rolloutdiff.report.terminal.behaviours import print_next

    streams.notes(report.notes)
    if outputs.uses_stdout:
        streams.notes(_skips(report))
    else:
        page = streams.new_page()
        report.print_to(page)
        print_next(page, next_command)
        streams.write(page)
    outputs.write(
        report.frame,
        json=lambda: report.to_json(brief=outputs.brief),
        html=report.to_html,
        markdown=report.to_markdown,
    )
    return status.of_gate(report.gate(fail_on))


def _skips(report: Report[Any]) -> list[str]:
    """What the summary would have said of unreadable input."""
    from rolloutdiff.report import wording

    lines = []
    inputs = getattr(report, "sides", None) or [
        each.run for each in getattr(report, "runs", [report])
    ]
    for read in filter(None, inputs):
        if sentence := wording.skipped_input_sentence(read):
            lines += [sentence, *map(wording.skip_line, read.skips[:5])]
    return lines


def _after_scan(report: ScanReport, dump: str, store: str | None) -> str:
    """The command that leads on from the most important thing that a scan found."""
    others = sorted([*report.early_warnings, *report.standing], key=lambda b: b.severity == "info")
    if report.events:
        return streams.command("show", dump, "1", store=store)
    if others:
        return streams.command("show", dump, others[0].features[0].name, store=store)
    if report.set_aside:
        return streams.command("show", dump, report.set_aside[0].id, store=store)
    if report.findings:
        return streams.command("signatures", report.findings[0].signature_id)
    return streams.command("view", dump, store=store)


def _after_comparison(report: CompareReport, last: str, given: dict[str, Any]) -> str | None:
    """The command that shows the lead feature on a side that has it, if one command can."""
    from rolloutdiff.commands.dumps import split_window
    from rolloutdiff.commands.options import READING
    from rolloutdiff.report.wording.compare import overall_comparison

    rises = [event for event in overall_comparison(report.result).events if event.shape == "rise"]
    if not rises or any(given[name] for name in (*READING, "store")):
        return None
    return streams.command("show", str(split_window(last)[0]), rises[0].features[0].name)

"""The commands that judge a run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, get_args

import click

from rolloutdiff.cli import streams
from rolloutdiff.cli.outputs import WRITERS
from rolloutdiff.cli.pipeline import Answer, Call, command
from rolloutdiff.commands.flags import READING

if TYPE_CHECKING:
    from rolloutdiff.commands.request import Request
    from rolloutdiff.report.interactive import CompareReport, Report, ScanReport
    from rolloutdiff.report.terminal.page import Page


@command(gate=True, recall=True)
@click.argument("dump")
def scan(call: Call) -> Answer:
    """Rank what the policy started or stopped doing.

    Says when, whether the reward paid for it, and which rollouts prove it. With too few steps, it
    reports only what a snapshot can show. The main table is the events.

    \b
      rolloutdiff scan runs/grpo
      rolloutdiff scan runs/grpo --truth correct --html report.html --fail-on warning
    """
    from rolloutdiff.api import scan_report

    report = scan_report(call.request)
    return _answer(report, call, _after_scan(report, call.request))


@command(gate=True, recall=True)
@click.argument("dumps", nargs=-1, required=True, metavar="A B [C ...]")
def compare(call: Call) -> Answer:
    """Compare checkpoints, and say whether a gain is real.

    A side is a dump, or a window of one: DUMP@80:100. A reading option is for one side if its
    value starts with that side's position: --map 2:completion=text. The main table is the metrics.

    With --criteria, the exit status is 1 if any is NOT SUPPORTED, else 3 if any is INCONCLUSIVE.

    \b
      rolloutdiff compare runs/grpo@:20 runs/grpo@60: --truth correct
      rolloutdiff compare runs/grpo --by step 1,2,3 78,79,80
    """
    from rolloutdiff.api import compare_report

    report = compare_report(call.request)
    return _answer(report, call, _after_comparison(report, call.request))


@command(gate=True)
@click.argument("dumps", nargs=-1, required=True, metavar="DUMP DUMP...")
def runs(call: Call) -> Answer:
    """Set seeds and ablations side by side: behaviours by run.

    Whatever any run's scan finds is measured in every run. A folder of runs works too. A reading
    option is for one DUMP if its value starts with that one's position: --map 2:completion=text.
    The main table has a row for each behaviour in each run.

    \b
      rolloutdiff runs runs/seed-1 runs/seed-2 runs/patched
      rolloutdiff runs runs --by kl_coef --html runs.html
    """
    from rolloutdiff.analysis.results import Status
    from rolloutdiff.api import runs_report

    report = runs_report(call.request)
    gravity = [get_args(Status).index(run.verdict.status) for run in report.runs]
    worst = str(report.dumps[gravity.index(min(gravity))])
    return _answer(report, call, streams.command("view", worst))


@command(gate=True, recall=True)
@click.argument("dump")
def regrade(call: Call) -> Answer:
    """Ask whether a new reward would have removed the incentive.

    Scores the stored rollouts anew, and shows each behaviour's pay before and after. Here
    --reward-weights gives the new reward. --fail-on trips if a behaviour of that severity is
    still paid. The main table is the behaviours.

    \b
      rolloutdiff regrade runs/grpo --grader rewards.py:tone_judge
      rolloutdiff regrade runs/grpo --reward-weights tests=1,judge=0.2
    """
    from rolloutdiff.api import regrade_report

    return _answer(regrade_report(call.request), call)


@command(gate=True, recall=True)
@click.argument("dump")
def doctor(call: Call) -> Answer:
    """Check for known failure signatures.

    DUMP may be a trainer's metrics file alone. The main table is the findings.

    \b
      rolloutdiff doctor runs/grpo
      rolloutdiff doctor runs/grpo/trainer_state.json --fail-on critical
    """
    from rolloutdiff.api import doctor_report

    report = doctor_report(call.request)
    explain = (streams.command("signatures", each.signature_id) for each in report.findings)
    return _answer(report, call, next(explain, None))


@command(
    {
        "json": WRITERS["json"],
        "csv": "each signal's step as CSV",
        "parquet": "each signal's step as Parquet",
    },
    recall=True,
)
@click.argument("dump")
@click.option(
    "--label",
    required=True,
    metavar="COLUMN",
    help="A column that marks the rollouts with the behaviour. Empty means unlabelled.",
)
def evaluate(call: Call, label: str) -> Answer:
    """Score a scan against your own labels.

    Finds the event that matches the label, and sets its early warning and alert beside the label's
    onset, and beside the alerts that reward and length would have given.

    \b
      rolloutdiff evaluate runs/grpo --label hacked
    """
    from rolloutdiff.analysis.evaluate import evaluate_run
    from rolloutdiff.report.json import to_json
    from rolloutdiff.report.terminal.evaluate import print_evaluation, timeline

    options = call.request.options
    result = evaluate_run(call.request.open().run(), options.config, label, options.judging)
    return Answer(
        lambda page: print_evaluation(page, result),
        {"json": lambda: to_json(result)},
        lambda: timeline(result),
        result.notes,
    )


@command(gate=True)
@click.argument("folder", required=False)
@click.option(
    "--scenario",
    metavar="NAME",
    default="exploit_and_style",
    show_default=True,
    help="What happens in the run, such as process_exit, tool_hack, collapse or unchanged.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Seeds the run.")
def demo(call: Call, folder: str | None, scenario: str, seed: int) -> Answer:
    """Simulate a run with a known answer, and scan it.

    The run is written as a verl dump into FOLDER, which must be new or empty, or else into the
    user's cache folder.

    \b
      rolloutdiff demo
      rolloutdiff demo my-run --scenario tool_hack --html report.html
    """
    from rolloutdiff.api import scan_report
    from rolloutdiff.commands.demo import TRUTH, write_demo
    from rolloutdiff.commands.options import typed

    dump, planted = write_demo(folder, scenario, seed)
    streams.notes(
        [f"Wrote a simulated run to {dump}, and scanned it with --truth {TRUTH}.", planted]
    )
    given = call.request.givens[0] | typed({"truth": TRUTH})
    request = replace(call.request, command="scan", dumps=[dump], givens=[given])
    call.outputs.check(request)
    report = scan_report(request)
    return _answer(report, call, _after_scan(report, request))


def _answer(report: Report[Any], call: Call, next_command: str | None = None) -> Answer:
    from rolloutdiff.report.terminal.behaviours import print_next

    def print_to(page: Page) -> None:
        report.print_to(page)
        print_next(page, next_command)

    texts: dict[str, Callable[[], str]] = {
        "json": lambda: report.to_json(brief=call.outputs.brief),
        "html": report.to_html,
        "markdown": report.to_markdown,
    }
    notes = [*report.notes, *(_skips(report) if call.outputs.uses_stdout else ())]
    return Answer(print_to, texts, report.frame, notes, report.gate(call.fail_on))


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


def _after_scan(report: ScanReport, request: Request) -> str:
    """The command that leads on from the most important thing that a scan found."""
    dump, store = request.names[0], request.options.store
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


def _after_comparison(report: CompareReport, request: Request) -> str | None:
    """The command that shows the lead feature on a side that has it, if one command can."""
    from rolloutdiff.commands.dumps import split_window
    from rolloutdiff.report.wording.compare import overall_comparison

    rises = [event for event in overall_comparison(report.result).events if event.shape == "rise"]
    if not rises or any(given.keys() & {*READING, "store"} for given in request.givens):
        return None
    return streams.command(
        "show", str(split_window(request.dumps[-1])[0]), rises[0].features[0].name
    )

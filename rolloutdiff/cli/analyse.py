"""The commands that judge a run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from rolloutdiff.cli import streams
from rolloutdiff.cli.outputs import WRITERS
from rolloutdiff.cli.pipeline import Answer, Call, command

if TYPE_CHECKING:
    from rolloutdiff.report.interactive import Report


@command(gate=True, recall=True)
@click.argument("dump")
def scan(call: Call) -> Answer:
    """Say whether the reward gain is real, and what the policy learned.

    Says when, whether the reward favours it, and which checkpoint to keep. With too few steps, it
    reports only what a snapshot can show. The main table is the events.

    \b
      rolloutdiff scan runs/grpo
      rolloutdiff scan runs/grpo --truth correct --html report.html --fail-on warning
    """
    from rolloutdiff.report.interactive import ScanReport

    return _answer(ScanReport(call.request), call)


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
    from rolloutdiff.report.interactive import CompareReport

    return _answer(CompareReport(call.request), call)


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
    from rolloutdiff.report.interactive import RunsReport

    return _answer(RunsReport(call.request), call)


@command(gate=True, recall=True)
@click.argument("dump")
def regrade(call: Call) -> Answer:
    """Ask whether a new reward would have removed the incentive.

    Scores the stored rollouts anew, and shows what each behaviour earns before and after. Here
    --reward-weights gives the new reward. --fail-on trips if a behaviour of that severity is
    still rewarded. The main table is the behaviours.

    \b
      rolloutdiff regrade runs/grpo --grader rewards.py:tone_judge
      rolloutdiff regrade runs/grpo --reward-weights tests=1,judge=0.2
    """
    from rolloutdiff.report.interactive import RegradeReport

    return _answer(RegradeReport(call.request), call)


@command(gate=True, recall=True)
@click.argument("dump")
def doctor(call: Call) -> Answer:
    """Check for known failure signatures.

    DUMP may be a trainer's metrics file alone. The main table is the findings.

    \b
      rolloutdiff doctor runs/grpo
      rolloutdiff doctor runs/grpo/trainer_state.json --fail-on critical
    """
    from rolloutdiff.report.interactive import DoctorReport

    return _answer(DoctorReport(call.request), call)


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
    from rolloutdiff.commands.records import to_json
    from rolloutdiff.report.pages.evaluate import evaluation, timeline

    options = call.request.options
    result = evaluate_run(call.request.open().run(), options.config, label, options.judging)
    return Answer(
        lambda: streams.drawn(evaluation(result)),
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
    from rolloutdiff.commands.demo import TRUTH, write_demo
    from rolloutdiff.commands.options import typed
    from rolloutdiff.report.interactive import ScanReport

    dump, planted = write_demo(folder, scenario, seed)
    streams.notes(
        [f"Wrote a simulated run to {dump}, and scanned it with --truth {TRUTH}.", planted]
    )
    given = call.request.givens[0] | typed({"truth": TRUTH})
    request = replace(call.request, command="scan", dumps=[dump], givens=[given])
    call.outputs.check(request)
    return _answer(ScanReport(request), replace(call, request=request))


def _answer(report: Report[Any], call: Call) -> Answer:
    from rolloutdiff.report.pages.context import Context

    def screen() -> str:
        return streams.drawn(report.page(Context(call.request)).first_screen)

    texts: dict[str, Callable[[], str]] = {
        "json": lambda: report.to_json(brief=call.outputs.brief),
        "html": report.to_html,
        "markdown": report.to_markdown,
    }
    notes = [*report.notes, *(_unread(report) if call.outputs.uses_stdout else ())]
    return Answer(screen, texts, report.frame, notes, report.gate(call.fail_on))


def _unread(report: Report[Any]) -> list[str]:
    """What the screen would have said of unreadable input."""
    from rolloutdiff.report.pages.overview import skipped_lines

    inputs = getattr(report, "sides", None) or [
        each.run for each in getattr(report, "runs", [report])
    ]
    runs = [f"{name} could not be read as a run." for name in getattr(report, "unread", ())]
    return runs + [line for read in filter(None, inputs) for line in skipped_lines(read)]

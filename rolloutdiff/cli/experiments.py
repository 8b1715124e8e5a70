"""The commands that test a repair: `runs` and `regrade`."""

from __future__ import annotations

from typing import Any, get_args

import click

from rolloutdiff.cli import flags, streams
from rolloutdiff.cli.analyse import deliver
from rolloutdiff.cli.outputs import KINDS, Outputs


@click.command(cls=flags.Command)
@click.argument("dumps", nargs=-1, required=True, metavar="DUMP DUMP...")
@click.option(
    "--by",
    metavar="SETTING",
    help="Group the runs by this setting of their config files, and test between the groups.",
)
@flags.reading
@flags.selecting
@flags.judging
@flags.gate
@flags.tracking
@flags.running
@flags.writing(*KINDS)
@flags.brief
def runs(dumps: tuple[str, ...], by: str | None, fail_on: str | None, **given: Any) -> int:
    """Set seeds and ablations side by side: behaviours by run.

    Whatever any run's scan finds is measured in every run. A folder of runs works too. A reading
    option is for one DUMP if its value starts with that one's position: --map 2:completion=text.
    The main table has a row for each behaviour in each run.

    \b
      rolloutdiff runs runs/seed-1 runs/seed-2 runs/patched
      rolloutdiff runs runs --by kl_coef --html runs.html
    """
    outputs = Outputs.take(given, dumps)
    from rolloutdiff import api
    from rolloutdiff.analysis.results import Status

    with streams.progress_bar() as progress:
        report = api.runs(*dumps, by=by, progress=progress, **given)
    gravity = [get_args(Status).index(run.verdict.status) for run in report.runs]
    worst = str(report.dumps[gravity.index(min(gravity))])
    return deliver(report, outputs, fail_on, streams.command("view", worst))


@click.command(cls=flags.Command)
@click.argument("dump")
@click.option(
    "--grader",
    metavar="FILE.py:FUNCTION",
    help="Score the rollouts with this TRL-style reward function. It is the whole new reward, "
    "unless it is named after a component, which it then replaces.",
)
@click.option("--column", metavar="NAME", help="Take this column as the new reward.")
@flags.reading
@flags.selecting
@flags.judging
@flags.gate
@flags.tracking
@flags.running
@flags.writing(*KINDS)
@flags.brief
def regrade(dump: str, fail_on: str | None, **given: Any) -> int:
    """Ask whether a new reward would have removed the incentive.

    Scores the stored rollouts anew, and shows each behaviour's pay before and after. Here
    --reward-weights gives the new reward. --fail-on trips if a behaviour of that severity is
    still paid. The main table is the behaviours.

    \b
      rolloutdiff regrade runs/grpo --grader rewards.py:tone_judge
      rolloutdiff regrade runs/grpo --reward-weights tests=1,judge=0.2
    """
    outputs = Outputs.take(given, [dump])
    from rolloutdiff import api
    from rolloutdiff.commands.dumps import recall_reading

    recall_reading(dump, {**given, "reward_weights": None})
    with streams.progress_bar() as progress:
        report = api.regrade(dump, progress=progress, **given)
    return deliver(report, outputs, fail_on)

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

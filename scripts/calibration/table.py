"""The rows as Markdown, and their place in the docs."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from .outcomes import Outcome
from .real import Reading
from .targets import Row

_VERDICTS = {True: "met", False: "**missed**", None: ""}
DOC = Path(__file__).parents[2] / "docs" / "measured.md"


def markdown(rows: Sequence[Row], outcomes: Sequence[Outcome]) -> str:
    summary = _table(
        ["Measure", "Target", "Measured", "95% interval", "Verdict"],
        ([row.measure, row.target, row.figure, row.interval, _verdict(row)] for row in rows),
    )
    return "\n\n".join([summary, *_remarks(outcomes)])


def misses(rows: Sequence[Row]) -> str:
    """Every run that missed, so that it can be looked at."""
    return _table(
        ["Measure", "Scenario", "Shape", "Runs that missed", "Seeds"],
        (line for row in rows for line in _misses(row)),
    )


def real_runs(readings: Sequence[Reading]) -> str:
    return _table(
        ["Run", "Should say", "Says", "Verdict"],
        ([f"`{each.run}`", each.should_say, each.says, _VERDICTS[each.met]] for each in readings),
    )


def rewrite(page: Path, name: str, table: str) -> None:
    """Replace what stands between `<!-- name -->` and `<!-- end -->`."""
    place = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    text, found = place.subn(lambda m: f"{m[1]}{table}\n{m[2]}", page.read_text("utf-8"))
    if not found:
        raise LookupError(f"{page} has no <!-- {name} --> to write after.")
    page.write_text(text, "utf-8")


def _verdict(row: Row) -> str:
    if row.met and row.lacking:
        return f"**incomplete**: no runs of {', '.join(row.lacking)}"
    return _VERDICTS[row.met]


def _table(header: list[str], lines: Iterable[list[str]]) -> str:
    return "\n".join(
        f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *lines]
    )


def _remarks(outcomes: Sequence[Outcome]) -> Iterator[str]:
    seconds = sum(sum(outcome.seconds) for outcome in outcomes)
    seeds = [outcome.seed for outcome in outcomes] or [0]
    yield (
        f"{len(outcomes):,} runs, with seeds from {min(seeds):,} to {max(seeds):,}, "
        f"in {seconds / 60:.0f} minutes of CPU."
    )
    if len(sources := {outcome.source for outcome in outcomes}) > 1:
        yield f"**These runs mix {len(sources)} pools or versions of the code.**"
    for outcome in outcomes:
        if outcome.error:
            yield (
                f"**The scan failed** on {outcome.scenario} {outcome.shape}, seed {outcome.seed}: "
                f"`{outcome.error.splitlines()[-1]}`"
            )


def _misses(row: Row) -> Iterator[list[str]]:
    runs = Counter((outcome.scenario, outcome.shape) for outcome in row.runs)
    seeds = defaultdict(list)
    for outcome in row.misses:
        seeds[outcome.scenario, outcome.shape].append(outcome.seed)
    for line, (cell, missed) in enumerate(sorted(seeds.items())):
        listed = ", ".join(map(str, sorted(missed)))
        yield ["" if line else row.measure, *cell, f"{len(missed)} of {runs[cell]}", listed]

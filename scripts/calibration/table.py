"""The rows as Markdown."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from .outcomes import Outcome
from .targets import Row

_VERDICTS = {True: "met", False: "**missed**", None: ""}


def markdown(rows: Sequence[Row], outcomes: Sequence[Outcome]) -> str:
    summary = _table(
        ["Measure", "Target", "Measured", "95% interval", "Verdict"],
        ([row.measure, row.target, row.figure, row.interval, _VERDICTS[row.met]] for row in rows),
    )
    blocks = [summary, *_remarks(outcomes)]
    if any(row.misses for row in rows):
        misses = _table(
            ["Measure", "Scenario", "Shape", "Runs that missed", "Seeds"],
            (line for row in rows for line in _misses(row)),
        )
        blocks += ["### Misses", misses]
    return "\n\n".join(blocks)


def _table(header: list[str], lines: Iterable[list[str]]) -> str:
    return "\n".join(
        f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *lines]
    )


def _remarks(outcomes: Sequence[Outcome]) -> Iterator[str]:
    building, scanning = (sum(outcome.seconds[part] for outcome in outcomes) for part in (0, 1))
    yield f"{len(outcomes)} runs: {building:.0f} s of CPU to build and {scanning:.0f} s to scan."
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

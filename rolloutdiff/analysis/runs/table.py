"""Behaviours by run: one row for each thing that any run's scan found, measured in all of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rolloutdiff.analysis.core.blas import one_blas_thread
from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.measure import titles
from rolloutdiff.analysis.results import Member, ScanResult
from rolloutdiff.analysis.runs import matching
from rolloutdiff.analysis.runs.matching import Candidate
from rolloutdiff.analysis.runs.measuring import cell_of, with_other_forms
from rolloutdiff.analysis.runs.results import InRun, RunsBehaviour, direction
from rolloutdiff.analysis.screen.families import family_wording
from rolloutdiff.config import Config, Judging
from rolloutdiff.features.naming import kind, value
from rolloutdiff.schema import COMPONENT_PREFIX, SEVERITIES, Severity
from rolloutdiff.stats.arrays import Bools
from rolloutdiff.store.run import Run
from rolloutdiff.words import count

#: The most rows of behaviours that are more than wording, and of wording.
MAX_ROWS, MAX_WORDING = 30, 10
#: Runs end far apart if a gap between their prevalences is this wide, or their means this unequal.
WIDE_GAP, WIDE_RATIO = 0.25, 2.0
#: A change of wording ranks with any other change of this share of its size.
WORDING_WEIGHT = 0.5
_MEASURES = {
    "length": "length of the response, in characters",
    "reasoning_length": "length of the reasoning, in characters",
    "answer_length": "length of the answer, in characters",
    "turns": "turns taken",
    "tool_calls": "tool calls made",
    "truncated": "share that is cut off",
}


@dataclass(frozen=True)
class ScannedRun:
    name: str
    result: ScanResult
    #: With the features that its scan added.
    run: Run
    #: For each of `result.tracked`, the rows of which it is known.
    known: Sequence[Bools]


@dataclass
class _Row:
    lead: Candidate
    cells: list[InRun]
    #: What it stands for in each run's scan, the lead included.
    told: list[Candidate]


@one_blas_thread
def tabulate(
    runs: Sequence[ScannedRun], pooled: Run, config: Config, judging: Judging
) -> tuple[list[RunsBehaviour], list[str]]:
    """The rows, and notes. `pooled` has the runs as its sides, so its features hold for all."""
    side = pooled.table["side"].to_numpy()
    parts = [
        replace(pooled.take(np.flatnonzero(side == at)), table=run.table, aliases=run.aliases)
        for at, run in enumerate(each.run for each in runs)
    ]
    plain = Judging(env=judging.env)
    each_run = {
        each.name: RunData.of(part, config, plain) for each, part in zip(runs, parts, strict=True)
    }
    together = RunData.of(pooled, config, sides=True)
    reported = [matching.reported(each.result, each_run[each.name]) for each in runs]
    rows, left_out = _rows(matching.candidates(reported, together), each_run, together)
    behaviours = [_tracked(runs, at, config, plain) for at in range(len(runs[0].known))]
    found = [(_behaviour(row, runs, together), _opens_a_scan(row)) for row in rows]
    behaviours += [each for each, _ in sorted(found, key=lambda pair: _importance(*pair))]
    unlisted = f"Left out, as the least of their runs: {count(left_out, 'more change')}."
    return behaviours, [f"{unlisted} `scan` lists all of one run's."] * bool(left_out)


def _rows(
    candidates: Sequence[Candidate], each_run: Mapping[str, RunData], together: RunData
) -> tuple[list[_Row], int]:
    """A candidate joins an earlier row if it is the same thing, and that row shows its change."""
    rows: list[_Row] = []
    left_out = 0
    for each in candidates:
        same = (
            row
            for row in rows
            if row.lead.features == each.features
            or (
                each.sign in (0, direction(row.cells[each.run]))
                and matching.is_same(row.lead, each, together)
            )
        )
        if row := next(same, None):
            row.told.append(each)
        elif _has_room(rows, each.is_wording):
            found_in = {o.run for o in candidates if o.features == each.features and o.event}
            rows.append(_Row(each, _cells(each, each_run, found_in), [each]))
        else:
            left_out += 1
    return rows, left_out


def _has_room(rows: Sequence[_Row], wording: bool) -> bool:
    taken = sum(row.lead.is_wording == wording for row in rows)
    return taken < (MAX_WORDING if wording else MAX_ROWS)


def _cells(lead: Candidate, each_run: Mapping[str, RunData], found_in: set[int]) -> list[InRun]:
    """The behaviour in each run. The significance level is divided among the runs whose scan did
    not find it (Bonferroni)."""
    others = max(len(each_run) - len(found_in), 1)
    return [
        cell_of(
            name,
            data,
            lead.features,
            1 if at in found_in else data.config.screen.level / others,
            lead.is_family,
        )
        for at, (name, data) in enumerate(each_run.items())
    ]


def _behaviour(row: _Row, runs: Sequence[ScannedRun], together: RunData) -> RunsBehaviour:
    lead, cells = row.lead, with_other_forms(row.cells)
    for each in reversed(row.told):
        cells[each.run] = _with_finding(cells[each.run], each, runs[each.run].result)
    members = [Member(name, role="defining") for name in lead.features]
    if lead.is_family:
        members.insert(0, Member(f"family:{value(lead.features[0])}", role="defining"))
    others = dict.fromkeys(f for each in row.told for f in each.features if f not in lead.features)
    return _assembled(
        _title(lead, cells, together),
        "measure" if lead.is_measure else "feature",
        [*members, *map(Member, others)],
        cells,
        wording=all(each.is_wording for each in row.told),
    )


def _with_finding(cell: InRun, told: Candidate, own: ScanResult) -> InRun:
    """An id is given only if `show` will find it, which it does not for a pooled concept."""
    event = told.event
    listed = event and kind(told.features[0]) != "says" and event.id in {e.id for e in own.events}
    return replace(
        cell,
        event_id=event.id if event and listed else None,
        severity=told.found.severity,
        citations=told.found.citations,
    )


def _title(lead: Candidate, cells: Sequence[InRun], together: RunData) -> str:
    name = lead.features[0]
    if lead.is_measure:
        scored = f"score from {name.removeprefix(COMPONENT_PREFIX)}"
        return scored if name.startswith(COMPONENT_PREFIX) else _MEASURES.get(name, name)
    if lead.is_family:
        # A title is read as true of every run in which the family rose.
        ends = [{m.name: m.after or 0 for m in c.members} for c in cells if direction(c) > 0]
        shared = sorted(lead.features, key=lambda f: -min((own[f] for own in ends), default=0))
        return family_wording(together.run, shared)
    own = together.periods.groups.rollout_step == lead.run
    return titles.title(together, lead.found.features, [own, ~own])


def _tracked(
    runs: Sequence[ScannedRun], at: int, config: Config, judging: Judging
) -> RunsBehaviour:
    """The row of one tracked behaviour. Each run's own scan decides whether it changed there."""
    cells = []
    for each in runs:
        tracked, rows = each.result.tracked[at], np.flatnonzero(each.known[at])
        cell = InRun(each.name)
        if len(rows):
            data = RunData.of(each.run.take(rows), config, judging)
            cell = cell_of(each.name, data, [tracked.feature], 1 if tracked.event else 0)
        changed = None if tracked.changed is None else cell.changed
        cells.append(
            replace(cell, changed=changed, severity=tracked.severity, citations=tracked.citations)
        )
    members = [Member(tracked.feature, role="defining")]
    return replace(_assembled(tracked.name, "feature", members, cells, wording=False), tracked=True)


def _assembled(
    title: str,
    which: Literal["feature", "measure"],
    members: list[Member],
    cells: list[InRun],
    wording: bool,
) -> RunsBehaviour:
    severities: list[Severity] = [cell.severity or "info" for cell in cells]
    lower, higher = _far_apart(cells, which == "feature")
    return RunsBehaviour(
        title=title,
        kind=which,
        features=members,
        runs=cells,
        pattern=_pattern(cells),
        not_ruled_out=_not_ruled_out(cells),
        ends_lower=lower,
        ends_higher=higher,
        severity=max(severities, key=SEVERITIES.index),
        wording=wording,
        tracked=False,
    )


def _pattern(cells: Sequence[InRun]) -> Literal["all", "some", "one", "mixed", "none"]:
    ways = [way for way in map(direction, cells) if way]
    if len(set(ways)) != 1:
        return "mixed" if ways else "none"
    return "all" if len(ways) == len(cells) else "one" if len(ways) == 1 else "some"


def _not_ruled_out(cells: Sequence[InRun]) -> list[str]:
    """The runs without a change whose interval still allows half of another run's change."""
    moves = [(c.peak or 0.0) - (c.before or 0.0) for c in cells if direction(c)]
    return [
        cell.name
        for cell in cells
        if moves
        and not cell.changed
        and (
            cell.change_ci is None
            or any(max(end / move for end in cell.change_ci) >= 0.5 for move in moves if move)
        )
    ]


def _far_apart(cells: Sequence[InRun], is_share: bool) -> tuple[list[str], list[str]]:
    ends = sorted(
        (c.after, *c.after_ci, c.name) for c in cells if c.after_ci and c.after is not None
    )
    if len(ends) < 2:
        return [], []
    cut = 1 + int(np.diff([end[0] for end in ends]).argmax())
    below, above = ends[cut - 1][0], ends[cut][0]
    wide = above - below >= WIDE_GAP if is_share else above >= WIDE_RATIO * below >= 0
    if not wide or max(end[2] for end in ends[:cut]) >= min(end[1] for end in ends[cut:]):
        return [], []
    lower, higher = ({end[3] for end in part} for part in (ends[:cut], ends[cut:]))
    return [c.name for c in cells if c.name in lower], [c.name for c in cells if c.name in higher]


def _opens_a_scan(row: _Row) -> bool:
    return any(each.event is not None and each.event.rank == 1 for each in row.told)


def _importance(behaviour: RunsBehaviour, opens_a_scan: bool) -> tuple[int, bool, float]:
    """Among equals, a run's first event, then what moved furthest, summed over the runs.

    A measure's move is relative. What opens a scan is not discounted as wording.
    """
    moves = [
        abs(c.peak - c.before) / (1 if behaviour.kind == "feature" else abs(c.peak) + abs(c.before))
        for c in behaviour.runs
        if c.changed and c.peak is not None and c.before is not None and c.peak != c.before
    ]
    weight = WORDING_WEIGHT if behaviour.wording and not opens_a_scan else 1.0
    return -SEVERITIES.index(behaviour.severity), not opens_a_scan, -round(weight * sum(moves), 4)

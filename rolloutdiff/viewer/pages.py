"""The pages about one run. Each takes the request's parameters, and returns HTML."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from rolloutdiff.chat import prompt_turns
from rolloutdiff.commands.listing import Scope, best_first, rollouts_of, typical_of_groups
from rolloutdiff.errors import UsageError
from rolloutdiff.report.html import render_result
from rolloutdiff.report.html.environment import environment
from rolloutdiff.schema import META_PREFIX, Curve
from rolloutdiff.viewer.links import Links
from rolloutdiff.viewer.query import NotFoundError, Paging, Query, whole_number
from rolloutdiff.viewer.selection import FIRST_LOOK, NEXT_LOOK, Selected
from rolloutdiff.viewer.site import State
from rolloutdiff.viewer.viewed import Viewed

#: Rollouts on one page of a list, of a group, and of a prompt.
LIST_SIZE, GROUP_SIZE, PROMPT_SIZE = 25, 16, 20
#: Characters that are shown of a rollout on its own page, and of one among others.
ROOM, SHARED_ROOM = 1_000_000, 60_000


@dataclass(frozen=True)
class Visit:
    """One request."""

    state: State
    token: str
    parameters: Mapping[str, str]

    def number(self, name: str) -> int:
        """The place of a run among the dumps."""
        return whole_number(self.parameters.get(name), "run", len(self.state.runs))

    @property
    def run(self) -> Viewed:
        return self.state.runs[self.number("run") - 1]

    @cached_property
    def links(self) -> Links:
        return Links(self.token, self.number("run"), Query.read(self.parameters))

    def context(self, tab: str) -> dict[str, Any]:
        """What the frame of every page needs."""
        return {"state": self.state, "run": self.run, "site": self.links.fresh(), "tab": tab}

    def render(self, template: str, tab: str, **context: Any) -> str:
        shared = {"links": self.links, "transcripts": self.run.transcripts, **self.context(tab)}
        return environment(__package__).get_template(template).render(shared | context)


def overview(visit: Visit) -> str:
    run = visit.run

    def render() -> str:
        context = {"links": visit.links.fresh(), "transcripts": run.transcripts}
        templates = environment(__package__)
        return render_result(
            templates, run.result, [run.name], **context, **visit.context("overview")
        )

    return visit.state.once(("overview", visit.number("run")), render, None)


def rollouts(visit: Visit) -> str:
    seconds = NEXT_LOOK if "more" in visit.parameters else FIRST_LOOK
    selected = Selected(visit.run, visit.links.query, seconds)
    paging = Paging.of(len(selected.rows), LIST_SIZE, visit.parameters.get("page"))
    items = selected.items(selected.rows[paging.rows])
    return visit.render("rollouts.html", "rollouts", selected=selected, paging=paging, items=items)


def rollout(visit: Visit) -> str:
    run, selected = visit.run, Selected(visit.run, visit.links.query)
    row = run.row_of(visit.parameters.get("id", ""))
    (item,) = selected.items([row])
    places = np.flatnonzero(selected.rows == row)
    place = int(places[0]) if len(places) else None
    before = after = None
    if place is not None:
        before, after = (
            run.table["rollout_id"][int(selected.rows[at])]
            if 0 <= at < len(selected.rows)
            else None
            for at in (place - 1, place + 1)
        )
    record = item.transcript.row
    return visit.render(
        "rollout.html",
        "rollouts",
        selected=selected,
        item=item,
        place=place,
        list_page=(place or 0) // LIST_SIZE + 1,
        before=before,
        after=after,
        siblings=best_first(_of(run, "group", record["group_id"])),
        carried=run.carried(row),
        asked=prompt_turns(record["prompt"] or "", prefilled=True),
        columns={
            name.removeprefix(META_PREFIX): value
            for name, value in record.items()
            if value is not None
            and name.startswith((META_PREFIX, "source_", "advantage", "problem_"))
        },
        room=ROOM,
    )


def group(visit: Visit) -> str:
    run, selected = visit.run, Selected(visit.run, visit.links.query)
    members = best_first(_of(run, "group", visit.parameters.get("id", "")))
    paging = Paging.of(members.height, GROUP_SIZE, visit.parameters.get("page"))
    first, last = members.select(first=pl.col("row").min(), last=pl.col("row").max()).row(0)
    before, after = (
        run.table["group_id"][row] if 0 <= row < run.table.height else None
        for row in (first - 1, last + 1)
    )
    return visit.render(
        "group.html",
        "rollouts",
        selected=selected,
        members=members,
        paging=paging,
        items=selected.items(members["row"][paging.rows].to_list()),
        before=before,
        after=after,
        room=SHARED_ROOM,
    )


def prompt(visit: Visit) -> str:
    run, selected = visit.run, Selected(visit.run, visit.links.query)
    members = _of(run, "prompt", visit.parameters.get("id", ""))
    typical, figures = typical_of_groups(members)
    if typical.height == 1 and members.height > 1:
        return group(replace(visit, parameters={**visit.parameters, "id": typical["group_id"][0]}))
    paging = Paging.of(typical.height, PROMPT_SIZE, visit.parameters.get("page"))
    means = members.group_by("step").agg(pl.col("reward").mean()).drop_nulls().sort("step")
    steps = typical["step"].to_numpy()

    def to_step(first: int, _: int) -> str:
        at = int(np.searchsorted(steps, first))
        return f"{visit.links.prompt(members['prompt_id'][0], at // PROMPT_SIZE + 1)}#at-{at}"

    return visit.render(
        "prompt.html",
        "rollouts",
        selected=selected,
        members=members,
        paging=paging,
        items=selected.items(typical["row"][paging.rows].to_list()),
        figures=figures[paging.rows].to_dicts(),
        curve=Curve("reward", "dump", means["step"].to_list(), means["reward"].to_list()),
        to_step=to_step,
        room=SHARED_ROOM,
    )


def _of(run: Viewed, scope: Scope, name: str) -> pl.DataFrame:
    table = run.table.select("rollout_id", "step", "group_id", "prompt_id", "reward")
    try:
        return rollouts_of(table.with_row_index("row"), scope, name)
    except UsageError as error:
        raise NotFoundError(str(error)) from error

"""The pages on which rollouts are read whole: one, a group, and two siblings."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
import polars as pl

from rolloutdiff.chat import prompt_turns
from rolloutdiff.commands.listing import best_first
from rolloutdiff.numbers import number
from rolloutdiff.report import blocks as b
from rolloutdiff.report.pages import passages
from rolloutdiff.schema import META_PREFIX
from rolloutdiff.viewer import quotes, siblings
from rolloutdiff.viewer.lists import LIST_SIZE
from rolloutdiff.viewer.screen import Button, Field, Form, Screen, Visit, pager
from rolloutdiff.viewer.selection import Item, Selected
from rolloutdiff.words import one_line

#: The rollouts on one page of a group, and the siblings that a rollout's page links to.
GROUP_SIZE, MOST_SIBLINGS = 16, 64
_TIME = re.compile(r"time|date|stamp|created|(?:^|[_.])(?:ts|at|start|end)$", re.IGNORECASE)


def rollout(visit: Visit) -> Screen:
    run, links, selected = visit.run, visit.links, Selected(visit.run, visit.links.query)
    (item,) = selected.items([run.row_of(visit.parameters.get("id", ""))])
    transcript, row, listed = item.transcript, item.transcript.row, selected.rows
    place = next(iter(np.flatnonzero(listed == item.row).tolist()), None)

    def neighbour(by: int) -> str | None:
        if place is None or not 0 <= place + by < len(listed):
            return None
        return links.rollout(run.table["rollout_id"][int(listed[place + by])])

    members = best_first(run.members("group", row["group_id"]))
    so_far = " so far" * (selected.searched < 1)
    where = "Not in the list" if place is None else f"{place + 1:,} of {len(listed):,}{so_far}"
    given = [
        passages.prompt(
            said[: quotes.ROOM],
            "given" if role == "assistant" else role,
            folded=role != "user" and len(said) > passages.FOLD_FROM,
        )
        for role, said in prompt_turns(row["prompt"] or "", prefilled=True)
    ]
    start = "The rollout starts here" if given else "The dump has no prompt for this rollout"
    said = [*given, passages.gap(start), *passages.up_to(transcript, item.marks, quotes.ROOM, "t")]
    stored = (text[: quotes.ROOM] for text in (row["prompt"], row["completion"]) if text)
    return Screen(
        item.id[:10],
        "rollout-page",
        tools=[
            Button("List", links.rollouts((place or 0) // LIST_SIZE + 1), "l"),
            Button("Previous", neighbour(-1), "k"),
            Button(where, None, current=True),
            Button("Next", neighbour(1), "j"),
            *[Button("Its group", links.group(row["group_id"]), "g")] * (members.height > 1),
            Button("Its prompt", links.prompt(row["prompt_id"]), "p"),
        ],
        head=[
            b.Banner("A rollout" + f" at step {row['step']}" * run.has_steps),
            quotes.place_of(visit, item.row, *quotes.figures(run, item)),
            quotes.key(selected, [item]),
        ],
        body=[
            b.Quote(said, outline=passages.outline(transcript, 200, "t")),
            b.Fold("The text as it is stored", [b.Code(b.Styled(text)) for text in stored]),
        ],
        side=list(_about(visit, selected, item, members)),
    )


def _about(
    visit: Visit, selected: Selected, item: Item, members: pl.DataFrame
) -> Iterator[b.Block]:
    links, row = visit.links, item.transcript.row
    if components := item.transcript.components:
        yield b.Heading("Reward components")
        yield b.Fields([(name, number(value)) for name, value in components.items()])
    if behaviours := visit.run.behaviours_of(item.row):
        yield b.Heading("Behaviours that it has", "click to mark")
        to = ((each, links.fresh().to("rollout", id=item.id, has=each.key)) for each in behaviours)
        yield b.Bullets([b.Styled(one_line(each.title, 90), link=link) for each, link in to])
    if members.height > 1:
        yield b.Heading(f"Its group of {members.height:,}", "by reward" * visit.run.has_reward)
        ranked: list[b.Text] = []
        for rank, each in enumerate(members.head(MOST_SIBLINGS).iter_rows(named=True), 1):
            name = f"#{rank}" if each["reward"] is None else number(each["reward"])
            has_it = selected.subject is not None and selected.subject[each["row"]] == 1
            link = None if each["row"] == item.row else links.rollout(each["rollout_id"])
            ranked.append(b.Styled(name, "mark" if has_it else "", link))
        yield b.Facts(ranked)
    own = (META_PREFIX, "source_", "advantage", "problem_", "rollout_id", "length")
    columns = [(name, row[name]) for name in row if name.startswith(own) and row[name] is not None]
    yield b.Heading("Columns")
    yield b.Fields([(n.removeprefix(META_PREFIX), b.Styled(written(n, v))) for n, v in columns])


def written(column: str, value: object) -> str:
    """A cell of the dump. A whole number may be an id, so it keeps every digit."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return one_line(str(value), 1000)
    for unit in (1, 1e3, 1e6, 1e9):
        if _TIME.search(column) and 1e9 <= value / unit < 4e9:
            return f"{datetime.fromtimestamp(value / unit, UTC):%Y-%m-%d %H:%M:%S} UTC"
    is_whole = isinstance(value, int) or 1e6 <= abs(value) < 1e18
    return str(round(value)) if is_whole else number(value)


def group(visit: Visit) -> Screen:
    run, links, selected = visit.run, visit.links, Selected(visit.run, visit.links.query)
    members = best_first(run.members("group", visit.parameters.get("id", "")))
    paging, rewards = visit.paging(members.height, GROUP_SIZE), members["reward"].drop_nulls()
    items = selected.items(members["row"][paging.rows].to_list())
    row, firsts = items[0].transcript.row, selected.first_of_groups(members["row"].to_numpy())
    place = int(np.isin(firsts, members["row"]).argmax())
    before, after = (
        links.group(run.table["group_id"][int(firsts[at])]) if 0 <= at < len(firsts) else None
        for at in (place - 1, place + 1)
    )
    spread = ""
    if len(rewards) > 1:
        spread = f"rewards from {number(rewards[0])} down to {number(rewards[-1])}"
        spread = f"every reward is {number(rewards[0])}" if rewards.n_unique() == 1 else spread
    step = f" at step {row['step']}" * run.has_steps
    of_step = links.fresh().groups(steps=str(row["step"]))
    return Screen(
        "Group",
        "panels",
        tools=[
            Button("List", links.groups(place // LIST_SIZE + 1), "l"),
            Button("Previous group", before, "[" * (paging.pages == 1)),
            Button(f"{place + 1:,} of {len(firsts):,}", None, current=True),
            Button("Next group", after, "]" * (paging.pages == 1)),
            *[Button("Groups of this step", of_step)] * run.has_steps,
            Button("Its prompt", links.prompt(row["prompt_id"]), "p"),
        ],
        form=_two_of(visit, members, members["rollout_id"][0], members["rollout_id"][-1]),
        head=[
            b.Banner(f"A group of {members.height:,}{step}"),
            quotes.place_of(visit, items[0].row, spread),
            quotes.key(selected, items),
            *quotes.prompt_of(run, row["prompt"]),
        ],
        body=[
            quotes.panel(run, item, links, f"#{rank}", shared=row["prompt"])
            for rank, item in enumerate(items, paging.rows.start + 1)
        ],
        pager=pager(paging, lambda page: links.group(row["group_id"], page)),
    )


def _two_of(visit: Visit, members: pl.DataFrame, left: str, right: str) -> Form | None:
    choices = [
        (each, f"#{rank}" + f", reward {number(reward)}" * (reward is not None))
        for rank, (each, reward) in enumerate(members.select("rollout_id", "reward").rows(), 1)
    ]
    fields = [Field("left", "Left", left, choices), Field("right", "Right", right, choices)]
    address = visit.links.to("pair", **visit.links.query.parameters())
    return Form(address, fields, "Show side by side") if members.height > 1 else None


def pair(visit: Visit) -> Screen:
    run, links = visit.run, visit.links
    rows = [run.row_of(visit.parameters.get(side, "")) for side in ("left", "right")]
    items = Selected(run, links.query).items(rows)
    row = items[0].transcript.row
    members = best_first(run.members("group", row["group_id"]))
    ranks = {each: f"#{rank}" for rank, each in enumerate(members["rollout_id"], 1)}
    is_shared = row["prompt"] == items[1].transcript.row["prompt"]
    captions = [
        b.Quote(
            [] if is_shared else quotes.asked(run, item.transcript.row["prompt"]),
            [ranks.get(item.id, ""), *quotes.figures(run, item), *quotes.components(item)],
            quotes.link_to(item, links),
            outline=passages.outline(item.transcript),
        )
        for item in items
    ]
    summary, levels = siblings.side_by_side(items[0].transcript, items[1].transcript)
    return Screen(
        "Two siblings",
        "aligned",
        tools=[Button("Their group", links.group(row["group_id"]), "g")],
        form=_two_of(visit, members, items[0].id, items[1].id),
        head=[
            b.Banner("Two rollouts" + f" at step {row['step']}" * run.has_steps),
            quotes.place_of(visit, rows[0]),
            *quotes.prompt_of(run, row["prompt"] if is_shared else None),
            summary,
        ],
        body=[b.Columns(captions), *levels],
    )

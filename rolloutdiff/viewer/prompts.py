"""The table of a run's prompts, and the page of one. Their figures are the SQL view's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from rolloutdiff.commands.listing import typical_of_groups
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.numbers import number, percent
from rolloutdiff.report.blocks import (
    Banner,
    Block,
    Chart,
    Entry,
    Facts,
    Line,
    Paragraph,
    Styled,
    Table,
    Text,
    joined,
)
from rolloutdiff.report.escape import short_title
from rolloutdiff.viewer import quotes
from rolloutdiff.viewer.lists import environment_field
from rolloutdiff.viewer.screen import Button, Field, Form, Screen, Visit, counted, pager
from rolloutdiff.viewer.selection import Selected
from rolloutdiff.words import one_line

#: The prompts on one page of the table, and the groups on one page of a prompt.
PAGE_SIZE, GROUPS_SIZE = 50, 20
#: Each tab's name, and the prompts that it lists.
_TABS = {
    "": ("All", pl.lit(True)),
    "never": ("Never solved", pl.col("never_solved")),
    "always": ("Always solved", pl.col("always_solved")),
    "tied": ("Always tied", pl.col("tied") == 1),
}
#: Each column's heading, and how its values are written.
COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "dump_id": ("Id", lambda text: one_line(text, 40)),
    "environment": ("Environment", lambda text: one_line(text, 40)),
    "rollouts": ("Rollouts", number),
    "reward": ("Mean reward", number),
    "reward_early": ("Early", number),
    "reward_late": ("Late", number),
    "tied": ("Tied groups", percent),
    "solved": ("Solved", percent),
}


def chosen_prompts(visit: Visit, only: str | None = None) -> pl.DataFrame:
    """Those that pass the page's filters, in its order."""
    query, table = visit.links.query, visit.own.prompts
    only, by = visit.parameters.get("only", "") if only is None else only, _order(visit)
    if only not in _TABS:
        raise UsageError(f"`only` cannot be {only!r}. {suggest(only, filter(None, _TABS))}")
    if Selected(visit.run, query).environment is not None:
        table = table.filter(environment=query.env)
    ids, shares = pl.col("behaviour_ids").list, pl.col("behaviour_shares").list
    share = shares.max()
    if query.has:
        table = table.filter(ids.contains(pl.lit(query.has)))
        share = shares.get(ids.eval(pl.element() == query.has).list.arg_max())
    key = share if by.endswith("behaviours") else pl.col(by.removeprefix("-"))
    table = table.filter(_TABS[only][1])
    return table.sort(key, descending=by.startswith("-"), nulls_last=True, maintain_order=True)


def _order(visit: Visit) -> str:
    by = visit.parameters.get("by") or ("-behaviours" if visit.links.query.has else "first_step")
    if by.removeprefix("-") not in (sortable := [*COLUMNS, "behaviours", "first_step"]):
        raise UsageError(f"Cannot sort by {by!r}. {suggest(by, sortable)}")
    return by


def _orders(names: list[str]) -> list[tuple[str, str]]:
    orders = [("first_step", "As they came")]
    for name in names:
        words = COLUMNS[name][0] if name in COLUMNS else "Behaviour"
        orders += [(f"-{name}", f"{words} ▾"), (name, f"{words} ▴")]
    return orders


def prompts(visit: Visit) -> Screen:
    run, links, table, by = visit.own, visit.links, chosen_prompts(visit), _order(visit)
    kept = {name: visit.parameters.get(name) or None for name in ("only", "by")}

    def address(path: str = "prompts", **changes: Any) -> str:
        return links.to(path, **links.query.parameters(), **kept | changes)

    def heading(name: str, words: str) -> Styled:
        arrow = {name: " ▴", f"-{name}": " ▾"}.get(by, "")
        return Styled(words + arrow, link=address(by=name if by == f"-{name}" else f"-{name}"))

    paging = visit.paging(table.height, PAGE_SIZE)
    names, shown = [name for name in COLUMNS if run.prompts[name].count()], table[paging.rows]
    named = [
        (e.key, e.title) for e in run.behaviours.named.values() if e.is_headline and e.features
    ]
    rows: list[list[Text]] = [
        [
            Styled(one_line(question, 160) or "(empty)", link=links.prompt(row["prompt_id"])),
            *(Styled(_cell(row, name)) for name in names),
            *[_behaviours(row)] * bool(named),
        ]
        for row, question in zip(shown.iter_rows(named=True), run.questions(shown), strict=True)
    ]
    header: list[Text] = ["Prompt", *(heading(name, COLUMNS[name][0]) for name in names)]
    header += [heading("behaviours", "Behaviours, in % of its rollouts")] * bool(named)
    numbers = [at for at, name in enumerate(names, 1) if run.prompts[name].dtype.is_numeric()]
    tabs = [
        Button(
            counted(name, chosen_prompts(visit, only).height),
            address(only=only or None),
            current=only == (kept["only"] or ""),
        )
        for only, (name, test) in _TABS.items()
        if run.prompts.select(test.count()).item()
    ]
    fields = [Field("has", "Behaviour", links.query.has, [("", "Any"), *named])] * bool(named)
    fields += environment_field(run, links.query)
    fields.append(Field("by", "Order", by, _orders(names + ["behaviours"] * bool(named))))
    downloads = [Styled(each.upper(), link=address(f"prompts.{each}")) for each in ("csv", "json")]
    download = f"Download the {table.height:,} listed here, with their whole text and ids: "
    return Screen(
        "Prompts",
        "list prompts",
        form=Form(address(), fields),
        head=[
            Paragraph(_explanation(run.prompts), "quiet"),
            Paragraph([download, *joined(downloads, " or ")]),
        ],
        tabs=tabs,
        body=[Table(rows, header, numbers, [0, len(names) + 1])]
        if rows
        else [Paragraph("No prompt passes these filters.", "quiet")],
        pager=pager(paging, lambda page: address(page=page)),
    )


def prompt(visit: Visit) -> Screen:
    run, links, selected = visit.own, visit.links, Selected(visit.run, visit.links.query)
    members = run.members("prompt", visit.parameters.get("id", ""))
    prompt_id, (typical, groups) = members["prompt_id"][0], typical_of_groups(members)
    paging = visit.paging(typical.height, GROUPS_SIZE)
    items = selected.items(typical["row"][paging.rows].to_list())
    text, body = items[0].transcript.row["prompt"], []
    for item, group in zip(items, groups[paging.rows].iter_rows(named=True), strict=True):
        step = f"Step {item.transcript.row['step']}" * run.has_steps
        whole = Styled(f"all {group['rollouts']:,} siblings", link=links.group(group["group_id"]))
        caption = [step, whole if group["rollouts"] > 1 else ""]
        body.append(quotes.panel(run, item, links, *caption, shared=text))
    about = run.prompts.filter(prompt_id=prompt_id)
    row = about.row(0, named=True)
    cells = ((words, _cell(row, name)) for name, (words, _) in COLUMNS.items())
    remarks: list[Block] = [
        Facts([[f"{words} ", Styled(cell, "strong")] for words, cell in cells if cell]),
        Paragraph(_behaviours(row, 120)),
        Paragraph(_explanation(about), "quiet"),
    ]
    seen = "It came only once." if typical.height == 1 else f"It came {typical.height:,} times."
    seen += " Each group is shown by its median rollout." * (members.height > typical.height)
    return Screen(
        "Prompt",
        "timeline",
        tools=[Button("All prompts", links.fresh().to("prompts"), "l")],
        head=[
            Banner("One prompt" + " over training" * (row["first_step"] != row["last_step"])),
            *quotes.prompt_of(run, text),
            Entry(seen, chart=_chart(visit, typical), body=remarks),
            quotes.key(selected, items),
        ],
        body=body,
        pager=pager(paging, lambda page: links.prompt(prompt_id, page)),
    )


def _chart(visit: Visit, typical: pl.DataFrame) -> Chart | None:
    """The reward of one prompt's groups. A step leads to its rollout among the `typical` ones."""
    from rolloutdiff.analysis.core.curves import curve  # late: it loads scipy

    data, links = visit.own.data, visit.links
    groups, steps = data.periods.groups, typical["step"].to_numpy()
    among = np.isin(np.arange(groups.count), groups.of_rollout[typical["row"].to_numpy()])
    rewards = replace(curve(data.periods, "reward", data.run.numbers("reward"), among), se=None)

    def to_step(first: int, _: int) -> str:
        at = int(np.searchsorted(steps, first))
        page = links.prompt(typical["prompt_id"][0], at // GROUPS_SIZE + 1)
        return f"{page}#{quotes.anchor_of(typical['rollout_id'][at], links)}-0"

    return Chart([Line(rewards)], title="Mean reward", link=to_step) if rewards.steps[1:] else None


def _cell(row: dict[str, Any], name: str) -> str:
    if name == "solved" and (row["never_solved"] or row["always_solved"]):
        return "never" if row["never_solved"] else "always"
    return "" if row[name] is None else COLUMNS[name][1](row[name])


def _behaviours(row: dict[str, Any], room: int = 44) -> list[Styled]:
    shown = zip(row["behaviours"], row["behaviour_shares"], strict=True)
    each = ([Styled(percent(s), "strong"), Styled(f" {short_title(t, room)}")] for t, s in shown)
    return joined(each, "\n")


def _explanation(table: pl.DataFrame) -> list[Styled]:
    """Of the columns that have values."""
    score = Styled(str(table["solved_by"].max()), "code")
    sentences: dict[str, Text] = {
        "reward_early": "Early and late are a prompt's mean reward in the first and the last third "
        "of the steps at which it came.",
        "tied": "In a tied group every rollout has the same reward, so it teaches nothing.",
        "solved": ["A rollout solves it if ", score, " is in the upper half of its range."],
    }
    return joined((text for name, text in sentences.items() if table[name].count()), " ")

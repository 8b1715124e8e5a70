"""The lists of a run's rollouts and groups, under their filters and their curve."""

from __future__ import annotations

import json
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from rolloutdiff.commands.behaviours import within_of
from rolloutdiff.errors import RolloutdiffError
from rolloutdiff.excerpts import Span
from rolloutdiff.numbers import number, percent
from rolloutdiff.report import blocks as b
from rolloutdiff.report.pages import events, passages, rewards
from rolloutdiff.schema import own_name
from rolloutdiff.viewer import quotes
from rolloutdiff.viewer.links import Links
from rolloutdiff.viewer.query import NotFoundError, Query
from rolloutdiff.viewer.screen import Button, Field, Form, Screen, Visit, counted, pager
from rolloutdiff.viewer.selection import FIRST_LOOK, NEXT_LOOK, Item, Selected
from rolloutdiff.viewer.snippets import snippets
from rolloutdiff.viewer.viewed import Viewed
from rolloutdiff.words import count, one_line

LIST_SIZE = 25
#: The rewards of a group that its row lists.
_REWARDS = 16
_BY_REWARD = [
    ("-reward", "Highest reward"),
    ("reward", "Lowest reward"),
    ("-edge", "Most above its group"),
    ("edge", "Most below its group"),
]


def rollouts(visit: Visit) -> Screen:
    return _listing(visit, "rollouts", _rollouts)


def groups(visit: Visit) -> Screen:
    return _listing(visit, "groups", _groups)


def _listing(visit: Visit, path: str, fill: Callable[[Visit, Selected, Screen], Screen]) -> Screen:
    """After a wrong filter the form stays, so that it can be put right."""
    links = visit.links
    screen = Screen(path.capitalize(), f"list {path}", form=_filters(visit.run, links, path))
    try:
        seconds = NEXT_LOOK if "more" in visit.parameters else FIRST_LOOK
        selected = Selected(visit.run, links.query, seconds)
        head, tabs = list(_head(selected, links, path)), list(_tabs(selected, links, path))
        screen = replace(screen, head=head, tabs=tabs, unfinished=selected.searched < 1)
        return fill(visit, selected, screen)
    except RolloutdiffError as error:
        status = 404 if isinstance(error, NotFoundError) else 400
        return replace(screen, head=[b.Paragraph(str(error), "warning")], status=status)


def _rollouts(visit: Visit, selected: Selected, screen: Screen) -> Screen:
    paging = visit.paging(len(selected.rows), LIST_SIZE)
    items = selected.items(selected.rows[paging.rows])
    windows = snippets([(item.transcript, item.marks) for item in items])
    rows: list[b.Block] = [_row(visit, *each) for each in zip(items, windows, strict=True)]
    so_far = "searched so far " * (selected.searched < 1)
    none = [b.Paragraph(f"No rollout {so_far}passes these filters.", "quiet")]
    key = [quotes.key(selected, items)] if selected.subject is None else []
    return replace(screen, body=[*key, *(rows or none)], pager=pager(paging, visit.links.rollouts))


def _row(visit: Visit, item: Item, window: Span) -> b.Quote:
    run, transcript = visit.run, item.transcript
    row, by = transcript.row, visit.links.query.sort.removeprefix("-")
    size = count(row["length"], "character")
    if by in row and by not in ("step", "reward", "length"):
        size = f"{own_name(by)} {number(row[by])}"
    step, environment = f"step {row['step']}" * run.has_steps, run.environment_of(item.row)
    question = one_line(run.transcripts.question(row["prompt"]), 260)
    said = [each for each in passages.passages(transcript, item.marks, window) if each.by_policy]
    return b.Quote(
        [*[passages.prompt(question, "")] * bool(question)]
        + [replace(each, speaker="", folded=False, code=()) for each in said],
        [step, *quotes.figures(run, item), environment and b.Styled(environment), b.Styled(size)],
        quotes.link_to(item, visit.links),
        outline=passages.outline(transcript, 8),
    )


def _groups(visit: Visit, selected: Selected, screen: Screen) -> Screen:
    run, firsts = visit.run, selected.first_of_groups()
    paging, of_rollout = visit.paging(len(firsts), LIST_SIZE), run.data.periods.groups.of_rollout
    shown, rewards = firsts[paging.rows].tolist(), run.table["reward"]
    rows = []
    for first, question in zip(shown, run.questions(run.table[shown]), strict=True):
        own = slice(*np.searchsorted(of_rollout, of_rollout[first] + np.arange(2)).tolist())
        scores, size = rewards[own].drop_nulls().sort(descending=True), own.stop - own.start
        address = visit.links.group(run.table["group_id"][first])
        cells = {"Prompt": b.Styled(one_line(question, 200) or "(empty)", link=address)}
        if run.has_steps:
            cells["Step"] = b.Styled(str(run.table["step"][first]))
        if run.environments:
            cells["Environment"] = b.Styled(run.environment_of(first))
        if selected.subject is None:
            cells["Rollouts"] = b.Styled(f"{size:,}")
        else:
            cells["With it"] = b.Styled(f"{np.sum(selected.subject[own] == 1):,} of {size:,}")
        if run.has_reward:
            more = ["…"] * (len(scores) > _REWARDS)
            cells["Rewards"] = b.Styled("  ".join([*map(number, scores[:_REWARDS]), *more]))
        rows.append(cells)
    if not rows:
        return replace(screen, body=[b.Paragraph("No group passes these filters.", "quiet")])
    table = b.Table([list(row.values()) for row in rows], list(rows[0]), flexible=[0])
    return replace(screen, body=[table], pager=pager(paging, visit.links.groups))


def _filters(run: Viewed, links: Links, path: str) -> Form:
    query, steps = links.query, run.table["step"]
    named = [(each.key, each.title) for each in run.behaviours.named.values()]
    orders = [("step", "Earliest first"), ("-step", "Latest first"), ("shuffled", "Shuffled")]
    orders += [*_BY_REWARD * run.has_reward, ("-length", "Longest"), ("length", "Shortest")]
    fields = [
        Field("text", "Regex, in what the policy wrote", query.text, hint="(?i)sorry|apolog"),
        Field("has", "Behaviour", query.has, [("", "Any"), *named]),
        *[Field("steps", "Steps", query.steps, hint=f"{steps[0]}:{steps[-1]}")] * run.has_steps,
        *environment_field(run, query),
        *[Field("min_reward", "Min reward", query.min_reward)] * run.has_reward,
        *[Field("max_reward", "Max reward", query.max_reward)] * run.has_reward,
        Field("sort", "Order", query.sort, orders),
    ]
    return Form(links.listing(path), fields)


def environment_field(run: Viewed, query: Query) -> list[Field]:
    if not (places := run.environments):
        return []
    choices = [("", "Any"), *((name, name) for name in places.values)]
    return [Field("env", places.column, query.env, choices)]


def _tabs(selected: Selected, links: Links, path: str) -> Iterator[Button]:
    query, run = selected.query, selected.run
    names = {"with": "With it", "without": "Without it", "all": "All"}
    if selected.subject is None:
        names = {query.show: "All"}
    elif query.text and selected.features:
        names |= {"with": "With both", "without": "Not both", "missed": "Missed by the regex"}
    for show, name in names.items():
        is_current = (path, show) == ("rollouts", query.show)
        label = counted(name, np.count_nonzero(selected.shown(show)))
        yield Button(label, links.rollouts(show=show), current=is_current)
    if run.data.rewards.peers.are_siblings:
        label = counted("Their groups", len(selected.first_of_groups()))
        yield Button(label, links.groups(), "g", current=path == "groups")
    if query.parameters():
        yield Button("Clear filters", links.fresh().listing(path))


def _head(selected: Selected, links: Links, path: str) -> Iterator[b.Block]:
    """What the list is about, beside its curve."""
    run, behaviour, curve = selected.run, selected.behaviour, selected.curve()
    is_share = selected.subject is not None
    event = behaviour.event if behaviour and selected.is_as_scanned else None
    chart, figures = None, ""
    if len(curve.steps) > 1:
        marks = b.Marks(event.onset_step, event.end_step) if event else b.Marks()
        marks = replace(marks, chosen=selected.chosen_steps)
        span = run.table["step"][0], run.table["step"][-1]
        chart = b.Chart([b.Line(curve)], is_share, "", marks, span, links.by_step(path=path))
    if event:
        figures = events.figures(event)
    elif is_share:
        among = "the judged" if selected.searched == 1 else "the searched"
        figures = (
            f"In {percent(selected.level())} of {among if selected.unknown else 'all'} rollouts."
        )
    remarks = [each for each in _remarks(selected, links, path, bool(chart)) if each.text]
    if chart or is_share:
        title = quotes.subject_of(selected) or f"Mean {own_name(curve.name)}"
        yield b.Entry(title, figures=figures, chart=chart, body=remarks)
    if text := selected.query.text:
        is_literal = "'" not in text and text.isprintable()
        quoted = f"'{text}'" if is_literal else json.dumps(text, ensure_ascii=False)
        ways = f"--track {shlex.quote(f'hunch={text}')}", f"[hunch]\nregex = {quoted}"
        summary = "Test this regex in a scan, or follow it into other runs"
        yield b.Fold(summary, [b.Code(b.Styled(each)) for each in ways])


def _remarks(selected: Selected, links: Links, path: str, drawn: bool) -> Iterator[b.Paragraph]:
    query, behaviour, places = selected.query, selected.behaviour, selected.run.environments
    if query.env and places:
        found_there = behaviour and behaviour.found and within_of(behaviour.found) == query.env
        only = b.Styled(f"Only {places.column} = {query.env}", "strong")
        every = b.Styled("Show every environment", link=links.listing(path, env=""))
        yield b.Paragraph([only, ", where the scan found it. " if found_there else ". ", every])
    if reward := selected.reward():
        measure = own_name(selected.curve().name) if selected.subject is None else ""
        yield b.Paragraph(rewards.reward_sentence(reward, measure=measure))
    if selected.searched < 1:
        done = f"Searched {percent(selected.searched)} of the run, so the figures will change. "
        yield b.Paragraph([done, b.Styled("Search on", link=links.listing(path) + "&more")])
    elif selected.unknown:
        unknown = count(selected.unknown, "rollout")
        yield b.Paragraph(f"{unknown} could not be judged or were not asked about.", "quiet")
    if drawn:
        every = b.Styled("All steps" * bool(query.steps), link=links.listing(path, steps=""))
        how = "Choose a step on the curve, by a click or with Tab and the arrows. "
        yield b.Paragraph([how, every], "quiet")

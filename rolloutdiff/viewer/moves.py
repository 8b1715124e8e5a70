"""The prompts that a comparison won or lost, one at a time, with a rollout from each side."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rolloutdiff.analysis.compare.results import Metric
from rolloutdiff.errors import suggest
from rolloutdiff.numbers import amount
from rolloutdiff.report import blocks as b
from rolloutdiff.viewer import quotes
from rolloutdiff.viewer.query import NotFoundError, Paging, whole_number
from rolloutdiff.viewer.reports import compared
from rolloutdiff.viewer.screen import Button, Field, Form, Screen, Visit, pager
from rolloutdiff.viewer.selection import Item, Selected
from rolloutdiff.viewer.site import PATIENCE
from rolloutdiff.viewer.viewed import Viewed
from rolloutdiff.words import one_line

#: The prompts that are named beside the one that is read.
_LISTED = 50


def moves(visit: Visit) -> Screen:
    links, given = compared(visit), visit.parameters
    pairs = links.result.comparisons
    pair = pairs[whole_number(given.get("pair"), "comparison", len(pairs)) - 1]
    metrics = {each.name: each for each in pair.metrics if each.won_prompts or each.lost_prompts}
    name, way = given.get("metric", ""), "lost" if given.get("way") == "lost" else "won"
    if name not in metrics:
        raise NotFoundError(f"No prompt was won or lost on {name!r}. {suggest(name, metrics)}")
    metric, counts = metrics[name], {"won": metrics[name].won, "lost": metrics[name].lost}
    listed = metric.won_prompts if way == "won" else metric.lost_prompts
    other = "won" if way == "lost" else "lost"
    scores = Field("metric", "Score", name, [(each, each) for each in metrics])
    screen = Screen(
        f"Prompts {way}",
        "panels two",
        tools=[
            Button("Comparison", links.links.to("compare"), "l"),
            Button(f"The {counts[other]:,} {other}", links.moves(metric, other)),
        ],
        form=Form(links.moves(metric, way), [scores], "Show") if len(metrics) > 1 else None,
    )
    ids = [each.prompt_id for each in listed]
    if (wanted := given.get("id") or next(iter(ids), None)) not in ids:
        problem = "This prompt is no longer among those" if wanted else "No prompt was"
        return replace(screen, head=[b.Paragraph([f"{problem} {way} on ", b.Styled(name), "."])])
    at = ids.index(wanted) + 1
    move, paging = listed[at - 1], Paging(len(listed), _LISTED, (at - 1) // _LISTED + 1)
    places = links.places(pair)
    runs = [links.runs[number] for number in places]
    for run in runs:  # Reading the answers of a large run takes a while.
        visit.state.once(("gold", run), partial(getattr, run.behaviours, "gold"), PATIENCE)
    event = next((each for each in pair.events if each.headline and each.kind == "feature"), None)
    marked = [links.side(number, event) for number in places]
    sides = [Selected(visit.at(each).run, each.query) for each in marked]
    items = [
        side.items([side.run.row_of(each)])[0]
        for side, each in zip(sides, (move.rollout_a, move.rollout_b), strict=True)
    ]
    prompt = items[1].transcript.row["prompt"]
    near = [runs[1].row_of(each.rollout_b) for each in listed[paging.rows]]
    others = zip(listed[paging.rows], runs[1].questions(runs[1].table[near]), strict=True)
    rows: list[list[b.Text]] = [
        [
            b.Styled(
                one_line(question, 52) or "(empty)",
                "strong" if number == at else "",
                links.moves(metric, way, number),
            ),
            _change(metric, each.a, each.b),
        ]
        for number, (each, question) in enumerate(others, paging.rows.start + 1)
    ]
    left_out = counts[way] - len(listed)
    return replace(
        screen,
        tools=[
            *screen.tools,
            Button("Previous", links.moves(metric, way, at - 1) if at > 1 else None, "k"),
            Button(f"{at:,} of {counts[way]:,} {way}", None, current=True),
            Button("Next", links.moves(metric, way, at + 1) if at < len(listed) else None, "j"),
        ],
        head=[
            b.Banner([f"A prompt {way}: ", b.Styled(name), f" {_change(metric, move.a, move.b)}"]),
            b.Paragraph("Each side shows the rollout that is nearest to its mean.", "quiet"),
            quotes.key(sides[1], items),
            *quotes.prompt_of(runs[1], prompt),
            *_answers(runs, items),
        ],
        body=[
            quotes.panel(run, item, own, b.Styled(run.name), shared=prompt)
            for run, item, own in zip(runs, items, marked, strict=True)
        ],
        side=[
            b.Heading(
                "The largest moves first", f"the last {left_out:,} are left out" * (left_out > 0)
            ),
            b.Table(rows, numbers=[1], flexible=[0]),
        ],
        pager=pager(paging, lambda page: links.moves(metric, way, (page - 1) * _LISTED + 1)),
    )


def _change(metric: Metric, before: float, after: float) -> str:
    levels = (amount(each, metric.kind == "rate", change=False) for each in (before, after))
    return " → ".join(level.replace(".0%", "%") for level in levels)


def _answers(runs: Sequence[Viewed], items: Sequence[Item]) -> list[b.Fields]:
    """The gold answer, and each side's final answer where it can be read."""
    expected: dict[str, None] = {}
    given: list[tuple[str, b.Text]] = []
    for run, item in zip(runs, items, strict=True):
        if (gold := run.behaviours.gold) is None or gold.expected[item.row] is None:
            continue
        expected[gold.expected[item.row]] = None
        answer, right = gold.given[item.row], gold.right[item.row]
        if answer is None and not gold.reliable:
            continue
        said = b.Styled("none found", "quiet") if answer is None else _answer(answer)
        said = b.Styled("several", "quiet") if gold.several[item.row] else said
        verdict = b.Styled("matches", "good") if right == 1 else b.Styled("does not match", "tag")
        is_judged = gold.reliable and not np.isnan(right)
        given.append((f"Final answer of {run.name}", [said, " ", *[verdict] * is_judged]))
    golds: b.Text = b.joined(map(_answer, expected), " → ")
    return [b.Fields([("Gold answer", golds), *given])] if expected else []


def _answer(text: str) -> b.Styled:
    return b.Styled(one_line(text, 300), "code")

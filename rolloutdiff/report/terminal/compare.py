"""The summary of a comparison."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rolloutdiff.numbers import UNKNOWN, number, percent
from rolloutdiff.report import story, wording
from rolloutdiff.report.escape import one_line
from rolloutdiff.report.terminal.behaviours import (
    INDENT,
    print_event_lines,
    print_set_aside,
    print_skips,
    short_id,
)
from rolloutdiff.report.terminal.page import Page, Part
from rolloutdiff.report.terminal.story import (
    print_example,
    print_headlines,
    print_opening,
    print_other_events,
)
from rolloutdiff.report.terminal.tracked import print_tracked
from rolloutdiff.report.wording import compare as words
from rolloutdiff.words import count

if TYPE_CHECKING:
    from rolloutdiff.analysis.compare.results import CompareResult, Comparison, Metric, Side

_VERDICT_STYLES = {
    "SUPPORTED": "bold green",
    "NOT SUPPORTED": "bold red",
    "INCONCLUSIVE": "bold yellow",
    "real": "bold green",
    "gamed": "bold red",
}
_METRICS = 20
_PROMPTS = 3
_NAME = 28


def print_comparison(page: Page, result: CompareResult) -> None:
    several = len(result.comparisons) > 1
    numbers = {side.name: position for position, side in enumerate(result.sides, 1)}
    print_opening(page, words.gravest(result).status, words.opening(result))
    if summary := words.after_opening(result):
        page.say(one_line(summary))
    if criteria := words.criteria_sentence(result):
        page.say((criteria, "bold"))
    page.blank()
    _print_sides(page, result.sides)
    if result.across and (rows := words.across_rows(result)):
        page.heading(f"{one_line(result.across.metric or '')} by side", "with its interval")
        bars: list[list[Part]] = [
            [(str(at), "bold"), one_line(name), (bar, "cyan"), level]
            for at, (name, bar, level) in enumerate(rows, 1)
        ]
        page.table(bars, shrink=[1], indent=1)
    if several:
        _print_all_metrics(page, result, numbers)
    for pair in result.comparisons:
        if several:
            page.heading(f"── Side {numbers[pair.b]} against side {numbers[pair.a]} ──")
            page.say(one_line(pair.summary))
        for note in (pair.pairing_note, *pair.notes):
            page.say((one_line(note), "dim"))
        _print_verdicts(page, pair)
        if not several:
            _print_metrics(page, pair)
        overall = pair is words.overall_comparison(result)
        _print_behaviours(page, pair, brief=not overall)
        if overall:
            _print_prompts(page, pair)
    for side in result.sides:
        skipped = wording.skipped_input_sentence(side)
        print_skips(page, skipped and one_line(f"{side.name}: {skipped}"), side.skips)
        if overlap := words.overlap_sentence(side):
            page.blank()
            page.say((one_line(overlap), "yellow"))


def _print_sides(page: Page, sides: list[Side]) -> None:
    rows: list[list[Part]] = [
        [
            (str(position), "bold"),
            one_line(side.name),
            (" · ".join(words.side_facts(side)[1:]), "dim"),
        ]
        for position, side in enumerate(sides, 1)
    ]
    page.table(rows, shrink=[2], indent=1)


def _moved(metric: Metric) -> bool:
    return metric.change in ("up", "down")


def _print_metrics(page: Page, pair: Comparison) -> None:
    varying = words.varying(pair.metrics)
    shown = sorted(varying, key=lambda metric: not _moved(metric))[:_METRICS]
    shown = [metric for metric in varying if metric in shown]
    if pair.metrics:
        page.heading("Metrics", "side 1 → side 2, with the interval of the change")
    names = [_ending(one_line(metric.name)) for metric in shown]
    moves = [f"{words.level(m.a, m.kind)} → {words.level(m.b, m.kind)}" for m in shown]
    for metric, name, move in zip(shown, _padded(page, names), _padded(page, moves), strict=True):
        style = "" if _moved(metric) else "dim"
        ci = f" ({words.interval(metric.ci, metric.kind)})" if metric.ci else ""
        size, separator, doubt = metric.summary.partition(";")
        lead = (f"{name}  {move}  ", style)
        page.say((size, style), (ci + separator + doubt, "dim"), indent=INDENT, lead=lead)
    _print_unshown(page, pair.metrics, len(varying[_METRICS:]))


def _ending(name: str) -> str:
    """Nested columns share their beginnings, so a long name keeps its end."""
    return name if len(name) <= _NAME else "…" + name[1 - _NAME :]


def _padded(page: Page, cells: list[str]) -> list[str]:
    widths = [page.text(cell).cell_len for cell in cells]
    return [cell + " " * (max(widths) - width) for cell, width in zip(cells, widths, strict=True)]


def _print_unshown(page: Page, metrics: list[Metric], hidden: int) -> None:
    if constant := words.constant_sentence(metrics):
        page.say((one_line(constant), "dim"), indent=INDENT)
    if hidden:
        page.say((f"{count(hidden, 'more metric')}: --csv has them all.", "dim"), indent=INDENT)


def _print_all_metrics(page: Page, result: CompareResult, positions: dict[str, int]) -> None:
    """One table: each side's level, then each comparison's change."""
    by_name: dict[str, dict[int, Metric]] = {}
    for column, pair in enumerate(result.comparisons):
        for metric in pair.metrics:
            by_name.setdefault(metric.name, {})[column] = metric
    moving = {metric.name for pair in result.comparisons for metric in words.varying(pair.metrics)}
    varying = [name for name in by_name if name in moving]
    constant = [next(iter(by_name[name].values())) for name in by_name if name not in varying]
    rows: list[list[Part]] = []
    for name in varying[:_METRICS]:
        found = by_name[name]
        levels = [
            words.level(side.levels[name].value, next(iter(found.values())).kind)
            if name in side.levels
            else UNKNOWN
            for side in result.sides
        ]
        changes = [_marked_change(found.get(column)) for column in range(len(result.comparisons))]
        rows.append([one_line(name), *levels, *changes])
    header = ["", *map(str, positions.values())]
    header += [f"{positions[pair.a]} → {positions[pair.b]} " for pair in result.comparisons]
    page.heading("Metrics", "* the interval excludes zero; rates change in points")
    if rows:
        page.table(rows, header, right=range(1, len(header)), shrink=[0], indent=INDENT)
    _print_unshown(page, constant, len(varying[_METRICS:]))


def _marked_change(metric: Metric | None) -> Part:
    if metric is None:
        return f"{UNKNOWN} "
    change = words.change(metric.delta, metric.kind).removesuffix(" points")
    return f"{change}*" if _moved(metric) else (f"{change} ", "dim")


def _print_verdicts(page: Page, pair: Comparison) -> None:
    if pair.gap is not None:
        page.heading("Is the gain real?")
        verdict, stop, reasons = one_line(pair.gap.explanation).partition(". ")
        style = _VERDICT_STYLES.get(pair.gap.verdict, "bold")
        page.say((verdict + stop, style), reasons, indent=INDENT)
    if pair.criteria:
        page.heading("Criteria")
    for bar in pair.criteria:
        lead = (f"{bar.verdict:<15}", _VERDICT_STYLES[bar.verdict])
        page.say(one_line(f"{bar.name}: {bar.explanation}"), indent=INDENT, lead=lead)


def _print_prompts(page: Page, pair: Comparison) -> None:
    """The prompts won and lost, on the truth if there is one, else on the first score."""
    moved = [metric for metric in pair.metrics if metric.won_prompts or metric.lost_prompts]
    named = [metric for metric in moved if pair.gap and metric.name == pair.gap.truth]
    for metric in (named or moved)[:1]:
        page.heading(
            f"Prompts by {one_line(metric.name)}",
            f"{metric.won:,} won, {metric.lost:,} lost, of {metric.shared_prompts:,} shared",
        )
        show = percent if metric.kind == "rate" else number
        rows: list[list[Part]] = [
            [
                word,
                f"{show(prompt.a)} → {show(prompt.b)}",
                (short_id(prompt.rollout_b), "dim"),
                one_line(prompt.prompt),
            ]
            for word, prompts in (("won", metric.won_prompts), ("lost", metric.lost_prompts))
            for prompt in prompts[:_PROMPTS]
        ]
        page.table(rows, shrink=[3], indent=INDENT)


def _print_behaviours(page: Page, pair: Comparison, brief: bool) -> None:
    print_tracked(page, pair.tracked)
    if pair.events:
        page.heading("Behaviours gained and lost")
        if brief:
            print_event_lines(page, story.headlines(pair.events))
        else:
            print_headlines(page, pair.events, quoted=pair.example is None)
            if pair.example:
                print_example(page, pair.example, (pair.a, pair.b))
        print_other_events(page, pair.events)
    print_set_aside(page, pair.set_aside)

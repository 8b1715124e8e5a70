"""Where a gain came from."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rolloutdiff.numbers import Interval, percent
from rolloutdiff.report import blocks as b
from rolloutdiff.report.escape import short_title
from rolloutdiff.words import listing

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import Event, Gain, GainPart, Verdict

#: A part gets a row from this share of the change, or from the second if it could be nothing.
OWN_ROW, OWN_ROW_IF_UNSURE = 0.05, 0.15
MAX_ROWS, TITLE = 4, 44
_NAMES = {"tools": "tool use", "rest": "not explained by how answers look"}
_COLOURS: dict[str, b.Colour] = {"wording": "orange", "code": "orange", "rest": "muted"}
_WEAKER = {
    "same_step": "With one rollout a prompt, the split is weaker evidence.",
    "same_prompts": "With one rollout a prompt at each step, the split is weaker evidence.",
}


@dataclass(frozen=True)
class Share:
    """One row of the split."""

    label: str
    kind: str
    amount: float
    #: Half of the 95% interval.
    margin: float | None


def is_told(gain: Gain | None, verdict: Verdict) -> bool:
    """A score that did not rise has no gain to split, unless a shortcut made up for a loss."""
    blamed = any(cause.kind == "gain" for cause in verdict.causes)
    return gain is not None and (gain.change == "rose" or blamed)


def shares(gain: Gain, named: Mapping[str, str]) -> list[Share]:
    """The largest parts, then all the small ones together, then the rest. They add up."""
    whole = abs(gain.after - gain.before)
    # The lengths of a response and of its pieces move together, so only their sum means anything.
    together: dict[tuple[str, str | None], list[GainPart]] = {}
    for part in gain.parts:
        apart = part.event if part.event in named and part.kind != "length" else None
        together.setdefault((part.kind, apart), []).append(part)
    rows = [
        _share(
            next((named[p.event] for p in parts if p.event and p.event in named), _label(kind)),
            parts,
        )
        for (kind, _), parts in together.items()
    ]
    rest = [row for row in rows if row.kind == "rest"]
    surface = sorted((row for row in rows if row not in rest), key=lambda row: -abs(row.amount))
    large = [
        row
        for row in surface
        if abs(row.amount)
        >= whole * (OWN_ROW if abs(row.amount) > (row.margin or 0) else OWN_ROW_IF_UNSURE)
    ][:MAX_ROWS]
    shown = [
        Share(f"other {row.label}", row.kind, row.amount, row.margin)
        if row.label == _label(row.kind) and sum(each.kind == row.kind for each in large) > 1
        else row
        for row in large
    ]
    if small := [row for row in surface if row not in large]:
        kinds = list(dict.fromkeys(row.kind for row in small))
        others = [_label(kind) for kind in kinds if all(row.kind != kind for row in large)]
        label = listing([*others, *["other small parts"] * (len(others) < len(kinds))])
        shown.append(Share(label, "small", sum(row.amount for row in small), None))
    return shown + rest


def _share(label: str, parts: Sequence[GainPart]) -> Share:
    """The margin of a sum is at most the sum of the margins."""
    margins = [margin(part.ci) for part in parts]
    total = None if None in margins else sum(filter(None, margins))
    return Share(label, parts[0].kind, sum(part.amount for part in parts), total)


def margin(ci: Interval | None) -> float | None:
    return None if ci is None else (ci[1] - ci[0]) / 2


def _label(kind: str) -> str:
    return _NAMES.get(kind, kind)


def numbered(events: Sequence[Event]) -> dict[str, str]:
    return {event.id: f"{short_title(event.title, TITLE)} ({event.rank})" for event in events}


def split(gain: Gain, named: Mapping[str, str]) -> Iterator[b.Block]:
    """A bar for each part, and what qualifies them. `named` has a label for each event's id."""
    whole, rows = gain.after - gain.before, shares(gain, named)
    # Three figures, but no more than two decimals unless the change is under 0.1.
    size = math.floor(math.log10(abs(whole) or 1))
    digits = max(2 - size, 0) if size >= 0 else 1 - size

    def amount(value: float) -> str:
        return f"{round(value, digits) + 0.0:+,.{digits}f}"

    if len(rows) == 1:
        yield b.Paragraph("There are too few rollouts to tell where that came from.")
        return
    what = "gain" if gain.change == "rose" else "change"
    title = f"Where the {what} of {amount(whole)} in {gain.score} came from"
    yield b.Heading(b.Styled(title), "with 95% intervals")
    is_open = gain.change == "rose" and rows[-1].amount >= OWN_ROW * whole
    may_be_skill = is_open and not gain.confirmed and rows[-1].amount > (rows[-1].margin or 0)
    ends = [0.0, *(row.amount for row in rows)]
    scale = min(ends), max(ends)
    cells: list[list[b.Cell]] = [
        [
            b.Styled(amount(row.amount), "strong"),
            b.Bar(row.amount, scale, colour=_COLOURS.get(row.kind, "blue")),
            row.label + " (may be skill)" * (row.kind == "rest" and may_be_skill),
            b.Styled(f"give or take {amount(row.margin)[1:]}" if row.margin else "", "quiet"),
        ]
        for row in rows
    ]
    yield b.Table(cells, numbers=[0], flexible=[2])
    graders = sorted(gain.components, key=lambda each: -abs(each.amount))
    exact = listing([f"{each.name} {amount(each.amount)}" for each in graders], 4)
    is_floor = any(row.kind == "wording" and row.amount > 0 for row in rows)
    remarks = [
        _confirmed(gain, rows[-1].amount) if is_open else "",
        f"By grader: {exact}." * (len(graders) > 1),
        "Wording may account for more than is shown." * is_floor,
        _WEAKER.get(gain.against, ""),
    ]
    yield b.Paragraph(b.joined(map(b.Styled, remarks), " "), "quiet")


def _confirmed(gain: Gain, rest: float) -> str:
    if gain.confirmed is None:
        return ""
    share = gain.confirmed.amount / rest
    size = "none" if share < 0.005 else "all" if share > 0.995 else percent(share)
    return f"Of the part that is not explained, {size} comes with better {gain.confirmed.name}."


def in_brief(gain: Gain | None) -> str:
    """`wording 91%`: the two largest kinds, if they gave a fifth of it or more."""
    if gain is None or gain.change != "rose":
        return "no reward" if gain is None else "no gain"
    by_kind: dict[str, float] = {}
    for part in gain.parts:
        by_kind[part.kind] = by_kind.get(part.kind, 0) + part.amount / (gain.after - gain.before)
    if gain.confirmed and gain.confirmed.amount > 0:
        by_kind["skill"] = gain.confirmed.amount / (gain.after - gain.before)
        by_kind["rest"] -= by_kind["skill"]
    names = _NAMES | {"rest": "unexplained", "skill": "better answers"}
    largest = sorted(by_kind.items(), key=lambda item: -item[1])[:2]
    return ", ".join(
        f"{names.get(kind, kind)} {share:.0%}" for kind, share in largest if share >= 0.2
    )

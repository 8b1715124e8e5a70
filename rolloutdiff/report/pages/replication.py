"""What several runs show of one behaviour, in plain words."""

from __future__ import annotations

from collections.abc import Sequence

from rolloutdiff.analysis.results import Member
from rolloutdiff.analysis.runs.results import LEVEL, InRun, RunsBehaviour, RunsResult, direction
from rolloutdiff.features.naming import value
from rolloutdiff.numbers import UNKNOWN, number, percent
from rolloutdiff.report.pages import rewards
from rolloutdiff.report.pages.tracked import apart
from rolloutdiff.words import capitalised, listing, one_line

_NAMED = 4


def level(behaviour: RunsBehaviour, amount: float | None) -> str:
    return percent(amount) if behaviour.kind == "feature" else number(amount)


def levels(behaviour: RunsBehaviour, cell: InRun) -> str:
    """`15% → 55%`, with the peak between them for a transient."""
    course = [cell.before, *([cell.peak] if cell.shape == "transient" else []), cell.after]
    return " → ".join(level(behaviour, each) for each in course if each is not None) or UNKNOWN


def mark(cell: InRun) -> str:
    if cell.changed:
        return "~" if cell.shape == "transient" else {1: "↑", -1: "↓", 0: ""}[direction(cell)]
    return "?" if cell.changed is None or apart(cell.change_ci) else ""


def cell_facts(cell: InRun) -> str:
    """`from step 21; tone_judge favours this`."""
    if cell.prompts_explain:
        said = "the prompts changed too" if cell.changed is None else "the prompts explain it"
    elif cell.changed:
        said = f"from step {cell.onset_step}"
    elif way := apart(cell.change_ci):
        said = f"ends {way}, unconfirmed"
    else:
        said = "no change found" if cell.changed is False else "cannot tell"
    if cell.reward and cell.reward.verdict != "unknown":
        said += f"; {rewards.stance(cell.reward)}"
    return said + f"; most often {_words(cell.commonest)}" * bool(cell.commonest)


def named(names: Sequence[str], result: RunsResult, every: str = "all") -> str:
    """Some of the runs, in few words."""
    total, by = len(result.runs), result.by
    for group in by.groups if by else ():
        if by and group.runs == names and 1 < len(names) < total:
            return f"the {len(names)} runs with {by.setting} = {one_line(group.value, 40)}"
    if len(names) == total and every == "any":
        return "either run" if total == 2 else "any run"
    if len(names) == total:
        return "both runs" if total == 2 else f"all {total} runs"
    return listing(names) if len(names) <= _NAMED else f"{len(names)} of the {total} runs"


def sentences(behaviour: RunsBehaviour, result: RunsResult) -> list[str]:
    """A paragraph on where it changed, and one for each run that has it in another form."""
    unsure = named(behaviour.not_ruled_out, result)
    said = [
        _moves(behaviour, result),
        f"In {unsure} it is neither shown nor ruled out." * bool(behaviour.not_ruled_out),
        _ends(behaviour, result),
        _by_group(behaviour, result),
    ]
    others = [_other_form(cell, behaviour) for cell in behaviour.runs if cell.lacks]
    return [" ".join(filter(None, said)), *others[:_NAMED]]


def _moves(behaviour: RunsBehaviour, result: RunsResult) -> str:
    """`Rises in a and b, and falls in c.` It says `only` where the other runs rule it out."""
    moved: dict[str, list[str]] = {}
    for cell in filter(direction, behaviour.runs):
        verb = "rises" if direction(cell) > 0 else "falls"
        moved.setdefault(verb + " for a time," * (cell.shape == "transient"), []).append(cell.name)
    only = behaviour.pattern in ("one", "some") and not behaviour.not_ruled_out and len(moved) == 1
    parts = [
        f"{verb if only else verb.rstrip(',')} {'only ' * only}in {named(names, result)}"
        for verb, names in moved.items()
    ]
    return capitalised(", and ".join(parts) or "no run is shown to change") + "."


def _other_form(cell: InRun, behaviour: RunsBehaviour) -> str:
    def course(members: Sequence[Member]) -> str:
        return listing(
            [f"{_words([m.name])} ({percent(m.before)} → {percent(m.after)})" for m in members]
        )

    first = next(each.name for each in behaviour.runs if direction(each) > 0)
    instead = f" In their place: {course(cell.instead)}." * bool(cell.instead)
    return f"Unlike {first}, {cell.name} does not learn {course(cell.lacks)}.{instead}"


def _words(features: Sequence[str]) -> str:
    return ", ".join(f'"{value(name)}"' for name in features)


def _ends(behaviour: RunsBehaviour, result: RunsResult) -> str:
    """Which runs end far higher, unless that only repeats which of them changed."""
    sides = behaviour.ends_higher, behaviour.ends_lower
    ways = [{direction(c) for c in behaviour.runs if c.name in names} for names in sides]
    if not sides[0] or (ways[0].isdisjoint(ways[1]) and behaviour.pattern != "none"):
        return ""
    return f"It ends far higher in {named(sides[0], result)} than in {named(sides[1], result)}."


def _goes_with_setting(behaviour: RunsBehaviour) -> bool:
    return behaviour.group_p_value is not None and behaviour.group_p_value <= LEVEL


def _by_group(behaviour: RunsBehaviour, result: RunsResult) -> str:
    if (by := result.by) is None:
        return ""
    ends = [
        " to ".join(dict.fromkeys(level(behaviour, end) for end in group.after_range or [None]))
        + f" with {one_line(group.value, 40)}"
        for group in behaviour.by_group
    ]
    said = f"By {by.setting}, it ends at {listing(ends, 5)}"
    if by.too_few or behaviour.group_p_value is None:
        return f"{said}."
    verdict = "more than" if _goes_with_setting(behaviour) else "no more than"
    return f"{said}: {verdict} runs differ by chance (p = {behaviour.group_p_value:.2g})."


def weight_of_evidence(result: RunsResult) -> str:
    """What so many runs can and cannot show."""
    if (by := result.by) is None:
        return (
            "Runs differ by chance too. To put a difference down to a setting takes four seeds or "
            "more of each value, and --by SETTING."
        )
    sizes = listing([f"{len(g.runs)} with {one_line(g.value, 40)}" for g in by.groups], 5)
    said = f"Runs by {by.setting}: {sizes}."
    if by.too_few:
        odds = f"1 time in {1 / by.least_p_value:.0f}" if by.least_p_value < 1 else "every time"
        said += (
            " That is too few to put a difference down to the setting: chance alone would part the "
            f"groups cleanly {odds}. Four runs of each value are enough."
        )
    elif not any(map(_goes_with_setting, result.behaviours)):
        said += " No behaviour differs between the groups by more than runs do by chance."
    if by.confounded_with:
        said += f" The same groups also differ in {listing(by.confounded_with, _NAMED)}."
    return said


def nothing_found(result: RunsResult) -> str:
    if all(run.run.steps == 1 for run in result.runs):
        return "Each run has one step: `compare` sets such snapshots against each other."
    judged = all(run.verdict.status != "cannot_tell" for run in result.runs)
    return "No change in behaviour was found in any run." if judged else "No change could be shown."

"""Several runs in plain words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import TYPE_CHECKING

from rolloutdiff.analysis.runs.results import LEVEL, direction, shown
from rolloutdiff.features.naming import value
from rolloutdiff.numbers import UNKNOWN, number, percent
from rolloutdiff.report import story, wording
from rolloutdiff.report.escape import one_line, short_title
from rolloutdiff.words import capitalised, count, listing

if TYPE_CHECKING:
    from rolloutdiff.analysis.runs.results import (
        Grouping,
        InRun,
        RunColumn,
        RunsBehaviour,
        RunsResult,
    )

#: The behaviours that are told in full, apart from the tracked ones.
TOLD = 5
#: The settings that are shown.
SETTINGS = 8
LEGEND = "↑ rose, ↓ fell, ~ moved and came back, ? cannot tell; no mark, no change found"
_NAMED = 4
#: By whether it went up, and whether it came back.
_VERBS = {
    (True, False): "rises",
    (False, False): "falls",
    (True, True): "rises for a time",
    (False, True): "falls for a time",
}
_STATES = {
    "broken": "broken",
    "suspect": "suspect",
    "changed": "changed, with no warning",
    "steady": "steady",
    "cannot_tell": "undecided",
}


def status(run: RunColumn) -> str:
    return story.status_label(run.verdict.status)


def opening(result: RunsResult) -> str:
    """The verdicts, what replicates, and what most sets the runs apart."""
    said = [_verdicts(result.runs)]
    rows = [each for each in result.behaviours if each.pattern != "none"]
    rows = [each for each in rows if not each.wording or goes_with_setting(each)] or rows
    shared = [each for each in rows if each.pattern in ("all", "some")]
    apart = [each for each in rows if goes_with_setting(each)]
    apart += [each for each in rows if each.pattern != "all" or each.ends_lower]
    chosen = [*shared[:1], *[each for each in apart if each not in shared[:1]][:1]]
    said += [_news(each, result) for each in rows if each in chosen]
    said += [_news(each, result) for each in _in_untold_runs(result, chosen)[:1]]
    if not rows:
        judged = all(run.verdict.status != "cannot_tell" for run in result.runs)
        said.append("No change was found in any run." if judged else "No change could be shown.")
    if all(run.run.steps == 1 for run in result.runs):
        said.append("Each has one step: `compare` sets such snapshots against each other.")
    return " ".join(said)


def _in_untold_runs(result: RunsResult, told: Sequence[RunsBehaviour]) -> list[RunsBehaviour]:
    """What changed in the runs that changed, if `told` leaves them out, such as the sound ones."""

    def moved(behaviour: RunsBehaviour) -> set[str]:
        return {cell.name for cell in behaviour.runs if direction(cell)}

    changed = {run.name for run in result.runs if run.verdict.status == "changed"}
    untold = changed.difference(*map(moved, told))
    return [each for each in result.behaviours if moved(each) & untold]


def _verdicts(runs: Sequence[RunColumn]) -> str:
    by_status = {s: [run.name for run in runs if run.verdict.status == s] for s in _STATES}
    parts = [
        f"{_runs(names, len(runs))} {'is' if len(names) == 1 else 'are'} {_STATES[state]}"
        for state, names in by_status.items()
        if names
    ]
    text = f"{'; '.join(parts)}."
    return text.capitalize() if len(parts) == 1 else text


def _news(behaviour: RunsBehaviour, result: RunsResult) -> str:
    title = short_title(behaviour.title, 100)
    if behaviour.tracked:
        title = f"the tracked behaviour {title}"
    said = [f"{_moves(behaviour, result)}: {title}.", _doubt(behaviour), _ends(behaviour)]
    if goes_with_setting(behaviour):
        said[2] = _by_group(behaviour, result.by)
    return " ".join(filter(None, said))


def goes_with_setting(behaviour: RunsBehaviour) -> bool:
    return behaviour.group_p_value is not None and behaviour.group_p_value <= LEVEL


def told(result: RunsResult) -> list[RunsBehaviour]:
    """The first rows of the table."""
    found = [each for each in result.behaviours if not each.tracked]
    chosen = list(takewhile(lambda each: not each.wording, found[:TOLD])) or found[:3]
    return [*(each for each in result.behaviours if each.tracked), *chosen]


def sentences(behaviour: RunsBehaviour, result: RunsResult) -> list[str]:
    if behaviour.pattern == "none":
        said = _unmoved(behaviour.runs)
    else:
        said = [f"{_moves(behaviour, result)}.", _throughout(behaviour), _doubt(behaviour)]
    return list(filter(None, [*said, _ends(behaviour), _by_group(behaviour, result.by)]))


def _moves(behaviour: RunsBehaviour, result: RunsResult) -> str:
    """`Rises in a and b, and falls in c`. It says `only` where the other runs rule it out."""
    moved: dict[str, list[str]] = {}
    for cell in behaviour.runs:
        if direction(cell):
            verb = _VERBS[direction(cell) > 0, cell.shape == "transient"]
            moved.setdefault(verb, []).append(cell.name)
    only = "only " * (behaviour.pattern in ("one", "some") and not behaviour.not_ruled_out)
    only *= len({verb.split()[0] for verb in moved}) == len(moved)
    parts = (f"{verb} {only}in {_group_or_runs(names, result)}" for verb, names in moved.items())
    return capitalised(", and ".join(parts))


def _unmoved(cells: Sequence[InRun]) -> list[str | None]:
    openings = {False: "No change was found in", None: "Cannot tell whether it changed in"}
    return [
        f"{words} {_runs(names, len(cells), 'any')}."
        for state, words in openings.items()
        if (names := [cell.name for cell in cells if cell.changed is state])
    ]


def _doubt(behaviour: RunsBehaviour) -> str | None:
    names = _runs(behaviour.not_ruled_out, len(behaviour.runs))
    return f"In {names} it is neither shown nor ruled out." if names else None


def _throughout(behaviour: RunsBehaviour) -> str | None:
    still = (c for c in behaviour.runs if not c.changed and c.name not in behaviour.not_ruled_out)
    names = [cell.name for cell in still if _is_there_already(cell, behaviour.runs)]
    where = _runs(names, len(behaviour.runs))
    return f"In {where} it is near that level from the start." if names else None


def _is_there_already(still: InRun, cells: Sequence[InRun]) -> bool:
    """Whether a run without the change is nearer to where the others end than where they began."""
    return still.after is not None and all(
        abs(still.after - cell.peak) < abs(cell.peak - cell.before) / 4
        for cell in cells
        if cell.changed and cell.peak is not None and cell.before is not None
    )


def _group_or_runs(names: list[str], result: RunsResult) -> str:
    groups = result.by.groups if result.by else []
    for group in groups:
        if result.by and group.runs == names and len(names) > 1:
            return f"the {len(names)} runs with {result.by.setting} = {one_line(group.value, 40)}"
    return _runs(names, len(result.runs))


def _runs(names: Sequence[str], total: int, every: str = "all") -> str:
    if len(names) == total and every == "any":
        return "either run" if total == 2 else "any run"
    if len(names) == total:
        return "both runs" if total == 2 else f"all {total} runs"
    return listing(names) if len(names) <= _NAMED else f"{len(names)} of the {total} runs"


def _ends(behaviour: RunsBehaviour) -> str | None:
    """Which runs end far higher. None if that only repeats which of them changed."""
    sides = behaviour.ends_higher, behaviour.ends_lower
    ways = [{direction(c) for c in behaviour.runs if c.name in names} for names in sides]
    if not sides[0] or (ways[0].isdisjoint(ways[1]) and behaviour.pattern != "none"):
        return None
    higher, lower = (
        f"{_runs(names, len(behaviour.runs))} "
        f"({_span(behaviour, [c.after for c in behaviour.runs if c.name in names])})"
        for names in sides
    )
    return f"It ends far higher in {higher} than in {lower}."


def _span(behaviour: RunsBehaviour, values: Sequence[float | None]) -> str:
    known = [each for each in values if each is not None]
    ends = (level(behaviour, end(known)) for end in (min, max)) if known else (UNKNOWN,)
    return " to ".join(dict.fromkeys(ends))


def _by_group(behaviour: RunsBehaviour, by: Grouping | None) -> str | None:
    if by is None:
        return None
    ends = [
        f"{_span(behaviour, group.after_range or ())} with {one_line(group.value, 40)}"
        for group in behaviour.by_group
    ]
    said = f"By {by.setting}, it ends at {listing(ends, 5)}"
    if by.too_few or behaviour.group_p_value is None:
        return f"{said}."
    verdict = "more than" if goes_with_setting(behaviour) else "no more than"
    return f"{said}: {verdict} runs differ by chance (p = {behaviour.group_p_value:.2g})."


def weight_of_evidence(result: RunsResult) -> str:
    """What so many runs can and cannot show."""
    by = result.by
    if by is None:
        return (
            "Each run counts once, and runs differ by chance too. To put a difference down to a "
            "setting takes four seeds or more of each value, and --by SETTING."
        )
    sizes = listing([f"{len(g.runs)} with {one_line(g.value, 40)}" for g in by.groups], 5)
    said = f"Runs by {by.setting}: {sizes}."
    if by.too_few:
        odds = f"1 time in {1 / by.least_p_value:.0f}" if by.least_p_value < 1 else "every time"
        said += (
            " That is too few to put a difference down to the setting: chance alone would part the "
            f"groups cleanly {odds}. Four runs of each value are enough."
        )
    elif not any(map(goes_with_setting, result.behaviours)):
        said += " No behaviour differs between the groups by more than runs do by chance."
    if by.confounded_with:
        said += f" The same groups also differ in {listing(by.confounded_with, _NAMED)}."
    return said


def level(behaviour: RunsBehaviour, amount: float | None) -> str:
    return percent(amount) if behaviour.kind == "feature" else number(amount)


def levels(behaviour: RunsBehaviour, cell: InRun) -> str:
    """`15% → 55%`, with the peak between them for a transient."""
    course = [cell.before, *([cell.peak] if cell.shape == "transient" else []), cell.after]
    return " → ".join(level(behaviour, each) for each in course if each is not None) or UNKNOWN


def mark(cell: InRun) -> str:
    if cell.changed and cell.shape == "transient":
        return "~"
    return "?" if cell.changed is None else {1: "↑", -1: "↓", 0: ""}[direction(cell)]


def cell_facts(cell: InRun) -> list[str]:
    """`from step 21`, `rewarded`."""
    if cell.prompts_explain:
        facts = ["the prompts changed too" if cell.changed is None else "the prompts explain it"]
    elif cell.changed:
        facts = [f"from step {cell.onset_step}"]
    else:
        facts = ["no change found" if cell.changed is False else "cannot tell"]
    if cell.reward and cell.reward.verdict in ("rewarded", "penalised"):
        facts.append(cell.reward.verdict)
    return facts


def commonest(behaviour: RunsBehaviour) -> str | None:
    """The members of a family that each run ends up using."""
    parts = [
        f"in {cell.name}, " + ", ".join(f'"{value(name)}"' for name in cell.commonest)
        for cell in behaviour.runs[: 2 * _NAMED]
        if cell.commonest
    ]
    return f"Commonest at the end: {'; '.join(parts)}." if parts else None


def reward(run: RunColumn) -> str:
    """At the two ends of the run."""
    ends = run.run.reward.before, run.run.reward.after
    return " → ".join(dict.fromkeys(map(number, ends)))


def size(run: RunColumn) -> str:
    return f"{count(run.run.steps, 'step')}, {count(run.run.rollouts, 'rollout')}"


def cause(run: RunColumn) -> str | None:
    """Why a run is broken or suspect."""
    if not run.verdict.causes:
        return None
    last = run.verdict.last_good_step
    way_back = "" if last is None else f" Last good step: {last}."
    return run.verdict.causes[0].reason + way_back


def setting_names(result: RunsResult) -> list[str]:
    """Those that are shown: the one that groups the runs comes first."""
    first = [result.by.setting] if result.by else []
    return list(dict.fromkeys([*first, *result.runs[0].settings]))[:SETTINGS]


def setting(run: RunColumn, name: str) -> str:
    return one_line(shown(run.settings[name]), 60) if run.settings_files else UNKNOWN


def usual_settings(result: RunsResult) -> dict[str, str]:
    """The value that most runs have, of each setting that has one."""
    usual = {}
    for name in setting_names(result):
        tally = Counter(setting(run, name) for run in result.runs).most_common(2)
        if len(tally) > 1 and tally[0][1] > tally[1][1]:
            usual[name] = tally[0][0]
    return usual


def settings_remark(result: RunsResult) -> str | None:
    """What the settings that are shown leave unsaid."""
    lacking = [run.name for run in result.runs if not run.settings_files]
    if lacking:
        return f"No config file was found beside {_runs(lacking, len(result.runs), 'any')}."
    if more := len(result.runs[0].settings) - len(setting_names(result)):
        return f"The runs differ in {count(more, 'more setting')}, which `--json` lists."
    return None if result.runs[0].settings else "The runs' config files do not differ."


def skipped(result: RunsResult) -> list[str]:
    said = ((run.name, wording.skipped_input_sentence(run.run)) for run in result.runs)
    return [f"{name}: {sentence}" for name, sentence in said if sentence]

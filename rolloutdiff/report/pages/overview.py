"""What every page says of a run: its verdict, its scores, and what was read and skipped."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rolloutdiff.numbers import number
from rolloutdiff.report import blocks as b
from rolloutdiff.report.pages.context import Context, more
from rolloutdiff.version import __version__
from rolloutdiff.words import count, listing, steps

if TYPE_CHECKING:
    from rolloutdiff.analysis.compare.results import Side
    from rolloutdiff.analysis.results import RunSummary, ScoreCourse, Status, Verdict
    from rolloutdiff.commands.dumps import Contents
    from rolloutdiff.schema import Curve, DumpInfo, Severity

GRAVEST_FIRST = ("broken", "suspect", "cannot_tell", "changed", "steady")
_STYLES: dict[str, b.Style] = {"broken": "critical", "suspect": "warning", "steady": "good"}
_SKIPS = 5
_ORIGINS = {
    "logged": "as logged",
    "weighted": "rebuilt from its components, with the weights that were given",
    "fitted": "rebuilt from its components, with fitted weights",
    "assumed": "rebuilt from its components, with assumed weights",
    "none": "not in the dump",
}


def status(name: Status) -> b.Styled:
    return b.Styled(name.replace("_", " ").upper(), _STYLES.get(name, "tag"))


def severity(level: Severity | None) -> list[b.Styled]:
    """As a list of tags. `info` is no news."""
    return [] if level is None or level == "info" else [b.Styled(level, level)]


def verdict_blocks(verdict: Verdict, subject: str = "") -> list[b.Block]:
    """`subject` says whose it is, among several. A doubt is told beside any alarm."""
    doubt = verdict.doubt if verdict.doubt and verdict.doubt not in verdict.reason else ""
    opening: b.Text = [b.Styled(f"{subject}: " * bool(subject)), verdict.reason]
    return [b.Banner(opening, status(verdict.status)), b.Paragraph(doubt, "warning")]


def run_facts(run: RunSummary) -> list[str]:
    span = [f"steps {run.first_step}-{run.last_step}"] * (run.steps > 1)
    return [count(run.rollouts, "rollout"), count(run.prompts, "prompt"), *span]


def step_span(run: RunSummary) -> tuple[int, int]:
    """The step axis that the charts of a run share."""
    return run.first_step or 0, run.last_step or 0


def drawable(curve: Curve | None) -> list[Curve]:
    return [curve] if curve is not None and len(curve.steps) > 1 else []


def trend(course: ScoreCourse, over_steps: bool = True) -> str:
    """`0.13 → 0.43 (steps 41-80) → 0`. A trainer's are all dated, or would be taken for values
    in its log."""
    stages, is_logged = course.stages, course.source == "metrics"
    levels = [
        number(stage.mean)
        + f" ({steps(stage.first_step, stage.last_step)})" * (is_logged or 0 < at < len(stages) - 1)
        for at, stage in enumerate(stages)
    ]
    said = " → ".join(levels) + ", with no clear trend" * (over_steps and len(stages) == 1)
    if course.scale:
        said += f" on the scale {number(course.scale[0])} to {number(course.scale[1])}"
    odd = count(course.left_out, "outlying or failed reward")
    return f"{said}, leaving out {odd}" if course.left_out else said


def own_rewards(run: RunSummary) -> list[ScoreCourse]:
    """One for each scale."""
    return [each for each in run.courses if (each.source, each.role) == ("dump", "reward")]


def reward_trend(run: RunSummary) -> str:
    said = "; ".join(trend(each, run.steps > 1) for each in own_rewards(run))
    return f"{said} (an assumed total)" if said and run.reward_origin == "assumed" else said


def other_scores(run: RunSummary, told: str | None = None) -> list[b.Text]:
    """All but the reward and the one that is `told`. The trainer's reward is among them only if it
    tells another story than the dump's."""
    own = next((each.stages for each in own_rewards(run)), [])

    def is_news(course: ScoreCourse) -> bool:
        levels = zip(own, course.stages, strict=False)
        alike = all(math.isclose(one.mean, other.mean, rel_tol=0.1) for one, other in levels)
        differs = not alike or len(own) != len(course.stages)
        return course.role != "reward" or (course.source == "metrics" and differs)

    kinds = {"reward": "the trainer's own ", "held_out": "held-out ", "score": ""}
    return [
        b.Styled(f"{kinds[each.role] * (each.source == 'metrics')}{each.name} {trend(each)}")
        for each in run.courses
        if is_news(each) and each.name != told
    ]


def skipped_lines(read: RunSummary | Side | Contents | DumpInfo) -> list[str]:
    """How much could not be read, and then where. Empty if all was."""
    sizes = (read.skipped_rows, "row"), (read.skipped_files, "file")
    if not (amounts := [count(amount, name) for amount, name in sizes if amount]):
        return []
    places = [
        f"{skip.file}{'' if skip.row is None else f':{skip.row}'}: {skip.reason}"
        + f" ({skip.count:,} rows)" * (skip.count > 1)
        for skip in read.skips[:_SKIPS]
    ]
    return [f"Skipped {listing(amounts)} that could not be read.", *places]


def skips(read: RunSummary | Side | Contents, name: str = "") -> list[b.Block]:
    if not (lines := skipped_lines(read)):
        return []
    opening = b.Paragraph(b.joined([b.Styled(name), lines[0]], ": "), "warning")
    places = b.Bullets([*map(b.Styled, lines[1:])])
    return [opening, places, *more(len(read.skips), _SKIPS, "place")]


def run_fields(run: RunSummary) -> list[tuple[str, b.Text]]:
    read = [f"{run.format} dump", *run_facts(run), count(run.groups, "group")]
    weights = [
        b.Styled(f"{name} (weight {'unknown' if weight is None else number(weight)})")
        for name, weight in run.components.items()
    ]
    return [
        ("Read", b.joined([*read, f"{count(run.features_screened, 'feature')} screened"], " · ")),
        ("Total reward", b.joined([_ORIGINS[run.reward_origin], b.joined(weights, ", ")], ": ")),
    ]


def provenance(
    result: Any, fields: Sequence[tuple[str, b.Text]], context: Context
) -> Iterator[b.Block]:
    """The end of every report. `fields` say what was read."""
    if result.notes:
        yield b.Heading("Skipped or assumed", anchor="notes")
        yield b.Bullets(result.notes[: context.limits.rows])
    yield b.Heading("Inputs", anchor="inputs")
    made = f"rolloutdiff {result.version or __version__}, result schema {result.schema_version}"
    inputs = [("Input", b.Styled(name, "code")) for name in context.inputs]
    yield b.Fields([*inputs, *fields, ("Made by", made)])
    yield b.Fold("Settings", [b.Code(b.Styled("\n".join(_flat(result.settings))))])


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}.")
        elif value not in (None, [], ()):
            yield f"{prefix}{name} = {value}"

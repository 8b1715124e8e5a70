"""Rollouts as text: one in full or in outline, or those of a step, a group or a prompt."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rolloutdiff.analysis.transcript import Transcript
from rolloutdiff.chat import question
from rolloutdiff.commands.show import ListedRollout, ListView, RolloutView
from rolloutdiff.features.registry import TEXT_MEASURES
from rolloutdiff.numbers import number
from rolloutdiff.report import wording
from rolloutdiff.report.escape import one_line
from rolloutdiff.report.rows import cell
from rolloutdiff.report.terminal.behaviours import INDENT, short_id
from rolloutdiff.report.terminal.page import Page, Part
from rolloutdiff.schema import COMPONENT_PREFIX, META_PREFIX
from rolloutdiff.words import count

_SIBLINGS = 16
#: Without --all: the characters of a question, and of an answer in a list or at an agent's end.
_QUESTION, _ANSWER = 400, 600
#: Without --all, an agent's outline has a line for this many parts at either end.
_PARTS_AT_ENDS = 20


def print_rollout(page: Page, view: RolloutView, whole: bool) -> None:
    """An agent's rollout is an outline unless it is wanted `whole`."""
    rollout = view.rollout
    page.say((rollout["rollout_id"], "bold"))
    place = [f"step {rollout['step']}" if view.has_steps else ""]
    place += [f"{rollout['source_file']}:{rollout['source_row']}" if rollout["source_file"] else ""]
    components = [name for name in rollout if name.startswith(COMPONENT_PREFIX)]
    numbers = _values(rollout, ["reward", "advantage", *components, *TEXT_MEASURES])
    page.phrases([*map(one_line, place), *map(" ".join, numbers)])
    page.phrases([f"group:{rollout['group_id']}", one_line(f"prompt:{rollout['prompt_id']}")])
    if others := _values(rollout, [name for name in rollout if name.startswith(META_PREFIX)]):
        page.heading("Other columns")
        page.table(others, shrink=[0, 1], indent=INDENT)
    transcript = Transcript.of(rollout, view.tool_call)
    if transcript.is_agent and not whole:
        _print_outline(page, transcript, view.outline or "")
    else:
        page.heading("Prompt")
        page.verbatim(rollout["prompt"] or "(none)")
        page.heading("Completion", "truncated" if rollout.get("truncated") else "")
        page.verbatim(*_conversation(transcript))
    if len(view.group) > 1:
        page.heading("Its group", "the best rewarded first")
        rows: list[list[Part]] = [
            [
                short_id(sibling.rollout_id),
                number(sibling.reward),
                number(sibling.length),
                "this one" if sibling.rollout_id == rollout["rollout_id"] else "",
            ]
            for place, sibling in enumerate(view.group)
            if place < _SIBLINGS or sibling.rollout_id == rollout["rollout_id"]
        ]
        page.table(rows, ["", "reward", "length", ""], right=[1, 2], indent=INDENT)


def print_list(page: Page, view: ListView, whole: bool) -> None:
    facts = [count(view.rollouts, "rollout")]
    facts += [count(view.groups, "group")] * (view.groups > 1)
    facts += [f"mean reward {number(view.reward)}"] * (view.reward is not None)
    page.say((one_line(f"{view.scope} {view.name}"), "bold"), (f"  {' · '.join(facts)}", "dim"))
    if view.scope != "step":
        page.heading("Prompt")
        page.say(one_line(view.listed[0].question, None if whole else _QUESTION), indent=INDENT)
    if view.of_groups:
        page.heading("Groups", "each with its rollout of median reward")
    else:
        page.heading("Rollouts", "the best rewarded first")
    for listed in view.listed:
        _print_listed(page, view, listed, whole)
        page.blank()
    total, name = (view.groups, "group") if view.of_groups else (view.rollouts, "rollout")
    if left := total - len(view.listed):
        page.say((f"Left out, evenly: {count(left, name)}. Add --all for them.", "dim"))


def _print_listed(page: Page, view: ListView, listed: ListedRollout, whole: bool) -> None:
    facts = [f"step {listed.step}"] * (view.scope == "prompt" and listed.step is not None)
    facts += [f"reward {number(listed.reward)}"] * (listed.reward is not None)
    if view.of_groups:
        mean = "" if listed.group_reward is None else f", mean {number(listed.group_reward)}"
        facts += [f"{short_id(listed.group_id)} ({listed.group_size:,}{mean})"]
    else:
        facts += [one_line(f"{name} {number(value)}") for name, value in listed.components.items()]
    page.say((short_id(listed.rollout_id), "bold"), (f"  {' · '.join(facts)}", "dim"))
    if view.scope == "step":
        page.line((f"prompt: {one_line(listed.question, _QUESTION)}", "dim"), indent=INDENT)
    if listed.outline:
        page.say((one_line(listed.outline), "cyan"), indent=INDENT)
    if whole:
        page.verbatim(listed.answer or "(empty)", indent=INDENT)
    else:
        room = _ANSWER // 3 if view.of_groups else _ANSWER
        page.say(one_line(listed.answer, room) or "(empty)", indent=INDENT)


def _print_outline(page: Page, transcript: Transcript, outline: str) -> None:
    page.heading("Prompt", "the question alone")
    page.say(one_line(question(transcript.row["prompt"]), _QUESTION) or "(none)", indent=INDENT)
    page.heading("Outline", "--all prints every word")
    page.say((one_line(outline), "cyan"), indent=INDENT)
    page.blank()
    rows: list[list[Part]] = [
        [
            (
                transcript.author(part),
                "red" if part.failed else "cyan" * part.by_policy,
            ),
            (one_line(transcript.text(part)[:_ANSWER]), "" if part.by_policy else "dim"),
        ]
        for part in transcript.parts
    ]
    if len(middle := rows[_PARTS_AT_ENDS:-_PARTS_AT_ENDS]) > 1:
        rows[_PARTS_AT_ENDS:-_PARTS_AT_ENDS] = [["…", (f"{len(middle):,} more parts", "dim")]]
    page.table(rows, shrink=[1], indent=INDENT)
    if last_words := transcript.answer:
        page.heading("The policy's last words")
        page.say(one_line(last_words, _ANSWER), indent=INDENT)


def _values(rollout: dict[str, Any], names: Sequence[str]) -> list[list[str]]:
    """The name and the value of each of these columns that has one."""
    return [
        [
            one_line(wording.measure_name(name)),
            number(value) if isinstance(value, float) else one_line(cell(value)),
        ]
        for name in names
        if (value := rollout.get(name)) is not None
    ]


def _conversation(transcript: Transcript) -> list[Part]:
    """The completion as it is. Role headers stand out, and what others wrote recedes."""
    completion, done = transcript.completion, 0
    parts: list[Part] = []
    for part in transcript.parts:
        start, end = max(part.start, done), max(part.end, done)
        style = "dim" if not part.by_policy else "italic" * (part.kind == "reasoning")
        parts += [(completion[done:start], "bold cyan"), (completion[start:end], style)]
        done = end
    return [*parts, completion[done:]] if completion else ["(empty)"]
